-- A stand-in for the Hugging Face Hub on loopback: lua mock_hub.lua FOLDER. It prints its port, logs each request to
-- FOLDER/log, and ends at /quit or after a minute alone. A model's name says how it misbehaves.
local socket = require "socket"

local folder = arg[1]
local server = assert(socket.bind("127.0.0.1", 0))
local port = select(2, server:getsockname())
server:settimeout(60)
print(port)
io.stdout:flush()

local BODY, COMMIT = ("0123456789"):rep(1000), ("c"):rep(40)

local was_intercepted, was_misplaced, was_shared = false, false, false
local BREAKS_OFF_ONCE = { stalls = true, whole = true, misplaces = true, strays = true, shares = true }

local function described(model, file)
  local etag = model == "escapes" and "../../escape" or file:gsub("%W", "")
  return ('X-Repo-Commit: %s\r\nETag: "%s"\r\n'):format(COMMIT, etag)
end

local function answer(method, path, headers)
  local model, file = path:match("^/mock/([^/]+)/resolve/[^/]+/(.*)")
  local first = model ~= "whole" and tonumber((headers.range or ""):match("%d+")) or 0
  if model == "gated" and headers.authorization ~= "Bearer secret" then return 401, "" end
  if model == "renamed" then return 307, "Location: " .. path:gsub("renamed", "plain") .. "\r\n" end
  if model == "loops" then return 307, "Location: " .. path .. "\r\n" end
  if model == "portal" then return 200, "", "<html>" end
  if not model or model == "absent" or file == "absent" then return 404, "" end
  if model == "gated" then
    local link = "Location: http://localhost:%d/mock/plain/resolve/cdn/file\r\nX-Linked-Size: %d\r\n"
    return 302, described(model, file) .. link:format(port, #BODY)
  end
  if method == "GET" and model == "stalls" and first > 0 then return 503, "", "busy" end
  if method == "GET" and model == "intercepted" and not was_intercepted then
    was_intercepted = true
    return 200, "", "<html>Log in first</html>"
  end
  if method == "GET" and model == "misplaces" and first > 0 and not was_misplaced then
    was_misplaced = true
    return 206, ("Content-Range: bytes 1-%d/%d\r\n"):format(#BODY - first, #BODY), BODY:sub(2, 1 + #BODY - first)
  end
  if method == "GET" and model == "strays" and first > 0 then return 302, "", "Moved, but not to anywhere" end
  if method == "GET" and model == "shares" and first == 0 and not was_shared then
    local partial = assert(io.open(folder .. "/hub/models--mock--shares/blobs/file.wick.incomplete", "ab"))
    was_shared = partial:write("from another machine") and partial:close()
  end
  local sent = model == "drops" and 1500 or BREAKS_OFF_ONCE[model] and not headers.range and 3000 or nil
  local range = first > 0 and ("Content-Range: bytes %d-%d/%d\r\n"):format(first, #BODY - 1, #BODY) or ""
  local body = BODY:sub(first + 1) .. (method == "GET" and model == "overflows" and "more" or "")
  return first > 0 and 206 or 200, described(model, file) .. range, body, sent
end

for client in
  function()
    return (server:accept())
  end
do
  local method, path = (client:receive() or "GET /"):match("(%u+) (%S+)")
  local headers = {}
  repeat
    local name, value = (client:receive() or ""):match("(.-): (.*)")
    if name then headers[name:lower()] = value end
  until not name
  if path == "/quit" then break end
  local log = assert(io.open(folder .. "/log", "a"))
  log:write(("%s %s %s %s\n"):format(method, path, headers.range or "-", headers.authorization or "-"))
  log:close()
  local status, extra, body, sent = answer(method, path, headers)
  body = body or ""
  client:send(("HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %d\r\n%s\r\n"):format(status, #body, extra))
  if method == "GET" then client:send(body:sub(1, sent)) end
  client:close()
end
