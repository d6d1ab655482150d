/* The binding's own view of a Lua state: handles, each coroutine's modes, and the collector's pace. */
#ifndef WK_LUA_STATE_H
#define WK_LUA_STATE_H

#include "core/ring.h"
#include "lua/binding.h"
#include "ops/registry.h"
#include "ops/signature.h"
#include "wick/wick.h"

/* Where a tensor was, which may since have been freed: only for prefetching. */
typedef struct wk_lua_trail {
  const void *tensor, *storage;
} wk_lua_trail;

/* The userdata that is a tensor in Lua. Lua finalises every member of a ring before it frees any, and each leaves the
   ring as it is finalised. */
typedef struct wk_lua_handle {
  wk_link scope;        /* among those that a wick.scope will free; alone if none will */
  const wk_link *owner; /* that scope; only ever compared */
  const void *mark;     /* in wk_lua_marks, which is quicker to check than a metatable */
  wk_tensor *tensor;    /* NULL once freed */
  wk_lua_trail older;   /* of the handle made before this, which Lua is likely to finalise next */
} wk_lua_handle;

/* See lua/wick/pins.lua. The host may take hold of a tensor that it was lent at any time, so that is never an anchor.
 */
enum { WK_PLAIN_HANDLE, WK_LENT_HANDLE, WK_ANCHOR_HANDLE };
extern const char wk_lua_marks[];

/* What belongs to one coroutine. */
typedef struct wk_lua_context {
  bool no_grad;
  wk_autocast autocast;
  bool has_device;
  wk_device device;
  wk_link *scope; /* the innermost; NULL outside any */
} wk_lua_context;

typedef struct wk_lua_pace {
  bool off;
  bool is_full;      /* wick has begun a full collection, */
  bool has_unpinned; /* whose sweep has made more garbage */
  int running;       /* collections that wick has begun, in the middle of a call */
  int64_t debt;      /* bytes allocated since the collector's last step */
  int64_t paid;      /* all debts so far, as far as they raise the budget */
  int64_t mark;      /* the fewest bytes held since its last cycle ended: what is held beyond this may be garbage */
  int64_t floor;     /* the same, since its last full collection */
  int64_t used; /* the fewest bytes of the process's cpu tensors that wk_lua_leave_room has seen since it collected */
} wk_lua_pace;

enum wk_lua_reference {
  WK_TENSOR_METATABLE,
  WK_CONSTANT_METATABLE,
  WK_GENERATOR_METATABLE,
  WK_SCOPE_METATABLE,
  WK_CONSTANTS,    /* each dtype, device and format, by a number, so that there is one Lua value for each */
  WK_GENERATORS,   /* the same for generators, weakly, by address */
  WK_CONTEXTS,     /* weakly keyed by coroutine */
  WK_ANCHORS,      /* weakly keyed by the holders that have a keeper */
  WK_PUSH_RESULTS, /* functions for lua_pcall, made in advance as making one may raise */
  WK_COLLECT,
  WK_SOURCE_PREFIX, /* of the chunk names of wick's Lua files */
  WK_MODULE_CALL,   /* these two are from core.track_modules */
  WK_MODULE_PATH,
  WK_LAYERS,    /* from core.describe_layer */
  WK_CALL_BACK, /* these two are from core.open_callbacks */
  WK_CALLBACK_ERROR,
  WK_REFERENCE_COUNT
};

struct wk_lua_state {
  wk_host host;
  lua_State *L;           /* the coroutine that is calling */
  lua_State *main_thread; /* once it has called */
  wk_lua_context main_context;
  wk_modes defaults;
  wk_lua_pace pace;
  wk_lua_trail newest;
  int callback_depth;
  int references[WK_REFERENCE_COUNT]; /* in the registry */
};

/* Its address is the key of the state's data in the registry. */
extern const char wk_lua_state_key;

WK_API int luaopen_wick_core(lua_State *L);

static inline wk_lua_state *wk_lua_state_of(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static inline void wk_lua_push_reference(lua_State *L, const wk_lua_state *state, int which) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, state->references[which]);
}

/* Pushes a new table with this __mode. */
void wk_lua_push_weak_table(lua_State *L, const char *mode);
/* Pops a value. */
void wk_lua_set_reference(lua_State *L, int which);
/* Pushes a closure as wk_lua_register would, with `extra` more upvalues that it pops. */
void wk_lua_push_function(lua_State *L, lua_CFunction function, int extra);

/* NULL for a coroutine that has never changed a mode, unless `create`, which may raise. */
wk_lua_context *wk_lua_context_of(lua_State *L, wk_lua_state *state, bool create);

/* As wk_lua_enter, for a function that is likely to give one new tensor, which then needs no protected call. */
void wk_lua_enter_for_tensor(wk_lua_frame *frame, lua_State *L, const char *name);
/* The same, for a function of the tensor at 1, which it returns. It raises if there is none. Making room for the result
   may run a finaliser that frees the tensor, so a pointer that was read before this call is not to be used. */
wk_tensor *wk_lua_enter_from_tensor(wk_lua_frame *frame, lua_State *L, const char *name);
/* Closes the frame and raises nothing. */
void wk_lua_abandon(wk_lua_frame *frame);

/* Takes it out of its scope, and lets go of its tensor. */
void wk_lua_empty_handle(wk_lua_handle *handle);

/* For what takes no hold of the tensor. */
static inline wk_lua_handle *wk_lua_peek_handle(lua_State *L, int index) {
  wk_lua_handle *handle = lua_touserdata(L, index);
  bool fits = handle && lua_rawlen(L, index) == sizeof *handle;
  return fits && (uintptr_t)handle->mark - (uintptr_t)wk_lua_marks <= WK_ANCHOR_HANDLE ? handle : NULL;
}

/* For a value that is not a plain handle. */
wk_lua_handle *wk_lua_wake_handle(lua_State *L, int index);

static inline wk_lua_handle *wk_lua_to_handle(lua_State *L, int index) {
  wk_lua_handle *handle = lua_touserdata(L, index);
  if (!handle || lua_rawlen(L, index) != sizeof *handle) return NULL;
  return handle->mark == &wk_lua_marks[WK_PLAIN_HANDLE] ? handle : wk_lua_wake_handle(L, index);
}

/* Sets the error for a value that is not a live tensor. */
void wk_lua_fail_not_tensor(lua_State *L, int index);
/* Whether a chunk's name starts with the folder, which ends in a separator, or is NULL or empty for none. */
bool wk_lua_is_in_folder(const char *source, const char *folder);
/* As lua_pcall, but it cannot raise, and a Lua error becomes the thread's. The function gets the address of one of the
   caller's local variables as a further argument. */
bool wk_lua_protect(lua_State *L, lua_CFunction function, void *local, int arguments, int results);

/* Makes the blank userdata on top of the stack a handle, which takes over a reference. It does not raise. */
void wk_lua_fill_handle(lua_State *L, wk_lua_state *state, const wk_lua_context *context, wk_lua_handle *handle,
                        wk_tensor *tensor);

/* Space on the C stack for the short lists of one call. */
typedef struct wk_lua_pool {
  int used;
  wk_value items[32];
} wk_lua_pool;

bool wk_lua_read_pooled(lua_State *L, int index, wk_value *value, wk_lua_pool *pool);
/* Refuses a list that holds more than is read of it: a keyword, an item at 0, or items after a nil. `of_data` is the
   signature if the list is its Data, else NULL. */
bool wk_lua_check_list(lua_State *L, int index, const wk_signature *of_data);
bool wk_lua_check_starts_at_one(lua_State *L, int index);
/* Nested arrays of numbers or booleans as a cpu tensor that holds them exactly, marked is_number. It needs
   WK_MAX_DIMS + 2 free slots of the stack. */
wk_tensor *wk_lua_read_data(lua_State *L, int index);
/* Whether this Lua can hold the integer exactly. If not, sets the error. */
bool wk_lua_check_integer(int64_t value);
/* Pushes a number, a boolean or nil. */
void wk_lua_push_scalar(lua_State *L, wk_value value);

/* Calls a function with the stack's values as its arguments. */
int wk_lua_call(lua_State *L, const wk_function *function);

enum {
  WK_LEAST_BUDGET = 8 << 20,
  WK_MOST_BUDGET = 80 << 20,
  WK_STEP_BYTES = 256 << 10, /* of debt, before a step of the collector is worth taking */
};

/* Counts a call that took the thread's bytes from `before` to `now`. A scope frees its own, so it needs the collector
   only when a long loop runs inside it. */
static inline void wk_lua_count_bytes(wk_lua_pace *pace, int64_t before, int64_t now, bool in_scope) {
  int64_t least = before < now ? before : now;
  if (least < pace->mark) pace->mark = least;
  if (least < pace->floor) pace->floor = least;
  if (now - pace->mark >= (in_scope ? WK_MOST_BUDGET : WK_LEAST_BUDGET / 2) && !pace->off) pace->debt += now - least;
}

/* Pays the debt. It is done as a call begins, so that the call can reuse memory that is still in the cache. It does not
   raise. */
void wk_lua_catch_up(lua_State *L, wk_lua_state *state);
void wk_lua_collect(wk_host *host);
/* Before going back to the host's C code, which cannot collect when it meets a memory limit. It does not raise. */
void wk_lua_leave_room(lua_State *L, wk_lua_state *state);

/* The callback of a watch from core.new_callback. It raises if the value is none. */
struct wk_callback *wk_lua_check_callback(lua_State *L, int index);
/* Pushes the error that a callback raised, if that is what the thread's error stands for. */
bool wk_lua_push_callback_error(lua_State *L);

/* Each adds its part to the module, which is on top of the stack. */
void wk_lua_open_frames(lua_State *L);
void wk_lua_open_pace(lua_State *L);
void wk_lua_open_constants(lua_State *L);
void wk_lua_open_scopes(lua_State *L);
void wk_lua_open_operators(lua_State *L);
void wk_lua_open_tensors(lua_State *L);
void wk_lua_open_layers(lua_State *L);

/* For the userdata of a dtype, a device, a memory format or a generator. */
bool wk_lua_read_constant(lua_State *L, int index, wk_value *value);
void wk_lua_push_constant(lua_State *L, wk_value value);

#endif
