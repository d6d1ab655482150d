-- Only what LuaJIT and Lua 5.1 to 5.4 all have, and the names that code picks between to bridge them.
std = "min"
read_globals = { "unpack", "loadstring", "setfenv", "jit", table = { fields = { "unpack" } } }
max_line_length = 120
self = false

-- The library runs in hosts that leave these out.
files["lua"] = { not_globals = { "io", "os", "debug" } }
files["lua/wick/tools"] = { read_globals = { "io", "os", "debug" } }
files["lua/wick/command"] = files["lua/wick/tools"]
files["spec"] = { std = "max+busted" }
files["bench"] = { std = "max" }
files["examples/hosts"] = { std = "luajit" }
files["examples/hosts/love"] = { globals = { "love" } }
files["examples/hosts/neovim"] = { read_globals = { "vim" } }
files["examples/hosts/nginx"] = { globals = { "ngx" } }
