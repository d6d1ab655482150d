/* Working memory for one launch on the cpu. A plan keeps its own, so that its replays allocate none. */
#ifndef WK_CORE_WORKSPACE_H
#define WK_CORE_WORKSPACE_H

#include "core/storage.h"

typedef struct wk_workspace {
  wk_storage *storage; /* retained; may be NULL */
  int64_t wanted;      /* the most bytes that a launch has asked for in all */
} wk_workspace;

/* Uninitialised, and aligned to a cache line. It lasts until the scope closes or the launch ends. */
void *wk_working_memory(int64_t bytes);

/* The thread's next launch takes its working memory from here, as far as it fits. NULL ends the loan. */
void wk_workspace_lend(wk_workspace *workspace);
/* Makes room for what launches have wanted. Should that fail, they go on allocating their own. */
void wk_workspace_grow(wk_workspace *workspace);

#endif
