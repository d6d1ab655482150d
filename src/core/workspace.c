#include "core/workspace.h"

enum { ALIGNMENT = 64 };

static _Thread_local wk_workspace *lent;
static _Thread_local int64_t taken;

/* A small storage keeps its bytes beside itself, with less alignment. */
static char *aligned(const wk_storage *storage) {
  return storage ? storage->data + -(uintptr_t)storage->data % ALIGNMENT : NULL;
}

static bool has_room(const wk_workspace *workspace, int64_t bytes) {
  return workspace->storage && bytes + ALIGNMENT <= workspace->storage->bytes;
}

void *wk_working_memory(int64_t bytes) {
  if (lent && bytes < INT64_MAX / 2 - taken) {
    int64_t start = taken;
    taken += (bytes + ALIGNMENT - 1) & -ALIGNMENT;
    if (taken > lent->wanted) lent->wanted = taken;
    if (has_room(lent, taken)) return aligned(lent->storage) + start;
  }
  return aligned(wk_storage_new(WK_CPU_DEVICE, bytes + ALIGNMENT));
}

void wk_workspace_lend(wk_workspace *workspace) {
  lent = workspace;
  taken = 0;
}

void wk_workspace_grow(wk_workspace *workspace) {
  if (workspace->wanted && !has_room(workspace, workspace->wanted))
    WK_HOLD(workspace->storage, wk_storage_new(WK_CPU_DEVICE, workspace->wanted + ALIGNMENT));
}
