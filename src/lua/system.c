/* Files, the environment and downloads, for wick's own Lua, which cannot count on `io` or `os`. */
#include <stdlib.h>
#include <string.h>

#include "core/library.h"
#include "core/os.h"
#include "io/transfer.h"
#include "lua/holder.h"

#define TRANSFER "wick.transfer"

static const char *check_path(lua_State *L, int index) {
  wk_string path = wk_lua_check_string(L, index);
  if (strlen(path.at) == path.length) return path.at;
  wk_fail(WK_VALUE_ERROR, "Expected a path with no zero byte");
  wk_lua_raise(L, NULL);
  return path.at;
}

static int succeed_if(lua_State *L, bool ok) { return ok ? 0 : wk_lua_raise(L, NULL); }

static int get_variable(lua_State *L) {
  const char *value = getenv(luaL_checkstring(L, 1));
  lua_pushstring(L, value && *value ? value : NULL);
  return 1;
}

/* Gives "folder", or "file" and its size, or nothing. */
static int path_kind(lua_State *L) {
  bool is_folder;
  int64_t size;
  if (!wk_os_examine(check_path(L, 1), &is_folder, &size)) return 0;
  lua_pushstring(L, is_folder ? "folder" : "file");
  lua_pushinteger(L, (lua_Integer)size);
  return 2;
}

static int read_file(lua_State *L) {
  const char *path = check_path(L, 1);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_BUFFER);
  return wk_lua_leave_string(&frame, holder, wk_read_whole_file(path));
}

/* (path, bytes) */
static int write_file(lua_State *L) {
  const char *path = check_path(L, 1);
  wk_string bytes = wk_lua_check_string(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_file *file = wk_file_create(path);
  return wk_lua_leave(&frame, file && wk_file_write(file, bytes.at, bytes.length) && wk_file_commit(file),
                      WK_NO_VALUES);
}

static int make_folders(lua_State *L) {
  const char *path = check_path(L, 1);
  return succeed_if(L,
                    wk_os_make_folders(path, true) ||
                        wk_fail(WK_IO_ERROR, "Cannot make the folder '%.400s'" WK_HINT "check its permissions", path));
}

/* (from, to) */
static int move_file(lua_State *L) { return succeed_if(L, wk_os_move(check_path(L, 1), check_path(L, 2))); }
/* (target, path) */
static int link_file(lua_State *L) { return succeed_if(L, wk_os_link(check_path(L, 1), check_path(L, 2))); }

/* Gives a holder of the file's lock, or after a moment nothing, if another has it. */
static int lock_file(lua_State *L) {
  const char *path = check_path(L, 1);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, "wick.lock");
  wk_file *file = wk_file_append(path);
  if (file && !wk_file_try_lock(file)) return wk_lua_leave(&frame, true, WK_NO_VALUES);
  return wk_lua_leave_object(&frame, holder, file);
}

/* (url, token, certificates, path, patience). The caller keeps the path alive. */
static int start_transfer(lua_State *L) {
  wk_request request = {check_path(L, 1), luaL_optstring(L, 2, NULL), luaL_optstring(L, 3, NULL),
                        luaL_optstring(L, 4, NULL), (long)luaL_checkinteger(L, 5)};
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, TRANSFER);
  return wk_lua_leave_object(&frame, holder, wk_transfer_start(request));
}

/* Gives the bytes so far; and once it is over, the status, the headers and any failure. */
static int advance_transfer(lua_State *L) {
  wk_transfer_state state = {0};
  if (!wk_transfer_advance(wk_lua_check_held(L, 1, TRANSFER), &state)) return wk_lua_raise(L, NULL);
  lua_pushinteger(L, (lua_Integer)state.bytes);
  if (!state.is_over) return 1;
  lua_pushinteger(L, state.status);
  lua_pushlstring(L, state.headers.at, state.headers.length);
  lua_pushstring(L, state.failure);
  return 4;
}

/* Gives, by each optional library's title, true if it opens or else its package. */
static int probe_libraries(lua_State *L) {
  lua_newtable(L);
  for (wk_library *library = wk_libraries; library; library = library->next) {
    if (wk_library_open(library, ""))
      lua_pushboolean(L, true);
    else
      lua_pushstring(L, library->package);
    lua_setfield(L, -2, library->title);
  }
  return 1;
}

const luaL_Reg wk_lua_system_functions[] = {
    {"probe_libraries", probe_libraries},
    {"get_variable", get_variable},
    {"path_kind", path_kind},
    {"read_file", read_file},
    {"write_file", write_file},
    {"make_folders", make_folders},
    {"move_file", move_file},
    {"link_file", link_file},
    {"lock_file", lock_file},
    {"start_transfer", start_transfer},
    {"advance_transfer", advance_transfer},
    {NULL, NULL},
};
