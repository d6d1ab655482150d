/* The cpu's routines that combine or order the elements of rows. core/routines.h has their contracts. */
#ifndef WK_CPU_REDUCTIONS_H
#define WK_CPU_REDUCTIONS_H

#include "core/launch.h"

bool wk_cpu_reduce(const wk_launch *launch);
bool wk_cpu_arg_reduce(const wk_launch *launch);
bool wk_cpu_sort(const wk_launch *launch);
bool wk_cpu_softmax(const wk_launch *launch);
bool wk_cpu_normalize_rows(const wk_launch *launch);

static inline int64_t wk_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wk_most(int64_t a, int64_t b) { return a > b ? a : b; }
/* How many pieces of `size` it takes to cover `count`. */
static inline int64_t wk_pieces(int64_t count, int64_t size) { return (count + size - 1) / size; }

#endif
