rockspec_format = "3.0"
package = "wick"
version = "scm-1"

-- `luarocks make` builds the checkout that it is run in.
source = { url = "git+file://." }

description = {
  summary = "A tensor runtime for Lua, with PyTorch's API and a C core",
  detailed = [[
Tensors, neural network modules and safetensors files for LuaJIT and Lua 5.1 to 5.4.
It needs no library to build. The larger decompositions of wick.linalg open OpenBLAS on first use,
and wick.distributed opens Open MPI.]],
  license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.1, < 5.5" }

build = {
  type = "make",
  build_target = "rock",
  install_target = "install-rock",
  variables = { BUILD = "build/rock", CFLAGS = "$(CFLAGS)", LUA_CFLAGS = "-I$(LUA_INCDIR)" },
  install = { bin = { wick = "bin/wick" } },
  install_variables = { LUADIR = "$(LUADIR)", LIBDIR = "$(LIBDIR)" },
}
