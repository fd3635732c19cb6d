-- Figures, and Markdown tables of them.
local report = {}

function report.percentile(values, fraction)
  table.sort(values)
  return values[math.max(math.ceil(#values * fraction), 1)]
end

-- The median, the 99th percentile and the largest.
function report.spread(values)
  local function at(fraction)
    return ("%.2f"):format(report.percentile(values, fraction))
  end
  return at(0.5), at(0.99), at(1)
end

function report.row(cells)
  print("| " .. table.concat(cells, " | ") .. " |")
end

function report.headings(cells)
  print()
  report.row(cells)
  print(("|---"):rep(#cells) .. "|")
end

return report
