---Finds a model's files in a folder, or in the Hugging Face cache, which it fills from the Hub as they are asked for.
local core = require "wick.core"
local errors = require "wick.errors"

local hub = {}

---@class wick.hub.Options
---@field revision? string a branch, tag or commit; "main" by default
---@field refresh? boolean whether to ask the Hub if a branch that is in the cache has moved on
---@field cache_dir? string by default from HF_HUB_CACHE or HF_HOME
---@field endpoint? string by default HF_ENDPOINT
---@field token? string by default HF_TOKEN, or the one that `hf auth login` saved
---@field local_files_only? boolean by default HF_HUB_OFFLINE
---@field progress? false|fun(file: string, bytes: integer, total: integer) in place of the line on standard error

hub.PARAMETERS = "string name, *, string revision=main, bool refresh=false, string cache_dir=None, "
  .. "string endpoint=None, string token=None, bool local_files_only=None, callable? progress=None"

local variable = core.get_variable
local MOST_REDIRECTS, MOST_TRIES, WHOLE_CONTENT, PARTIAL_CONTENT = 10, 4, 200, 206

local function is_set(name)
  return ({ ["1"] = true, on = true, yes = true, ["true"] = true })[(variable(name) or ""):lower()] or false
end

local function expand_home(path)
  return path:find("^~/") and (variable("HOME") or ".") .. path:sub(2) or path
end

local function home()
  return expand_home(variable("HF_HOME") or (variable("XDG_CACHE_HOME") or "~/.cache") .. "/huggingface")
end

local function is_file(path)
  return core.path_kind(path) == "file"
end

local function first_word(path)
  return is_file(path) and core.read_file(path):match("%S+") or nil
end

local function with_folders(path)
  core.make_folders(path:match("(.*)/"))
  return path
end

---Whether a relative path stays below the folder that it starts from.
local function stays_inside(path)
  return not (path:find("[%c\\]") or ("/" .. path .. "/"):find("/%.?%.?/"))
end
hub.stays_inside = stays_inside

local function is_commit(text)
  return text ~= nil and #text == 40 and not text:find("%X")
end

local function escape(text, unsafe)
  return (text:gsub(unsafe, function(character)
    return ("%%%02X"):format(character:byte())
  end))
end

local function show_progress(file, total)
  local io, shown = rawget(_G, "io"), nil
  return function(bytes)
    local percent = math.floor(100 * bytes / total)
    if not io or total < 1e6 or percent == shown or is_set("HF_HUB_DISABLE_PROGRESS_BARS") then return end
    shown = percent
    io.stderr:write(
      ("\r%s: %d%% of %d MB%s"):format(file, percent, math.floor(total / 1e6), bytes == total and "\n" or "")
    )
  end
end

---@class wick.hub.Source
---@field name string as the user gave it
---@field folder? string if it is one, in which case it has none of the other fields
---@field repository string its folder in the cache
---@field locks string the folder of its files' locks
---@field revision string
---@field commit? string once it is known, so that all the files are of one version
---@field endpoint string
---@field token? string
---@field is_offline boolean
---@field progress? false|function
local Source = {}
Source.__index = Source

---The path of one of the model's files, or nil if it has none of that name.
---@param file string
---@return string?
function Source:find(file)
  if not stays_inside(file) then
    errors.raise("IOError", ("Cannot load '%s': it names the file '%s', outside its folder"):format(self.name, file))
  end
  if not self.folder then return self:fetch(file) end
  return is_file(self.folder .. "/" .. file) and self.folder .. "/" .. file or nil
end

---As `find`, for a file that must be there.
---@param file string
---@param hint? string
---@return string
function Source:need(file, hint)
  local path = self:find(file)
  if not path then
    local lack = self.is_offline and "the cache has no " or "it has no "
    hint = self.is_offline and "load it once without HF_HUB_OFFLINE or local_files_only" or hint
    errors.raise("IOError", ("Cannot load '%s': %s%s"):format(self.name, lack, file), hint)
  end
  return path --[[@as string]]
end

local function finally(holder, ok, ...)
  holder:close()
  if not ok then error((...), 0) end
  return ...
end

local function await(transfer, report)
  while true do
    local bytes, status, headers, failure = core.advance_transfer(transfer)
    if status then return status, headers, failure, bytes end
    if report then report(bytes) end
  end
end

---Asks for the headers of a URL, or with `path` for its body.
function Source:request(url, path, report)
  local seconds = tonumber(variable(path and "HF_HUB_DOWNLOAD_TIMEOUT" or "HF_HUB_ETAG_TIMEOUT") or "")
  seconds = seconds and seconds >= 1 and math.floor(math.min(seconds, 1e6)) or 10
  local transfer = core.start_transfer(url, self.token, variable("SSL_CERT_FILE"), path, seconds)
  local status, text, failure, bytes = finally(transfer, pcall(await, transfer, report))
  local headers = {}
  for name, value in text:gmatch("\n([%w-]+):[ \t]*([^\r\n]*)") do
    headers[name:lower()] = value
  end
  return status, headers, failure, bytes
end

function Source:fail(file, cause, hint)
  errors.raise("IOError", ("Cannot download %s of '%s': %s"):format(file, self.name, cause), hint)
end

function Source:refuse(file, status, failure)
  if failure then self:fail(file, failure, "try again, or set HF_HUB_OFFLINE=1 to use only what is in the cache") end
  local hint = (status == 401 or status == 403 or status == 404)
      and "no folder has that name either; check it and the revision, and for a private or gated model set HF_TOKEN"
    or "try again later"
  self:fail(file, ("the server answered HTTP %d"):format(status), hint)
end

function Source:url(file)
  local revision = self.commit or escape(self.revision, "[^%w._-]")
  return ("%s/%s/resolve/%s/%s"):format(self.endpoint, self.name, revision, escape(file, "[^%w._/-]"))
end

---What the Hub says of a file: its commit, the hash that names it in the cache, and its size. Nil if there is none.
function Source:describe(file)
  local url, commit = self:url(file), self.commit
  for _ = 1, MOST_REDIRECTS do
    local status, headers, failure = self:request(url)
    commit = commit or headers["x-repo-commit"]
    local is_absent = status == 404 and commit and (headers["x-error-code"] or "EntryNotFound") == "EntryNotFound"
    if is_absent then return nil end
    if failure or status >= 400 then self:refuse(file, status, failure) end
    -- A redirect to another host is to the bytes alone, and has described them already.
    if status < 300 or not (headers.location or ""):find("^/[^/]") then
      local hash = (headers["x-linked-etag"] or headers.etag or ""):match('^W?/?"?([%w-]+)"?$')
      local size = (headers["x-linked-size"] or status < 300 and headers["content-length"] or ""):match("^%d+$")
      if is_commit(commit) and hash and size then return commit, hash, tonumber(size) end
      self:fail(file, "the answer is not one of the Hub's", "check HF_ENDPOINT, and any proxy")
    end
    url = self.endpoint:match("^.-//[^/]*") .. headers.location
  end
  self:fail(file, "there are too many redirects")
end

local function size_of(path)
  return select(2, core.path_kind(path)) or 0
end

---The bytes gather under another name, and stay there after a failure, so that the next try asks only for the rest.
---That name is not the one that huggingface_hub uses, as its unfinished files can have holes.
function Source:download(file, blob, size)
  if is_file(blob) then return end
  local partial, tries = blob .. ".wick.incomplete", 0
  local show = self.progress == nil and show_progress(file, size)
  local function report(bytes)
    if bytes > size then self:fail(file, "the server sent more than the file's size") end
    if show then show(bytes) end
    if self.progress then self.progress(file, bytes, size) end
  end
  if size_of(partial) > size or not is_file(partial) then core.write_file(partial, "") end
  local furthest = size_of(partial)
  while size_of(partial) ~= size do
    local asked_from = size_of(partial)
    local status, headers, failure, bytes = self:request(self:url(file), partial, report)
    report(size_of(partial))
    -- A proxy's page is not the start of the file, and libcurl does not check that a part is the one asked for.
    local is_wrong = status == WHOLE_CONTENT and not failure and bytes ~= size
      or status == PARTIAL_CONTENT and tonumber((headers["content-range"] or ""):match("%d+") or "") ~= asked_from
      or bytes ~= size_of(partial) -- another machine wrote to it, on a file system whose locks are local
    if is_wrong then core.write_file(partial, "") end
    tries, furthest = size_of(partial) > furthest and 1 or tries + 1, math.max(furthest, size_of(partial))
    if size_of(partial) ~= size and (tries == MOST_TRIES or status >= 400 and status < 500) then
      self:refuse(file, status, failure or status < 300 and "the answer does not fit the file")
    end
  end
  core.move_file(partial, blob)
end

function Source:fetch(file)
  local function in_cache(part)
    return ("%s/%s/%s/%s"):format(self.repository, part, self.commit, file)
  end
  if self.commit and is_file(in_cache("snapshots")) then return in_cache("snapshots") end
  if self.is_offline or self.commit and is_file(in_cache(".no_exist")) then return nil end
  local commit, hash, size = self:describe(file)
  if not commit then
    -- A cache that cannot be written still serves.
    if self.commit and pcall(with_folders, in_cache(".no_exist")) then
      pcall(core.write_file, in_cache(".no_exist"), "")
    end
    return nil
  end
  local is_news = not self.commit
  self.commit = commit
  local blob = with_folders(self.repository .. "/blobs/" .. hash)
  local lock
  repeat
    lock = core.lock_file(with_folders(("%s/%s.lock"):format(self.locks, hash)))
  until lock
  finally(lock, pcall(self.download, self, file, blob, size))
  local _, depth = file:gsub("/", "")
  core.link_file(("../"):rep(depth + 2) .. "blobs/" .. hash, with_folders(in_cache("snapshots")))
  if is_news then core.write_file(with_folders(self.repository .. "/refs/" .. self.revision), commit) end
  return in_cache("snapshots")
end

local function find_token(given)
  local saved = variable("HF_TOKEN_PATH") and expand_home(variable("HF_TOKEN_PATH")) or home() .. "/token"
  local token = given or not is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") and (variable("HF_TOKEN") or first_word(saved))
  if not token or token == "" then return nil end
  return token:match("^%s*([!-~]+)%s*$")
    or errors.raise("ValueError", "The Hugging Face token has a space or a strange character in it", "copy it again")
end

local function is_hub_name(name)
  return (name:find("^[%w_][%w._-]*$") or name:find("^[%w_][%w._-]*/[%w_][%w._-]*$"))
    and not (name:find("%-%-") or name:find("%.%."))
end

---@param call wick.hub.Options|{name: string} as hub.PARAMETERS binds them
---@return wick.hub.Source
function hub.open(call)
  local name, revision = call.name, call.revision or "main"
  local kind = core.path_kind(expand_home(name))
  if kind == "folder" then return setmetatable({ name = name, folder = expand_home(name) }, Source) end
  if kind or not is_hub_name(name) then
    local hint = 'pass the folder that holds config.json, or a name such as "openai-community/gpt2"'
    errors.raise("IOError", ("Cannot load '%s': it is neither a folder nor a name on the Hub"):format(name), hint)
  end
  if not stays_inside(revision) then errors.raise("ValueError", ("'%s' is not a revision"):format(revision)) end
  local cache = call.cache_dir or variable("HF_HUB_CACHE") or variable("HUGGINGFACE_HUB_CACHE") or home() .. "/hub"
  local folder, is_offline = "models--" .. name:gsub("/", "--"), call.local_files_only
  if is_offline == nil then is_offline = is_set("HF_HUB_OFFLINE") end
  local self = setmetatable({
    name = name,
    revision = revision,
    repository = expand_home(cache) .. "/" .. folder,
    locks = expand_home(cache) .. "/.locks/" .. folder,
    endpoint = (call.endpoint or variable("HF_ENDPOINT") or "https://huggingface.co"):gsub("/+$", ""),
    token = find_token(call.token),
    progress = call.progress,
    is_offline = is_offline,
  }, Source)
  if not self.endpoint:find("^https?://") then
    errors.raise(
      "ValueError",
      ("The endpoint '%s' does not start with https://"):format(self.endpoint),
      "check HF_ENDPOINT"
    )
  end
  local commit = is_commit(revision) and revision
    or (is_offline or not call.refresh) and first_word(self.repository .. "/refs/" .. revision)
  self.commit = commit and is_commit(commit) and commit or nil
  return self
end

return hub
