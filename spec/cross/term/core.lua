-- The part of lua-term that busted uses, in Lua, so that it need not be built for each platform.
return {
  isatty = function()
    return false
  end,
}
