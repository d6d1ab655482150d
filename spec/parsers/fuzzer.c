/* A libFuzzer program for the target in targets.lua that FUZZ_TARGET names, which works in the folder FUZZ_FOLDER.
   The lines that wick's Lua runs count as coverage, beside the branches of its C. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/safetensors.h"

enum { READ_AT = 1, CHANGE_AT = 2, MOST_LUA_BYTES = 1 << 28, COUNTERS = 1 << 16 };

int luaopen_wick_core(lua_State *state);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t counters[COUNTERS];
static lua_State *L;

/* Three lines in a row tell files apart well enough, and asking Lua for the file would take most of the time. */
static void count_line(lua_State *state, lua_Debug *place) {
  static unsigned earlier, previous;
  (void)state;
  counters[((earlier * 1009U + previous) * 1013U + (unsigned)place->currentline) % COUNTERS] = 1;
  earlier = previous;
  previous = (unsigned)place->currentline;
}

static void *allocate(void *context, void *memory, size_t old, size_t size) {
  static size_t used;
  (void)context;
  size_t others = used - (memory ? old : 0);
  if (others + size > MOST_LUA_BYTES) return NULL;
  used = others + size;
  if (size) return realloc(memory, size);
  free(memory);
  return NULL;
}

static void check(int status) {
  if (status == LUA_OK) return;
  fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  L = lua_newstate(allocate, NULL);
  luaL_openlibs(L);
  luaL_requiref(L, "wick.core", luaopen_wick_core, false);
  lua_settop(L, 0);
  check(luaL_loadfile(L, "spec/parsers/fuzzer.lua"));
  lua_pushstring(L, getenv("FUZZ_TARGET"));
  lua_pushstring(L, getenv("FUZZ_FOLDER"));
  check(lua_pcall(L, 2, 2, 0));
  return 0;
}

/* A Lua string has a zero after it, which would hide a read of one byte too many. */
static void read_in_c(wk_string bytes) {
  wk_scope scope = wk_scope_open();
  wk_checkpoint checkpoint;
  wk_deserialize(bytes, (wk_load_options){.device = WK_CPU_DEVICE}, &checkpoint);
  wk_scope_close(scope, NULL);
  char *text = memcpy(malloc(bytes.length), bytes.at, bytes.length);
  wk_json json = wk_json_start(text, bytes.length);
  wk_json_skip(&json);
  wk_json_finish(&json);
  free(text);
  wk_is_utf8(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_in_c((wk_string){(const char *)data, size});
  lua_pushvalue(L, READ_AT);
  lua_pushlstring(L, (const char *)data, size);
  lua_sethook(L, count_line, LUA_MASKLINE, 0);
  check(lua_pcall(L, 1, 0, 0));
  lua_sethook(L, NULL, 0, 0);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(data, size, room);
  lua_pushvalue(L, CHANGE_AT);
  lua_pushlstring(L, (const char *)data, size);
  lua_pushinteger(L, seed);
  check(lua_pcall(L, 2, 1, 0));
  const char *changed = lua_tolstring(L, -1, &size);
  size = size < room ? size : room;
  memcpy(data, changed, size);
  lua_pop(L, 1);
  return size;
}
