local text = {}

---Lower case for ASCII letters, whatever the locale.
---@param name string
---@return string
function text.fold(name)
  return (name:gsub("[A-Z]", function(letter)
    return string.char(letter:byte() + 32)
  end))
end

return text
