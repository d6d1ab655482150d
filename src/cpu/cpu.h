/* The cpu back end, and the pieces that its routines share. */
#ifndef WK_CPU_CPU_H
#define WK_CPU_CPU_H

#include "core/launch.h"

extern const wk_backend wk_cpu_backend;

/* Chooses the instruction set. */
void wk_cpu_start(void);

void wk_cpu_allocator_start(void);
bool wk_cpu_allocate(wk_storage *storage);
void wk_cpu_trim(wk_device device);

bool wk_cpu_copy(const wk_launch *launch);
bool wk_cpu_map(const wk_launch *launch);
bool wk_cpu_each_item(const wk_launch *launch);

/* Converts n elements. Strides count elements, and the source's may be 0. */
typedef void wk_convert_loop(int64_t n, void *to, int64_t to_stride, const void *from, int64_t from_stride);

/* For two dtypes that are the same, or of which one is a compute type (int64, float32, float64, complex128);
   NULL for any others. */
wk_convert_loop *wk_cpu_converter(wk_dtype to, wk_dtype from);

#endif
