---@meta tributary.core
-- The C module, for editors and the type checker. This file is never loaded.

---@class tributary.StreamKey
---@field brook_name string
---@field snapshot_storage_name string
---@field entity_id string
---@field reducers_hash string
---@field at fun(self: tributary.StreamKey, version: integer): tributary.SnapshotKey, string?, tributary.Failure?

---@class tributary.SnapshotKey
---@field stream tributary.StreamKey
---@field version integer

---@class tributary.Json
---@field encode fun(value: any): string?, string?, tributary.Failure?
---@field decode fun(text: string): any, string?, tributary.Failure?
---@field array fun(list?: table): table marks a table as an array, even when it is empty
---@field null lightuserdata

---One logical request. The core encodes all of it when the exchange is made.
---@class tributary.core.Request
---@field operation string a name from core/cosmos/operation.c, or "initialize"
---@field container? tributary.core.Container
---@field id? string
---@field partition_key? tributary.PartitionKey
---@field key? tributary.SnapshotKey in place of those two; `body` is then a tributary.Document
---@field body? table
---@field if_match? string
---@field session_token? string
---@field reading? "etag"|"item"|"deletions"|"snapshot"|"first_snapshot"|"snapshot_owner" the result
---@field page_size? integer these two are for a query
---@field continuation? string
---@field operations? tributary.PatchOperation[] these four are for a patch
---@field filter_predicate? string
---@field parameters? { name: string, value: any }[]
---@field must_exist? boolean
---@field versions? integer[] these two are for a batch
---@field etags? string[]
---@field database_id? string the rest is for "initialize"
---@field create_database? boolean
---@field create_container? boolean
---@field for_snapshots? boolean
---@field partition_key_path? string
---@field default_ttl? integer
---@field throughput? integer

---@class tributary.core.Exchange
---@field advance fun(self): "send"|"wait"|"authorize"|"finish", number
---@field interrupt fun(self, code: string, reason: string)
---@field report fun(self): table
---@field finish fun(self, request: tributary.core.Request): any, any, tributary.Failure?

---@class tributary.core.Account
---@field describe fun(self): string, boolean
---@field container fun(self, database_id: string, id: string): tributary.core.Container?, string?, tributary.Failure?
---@field set_token fun(self, token: string, expires_at: integer): true?, string?, tributary.Failure?
---@field has_usable_token fun(self): boolean
---@field stats fun(self): table<string, number>
---@field close fun(self)

---@class tributary.core.Container
---@field name fun(self): string
---@field hash_version fun(self): integer
---@field session_token fun(self): string?
---@field merge_session fun(self, token: string)

---@class tributary.core.Connection
---@field verify_tls boolean
---@field ca_file string?
---@field proxy string?

---@class tributary.core.Transfer
---@field perform fun(self, exchange: tributary.core.Exchange, connection: tributary.core.Connection)
---@field close fun(self)

---@class tributary.core.Multi
---@field start fun(self, exchange: tributary.core.Exchange, connection: tributary.core.Connection, ticket: integer): boolean
---@field poll fun(self, seconds: number)
---@field work fun(self): boolean
---@field next_finished fun(self): integer?
---@field close fun(self)

---@class tributary.core.Wire
---@field open fun(exchange: tributary.core.Exchange): string?, integer, boolean, number, number
---@field take_bytes fun(exchange: tributary.core.Exchange): string, string
---@field feed fun(exchange: tributary.core.Exchange, bytes: string?): boolean, boolean
---@field fail fun(exchange: tributary.core.Exchange, kind: string, problem: string)

---@class tributary.core
---@field version string
---@field Failure table the metatable of failures
---@field default_retry tributary.RetryPolicy
---@field json tributary.Json
---@field wire tributary.core.Wire
---@field now fun(): number monotonic seconds
---@field sleep fun(seconds: number)
---@field backoff fun(retry: integer): number
---@field is_yieldable fun(): boolean
---@field is_blank fun(text: string): boolean
---@field is_utf8 fun(text: string): boolean
---@field is_whole fun(value: any): boolean
---@field printable fun(text: string): string
---@field environment fun(): string[]
---@field parse_settings fun(text: string): string[]?, string?, tributary.Failure?
---@field stream_key fun(brook_name: string, snapshot_storage_name: string, entity_id: string, reducers_hash: string): tributary.StreamKey?, string?, tributary.Failure?
---@field snapshot_key fun(stream: tributary.StreamKey, version: integer): tributary.SnapshotKey?, string?, tributary.Failure?
---@field parse_stream_key fun(text: string): tributary.StreamKey?, string?, tributary.Failure?
---@field parse_snapshot_key fun(text: string): tributary.SnapshotKey?, string?, tributary.Failure?
---@field parse_version fun(id: string): integer?, string?, tributary.Failure?
---@field storage_name fun(app: string, module: string, name: string, version?: integer): string?, string?, tributary.Failure?
---@field check_storage_name fun(name: string): true?, string?, tributary.Failure?
---@field reducers_hash fun(names: string[]): string?, string?, tributary.Failure?
---@field sort_versions fun(versions: integer[]): integer[]
---@field select_for_pruning fun(versions: integer[], moduli: integer[], keep_last: integer): integer[]
---@field account fun(options: tributary.ClientOptions): tributary.core.Account?, string?, tributary.Failure?
---@field exchange fun(account: tributary.core.Account, request: tributary.core.Request, retry: tributary.RetryPolicy, deadline: number): tributary.core.Exchange?, string?, tributary.Failure?
---@field transfer fun(): tributary.core.Transfer
---@field multi fun(connections: integer): tributary.core.Multi
local core = {}

return core
