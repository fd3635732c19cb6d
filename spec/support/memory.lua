-- memory("VmRSS") is this process's resident memory in KiB, and memory("VmHWM") its peak.
return function(field)
  local status = assert(io.open("/proc/self/status"))
  local kib = status:read("*a"):match(field .. ":%s*(%d+)")
  status:close()
  return tonumber(kib)
end
