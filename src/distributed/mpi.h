/* Open MPI. All but wk_mpi_open wait for the other ranks, and must be called from one thread. */
#ifndef WK_DISTRIBUTED_MPI_H
#define WK_DISTRIBUTED_MPI_H

#include "core/collective.h"

bool wk_mpi_open(void);
/* `sharers` counts the ranks that have the same processors as this one, itself included. */
bool wk_mpi_start(wk_world *world, int *sharers);
void wk_mpi_stop(void);

/* What a rank is about to do, as a phrase: "called barrier". The hash also covers what does not fit. */
typedef struct wk_intent {
  uint64_t hash;
  char text[248];
} wk_intent;

wk_intent wk_intent_of(const char *phrase);
/* Compares every rank's intent. If any two differ, all ranks set an error that quotes two, and can still go on. */
bool wk_mpi_agree(const wk_intent *intent, bool *agreed);
/* For a buffer on the cpu, once the ranks have agreed. */
bool wk_mpi_run(const wk_collective *collective);

#endif
