/* Watching the calls that a user makes and the steps of backward, to time them or to stop them. While nobody does,
   each costs one branch on wk_is_watched. */
#ifndef WK_OPS_WATCH_H
#define WK_OPS_WATCH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

extern atomic_uint wk_watchers;

static inline bool wk_is_watched(void) { return atomic_load_explicit(&wk_watchers, memory_order_relaxed); }

/* While it is set, every span that can be stopped fails, on every thread. A signal handler may call it. */
void wk_set_interrupted(bool interrupted);
bool wk_is_interrupted(void);

enum { WK_PROFILE_ROWS = 1024, WK_PROFILE_EVENTS = 200000 };

/* The totals of one name. They leave out what belongs to the spans inside. */
typedef struct wk_profile_row {
  char name[64];
  int64_t calls, nanoseconds, bytes;
} wk_profile_row;

typedef struct wk_profile_event {
  const wk_profile_row *row;
  int64_t start, nanoseconds, bytes;
} wk_profile_event;

typedef struct wk_span {
  struct wk_span *outer;
  wk_profile_row *row; /* NULL if this thread has no profile */
  int64_t start, held_bytes, inner_nanoseconds, inner_bytes;
} wk_span;

typedef struct wk_profile {
  int64_t start, nanoseconds;
  int row_count, event_count;
  wk_span *innermost;
  wk_profile_row rows[WK_PROFILE_ROWS];
  wk_profile_event events[WK_PROFILE_EVENTS]; /* the first to end; the rows count every one */
} wk_profile;

/* Records this thread's spans in `profile`, which need not be initialised. Fails if another is recording them. */
bool wk_profile_begin(wk_profile *profile);
void wk_profile_end(void);

/* If it fails, the span is not open. Its name is `name` followed by `suffix`. */
bool wk_span_open(wk_span *span, const char *name, const char *suffix, bool can_stop);
/* Gives `ok`, or false if waiting for a device revealed an error. */
bool wk_span_close(wk_span *span, bool ok);

#endif
