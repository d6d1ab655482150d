/* Matrix decompositions through OpenBLAS's LAPACK, which is opened on first use. */
#ifndef WK_CPU_LAPACK_H
#define WK_CPU_LAPACK_H

#include "core/launch.h"

/* Sets no error. */
bool wk_lapack_is_present(void);
/* The routines from WK_LU to WK_SVD. */
bool wk_cpu_decompose(const wk_launch *launch);

#endif
