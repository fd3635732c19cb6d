local text = {}

---Lower case for ASCII letters, whatever the locale.
---@param name string
---@return string
function text.fold(name)
  return (name:gsub("[A-Z]", function(letter)
    return string.char(letter:byte() + 32)
  end))
end

---Compares byte by byte. Lua's own `<` follows the locale, so two processes may disagree about it.
---@param a string
---@param b string
---@return boolean
function text.is_before(a, b)
  for position = 1, math.min(#a, #b) do
    if a:byte(position) ~= b:byte(position) then
      return a:byte(position) < b:byte(position)
    end
  end
  return #a < #b
end

return text
