-- The part of luasystem that busted uses, in Lua, so that it need not be built for each platform.
return { gettime = os.time, monotime = os.clock }
