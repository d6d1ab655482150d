/* A plan: the launches that one call of a function made, over buffers that stand for the storages they touched.
   trace.c records it, the passes rewrite it, and replay.c runs it. */
#ifndef WK_COMPILE_PLAN_H
#define WK_COMPILE_PLAN_H

#include "compile/compile.h"
#include "core/chain.h"
#include "core/workspace.h"

typedef enum wk_role {
  WK_ARGUMENT,  /* bound at each replay */
  WK_CAPTURED,  /* a storage that the function reaches on its own, such as a weight's */
  WK_LITERAL,   /* values that the function wrote out, such as a number */
  WK_TEMPORARY, /* a part of the arena */
  WK_DERIVED,   /* computed from literals and captured storages alone, and again only when those change */
  WK_RESULT,    /* allocated at each replay */
} wk_role;

typedef struct wk_buffer wk_buffer;
struct wk_buffer {
  wk_role role;
  wk_device device;
  int64_t bytes;
  int64_t origin; /* of an argument, where those bytes began in its storage when it was traced */
  /* Retained, and what the views point to. Where the memory differs between replays or is the arena's, this is a
     proxy whose data is set by hand. */
  wk_storage *storage;
  wk_storage *bound;  /* the argument's or result's own storage, retained during a replay */
  wk_storage *traced; /* while tracing, the storage that it stands for if that was made by the function and lives */
  bool written;
  bool varies;      /* its values may differ between replays */
  bool is_image;    /* only convolutions use it, so its layout is free */
  bool is_tenant;   /* while the arena is laid out, it holds its place there */
  bool feeds_setup; /* captured, and read in deriving others */
  uint32_t changes; /* of a captured storage, when traced */
  uint64_t version; /* of a captured storage, when the setup last ran */
  int first, last, first_read, first_write,
      last_write; /* places among the steps, from wk_plan_survey; `last` is -1 if unused */
  int64_t offset; /* in the arena */
  wk_buffer *next;
};

typedef struct wk_view {
  wk_tensor tensor; /* first, so that a launch's tensor is also its view */
  wk_buffer *buffer;
} wk_view;

static inline wk_buffer *wk_buffer_of(const wk_tensor *tensor) {
  return tensor == WK_NONE ? NULL : ((const wk_view *)tensor)->buffer;
}

typedef struct wk_step {
  wk_launch launch;     /* its lists are the plan's */
  wk_tensor **operands; /* its outputs and then its inputs, with room for WK_MAP_INPUTS inputs at least */
  int count;
  bool dropped;
  bool in_setup;          /* it computes derived buffers */
  struct wk_chain *chain; /* while fusing, the stages of a map that has taken in others */
} wk_step;

/* What a tensor must be like to be bound to an argument's buffer. */
typedef struct wk_pattern {
  wk_view *view;
  bool requires_grad, is_leaf;
  int same_as; /* an earlier argument that is the very same tensor, and whose view this is; or -1 */
} wk_pattern;

/* How a call reads or leaves one leaf's gradient. */
typedef struct wk_grad_effect wk_grad_effect;
struct wk_grad_effect {
  wk_tensor *leaf; /* retained; NULL if it is an argument */
  int argument;
  bool reads;                     /* so the call depends on what was there: */
  wk_pattern before;              /* no gradient, if its view is NULL */
  bool replaces;                  /* with: */
  wk_view *after;                 /* no gradient, if NULL */
  wk_tensor *stand_in, *original; /* while tracing, both retained */
  wk_grad_effect *next;
};

/* For a recording: an argument's or a result's memory at a fixed address, and the same bytes of its proxy. */
typedef struct wk_staging {
  wk_tensor *own; /* retained */
  wk_view *proxy;
} wk_staging;

struct wk_plan {
  wk_object object;
  struct wk_block *memory;
  wk_modes modes;
  wk_buffer *buffers;
  wk_step *steps;
  int step_count, step_room, traced_steps;
  int setup_count; /* the first steps, once allocated, which compute the derived buffers */
  wk_pattern *arguments;
  int argument_count;
  wk_view **results;
  int result_count;
  wk_grad_effect *effects;
  /* Lists for replay, made by wk_plan_allocate. */
  wk_buffer **captured, **fresh;
  int captured_count, fresh_count;
  wk_object **held; /* the arenas */
  int held_count;
  wk_workspace workspace;
  int64_t arena_bytes, derived_bytes;
  bool writes_outside;     /* to an argument or a captured storage */
  wk_recording *recording; /* retained; may be NULL */
  wk_staging *stages;
  int stage_count, replays;
  bool is_set_up;
  bool busy;
};

/* Zeroed, and freed with the plan. */
void *wk_plan_memory(wk_plan *plan, size_t count, size_t size);
wk_plan *wk_plan_new(void);
wk_buffer *wk_plan_add_buffer(wk_plan *plan, wk_role role, wk_device device, int64_t bytes);
/* A view of the buffer with another tensor's dtype and geometry. */
wk_view *wk_plan_view(wk_plan *plan, wk_buffer *buffer, const wk_tensor *like);
/* Inserts a copy of a launch whose tensors are already views. The result is valid until the next insertion. */
wk_step *wk_plan_insert(wk_plan *plan, int at, const wk_launch *launch);
/* Removes dropped steps, and finds where each buffer is used. */
void wk_plan_survey(wk_plan *plan);
/* Whether a view is all of its buffer, each element once. */
bool wk_covers_buffer(const wk_tensor *view);

/* The passes, in order. */
void wk_plan_prune(wk_plan *plan);
/* Decides which steps belong in the setup. It may be asked again after more steps are added. */
void wk_plan_hoist(wk_plan *plan);
bool wk_plan_fuse(wk_plan *plan);
bool wk_plan_allocate(wk_plan *plan);

/* Joins a map to the one that reads its result, if their inputs and stages fit one chain. Sets no error. */
bool wk_chain_join(wk_plan *plan, const wk_step *producer, wk_step *consumer);
/* Gives a step that has a chain its kernel. */
bool wk_chain_finish(wk_step *step);

/* A replay in parts. After wk_replay_begin succeeds, wk_replay_end must follow. */
bool wk_replay_begin(wk_plan *plan, wk_tensors arguments);
/* Runs one of the plan's steps. */
bool wk_replay_step(wk_plan *plan, int at);
/* Each runs all but the setup. */
bool wk_replay_steps(wk_plan *plan);
bool wk_replay_at_once(wk_plan *plan);
/* With `results`, completes the call and fills them in; with NULL, abandons it. */
bool wk_replay_end(wk_plan *plan, wk_tensors arguments, wk_tensor **results);

#endif
