-- Figures, and Markdown tables of them. In nginx, `print` would write to the error log.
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
  io.stdout:write("| ", table.concat(cells, " | "), " |\n")
  io.stdout:flush()
end

function report.headings(cells)
  io.stdout:write("\n")
  report.row(cells)
  io.stdout:write(("|---"):rep(#cells), "|\n")
end

return report
