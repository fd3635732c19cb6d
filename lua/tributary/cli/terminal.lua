-- What the command writes. Stored text is escaped, so that it cannot drive a terminal.
local core = require("tributary.core")
local tributary = require("tributary")

local terminal = {}

local BAR_WIDTH, MARKER_WIDTH = 30, 3
local REDRAW_SECONDS = 0.1
local ERASE_LINE = "\r\27[K"
local EPIPE = 32

---What is raised once nobody reads standard output.
terminal.NO_READER = "standard output was closed"

local has_bar, needs_reader = false, false

---Escapes the C0 and C1 control characters as JSON does.
---@param text string
---@return string
function terminal.escape(text)
  local function escaped(character)
    return ("\\u%04x"):format(character:byte(-1))
  end
  return (text:gsub("[^ -~\128-\255]", escaped):gsub("\194[\128-\159]", escaped))
end

---The library's results, or its failure raised for `main` to report.
---@generic T
---@param value T?
---@param message string?
---@return T
function terminal.must(value, message)
  if value == nil and message then
    error(message, 0)
  end
  return value
end

---Whether that is what Ctrl-C raises.
---@param problem any
---@return boolean
function terminal.is_interrupt(problem)
  return tostring(problem):find("interrupted!$") ~= nil
end

---Ctrl-C raises by itself only on the main thread, which work that never waits does not return to.
function terminal.stop_if_interrupted()
  if core.is_interrupted() then
    error("interrupted!", 0)
  end
end

---For a command whose output is its result. Any other finishes its work after `| head` has left.
function terminal.need_reader()
  needs_reader = true
end

---@param written any
---@param message string?
---@param code integer?
local function check_output(written, message, code)
  if not written and (code ~= EPIPE or needs_reader) then
    error(code == EPIPE and terminal.NO_READER or message, 0)
  end
end

---@param bytes string
function terminal.write(bytes)
  check_output(io.stdout:write(bytes))
end

function terminal.flush()
  check_output(io.stdout:flush())
end

function terminal.clear_progress()
  io.stderr:write(has_bar and ERASE_LINE or "")
  has_bar = false
end

---@param line string
function terminal.say(line)
  terminal.write(terminal.escape(line) .. "\n")
end

---@param line string
function terminal.complain(line)
  terminal.clear_progress()
  io.stderr:write("tributary: ", terminal.escape(line), "\n")
end

---For a command whose standard output is for programs.
---@param line string
function terminal.note(line)
  io.stderr:write(terminal.escape(line), "\n")
end

---@param count integer
---@param noun string
---@return string
function terminal.plural(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param text string
---@return integer
local function width(text)
  return select(2, text:gsub("[^\128-\191]", ""))
end

---@param rows string[][] the headings first
function terminal.table(rows)
  local widths = {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      row[column] = terminal.escape(cell)
      widths[column] = math.max(widths[column] or 0, width(row[column]))
    end
  end
  for _, row in ipairs(rows) do
    for column = 1, #row - 1 do
      row[column] = row[column] .. (" "):rep(widths[column] - width(row[column]))
    end
    terminal.write(table.concat(row, "  ") .. "\n")
  end
end

---@return boolean
function terminal.shows_progress()
  local status = os.execute("test -t 2")
  return status == true or status == 0
end

---@param done integer
---@param total integer?
---@return string
local function bar(done, total)
  local before, filled = 0, MARKER_WIDTH
  if total then
    filled = math.floor(BAR_WIDTH * math.min(done / math.max(total, 1), 1))
  else
    before = math.floor(tributary.now() / REDRAW_SECONDS) % (BAR_WIDTH - MARKER_WIDTH + 1)
  end
  return ("[%s%s%s] %d%s"):format(
    ("-"):rep(before),
    ("#"):rep(filled),
    ("-"):rep(BAR_WIDTH - before - filled),
    done,
    total and ("/%d"):format(total) or ""
  )
end

---@param total? integer without it, a marker moves along the bar
---@return fun(done: integer)
function terminal.progress_bar(total)
  local drawn_at = -math.huge
  return function(done)
    if tributary.now() - drawn_at >= REDRAW_SECONDS or done == total then
      drawn_at, has_bar = tributary.now(), true
      io.stderr:write(ERASE_LINE .. bar(done, total))
    end
  end
end

return terminal
