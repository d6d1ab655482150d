/* From a choice of program and types to a running kernel: its text, compilation, caching and launch. */
#ifndef WK_CUDA_PROGRAM_H
#define WK_CUDA_PROGRAM_H

#include "cuda/gpu.h"
#include "cuda/kernels/arguments.h"

/* The templates in kernels/. The table in source.c says what each takes. */
typedef enum wk_cuda_program {
  WK_CUDA_PACKED_MAP,
  WK_CUDA_STRIDED_MAP,
  WK_CUDA_EACH_ITEM,
  WK_CUDA_REDUCE,
  WK_CUDA_REDUCE_COLUMNS,
  WK_CUDA_ARG_REDUCE,
  WK_CUDA_SORT_RUNS,
  WK_CUDA_MERGE_RUNS,
  WK_CUDA_PLAIN_PRODUCT,
  WK_CUDA_SOFTMAX,
  WK_CUDA_NORMALIZE_ROWS,
  WK_CUDA_ATTENTION_WEIGHTS,
  WK_CUDA_ATTEND,
  WK_CUDA_PROGRAM_COUNT
} wk_cuda_program;

/* Besides a dtype, a map's input may be one of these: nothing, or a cpu scalar of the dtype added to the flag. */
enum { WK_CUDA_ABSENT = WK_DTYPE_COUNT, WK_CUDA_BY_VALUE = 32 };

/* All that a compiled kernel depends on. It has no padding, and what a program does not take stays zero. */
typedef struct wk_cuda_variant {
  const wk_kernel *kernel;
  uint8_t program;
  uint8_t dtype; /* the kernel's T */
  uint8_t width; /* elements in a pack */
  uint8_t types[WK_CUDA_OPERANDS];
} wk_cuda_variant;

/* These three give text or an image that belongs to the scope, or NULL. */
const char *wk_cuda_entry_name(const wk_cuda_variant *variant, int place);
/* One unit that defines an entry for each variant. */
const char *wk_cuda_source(const wk_cuda_variant *variants, int count);
/* Code for a card whose compute capability is architecture / 10, from the cache on disk unless `afresh`. */
const void *wk_cuda_compile(const char *source, int architecture, bool afresh);

typedef struct wk_cuda_grid {
  int64_t blocks_x, blocks_y, threads_x, threads_y;
} wk_cuda_grid;

/* Queues the kernel on the current stream, compiling it the first time. `arguments` is the program's struct. */
bool wk_cuda_launch(wk_gpu *gpu, const wk_cuda_variant *variant, wk_cuda_grid grid, const void *arguments);

/* FNV-1a, continuing from `hash`. */
static inline uint64_t wk_cuda_hash(uint64_t hash, const void *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001B3;
  return hash;
}
#define WK_CUDA_HASH_START 0xCBF29CE484222325

#endif
