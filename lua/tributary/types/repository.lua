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
---@field on_corrupt? fun(failure: tributary.Failure) for `list`, `entries` and `read_feed`, which then pass over what has no key
---@field page_size? integer for `entries`, `find` and `read_feed`
---@field position? string for the first two: what their bookmark gave, or what a stranger has made of that
---@field continues_pass? boolean for `read_feed`: the position is from a read whose pass has not ended. Otherwise a pass begins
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

---A part of the store, between two hashes of partition keys in hex. The whole is from "" to "FF".
---@class tributary.Span
---@field min string
---@field max string

---@class tributary.FeedRow
---@field key tributary.SnapshotKey
---@field envelope tributary.Envelope as `read` gives it
---@field sequence integer it rises with each write to the key's stream

---@class tributary.FeedPage
---@field rows tributary.FeedRow[] it may be empty although more is to come
---@field position string after those
---@field caught_up boolean the pass has ended: all that was written before its first read has arrived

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

---The ranges as they are now, in order. It makes a request only if they are unknown, or a read of a
---feed has found them out of date.
---@param call tributary.Call
---@return tributary.Span[]? spans, string? message, tributary.Failure? failure
function Repository:feed_spans(call) end

---@param call tributary.Call
---@param from "beginning"|"now"|number "now" is pinned before it returns; a Unix time includes its second
---@param terms? { read_only: boolean? } with that, a store that would have to be prepared for its first feed refuses
---@return string? position for the whole store
---@return string? message, tributary.Failure? failure
function Repository:start_feed(call, from, terms) end

---The position of only that span's keys, with no I/O.
---@param position string
---@param span tributary.Span
---@return string? position, string? message, tributary.Failure? failure
function Repository:clip_feed(position, span) end

---An idle read makes one request for each range of the position. The old position stays good. One that
---this store cannot have given is `argument`.
---@param call tributary.Call
---@param position string
---@param filter tributary.StreamFilter
---@param terms tributary.Terms
---@return tributary.FeedPage? page, string? message, tributary.Failure? failure
function Repository:read_feed(call, position, filter, terms) end

---About how many changes follow that position.
---@param call tributary.Call
---@param position string
---@return integer? lag, string? message, tributary.Failure? failure
function Repository:feed_lag(call, position) end

---@return string?
function Repository:session_token() end

return Repository
