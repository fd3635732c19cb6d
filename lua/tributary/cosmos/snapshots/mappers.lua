-- The five mappings between what a caller holds and what Cosmos stores. A document here is a table
-- that the core turns into the .NET provider's JSON, or has read from it.

---@class tributary.WriteModel
---@field key tributary.SnapshotKey
---@field envelope tributary.Envelope

---@class tributary.Document
---@field key tributary.SnapshotKey? when it is written
---@field version integer? when it was read
---@field data string
---@field data_content_type string
---@field data_size_bytes integer
---@field reducers_hash string?
---@field etag string?
---@field modified_at integer?

---@class tributary.StorageModel: tributary.Document

local mappers = {}

---@param write tributary.WriteModel
---@return tributary.StorageModel
function mappers.write_model_to_storage_model(write)
  local envelope = write.envelope
  return {
    key = write.key,
    data = envelope.data,
    data_content_type = envelope.data_content_type,
    data_size_bytes = envelope.data_size_bytes,
  }
end

---The document's id, partition key and reducer hash all come from the key.
---@param model tributary.StorageModel
---@return tributary.Document
function mappers.storage_model_to_document(model)
  return model
end

---@param document tributary.Document
---@param key tributary.SnapshotKey
---@return tributary.StorageModel
function mappers.document_to_storage_model(document, key)
  document.key = key
  return document --[[@as tributary.StorageModel]]
end

---@param model tributary.StorageModel
---@return tributary.Envelope
function mappers.storage_model_to_envelope(model)
  return {
    key = model.key,
    data = model.data,
    data_content_type = model.data_content_type,
    data_size_bytes = model.data_size_bytes,
    reducer_hash = model.reducers_hash,
    etag = model.etag,
    modified_at = model.modified_at,
  }
end

---Composes two of the others into the fifth.
---@param to_model fun(document: tributary.Document, key: tributary.SnapshotKey): tributary.StorageModel
---@param to_envelope fun(model: tributary.StorageModel): tributary.Envelope
---@return fun(document: tributary.Document, key: tributary.SnapshotKey): tributary.Envelope
function mappers.document_to_envelope(to_model, to_envelope)
  return function(document, key)
    return to_envelope(to_model(document, key))
  end
end

return mappers
