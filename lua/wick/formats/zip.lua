---The directory of a zip archive. Its names are only ever keys: nothing is written or opened by them.
local Span = require "wick.formats.span"

local END_BYTES, MAX_COMMENT_BYTES, LOCATOR_BYTES = 22, 65535, 20
local IN_ZIP64_FIELD, STORED, DEFLATED, MAX_DEFLATE_RATIO = 0xFFFFFFFF, 0, 8, 1032

local function expect(span, at, signature)
  span.at = at
  if span:take(4) ~= signature then span:fail("its zip directory is damaged", Span.FETCH_AGAIN) end
end

---Its count of files is not used, as some writers let that wrap at 65,536.
---@return integer size, integer offset
local function find_directory(span)
  local tail_at = math.max(span.size - END_BYTES - MAX_COMMENT_BYTES, 0)
  local found = span:text(tail_at, span.size - tail_at):match("^.*()PK\5\6" .. ("."):rep(END_BYTES - 4))
  if not found then span:fail("it is a zip archive with no directory at its end", Span.FETCH_AGAIN) end
  local end_at = tail_at + found - 1
  span.at = math.max(end_at - LOCATOR_BYTES, 0)
  if span:take(4) == "PK\6\7" then
    span:take(4)
    expect(span, span:integer(8), "PK\6\6")
    span:take(36)
    return span:integer(8), span:integer(8)
  end
  span.at = end_at + 12
  return span:integer(4), span:integer(4)
end

local function read_entry(span)
  expect(span, span.at, "PK\1\2")
  span:take(4)
  local entry = { is_encrypted = span:integer(2) % 2 == 1, method = span:integer(2) }
  span:take(4)
  entry.checksum, entry.packed_size, entry.size = span:integer(4), span:integer(4), span:integer(4)
  local name_size, extra_size, comment_size = span:integer(2), span:integer(2), span:integer(2)
  span:take(8)
  entry.offset, entry.name = span:integer(4), span:take(name_size)
  local extra_end = span.at + extra_size
  while span.at + 4 <= extra_end do
    local is_zip64, size = span:integer(2) == 1, span:integer(2)
    local field_end = span.at + size
    for _, key in ipairs(is_zip64 and { "size", "packed_size", "offset" } or {}) do
      if entry[key] == IN_ZIP64_FIELD then entry[key] = span:integer(8) end
    end
    span.at = field_end
  end
  span.at = extra_end + comment_size
  return entry
end

local function contents(span, entry)
  if entry.is_encrypted or entry.method ~= STORED and entry.method ~= DEFLATED then
    local cause = entry.is_encrypted and " is encrypted" or " is compressed by a method other than deflate"
    span:fail(Span.quote(entry.name) .. cause, "unpack the archive, and zip it again with the usual settings")
  end
  expect(span, entry.offset, "PK\3\4")
  span:take(22)
  local part = span:part(entry.offset + 30 + span:integer(2) + span:integer(2), entry.packed_size)
  if entry.method == DEFLATED then
    if entry.size > entry.packed_size * MAX_DEFLATE_RATIO then
      span:fail(Span.quote(entry.name) .. " claims more bytes than its compressed data can hold", Span.FETCH_AGAIN)
    end
    part.size, part.packed_size, part.checksum = entry.size, entry.packed_size, entry.checksum
  end
  return part
end

---@param span wick.Span
---@return table<string, wick.Span> files
---@return string[] names in the archive's order
return function(span)
  local size, offset = find_directory(span)
  local directory, files, names, packed = span:part(offset, size), {}, {}, 0
  span:check_description(size)
  while directory.at < size do
    local entry = read_entry(directory)
    if files[entry.name] then span:fail("two of its files are named " .. Span.quote(entry.name)) end
    names[#names + 1], files[entry.name], packed = entry.name, contents(span, entry), packed + entry.packed_size
    if packed > span.size then span:fail("its files overlap") end
  end
  return files, names
end
