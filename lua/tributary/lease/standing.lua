-- Whether a record that a holder has read is still the one that it holds. No I/O.
local entries = require("tributary.record.entries")

local standing = {}

---@param a tributary.View
---@param b tributary.View
---@return boolean
local function have_same_progress(a, b)
  local ids_a, ids_b = a.header.operations or {}, b.header.operations or {}
  return (a.state and a.state.bytes) == (b.state and b.state.bytes)
    and #ids_a == #ids_b
    and ids_a[#ids_a] == ids_b[#ids_b]
end

---Others add messages and settle entries, but only the holder changes the state, its ids and its pending
---state. So a record with others in it has lost one of the holder's writes, however many writes it counts.
---@param found tributary.View
---@param known tributary.View
---@param verdicts table<string, boolean>
---@return boolean
local function follows(found, known, verdicts)
  local id, found_id = entries.pending_id(known), entries.pending_id(found)
  if found_id and found_id ~= id then
    return false
  elseif id and not found_id then
    return have_same_progress(found, entries.resolve(known, id, true) --[[@as tributary.View]])
      or not verdicts[id] and have_same_progress(found, known)
  end
  return have_same_progress(found, known)
end

---"missing" and "older" may only be stale reads. "taken" and "rewound" are certain.
---@param holder tributary.Holder
---@param found tributary.View
---@return "held"|"missing"|"older"|"taken"|"rewound"
function standing.of(holder, found)
  local header, known = found.header, holder.view.header --[[@as tributary.Header]]
  if not header or header.life ~= known.life then
    return "missing"
  elseif header.writes < known.writes then
    return "older"
  elseif not header.lease or header.lease.holder ~= holder.id then
    return "taken"
  end
  for _, view in ipairs(holder.overtaken or {}) do
    if follows(found, view, holder.verdicts) then
      return "held"
    end
  end
  return follows(found, holder.view, holder.verdicts) and "held" or "rewound"
end

return standing
