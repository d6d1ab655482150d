/* The cpu's routines that combine or order the elements of rows. core/routines.h has their contracts. */
#ifndef WK_CPU_REDUCTIONS_H
#define WK_CPU_REDUCTIONS_H

#include "core/launch.h"
#include "cpu/counts.h"

bool wk_cpu_reduce(const wk_launch *launch);
bool wk_cpu_arg_reduce(const wk_launch *launch);
bool wk_cpu_sort(const wk_launch *launch);
bool wk_cpu_softmax(const wk_launch *launch);
bool wk_cpu_normalize_rows(const wk_launch *launch);

#endif
