-- Effective partition keys, by hash version 2.
local values = require("spec.support.gateway.values")

local C1, C2 = 0x87c37b91114253d5, 0x4cf5ad432745937f

-- In a string, since stylua cannot parse Lua 5.4's bitwise operators.
local xor, shifted, rotated = load([[return
  function(a, b) return a ~ b end,
  function(word, bits) return word >> bits end,
  function(word, bits) return word << bits | word >> (64 - bits) end]])()

local function mixed(word)
  for _, factor in ipairs({ 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53 }) do
    word = xor(word, shifted(word, 33)) * factor
  end
  return xor(word, shifted(word, 33))
end

local function murmur3(bytes)
  local h1, h2, padded = 0, 0, bytes .. ("\0"):rep(16)
  for at = 1, #bytes + 1, 16 do
    local k1, k2 = ("<i8i8"):unpack(padded, at)
    k1, k2 = rotated(k1 * C1, 31) * C2, rotated(k2 * C2, 33) * C1
    if at + 15 > #bytes then
      h1, h2 = xor(xor(h1, k1), #bytes), xor(xor(h2, k2), #bytes)
    else
      h1 = (rotated(xor(h1, k1), 27) + h2) * 5 + 0x52dce729
      h2 = (rotated(xor(h2, k2), 31) + h1) * 5 + 0x38495ab5
    end
  end
  h1, h2 = mixed(h1 + h2), mixed(h1 + 2 * h2)
  return h1 + h2, h1 + 2 * h2
end

local function hashed_form(part)
  local kind = values.kind(part)
  return kind == "string" and "\8" .. part .. "\255"
    or kind == "number" and ("<Bd"):pack(5, part)
    or kind == "boolean" and (part and "\3" or "\2")
    or kind == "null" and "\1"
    or "\0"
end

-- `key` is the list of its parts.
return function(key)
  local hex = ""
  for _, part in ipairs(key) do
    local low, high = murmur3(hashed_form(part))
    hex = hex .. ("%016X%016X"):format(shifted(high * 4, 2), low)
  end
  return hex
end
