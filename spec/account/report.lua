-- The report, from what the steps left in a folder. All that they said is redacted.
local probes = require("spec.account.probes")
local target = require("spec.account.target")
local tributary = require("tributary")

local function output_of(folder, step)
  local file = io.open(folder .. "/" .. step)
  local text = file and file:read("*a") or ""
  return text, file and file:close()
end

local function quote(text)
  for line in target.redact(text):gmatch("[^\n]+") do
    print("           " .. line:sub(1, 800):gsub("%c", " "))
  end
end

local function report_probes(output)
  local all_held = true
  for _, probe in ipairs(probes) do
    local verdict, detail = ("\n" .. output):match("\n" .. probe.name .. "\t([%a ]+)\t([^\n]*)")
    print(("%-10s %s: %s"):format(verdict or "not run", probe.name, probe.assumption))
    quote(detail or "")
    all_held = all_held and (verdict == "holds" or verdict == "not shown")
  end
  quote(output:gsub("[%w_]+\t[%a ]+\t[^\n]*", ""))
  return all_held
end

local function report_contract(tap)
  local passed, failed, planned = 0, 0, nil
  for line in tap:gmatch("[^\n]+") do
    if line:find("^ok ") then
      passed = passed + 1
    elseif line:find("^not ok ") then
      failed = failed + 1
      print("fails      " .. target.redact(line:match("#drivers (.*)") or line))
    elseif line:find("^1%.%.%d+$") then
      planned = tonumber(line:sub(4))
    else
      quote(line)
    end
  end
  local ending = planned and "" or "; it did not run to its end"
  print(("The store's contract: %d passed, %d failed%s"):format(passed, failed, ending))
  return passed > 0 and passed == planned
end

-- Returns whether all is well.
return function(folder, commit)
  print(("\nReport of Tributary for Lua %s (%s)"):format(tributary._VERSION, commit))
  local created = output_of(folder, "create")
  print("Setting up:")
  quote(created)
  local held = report_probes((output_of(folder, "probes")))
  local passed = report_contract((output_of(folder, "contract")))
  local removal = output_of(folder, "remove")
  if created:find("^refused") then
    print("Nothing was created.")
  elseif removal == "removed\n" then
    print(("The database %s was removed."):format(target.database))
  else
    print(("The database %s MAY STILL EXIST, and cost money. Delete it."):format(target.database))
    quote(removal)
  end
  return held and passed and removal == "removed\n"
end
