/* What the wick command needs of a terminal: its width, Ctrl-C, and a line editor. A process has one of each. */
#include <stdio.h>
#include <string.h>

#include "core/library.h"
#include "core/os.h"
#include "lua/state.h"
#include "ops/watch.h"

/* core.terminal_width(descriptor) is nil unless that is a terminal. */
static int terminal_width(lua_State *L) {
  int width = wk_os_terminal_width((int)luaL_checkinteger(L, 1));
  if (width < 0) return 0;
  lua_pushinteger(L, width ? width : 80);
  return 1;
}

static char own_folder[4096];

static void on_interrupt(void) { wk_set_interrupted(true); }

/* wick's own Lua is ready for an error only where it calls an operator, and the operator raises that one. */
static void stop_if_interrupted(lua_State *L, lua_Debug *frame) {
  if (!wk_is_interrupted() || !lua_getinfo(L, "Sl", frame)) return;
  if (wk_lua_is_in_folder(frame->source, own_folder)) return;
  lua_pushfstring(L, "%s:%d: RuntimeError: Interrupted!", frame->short_src, frame->currentline);
  lua_error(L);
}

/* From now on Ctrl-C raises errors, here and in new coroutines, until core.take_interrupt. */
static int catch_interrupts(lua_State *L) {
  enum { INSTRUCTIONS_BETWEEN_CHECKS = 997 };
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_SOURCE_PREFIX);
  snprintf(own_folder, sizeof own_folder, "%s", luaL_optstring(L, -1, ""));
  wk_os_catch_interrupts(on_interrupt);
  lua_sethook(L, stop_if_interrupted, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
  return 0;
}

static int take_interrupt(lua_State *L) {
  lua_pushboolean(L, wk_is_interrupted());
  wk_set_interrupted(false);
  return 1;
}

/* From libedit's histedit.h. Its imitation of readline would be bound to the real one in interpreters that link it. */
enum { EL_PROMPT = 0, EL_EDITOR = 2, EL_SIGNAL = 3, EL_BIND = 4, EL_SETTY = 8, EL_ADDFN = 9, EL_HIST = 10 };
enum { EL_PREP_TERM = 16 };
enum { H_SETSIZE = 1, H_ENTER = 10, H_LOAD = 17, H_SAVE = 18, H_SETUNIQUE = 20 };
enum { CC_NEWLINE = 1, CC_REFRESH = 4, CC_ERROR = 6, CC_REDISPLAY = 8 };

typedef struct line_info {
  const char *buffer, *cursor, *end;
} line_info;

typedef struct history_event {
  int number;
  const char *text;
} history_event;

#define LIBEDIT(X)                                                                                                     \
  X(void *, el_init, (const char *program, FILE *in, FILE *out, FILE *errors))                                         \
  X(int, el_set, (void *editor, int what, ...))                                                                        \
  X(int, el_source, (void *editor, const char *path))                                                                  \
  X(const char *, el_gets, (void *editor, int *count))                                                                 \
  X(const line_info *, el_line, (void *editor))                                                                        \
  X(int, el_insertstr, (void *editor, const char *text))                                                               \
  X(void *, history_init, (void))                                                                                      \
  X(int, history, (void *history, history_event *event, int what, ...))
WK_LIBRARY(libedit, LIBEDIT, .title = "libedit", .files = {"libedit.so.2", "libedit.so.0"}, .package = "libedit2")

/* The arguments of edit_line. */
enum { PROMPT = 1, COMPLETE, HISTORY_PATH };

static struct {
  void *editor, *history;
  lua_State *L; /* whose edit_line is running */
  bool abandoned;
} session;

static const char *prompt(void *editor) {
  (void)editor;
  return lua_tostring(session.L, PROMPT);
}

/* Calls the Lua function with the text before the cursor. It gives what to insert, and any choices to show. */
static int call_complete(lua_State *L) {
  const line_info *line = libedit.el_line(session.editor);
  lua_pushlstring(L, line->buffer, (size_t)(line->cursor - line->buffer));
  lua_call(L, 1, 2);
  if (lua_isstring(L, 1)) libedit.el_insertstr(session.editor, lua_tostring(L, 1));
  if (lua_isstring(L, 2)) printf("\n%s\n", lua_tostring(L, 2));
  lua_pushinteger(L, lua_isstring(L, 2) ? CC_REDISPLAY : lua_isstring(L, 1) ? CC_REFRESH : CC_ERROR);
  return 1;
}

static unsigned char on_key(void *editor, int key) {
  enum { CONTROL_C = 3, CONTROL_Z = 26 };
  (void)editor;
  if (key == CONTROL_Z) return wk_os_suspend() ? CC_REDISPLAY : CC_ERROR;
  session.abandoned = key == CONTROL_C;
  if (session.abandoned) return CC_NEWLINE;
  lua_State *L = session.L;
  lua_pushvalue(L, HISTORY_PATH + 1);
  lua_pushvalue(L, COMPLETE);
  int outcome = lua_pcall(L, 1, 1, 0) == 0 ? (int)lua_tointeger(L, -1) : CC_ERROR;
  lua_pop(L, 1);
  return (unsigned char)outcome;
}

/* core.open_editor(history_path) */
static int open_editor(lua_State *L) {
  enum { HISTORY_LINES = 2000 };
  const char *path = luaL_optstring(L, 1, NULL);
  if (!wk_library_open(&libedit_library, "Editing lines")) return wk_lua_raise(L, NULL);
  if (!session.editor && (session.history = libedit.history_init()))
    session.editor = libedit.el_init("wick", stdin, stdout, stderr);
  void *editor = session.editor;
  if (!editor) return luaL_error(L, "libedit did not start");
  history_event event;
  libedit.history(session.history, &event, H_SETSIZE, HISTORY_LINES);
  libedit.history(session.history, &event, H_SETUNIQUE, 1);
  if (path) libedit.history(session.history, &event, H_LOAD, path);
  libedit.el_set(editor, EL_HIST, libedit.history, session.history);
  libedit.el_set(editor, EL_PROMPT, prompt);
  libedit.el_set(editor, EL_EDITOR, "emacs");
  libedit.el_set(editor, EL_SIGNAL, 1);
  /* While editing, Ctrl-C is a key. As a signal it would go unnoticed if it came between two reads. */
  libedit.el_set(editor, EL_SETTY, "-d", "-isig", NULL);
  libedit.el_set(editor, EL_ADDFN, "wick-key", "Completes, abandons the line or suspends", on_key);
  static const char *const bindings[][2] = {
      {"^I", "wick-key"},
      {"^C", "wick-key"},
      {"^Z", "wick-key"},
      {"^R", "em-inc-search-prev"},
      {"^W", "ed-delete-prev-word"},
      {"\\e[3~", "ed-delete-next-char"},
  };
  for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++)
    libedit.el_set(editor, EL_BIND, bindings[i][0], bindings[i][1], NULL);
  libedit.el_source(editor, NULL);
  return 0;
}

/* core.edit_line(prompt, complete, history_path) gives a line, false after Ctrl-C, or nil at the end of the input. */
static int edit_line(lua_State *L) {
  luaL_argcheck(L, session.editor && !session.L && lua_type(L, PROMPT) == LUA_TSTRING, PROMPT, "no editor is ready");
  const char *path = luaL_optstring(L, HISTORY_PATH, NULL);
  lua_settop(L, HISTORY_PATH);
  lua_pushcfunction(L, call_complete);
  session.L = L;
  session.abandoned = false;
  /* Before the prompt shows, or what is typed at once would be read in the terminal's own mode. */
  libedit.el_set(session.editor, EL_PREP_TERM, 1);
  int count;
  const char *line = libedit.el_gets(session.editor, &count);
  session.L = NULL;
  if (session.abandoned || (!line && wk_is_interrupted())) {
    lua_pushboolean(L, false);
    return 1;
  }
  if (!line) return 0;
  lua_pushlstring(L, line, strcspn(line, "\n"));
  history_event event;
  if (lua_rawlen(L, -1) > 0) libedit.history(session.history, &event, H_ENTER, lua_tostring(L, -1));
  if (path) libedit.history(session.history, &event, H_SAVE, path);
  return 1;
}

const luaL_Reg wk_lua_terminal_functions[] = {
    {"terminal_width", terminal_width}, {"catch_interrupts", catch_interrupts},
    {"take_interrupt", take_interrupt}, {"open_editor", open_editor},
    {"edit_line", edit_line},           {NULL, NULL},
};
