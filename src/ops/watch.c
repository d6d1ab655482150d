#include "ops/watch.h"

#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "core/os.h"
#include "core/storage.h"

/* The lowest bit is the interruption, and the rest count the profiles of all threads. */
enum { INTERRUPTED = 1, ONE_PROFILE = 2 };
atomic_uint wk_watchers;

static _Thread_local wk_profile *current;

void wk_set_interrupted(bool interrupted) {
  if (interrupted)
    wk_watchers |= INTERRUPTED;
  else
    wk_watchers &= ~(unsigned)INTERRUPTED;
}

bool wk_is_interrupted(void) { return wk_watchers & INTERRUPTED; }

/* Adds up the memory of every device, and waits for those in use so that their work is timed where it was asked for. */
static bool settle(int64_t *held_bytes) {
  *held_bytes = wk_memory_account_of(WK_CPU_DEVICE)->allocated_bytes;
  for (wk_device gpu = {WK_CUDA, 0}; gpu.index < WK_MAX_DEVICES; gpu.index++) {
    int64_t bytes = wk_memory_account_of(gpu)->allocated_bytes;
    *held_bytes += bytes;
    if (bytes && !wk_backends[WK_CUDA]->synchronize(gpu)) return false;
  }
  return true;
}

bool wk_profile_begin(wk_profile *profile) {
  if (current) return wk_fail(WK_RUNTIME_ERROR, "Another profile is being recorded" WK_HINT "keep only the outer one");
  profile->row_count = profile->event_count = 0;
  profile->innermost = NULL;
  profile->start = wk_os_nanoseconds();
  current = profile;
  wk_watchers += ONE_PROFILE;
  return true;
}

void wk_profile_end(void) {
  current->nanoseconds = wk_os_nanoseconds() - current->start;
  current = NULL;
  wk_watchers -= ONE_PROFILE;
}

static wk_profile_row *row_named(const char *name, const char *suffix) {
  wk_profile_row wanted = {.name = "(others)"};
  if (current->row_count < WK_PROFILE_ROWS - 1) snprintf(wanted.name, sizeof wanted.name, "%s%s", name, suffix);
  for (int i = 0; i < current->row_count; i++)
    if (strcmp(current->rows[i].name, wanted.name) == 0) return &current->rows[i];
  current->rows[current->row_count] = wanted;
  return &current->rows[current->row_count++];
}

bool wk_span_open(wk_span *span, const char *name, const char *suffix, bool can_stop) {
  *span = (wk_span){0};
  if (can_stop && wk_is_interrupted()) return wk_fail(WK_RUNTIME_ERROR, "Interrupted!");
  if (!current) return true;
  if (!settle(&span->held_bytes)) return false;
  span->row = row_named(name, suffix);
  span->outer = current->innermost;
  current->innermost = span;
  span->start = wk_os_nanoseconds();
  return true;
}

bool wk_span_close(wk_span *span, bool ok) {
  if (!span->row) return ok;
  int64_t held_bytes = span->held_bytes;
  ok = ok && settle(&held_bytes);
  int64_t nanoseconds = wk_os_nanoseconds() - span->start, bytes = held_bytes - span->held_bytes;
  int64_t own_bytes = bytes > span->inner_bytes ? bytes - span->inner_bytes : 0;
  span->row->calls++;
  span->row->nanoseconds += nanoseconds - span->inner_nanoseconds;
  span->row->bytes += own_bytes;
  if (span->outer) {
    span->outer->inner_nanoseconds += nanoseconds;
    span->outer->inner_bytes += bytes;
  }
  current->innermost = span->outer;
  if (current->event_count < WK_PROFILE_EVENTS)
    current->events[current->event_count++] =
        (wk_profile_event){span->row, span->start - current->start, nanoseconds, own_bytes};
  return ok;
}
