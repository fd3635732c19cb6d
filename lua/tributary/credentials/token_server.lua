-- Asks a server for a token, through the drivers, and says what its answer means.
local Connection = require("tributary.driver.connection")
local core = require("tributary.core")
local expiry = require("tributary.credentials.expiry")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@class tributary.TokenServer
---@field url string
---@field private origin string
---@field private connection tributary.Connection
---@field private transient table<integer, true>
---@field has_answered boolean something at its address has behaved as a token server would
local TokenServer = {}
TokenServer.__index = TokenServer

local ATTEMPT_SECONDS = 10
local LONGEST_DETAIL = 400

---@param url tributary.core.Url
---@param options tributary.ConnectionOptions
---@param transient? integer[] statuses that mean "later" here, besides the usual ones
---@return tributary.TokenServer
function TokenServer.new(url, options, transient)
  return setmetatable({
    url = url.origin .. url.path,
    origin = url.origin,
    connection = Connection.new(
      url.origin,
      tables.merge(options, { proxy = url.loopback and "" or nil })
    ),
    transient = tables.set_of({ 408, 429, tables.unpack(transient or {}) }),
    has_answered = false,
  }, TokenServer)
end

---@param fields table<string, string>
---@return string
function TokenServer.encode(fields)
  local parts = {}
  for position, name in ipairs(tables.sorted_keys(fields)) do
    parts[position] = name .. "=" .. core.http.escape(fields[name])
  end
  return table.concat(parts, "&")
end

---A server may repeat what it was sent, and a tool may print a token.
---@param text string
---@param secret? string
---@return string
function TokenServer.mask(text, secret)
  for _, form in ipairs(secret and { secret, core.http.escape(secret) } or {}) do
    local start = form:sub(1, 16):gsub("[^A-Za-z0-9]", "%%%0")
    text = text:gsub(form:gsub("[^A-Za-z0-9]", "%%%0"), "***"):gsub(start .. "%S*", "***")
  end
  return (text:gsub("eyJ[A-Za-z0-9._-]+", "***"):sub(1, LONGEST_DETAIL))
end

---@private
---@param reply { status: integer, retry_after: integer? }
---@param answer table
---@param secret string?
---@return tributary.Failure
function TokenServer:explain(reply, answer, secret)
  local status, codes =
    reply.status, type(answer.error_codes) == "table" and answer.error_codes or {}
  local words = answer.error_description or answer.message or answer.error
  local detail = type(words) == "string"
      and ": " .. TokenServer.mask(words:match("[^\r\n]*"), secret)
    or ""
  local aadsts = core.is_whole(codes[1]) and ("AADSTS%d"):format(codes[1])
    or detail:match("AADSTS%d+")
  local code, meaning, reason = "unauthorized", "refused", aadsts
  if status < 400 then
    reason = "no_token"
    code, meaning, detail =
      "unavailable",
      status < 300 and "answered with no token" or "redirects, which is not followed",
      ""
  elseif status >= 500 or self.transient[status] then
    code, meaning = "unavailable", status == 429 and "is throttling" or "failed"
  end
  return failures.new(
    code,
    ("%s %s (HTTP %d%s)%s"):format(
      self.origin,
      meaning,
      status,
      aadsts and ", " .. aadsts or "",
      detail
    ),
    { reason = reason, status = status, retry_after = reply.retry_after }
  )
end

---Redirects are never followed.
---@param call tributary.Call
---@param request { query: table?, form: table?, header: string?, secret: string?, connect_seconds: number? }
---@return tributary.Token? token, tributary.Failure? failure
function TokenServer:ask(call, request)
  local url = self.url
    .. (
      request.query
        and (self.url:find("?", 1, true) and "&" or "?") .. TokenServer.encode(request.query)
      or ""
    )
  local lines = {
    "Accept: application/json",
    request.form and "Content-Type: application/x-www-form-urlencoded" or request.header,
  }
  local body = request.form and TokenServer.encode(request.form)
  local seconds = math.max(math.min(call:remaining(), ATTEMPT_SECONDS), 0.001)
  local attempt, _, failure = core.http.request(
    url,
    lines,
    body,
    seconds,
    math.min(request.connect_seconds or seconds, seconds)
  )
  local reply
  if attempt and not call:is_over() then
    self.connection:send(attempt, call)
  end
  if attempt then
    reply, _, failure = attempt:reply()
    -- Other clouds have a service at a VM's address too, which answers with a page of HTML.
    local is_foreign = reply and reply.status == 404 and reply.body:find("^%s*<")
    self.has_answered = self.has_answered or attempt:was_sent() and not is_foreign
    attempt:close()
    self.connection:retire() -- the next request is far off
  end
  if not reply then
    return nil, call:is_cancelled() and failures.cancelled() or failure
  end

  local answer = core.json.decode(reply.body)
  answer = type(answer) == "table" and answer or {}
  local expires = expiry.of(answer)
  if reply.status ~= 200 or type(answer.access_token) ~= "string" or not expires then
    return nil, self:explain(reply, answer, request.secret)
  end
  return { text = answer.access_token, expires = expires, refresh_in = tonumber(answer.refresh_in) }
end

return TokenServer
