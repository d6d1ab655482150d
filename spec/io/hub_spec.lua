local dir = require "pl.dir"
local hub = require "wick.hub"
local path = require "pl.path"
local socket = require "socket"
local support = require "spec.support"
local utils = require "pl.utils"

local BODY, COMMIT = ("0123456789"):rep(1000), ("c"):rep(40)

describe("downloading from a mock of the Hub", function()
  local folder, server, port, endpoint

  lazy_setup(function()
    folder = os.tmpname()
    assert(os.remove(folder) and path.mkdir(folder))
    server = assert(io.popen(("%s spec/io/mock_hub.lua %s"):format(support.interpreter(), utils.quote_arg(folder))))
    port = assert(tonumber(server:read()))
    endpoint = "http://127.0.0.1:" .. port
  end)

  lazy_teardown(function()
    local client = assert(socket.connect("127.0.0.1", port))
    client:send("GET /quit HTTP/1.0\r\n\r\n")
    client:close()
    server:close()
    dir.rmtree(folder)
  end)

  ---The requests since the last call.
  local function requests()
    local log = utils.readfile(folder .. "/log") or ""
    os.remove(folder .. "/log")
    return log
  end

  before_each(function()
    assert(utils.execute("rm -rf " .. utils.quote_arg(folder .. "/hub")))
    requests()
  end)

  local function open(model, options)
    options = options or {}
    options.name, options.endpoint, options.cache_dir = "mock/" .. model, endpoint, folder .. "/hub"
    options.token, options.local_files_only = options.token or "", options.local_files_only or false
    return hub.open(options)
  end

  local function fetch(model, file, options)
    return utils.readfile(open(model, options):need(file or "file"))
  end

  local function cached(model, name)
    return ("%s/hub/models--mock--%s/%s"):format(folder, model, name)
  end

  it("fills the cache as huggingface_hub does, and then needs no network", function()
    assert.equal(cached("plain", "snapshots/" .. COMMIT .. "/sub/a b"), open("plain"):find("sub/a b"))
    assert.equal(BODY, utils.readfile(cached("plain", "blobs/suba20b")))
    assert.equal(COMMIT, utils.readfile(cached("plain", "refs/main")))
    assert.is_nil(open("plain"):find("absent"))
    requests()
    assert.equal(BODY, fetch("plain", "sub/a b"))
    assert.is_nil(open("plain"):find("absent"))
    assert.equal("", requests())
    assert.equal(BODY, fetch("plain", "sub/a b", { refresh = true }))
    assert.equal("HEAD /mock/plain/resolve/main/sub/a%20b - -\n", requests())
  end)

  it("goes on from where a connection dropped, and reports progress", function()
    local last
    local function progress(...)
      last = { ... }
    end
    assert.equal(BODY, fetch("drops", "file", { progress = progress }))
    assert.matches("bytes=1500%-.*bytes=9000%-", requests())
    assert.same({ "file", 10000, 10000 }, last)
  end)

  it("starts again if the server cannot resume", function()
    assert.equal(BODY, fetch("whole"))
  end)

  it("does not take another page for the start of the file", function()
    assert.equal(BODY, fetch("intercepted"))
  end)

  it("does not take another part of the file for the rest", function()
    assert.equal(BODY, fetch("misplaces"))
  end)

  it("keeps what it has when an answer is not the file", function()
    support.raises("IOError", "HTTP 302", fetch, "strays")
    assert.equal(BODY:sub(1, 3000), utils.readfile(cached("strays", "blobs/file.wick.incomplete")))
  end)

  it("does not go on from a file that huggingface_hub left, or that another is writing", function()
    assert(dir.makepath(cached("plain", "blobs")))
    assert(utils.writefile(cached("plain", "blobs/file.incomplete"), ("\0"):rep(3000), true))
    assert.equal(BODY, fetch("plain"))
    assert.equal(BODY, fetch("shares"))
  end)

  it("lands nothing after a failure, and keeps the part for the next try", function()
    support.raises("IOError", "HTTP 503", fetch, "stalls")
    assert.equal(BODY:sub(1, 3000), utils.readfile(cached("stalls", "blobs/file.wick.incomplete")))
    assert.is_false(path.isfile(cached("stalls", "blobs/file")) or path.isdir(cached("stalls", "snapshots")))
    assert(os.rename(cached("stalls", ""), cached("plain", "")))
    requests()
    assert.equal(BODY, fetch("plain"))
    assert.matches("GET %S+ bytes=3000%-", requests())
  end)

  it("lets go of its lock when the progress function raises", function()
    assert.has_error(function()
      fetch("drops", "file", { progress = error })
    end)
    assert.equal(BODY, fetch("drops"))
  end)

  it("sends a token to the Hub alone", function()
    support.raises("IOError", { "HTTP 401", "HF_TOKEN" }, fetch, "gated")
    assert.equal(BODY, fetch("gated", "file", { token = "secret\n" }))
    assert.matches("Bearer secret\nGET /mock/plain/resolve/cdn/file %- %-\n$", requests())
    support.raises("ValueError", "token", fetch, "gated", "file", { token = "a\r\nHost: b" })
  end)

  it("follows a model that was renamed", function()
    assert.equal(BODY, fetch("renamed"))
  end)

  it("names what went wrong", function()
    support.raises("IOError", { "mock/absent", "HTTP 404" }, fetch, "absent")
    support.raises("IOError", "too many redirects", fetch, "loops")
    support.raises("IOError", "not one of the Hub's", fetch, "portal")
    support.raises("IOError", "not one of the Hub's", fetch, "escapes")
    support.raises("IOError", "more than the file's size", fetch, "overflows")
    support.raises("IOError", "the cache has no file", fetch, "plain", "file", { local_files_only = true })
    support.raises("ValueError", "revision", fetch, "plain", "file", { revision = "../x" })
  end)

  it("obeys the HF_ variables", function()
    local code = 'print(require("wick.hub").open({ name = "mock/gated" }):need("file"))'
    local variables = "unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_TOKEN HF_TOKEN_PATH HF_HUB_DISABLE_IMPLICIT_TOKEN\n"
      .. ("export HF_HOME=%s HF_ENDPOINT=%s/ HF_HUB_OFFLINE="):format(utils.quote_arg(folder), endpoint)
    assert(utils.writefile(folder .. "/token", "secret\n"))
    assert.matches("the cache has no file", select(2, support.run_lua(code, variables .. "1")))
    assert.same({ true, cached("gated", "snapshots/" .. COMMIT .. "/file\n") }, { support.run_lua(code, variables) })
  end)
end)
