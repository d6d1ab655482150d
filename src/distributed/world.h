/* The ranks that mpirun started, and the collectives between them.

   One thread makes every call to MPI, in the order that work is queued. So messages travel while the caller computes,
   and a wait can give up. The ranks compare their intents before each collective, and again as the process exits, so
   one that has gone another way is an error on all the others. */
#ifndef WK_DISTRIBUTED_WORLD_H
#define WK_DISTRIBUTED_WORLD_H

#include "core/collective.h"

/* The first time, starts MPI within `joining_seconds` and gives this rank its share of the processors. From then on a
   wait that lasts for `seconds` fails, and so does all later work. */
const wk_world *wk_join_world(double joining_seconds, double seconds);

typedef struct wk_work wk_work; /* a wk_object */

/* `phrase` says all that the ranks must agree on, such as "called barrier". On CUDA this waits for the other ranks to
   agree, but not for the device. If there is `previous` work and it fails, this fails alike and never reaches the other
   ranks, so a series that goes wrong costs each rank one call and leaves them in step. */
wk_work *wk_start_collective(const wk_collective *collective, const char *phrase, wk_work *previous);
/* After this the buffer holds the result; on CUDA, for the later work of the current stream. */
bool wk_finish_collective(wk_work *work);

#endif
