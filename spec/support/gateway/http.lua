-- HTTP/1.1 on a cqueues socket.
local context = require("openssl.ssl.context")
local cqueues = require("cqueues")
local json = require("spec.support.gateway.json")
local pkey = require("openssl.pkey")
local x509 = require("openssl.x509")

local http = {}

local function contents(path)
  return io.lines(path, "a")()
end

function http.tls_context(certificate)
  local made = context.new("TLS", true)
  made:setCurvesList("X25519:P-256")
  made:setCertificate(x509.new(contents(certificate .. ".pem")))
  made:setPrivateKey(pkey.new(contents(certificate .. ".key")))
  return made
end

function http.prepare(connection)
  connection:setmode("b", "bf")
  connection:setmaxline(16 * 1024 * 1024)
  connection:onerror(function(_, _, code)
    return code
  end)
end

-- With `upload_seconds`, it takes that long over a body.
function http.read_request(connection, upload_seconds)
  local method, path = (connection:read("*l") or ""):match("^(%u+) (%S+) HTTP/1%.1\r$")
  if not method then
    return nil
  end
  local headers = {}
  for line in connection:lines("*l") do
    local name, value = line:match("^([^:]+):%s*(.*)\r$")
    if not name then
      break
    end
    assert(not headers[name:lower()], "a header came twice")
    headers[name:lower()] = value
  end
  local size = tonumber(headers["content-length"] or 0)
  local pieces, piece_size = {}, upload_seconds and 8192 or math.max(size, 1)
  for left = size, 1, -piece_size do
    pieces[#pieces + 1] = connection:read(math.min(left, piece_size))
    if upload_seconds then
      cqueues.sleep(upload_seconds * piece_size / size)
    end
  end
  local body = table.concat(pieces)
  return #body == size and { method = method, path = path, headers = headers, body = body } or nil
end

function http.refusal(status, message, substatus)
  return {
    status = status,
    headers = { ["x-ms-substatus"] = substatus },
    body = { code = "Error", message = message },
  }
end

-- Like the service, it writes every '/' in JSON as "\/".
function http.render(reply)
  local body = reply.body or ""
  if type(body) == "table" then
    body = json.encode(body):gsub("/", "\\/")
  end
  local headers = {
    Date = os.date("!%a, %d %b %Y %H:%M:%S GMT"),
    ["x-ms-activity-id"] = "5b1e0c52-0000-4000-8000-00000000a11d",
    ["x-ms-request-charge"] = "1.25",
  }
  for name, value in pairs(reply.headers or {}) do
    headers[name] = value
  end
  if reply.chunked then
    headers["Transfer-Encoding"] = "chunked"
    body = body:gsub("..?.?.?.?.?.?", function(piece)
      return ("%x\r\n%s\r\n"):format(#piece, piece)
    end) .. "0\r\n\r\n"
  elseif reply.status ~= 204 and reply.status ~= 304 then
    headers["Content-Length"] = #body
  end
  local lines = {}
  for name, value in pairs(headers) do
    lines[#lines + 1] = name .. ": " .. value .. "\r\n"
  end
  table.sort(lines) -- so that a seeded run cuts the same header each time
  return ("HTTP/1.1 %d Status\r\n"):format(reply.status) .. table.concat(lines) .. "\r\n" .. body
end

function http.unescape(text)
  return (text:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))
end

return http
