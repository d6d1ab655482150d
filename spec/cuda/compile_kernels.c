/* Usage: compile_kernels ARCHITECTURE. Checks that CUDA has every routine that is not optional, and compiles every
   kernel and every program with NVRTC, which needs no card. wick's cache makes a second run instant. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cudnn.h"

enum { BATCH = 128, MOST_VARIANTS = 1 << 14 };

static wk_cuda_variant variants[MOST_VARIANTS];
static int count;

static void add(wk_cuda_variant variant) {
  if (count < MOST_VARIANTS) variants[count] = variant;
  count++;
}

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* Only its comment says that a routine is optional, so this reads the header. */
static bool has_required_routines(void) {
  FILE *header = fopen("src/core/routines.h", "r");
  if (!header) return wk_fail(WK_IO_ERROR, "Cannot read src/core/routines.h");
  char line[256];
  int routine = WK_FIRST_ROUTINE;
  bool optional = false, complete = true;
  while (complete && fgets(line, sizeof line, header) && !starts_with(line, "};")) {
    if (starts_with(line, "  /* ")) optional = starts_with(line, "  /* Optional");
    if (!starts_with(line, "  WK_")) continue;
    complete = optional || wk_cuda_backend.supports(routine, WK_FLOAT32);
    routine++;
  }
  fclose(header);
  if (!complete)
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "src/cuda/backend.c lacks a routine that is not optional:%s", line);
  return routine > WK_CONVOLUTION || wk_fail(WK_VALUE_ERROR, "Cannot find the routines in src/core/routines.h");
}

static void add_kernel(const wk_kernel *kernel, int routine) {
  for (int dtype = 0; dtype < WK_DTYPE_COUNT; dtype++) {
    if (!(kernel->dtypes >> dtype & 1)) continue;
    if (routine == WK_EACH_ITEM)
      add((wk_cuda_variant){kernel, WK_CUDA_EACH_ITEM, .dtype = dtype});
    else
      add((wk_cuda_variant){kernel, WK_CUDA_PACKED_MAP, dtype, 1, {dtype, dtype, dtype, dtype, dtype}});
  }
}

static void add_packed_programs(uint8_t dtype, uint8_t width) {
  static const wk_kernel either = {.name = "either", .source = "a < b ? x : y"};
  uint8_t compute = wk_dtypes[dtype].compute, absent = WK_CUDA_ABSENT;
  add((wk_cuda_variant){
      &either, WK_CUDA_STRIDED_MAP, compute, width, {dtype, dtype, dtype + WK_CUDA_BY_VALUE, absent, absent}});
  add((wk_cuda_variant){&either, WK_CUDA_PACKED_MAP, compute, width, {dtype, absent, dtype, absent, absent}});
  add((wk_cuda_variant){&either, WK_CUDA_REDUCE, compute, width, {dtype, dtype}});
  if (width == 8) add((wk_cuda_variant){&either, WK_CUDA_REDUCE_COLUMNS, compute, width, {dtype, dtype}});
  if (!wk_is_complex(dtype)) add((wk_cuda_variant){NULL, WK_CUDA_ARG_REDUCE, 0, width, {compute, dtype, dtype}});
  for (int program = WK_CUDA_SOFTMAX; wk_is_floating(dtype) && program < WK_CUDA_PROGRAM_COUNT; program++)
    add((wk_cuda_variant){NULL, program, 0, width, {dtype}});
}

static void add_programs(uint8_t dtype) {
  uint8_t compute = wk_dtypes[dtype].compute;
  add_packed_programs(dtype, wk_cuda_width(wk_dtypes[dtype].size));
  if (dtype == WK_FLOAT32) add_packed_programs(dtype, 1);
  if (dtype != WK_BOOL) add((wk_cuda_variant){.program = WK_CUDA_PLAIN_PRODUCT, .types = {compute, dtype, dtype}});
  if (dtype != compute || wk_is_complex(dtype)) return;
  add((wk_cuda_variant){.program = WK_CUDA_SORT_RUNS, .types = {dtype}});
  add((wk_cuda_variant){.program = WK_CUDA_MERGE_RUNS, .types = {dtype}});
}

static bool compiles(int first, int end, int architecture) {
  wk_scope scope = wk_scope_open();
  const char *source = wk_cuda_source(variants + first, (end < count ? end : count) - first);
  bool compiled = source && wk_cuda_compile(source, architecture, false);
  wk_scope_close(scope, NULL);
  return compiled;
}

static bool report(void) {
  fprintf(stderr, "%s\n%s\n", wk_last_error()->message, wk_last_error()->hint);
  return false;
}

int main(int argc, char **argv) {
  int architecture = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
  for (int dtype = 0; dtype < WK_DTYPE_COUNT; dtype++) add_programs(dtype);
  add_kernel(&wk_cuda_copy_kernel, WK_MAP_ELEMENTS);
  add_kernel(&wk_cuda_finish_kernel, WK_MAP_ELEMENTS);
  for (int i = 0; i < WK_MASK_KERNELS; i++) add_kernel(&wk_cuda_mask_kernels[i], WK_MAP_ELEMENTS);
  for (const wk_kernel_entry *entry = wk_kernels; entry; entry = entry->next) add_kernel(entry->kernel, entry->routine);

  bool passed = count <= MOST_VARIANTS && (has_required_routines() || report());
  for (int first = 0; count <= MOST_VARIANTS && first < count; first += BATCH)
    passed &= compiles(first, first + BATCH, architecture) || report();
  printf("%d kernels for sm_%d: %s\n", count, architecture, passed ? "compiled" : "FAILED");
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
