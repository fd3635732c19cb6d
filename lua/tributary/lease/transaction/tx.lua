-- What the function of `host:transact` sends messages with.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local Ref = require("tributary.lease.ref")

---@class tributary.Tx
---@field package _store tributary.Store
---@field package _outgoing tributary.Outgoing[]
---@field package _failure tributary.Failure? of the first message that could not be sent
---@field package _is_closed boolean? the function has returned
local Tx = { __name = "tributary.tx" }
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
  local outgoing, failure = Ref.outgoing(ref, self._store, message, given)
  if #self._outgoing == MOST_MESSAGES then
    local text = ("a transaction sends at most %d messages"):format(MOST_MESSAGES)
    failure = failures.new("too_large", text, { reason = "message" })
  elseif outgoing then
    table.insert(self._outgoing, outgoing)
  end
  self._failure = self._failure or failure
  return failures.result(true, failure)
end

---@param store tributary.Store
---@return tributary.Tx tx
---@return fun(): tributary.Outgoing[], tributary.Failure? close for when the function has returned
return function(store)
  local tx = setmetatable({ _store = store, _outgoing = {} }, Tx)
  return tx, function()
    tx._is_closed = true
    return tx._outgoing, tx._failure
  end
end
