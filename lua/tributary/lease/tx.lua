-- What the function of `host:transact` sends messages with.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local Ref = require("tributary.lease.ref")

---@class tributary.Tx
---@field _store tributary.Store
---@field _outgoing tributary.Outgoing[]
---@field _recipients tributary.Ref[]
---@field _failure tributary.Failure? of the first message that could not be sent
---@field _is_closed boolean? the function has returned
local Tx = { __name = "tributary.transaction" }
Tx.__index = Tx

local MOST_MESSAGES = 100
local SEND_OPTIONS = { must_exist = "boolean" }

---Sends the message if the transaction commits. A failure here fails the transaction too.
---@param recipient tributary.Ref|tributary.Lease
---@param message any
---@param options? { must_exist?: boolean }
---@return true? accepted, string? message, tributary.Failure? failure
function Tx:send(recipient, message, options)
  if self._is_closed then
    check.misuse("tx:send was called after its transaction's function had returned")
  end
  local ref, given = Ref.of(recipient, "the recipient"), check.options(options, SEND_OPTIONS)
  local outgoing, failure = Ref.address(ref, self._store, message, given)
  if #self._outgoing == MOST_MESSAGES then
    local text = "a transaction sends at most 100 messages"
    failure = failures.new("too_large", text, { reason = "message" })
  elseif outgoing then
    table.insert(self._outgoing, outgoing)
    table.insert(self._recipients, ref)
  end
  self._failure = self._failure or failure
  return failures.result(true, failure)
end

---@param store tributary.Store
---@return tributary.Tx
return function(store)
  return setmetatable({ _store = store, _outgoing = {}, _recipients = {} }, Tx)
end
