---@meta
-- The requests that the core takes, a row each in core/binding/*_rows.c. This file is never loaded.

---The core encodes all of a request when its exchange is made.
---@class tributary.core.Request
---@field kind string
---@field container? tributary.core.Container
---@field headers? table<string, string>
---@field session_token? string these two are for a read
---@field if_none_match? string
---@field if_match? string these two are for a write
---@field never_resend? boolean
---@field maybe_applied? boolean the core sets it at the end, if an attempt at a write got no answer
---@field never_hedge? boolean

---read_item gives the item, nil or false; delete_item a count; the others the stored item.
---@class tributary.core.ItemRequest: tributary.core.Request
---@field id string
---@field partition_key tributary.PartitionKey
---@field body? table|string the item, or its JSON
---@field minimal_reply? boolean a create, upsert or replace gives true in place of the item

---@class tributary.core.PatchRequest: tributary.core.ItemRequest
---@field operations tributary.PatchOperation[]
---@field filter_predicate? string
---@field parameters? { name: string, value: any }[]
---@field must_exist? boolean

---bulk gives true. Whether it succeeds or fails, each job is told its `fate`, unless nothing was tried.
---@class tributary.core.BulkRequest: tributary.core.Request
---@field range string
---@field jobs tributary.BulkJob[] 1 to 100

---query gives `{ values, continuation }`, and query_snapshot `{ document, continuation }`.
---@class tributary.core.QueryRequest: tributary.core.Request
---@field partition_key? tributary.PartitionKey
---@field body { query: string, parameters: table }
---@field page_size? integer
---@field continuation? string

---query_step and feed_step hand their reply to the engine, and give whether that took it further.
---@class tributary.core.StepRequest: tributary.core.Request
---@field engine tributary.core.Engine
---@field number integer among those that the engine asked for

---read_snapshot gives the document, nil or false; read_snapshot_owner `{ etag, foreign }` or nil;
---delete_snapshot a count; the others the new etag.
---@class tributary.core.SnapshotRequest: tributary.core.Request
---@field key tributary.SnapshotKey
---@field document? tributary.Document

---delete_snapshots gives a flag for each version, and `resent` if an earlier attempt may have
---deleted them all.
---@class tributary.core.DeletionsRequest: tributary.core.Request
---@field partition_key string
---@field versions integer[] at most 100
---@field etags? string[]

---raw gives a tributary.Reply.
---@class tributary.core.RawRequest: tributary.core.Request
---@field method string
---@field path string
---@field partition_key? tributary.PartitionKey
---@field body? table|string

---ensure_database, ensure_container and ensure_snapshots give true.
---@class tributary.core.LayoutRequest: tributary.core.Request
---@field id? string of the database
---@field throughput? integer
---@field partition_key_path? string
---@field default_ttl? integer
---@field policies? string more members of the container's definition, as a JSON object
---@field create? boolean
