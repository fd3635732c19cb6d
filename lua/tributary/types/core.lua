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
---@field decode fun(text: string, options: { numbers: "nearest" }?): any, string?, tributary.Failure?
---@field to_number fun(value: any): number?
---@field array fun(list?: table): table marks a table as an array, even when it is empty
---@field null lightuserdata

---One request and its reply. All but the first function are for a driver with its own socket.
---@class tributary.core.Attempt
---@field finish_sending fun(self): number?, boolean? if nothing came back: when it left, and whether the peer closed
---@field open fun(self): string?, integer, boolean, number, number, number
---@field take_bytes fun(self): string, string
---@field feed fun(self, bytes: string?): boolean, boolean
---@field fail fun(self, kind: string, problem: string)

---@class tributary.core.Exchange: tributary.core.Attempt
---@field writes fun(self): boolean
---@field advance fun(self): "send"|"look_up"|"queue"|"stand_by"|"wait"|"authorize"|"finish", number
---@field take_turn fun(self, alone: boolean): number
---@field interrupt fun(self, code: string, words: string)
---@field report fun(self): table
---@field can_hedge fun(self): boolean
---@field count_hedges fun(self): integer
---@field become_hedge fun(self, read: tributary.core.Exchange, number: integer): boolean
---@field is_final fun(self): boolean
---@field absorb fun(self, loser: tributary.core.Exchange)
---@field finish fun(self, request: tributary.core.Request): any, string?, tributary.Failure?

---@class tributary.core.Account
---@field describe fun(self): string, boolean, string
---@field container fun(self, database_id: string, id: string): tributary.core.Container?, string?, tributary.Failure?
---@field set_token fun(self, token: string, expires_at: integer, refresh_in: integer?): true?, string?, tributary.Failure?
---@field set_key fun(self, key: string): true?, string?, tributary.Failure?
---@field credential_state fun(self): boolean, boolean, boolean usable, due for renewal, and rejected by the service
---@field clear_rejection fun(self) makes a secret that the service rejected usable again
---@field stats fun(self): table<string, number>
---@field close fun(self)

---@class tributary.core.Container
---@field name fun(self): string
---@field hash_version fun(self): integer
---@field session_token fun(self): string?
---@field take_shared_session fun(self, shared: string)
---@field share_session fun(self, shared: string?): string

---@class tributary.core.Engine
---@field advance fun(self): "ask"|"wait"|"deliver"|"finish"|nil, any, tributary.Failure?
---@field recover fun(self, number: integer, status: integer?, substatus: integer?): boolean

---@class tributary.core.Query: tributary.core.Engine
---@field continuation fun(self): string?, string?, tributary.Failure?
---@field ballast fun(self): userdata?

---@alias tributary.core.FeedJobName "map"|"start"|"pin"|"read"|"measure"

---The results are there once it has finished.
---@class tributary.core.FeedJob: tributary.core.Engine
---@field spans fun(self): { min: string, max: string }[]
---@field position fun(self): string?, string?, tributary.Failure?
---@field is_caught_up fun(self): boolean
---@field items fun(self): table[]?, string?, tributary.Failure?
---@field snapshots fun(self, filter: tributary.StreamFilter): table[]?, string?, tributary.Failure? each with `key`, `sequence` and `document`, which may be a failure
---@field lag fun(self): integer
---@field close fun(self)

---@class tributary.core.Connection
---@field load_trust fun(self)
---@field retire fun(self)

---@class tributary.core.Multi
---@field start fun(self, attempt: tributary.core.Attempt, connection: tributary.core.Connection, ticket: integer): boolean
---@field perform fun(self, attempt: tributary.core.Attempt, connection: tributary.core.Connection, seconds: number): boolean
---@field poll fun(self, seconds: number)
---@field watch fun(self, descriptor: integer, is_wanted: boolean)
---@field work fun(self): integer?
---@field next_finished fun(self): integer?
---@field due fun(self): number
---@field descriptor fun(self): integer?
---@field ring fun(self)
---@field close fun(self)

---@class tributary.core.Frame
---@field PLAIN integer
---@field ZSTD integer
---@field MAX_STATE_BYTES integer
---@field compress fun(plain: string): string?, string?, tributary.Failure?
---@field expand fun(packed: string): string?, string?, tributary.Failure?
---@field digest fun(bytes: string): string
---@field is_one fun(payload: string): boolean
---@field read fun(payload: string): { header: string, state: tributary.Stored?, pending: tributary.Stored? }?, string?, tributary.Failure?
---@field write fun(header: string, state: tributary.Stored?, pending: tributary.Stored?): string

---@class tributary.core.Url
---@field origin string
---@field host string
---@field path string
---@field tls boolean
---@field loopback boolean

---@class tributary.core.HttpRequest: tributary.core.Attempt
---@field reply fun(self): { status: integer, body: string, retry_after: integer? }?, string?, tributary.Failure?
---@field was_sent fun(self): boolean
---@field close fun(self)

---@class tributary.core.Http
---@field parse_url fun(url: string): tributary.core.Url?, string?, tributary.Failure?
---@field request fun(url: string, headers: string[], body: string?, seconds: number, connect_seconds: number?): tributary.core.HttpRequest?, string?, tributary.Failure?
---@field escape fun(text: string): string

---@class tributary.core.Certificate
---@field chain fun(self): string[] DER, the key's own first
---@field thumbprint fun(self): string
---@field sign fun(self, text: string): string?, string?, tributary.Failure?
---@field close fun(self)

---@class tributary.core.Child
---@field pipes fun(self): integer[]
---@field output fun(self): string?, string?
---@field close fun(self)

---@class tributary.core
---@field http tributary.core.Http
---@field read_certificate fun(file: string, password: string?): tributary.core.Certificate?, string?, tributary.Failure?
---@field start_child fun(words: string[]): tributary.core.Child?, string?, tributary.Failure?
---@field catch_signals fun() these three are for the command alone
---@field is_interrupted fun(): boolean
---@field interruptible fun(fn: function): boolean, any
---@field jitter fun(): number
---@field frame tributary.core.Frame
---@field to_base64 fun(bytes: string): string
---@field seal fun(subject: string, bytes: string): string?, string?, tributary.Failure?
---@field unseal fun(subject: string, text: string): string?, string?, tributary.Failure?
---@field from_base64 fun(text: string): string?
---@field encode_limited fun(value: any, bytes: integer): string?, string?, tributary.Failure?
---@field process_id fun(): integer
---@field random_id fun(): string
---@field without_yield fun(fn: function, ...): ...
---@field list_fields fun(root: any, shown: fun(proxy: table): table): function[]
---@field version string
---@field max_partition_key_bytes integer
---@field Failure table the metatable of failures
---@field json tributary.Json
---@field now fun(): number monotonic seconds
---@field sleep fun(seconds: number)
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
---@field check_headers fun(headers: table<string, string>): true?, string?, tributary.Failure?
---@field query fun(container: tributary.core.Container, body: string, options: tributary.QueryOptions): tributary.core.Query?, string?, tributary.Failure?
---@field feed fun(container: tributary.core.Container, job: tributary.core.FeedJobName, options: table): tributary.core.FeedJob?, string?, tributary.Failure?
---@field clip_feed fun(container: tributary.core.Container, position: string, min: string, max: string): string?, string?, tributary.Failure?
---@field bulk_encode fun(key: tributary.PartitionKey, operation: tributary.BatchOperation): string?, any, tributary.Failure? its JSON in a batch, and the size of the body that ends it
---@field bulk_locate fun(container: tributary.core.Container, key: tributary.PartitionKey): string|false|nil the range's id; false if it has to go alone; nil until the container and its ranges have been read
---@field no_key userdata
---@field connection fun(options: tributary.ConnectionOptions): tributary.core.Connection
---@field multi fun(): tributary.core.Multi
local core = {}

return core
