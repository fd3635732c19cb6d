---@meta
-- What stands behind a store. The store checks arguments and holds the rules; a repository does the
-- storing. A table with these functions can wrap another, or take its place. This file is never
-- loaded.

---@class tributary.StreamFilter
---@field brook_name? string
---@field snapshot_storage_name? string
---@field entity_id? string
---@field reducers_hash? string

---What a caller asks beyond the key. A repository ignores what means nothing to it.
---@class tributary.Terms
---@field session_token? string for any read
---@field if_none_match? string for `read`, which gives false while it is the etag; and `latest`, which may
---@field at_most? integer for `latest`
---@field newer_than? integer for `latest`, which need not find a version at or below it
---@field since? integer for `entries`: only those modified then or later
---@field on_corrupt? fun(failure: tributary.Failure) for `list` and `entries`, which then pass over what has no key
---@field page_size? integer for `entries` and `find`
---@field position? string for those two: what their bookmark gave, or what a stranger has made of that
---@field in_order? boolean for `entries`: by stream, and then it needs no bookmark
---@field after_stream? string with `in_order`: only the streams whose keys follow this
---@field if_absent? boolean for `write`, which is otherwise `conflict`
---@field if_match? string for `write` and `delete`, which are otherwise `precondition_failed`

---@class tributary.Listing
---@field versions integer[] ascending
---@field etags? table<integer, string> by version
---@field times table<integer, integer> when each was modified, by version

---@class tributary.Entry
---@field key tributary.SnapshotKey
---@field etag string?
---@field modified_at integer?
---@field data_size_bytes integer?
---@field data_content_type string

---One index, and what its value is compared with. Only a value of the same type can match.
---@class tributary.SearchCondition: tributary.Bounds
---@field name string
---@field equal? tributary.IndexValue

---@class tributary.Search
---@field conditions tributary.SearchCondition[] an entity matches if it has a value that meets each
---@field is_ordered boolean by the first condition
---@field descending boolean
---@field limit? integer the most rows, over all pages

---Each function returns one result, or nil, a message and a failure. Absent is nil alone.
---@class tributary.Repository
---@field format string
---@field prepare_to_close? fun(self: any, call: tributary.Call) as its host stops, while that can still yield
local Repository = {}

---Tells this store from others of its format, alike in every process, so that it can refuse their
---continuations.
---@return string
function Repository:location() end

---Makes sure that the container or file exists; with `create`, by making it.
---@param call tributary.Call
---@param create boolean
---@return true? ready, string? message, tributary.Failure? failure
function Repository:initialize(call, create) end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param terms tributary.Terms
---@return tributary.Envelope|false|nil envelope, string? message, tributary.Failure? failure
function Repository:read(call, key, terms) end

---@param call tributary.Call
---@param stream tributary.StreamKey
---@param terms tributary.Terms
---@return tributary.Envelope|false|nil envelope, string? message, tributary.Failure? failure
function Repository:latest(call, stream, terms) end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param envelope tributary.Envelope
---@param terms tributary.Terms
---@return string? etag, string? message, tributary.Failure? failure
function Repository:write(call, key, envelope, terms) end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param terms tributary.Terms
---@return integer? removed, string? message, tributary.Failure? failure
function Repository:delete(call, key, terms) end

---@param call tributary.Call
---@param stream tributary.StreamKey
---@param terms tributary.Terms
---@return tributary.Listing? listing, string? message, tributary.Failure? failure
function Repository:list(call, stream, terms) end

---Removes versions that `list` gave. A failure says how far it got, as `removed`.
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param listing tributary.Listing
---@return integer? removed, string? message, tributary.Failure? failure
function Repository:delete_listed(call, stream, listing) end

---@param call tributary.Call
---@param filter tributary.StreamFilter
---@param terms tributary.Terms
---@return tributary.Pager? entries nil for a position that it cannot have given
---@return tributary.Bookmark? bookmark gives a position, of any bytes
function Repository:entries(call, filter, terms) end

---@param call tributary.Call
---@param type_key tributary.StreamKey whose entity id does not matter
---@param search tributary.Search
---@param terms tributary.Terms
---@return tributary.Pager? rows, tributary.Bookmark? bookmark as from `entries`
function Repository:find(call, type_key, search, terms) end

---@param call tributary.Call
---@param type_key tributary.StreamKey
---@param search tributary.Search
---@param terms tributary.Terms
---@return integer? count, string? message, tributary.Failure? failure
function Repository:count(call, type_key, search, terms) end

---@return string?
function Repository:session_token() end

return Repository
