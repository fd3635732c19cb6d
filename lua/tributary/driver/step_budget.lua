-- Kinds of work that take turns within a step's budget. A piece cannot be interrupted, and some are
-- long: one turn of a TLS handshake can take a frame's whole budget. So a kind whose recent pieces
-- would not fit in the time left is put off, and goes first in the next step. One long piece alone is
-- not held against its kind: that is the collector, or another process. After a long piece, a kind
-- waits until the others have had as much time, so that heavy tasks leave upkeep half of the budget.
local core = require("tributary.core")

local now, max, min = core.now, math.max, math.min

---@alias tributary.Piece fun(subject: any): any does one piece, and says whether there was one to do

---@class tributary.StepBudget
---@field private kinds tributary.Piece[]
---@field private longest number[] the seconds of each kind's longest recent piece
---@field private expected number[] and of its second longest
---@field private worked number the seconds of all pieces so far
---@field private rests_until number[] by that count
---@field private first integer
local StepBudget = {}
StepBudget.__index = StepBudget

-- What is left of the memory of a long piece after each shorter one.
local FADING = 0.95
local LONG_SHARE_OF_BUDGET = 1 / 8
-- Pieces of one kind run faster together, while their code is in the processor's cache. Longer runs
-- gain nothing more, and would keep requests from leaving.
local PIECES_IN_A_ROW = 16

---@param kinds tributary.Piece[]
---@return tributary.StepBudget
function StepBudget.new(kinds)
  local longest, expected, rests_until = {}, {}, {}
  for turn = 1, #kinds do
    longest[turn], expected[turn], rests_until[turn] = 0, 0, 0
  end
  return setmetatable({
    kinds = kinds,
    longest = longest,
    expected = expected,
    rests_until = rests_until,
    worked = 0,
    first = 1,
  }, StepBudget)
end

---Works until no kind has anything left.
---@param subject any
function StepBudget:exhaust(subject)
  local kinds, turn, idle_turns = self.kinds, 1, 0
  while idle_turns < #kinds do
    local piece, done = kinds[turn], 0
    while done < PIECES_IN_A_ROW and piece(subject) do
      done = done + 1
    end
    idle_turns, turn = done == 0 and idle_turns + 1 or 0, turn % #kinds + 1
  end
end

---@private
---@param turn integer
---@param took number
---@param budget number
function StepBudget:note(turn, took, budget)
  local longest, expected = self.longest, self.expected
  local record = longest[turn] * FADING
  longest[turn], expected[turn] = max(took, record), max(min(took, record), expected[turn] * FADING)
  self.worked = self.worked + took
  if took > budget * LONG_SHARE_OF_BUDGET then
    self.rests_until[turn] = self.worked + took
  end
end

---Does at least one piece, if there is one.
---@param subject any
---@param started number
---@param budget number
function StepBudget:spend(subject, started, budget)
  local kinds, expected, rests_until = self.kinds, self.expected, self.rests_until
  local turn, idle_turns, time, stop_at = self.first, 0, now(), started + budget
  local has_worked, put_off, resting = false, nil, nil
  while idle_turns < #kinds do
    idle_turns = idle_turns + 1
    if rests_until[turn] > self.worked then
      resting = turn
    elseif has_worked and time + expected[turn] >= stop_at then
      put_off = put_off or turn
    elseif kinds[turn](subject) then
      local before = time
      time, has_worked, idle_turns, resting = now(), true, 0, nil
      self:note(turn, min(time - before, budget), budget)
    end
    if resting and idle_turns == #kinds and (time < stop_at or not has_worked) then
      rests_until[resting], idle_turns, resting = 0, 0, nil -- no other kind wants the time
    end
    turn = turn % #kinds + 1
  end
  self.first = put_off or turn
end

return StepBudget
