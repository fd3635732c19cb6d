std = "min"
max_line_length = false -- stylua wraps code

-- Read only where the running Lua has them.
read_globals = {
  math = { fields = { "type", "maxinteger" } },
  table = { fields = { "unpack", "move" } },
}

files["lua/tributary/types"] = { unused_args = false }
files["spec/**/*_spec.lua"] = { std = "+busted" }
files["spec/support/gateway"] = { std = "lua54" }
files["examples/live"] = { std = "ngx_lua" }
files["examples/openresty"] = { std = "ngx_lua" }
files["examples/luanti"] = { std = "luajit", read_globals = { "core" } }
files["examples/love"] = { std = "luajit", globals = { "love" } }
files["rockspec"] = { std = "rockspec" }
