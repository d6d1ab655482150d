/* safetensors for wick/files.lua, which explains wrong arguments before they get here. */
#include "io/safetensors.h"
#include "lua/state.h"
#include "ops/signature.h"

static wk_string string_at(lua_State *L, int index) {
  wk_string string;
  string.at = lua_tolstring(L, index, &string.length);
  return string;
}

static void push_string(lua_State *L, wk_string string) { lua_pushlstring(L, string.at, string.length); }

/* Names may hold zero bytes, which a wk_value cannot carry. So the function that sits just above the arguments makes
   the results from `data`, in a protected call. */
static int leave_with(wk_lua_frame *frame, bool ok, void *data, int results) {
  if (!ok) return wk_lua_leave(frame, false, WK_NO_VALUES);
  lua_pushlightuserdata(frame->L, data);
  bool raised = lua_pcall(frame->L, 1, results, 0) != 0;
  wk_lua_leave(frame, true, WK_NO_VALUES);
  return raised ? lua_error(frame->L) : results;
}

static int push_checkpoint(lua_State *L) {
  const wk_checkpoint *checkpoint = lua_touserdata(L, 1);
  lua_createtable(L, 0, (int)checkpoint->tensor_count);
  for (size_t i = 0; i < checkpoint->tensor_count; i++) {
    push_string(L, checkpoint->tensors[i].name);
    wk_lua_push_tensor(L, checkpoint->tensors[i].tensor);
    lua_rawset(L, -3);
  }
  lua_newtable(L);
  for (size_t i = 0; i < checkpoint->metadata_count; i++) {
    push_string(L, checkpoint->metadata[i].key);
    push_string(L, checkpoint->metadata[i].value);
    lua_rawset(L, -3);
  }
  return 2;
}

static bool read_names(lua_State *L, int table, wk_load_options *options) {
  if (!lua_istable(L, table)) return true;
  options->name_count = lua_rawlen(L, table);
  options->names = wk_scratch(options->name_count + 1, sizeof *options->names);
  for (size_t i = 0; options->names && i < options->name_count; i++) {
    lua_rawgeti(L, table, (int)i + 1);
    if (lua_type(L, -1) != LUA_TSTRING) return wk_fail(WK_TYPE_ERROR, "Expected only strings in option 'names'");
    options->names[i] = string_at(L, -1);
    lua_pop(L, 1);
  }
  return options->names;
}

static bool read_load_options(lua_State *L, wk_load_options *options) {
  wk_value device, dtype;
  if (!wk_lua_read(L, 2, &device) || !wk_lua_read(L, 3, &dtype)) return false;
  *options = (wk_load_options){.device = WK_CPU_DEVICE, .casts = wk_given(dtype)};
  if (dtype.type == WK_DTYPE_VALUE) {
    options->dtype = dtype.dtype;
  } else if (options->casts && !(dtype.type == WK_STRING_VALUE && wk_dtype_named(dtype.string, &options->dtype))) {
    return wk_fail(WK_TYPE_ERROR, "Expected a dtype but got %s for option 'dtype'", wk_describe(dtype));
  }
  if (device.type == WK_STRING_VALUE) return wk_device_parse(device.string, &options->device);
  if (device.type == WK_DEVICE_VALUE) options->device = device.device;
  return device.type == WK_DEVICE_VALUE || !wk_given(device) ||
         wk_fail(WK_TYPE_ERROR, "Expected a device but got %s for option 'device'", wk_describe(device));
}

/* (path or bytes, device, dtype, names) gives the tensors and the metadata. */
static int read_checkpoint(lua_State *L, bool from_file) {
  luaL_checkstring(L, 1);
  lua_settop(L, 4);
  wk_lua_push_function(L, push_checkpoint, 0);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, from_file ? "load" : "deserialize");
  wk_string source = string_at(L, 1);
  wk_load_options options;
  wk_checkpoint checkpoint;
  bool ok = read_load_options(L, &options) && read_names(L, 4, &options) &&
            (from_file ? wk_load(source.at, options, &checkpoint) : wk_deserialize(source, options, &checkpoint));
  return leave_with(&frame, ok, &checkpoint, 2);
}

static int load(lua_State *L) { return read_checkpoint(L, true); }
static int deserialize(lua_State *L) { return read_checkpoint(L, false); }

static size_t count_fields(lua_State *L, int table, int value_type) {
  size_t count = 0;
  luaL_checktype(L, table, LUA_TTABLE);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), count++) {
    bool is_usable = value_type == LUA_TSTRING ? lua_type(L, -1) == LUA_TSTRING : wk_lua_to_tensor(L, -1) != NULL;
    luaL_argcheck(L, lua_type(L, -2) == LUA_TSTRING && is_usable, table, "a field has the wrong type");
  }
  return count;
}

/* Opens a frame, and borrows the tensors and the metadata from arguments 1 and 2. */
static bool enter_with_checkpoint(wk_lua_frame *frame, lua_State *L, const char *name, wk_checkpoint *checkpoint) {
  size_t tensor_count = count_fields(L, 1, LUA_TUSERDATA), note_count = count_fields(L, 2, LUA_TSTRING);
  wk_lua_enter(frame, L, name);
  wk_named_tensor *tensor = wk_scratch(tensor_count, sizeof *tensor);
  wk_note *note = wk_scratch(note_count, sizeof *note);
  if (!tensor || !note) return false;
  *checkpoint = (wk_checkpoint){tensor, note, tensor_count, note_count};
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1))
    *tensor++ = (wk_named_tensor){string_at(L, -2), wk_lua_to_tensor(L, -1)};
  for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) *note++ = (wk_note){string_at(L, -2), string_at(L, -1)};
  return true;
}

/* (tensors, metadata, path) */
static int save(lua_State *L) {
  const char *path = luaL_checkstring(L, 3);
  wk_lua_frame frame;
  wk_checkpoint checkpoint;
  bool ok = enter_with_checkpoint(&frame, L, "save", &checkpoint) && wk_save(checkpoint, path);
  return wk_lua_leave(&frame, ok, WK_NO_VALUES);
}

static int push_bytes(lua_State *L) {
  push_string(L, *(const wk_string *)lua_touserdata(L, 1));
  return 1;
}

/* (tensors, metadata) gives a string. */
static int serialize(lua_State *L) {
  lua_settop(L, 2);
  wk_lua_push_function(L, push_bytes, 0);
  wk_lua_frame frame;
  wk_checkpoint checkpoint;
  wk_string bytes;
  bool ok = enter_with_checkpoint(&frame, L, "serialize", &checkpoint) && wk_serialize(checkpoint, &bytes);
  return leave_with(&frame, ok, &bytes, 1);
}

const luaL_Reg wk_lua_io_functions[] = {
    {"load", load}, {"deserialize", deserialize}, {"save", save}, {"serialize", serialize}, {NULL, NULL},
};
