/* Stretches of a file or a string as tensors, for wick/formats/span.lua, which explains a bad range before it gets
   here. */
#include "io/inflate.h"
#include "io/survey.h"
#include "lua/holder.h"
#include "lua/state.h"

#define OPEN_FILE "wick.file"

/* Gives a holder of the open file, and its size. The caller keeps the path alive. */
static int open_file(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, OPEN_FILE);
  frame.name = "load";
  wk_lua_leave_object(&frame, holder, wk_file_open(path));
  lua_pushinteger(L, (lua_Integer)((const wk_file *)holder->object)->size);
  return 2;
}

static wk_source check_source(lua_State *L, int index) {
  if (lua_type(L, index) == LUA_TSTRING) {
    wk_string bytes = wk_lua_check_string(L, index);
    return (wk_source){.bytes = bytes.at, .size = (int64_t)bytes.length};
  }
  const wk_file *file = wk_lua_check_held(L, index, OPEN_FILE);
  return (wk_source){.file = file, .size = file->size};
}

static int64_t check_up_to(lua_State *L, int index, int64_t most) {
  int64_t value = luaL_checkinteger(L, index);
  luaL_argcheck(L, value >= 0 && value <= most, index, "out of range");
  return value;
}

/* (file or string, start, size, offset, dtype, count, packed size, checksum) gives `count` values from `offset` within
   the span. The last two are for one that is deflated. */
static int read_span(lua_State *L) {
  wk_source source = check_source(L, 1);
  bool is_deflated = !lua_isnoneornil(L, 7);
  int64_t start = check_up_to(L, 2, source.size);
  int64_t size = check_up_to(L, 3, is_deflated ? INT64_MAX : source.size - start), offset = check_up_to(L, 4, size);
  wk_value dtype;
  luaL_argcheck(L, wk_lua_read_constant(L, 5, &dtype) && dtype.type == WK_DTYPE_VALUE, 5, "not a dtype");
  int64_t count = check_up_to(L, 6, (size - offset) / wk_dtypes[dtype.dtype].size);
  wk_deflated deflated = {.offset = start, .size = size};
  if (is_deflated) {
    luaL_argcheck(L, dtype.dtype != WK_BOOL, 5, "read bools as bytes");
    deflated.packed_size = check_up_to(L, 7, source.size - start);
    deflated.checksum = (uint32_t)check_up_to(L, 8, UINT32_MAX);
  }
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_tensor *values = wk_tensor_new(WK_INTS(count), dtype.dtype, WK_CPU_DEVICE);
  bool ok =
      is_deflated ? wk_inflate(&source, deflated, offset, values) : wk_source_fill(&source, start + offset, values);
  return wk_lua_leave_tensor(&frame, ok ? values : NULL);
}

/* (file or string, offset, format, schema) raises if what starts there is past a limit. */
static int survey(lua_State *L) {
  enum { PICKLE, GGUF };
  wk_source source = check_source(L, 1);
  int64_t offset = check_up_to(L, 2, source.size);
  int format = luaL_checkoption(L, 3, NULL, (const char *const[]){"pickle", "gguf", "protobuf", NULL});
  bool ok = format == PICKLE ? wk_survey_pickle(&source, offset)
            : format == GGUF ? wk_survey_gguf(&source, offset)
                             : wk_survey_protobuf(&source, offset, wk_lua_check_string(L, 4));
  return ok ? 0 : wk_lua_raise(L, NULL);
}

const luaL_Reg wk_lua_spans_functions[] = {
    {"open_file", open_file}, {"read_span", read_span}, {"survey", survey}, {NULL, NULL}};
