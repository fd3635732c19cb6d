-- Other processes, and files in the run's scratch folder.
local shell = {}

shell.lua = assert(os.getenv("TRIBUTARY_SPEC_LUA"), "run the specs with spec/run")

function shell.quote(text)
  return "'" .. tostring(text):gsub("'", "'\\''") .. "'"
end

function shell.command(...)
  local words = {}
  for position, word in ipairs({ ... }) do
    words[position] = shell.quote(word)
  end
  return table.concat(words, " ")
end

-- Starts a command. The function that it returns waits, and gives the output and the exit status.
function shell.start(command)
  local pipe = assert(io.popen("{ " .. command .. "\n} 2>&1; printf '\\n%d' $?"))
  return function()
    local output, status = pipe:read("*a"):match("^(.*)\n(%d+)$")
    pipe:close()
    return output, tonumber(status)
  end
end

-- Starts one program, which `command` must exec. It has `read()` for a line, `signal(name)`, and
-- `finish()`, which waits and gives the rest of its output.
function shell.background(command)
  local pipe = assert(io.popen("exec 2>&1; echo $$; " .. command))
  local process = { id = pipe:read("*l") }
  function process.read()
    return pipe:read("*l")
  end
  function process.signal(_, name)
    shell.check(shell.plain(("kill -%s %s"):format(name, process.id)))
  end
  function process.finish()
    local output = pipe:read("*a")
    pipe:close()
    return output
  end
  return process
end

function shell.run(command)
  return shell.start(command)()
end

function shell.check(command)
  local output, status = shell.run(command)
  assert(status == 0, command .. " failed:\n" .. output)
  return output
end

-- For tools that we did not build, which a sanitizer has no business in.
function shell.plain(command)
  return "unset LD_PRELOAD; " .. command
end

-- Runs the commands at the same time, and gives their outputs.
function shell.together(commands)
  local outputs = {}
  for position, command in ipairs(commands) do
    outputs[position] = shell.start(command)
  end
  for position, finish in ipairs(outputs) do
    local output, status = finish()
    assert(status == 0, output)
    outputs[position] = output
  end
  return outputs
end

function shell.folder()
  return (shell.check(shell.plain("mktemp -d")):gsub("\n$", ""))
end

function shell.read(path)
  local file = assert(io.open(path, "rb"))
  local contents = file:read("*a")
  file:close()
  return contents
end

function shell.write(path, contents)
  local file = assert(io.open(path, "wb"))
  assert(file:write(contents))
  assert(file:close())
  return path
end

function shell.file(contents, name)
  return shell.write(shell.folder() .. "/" .. (name or "file"), contents)
end

-- The command that runs Lua code, with `...` as its arguments.
function shell.script(code, ...)
  return shell.command(shell.lua, shell.file(code, "script.lua"), ...)
end

return shell
