/* Sorting: runs that fit a block's shared memory, then passes that merge them in pairs. Each run keeps only as many
   entries as were asked for, so a top-k does little more than the first step. */
#include "cuda/routines.h"

static int64_t entries_in_row(const wk_cuda_sorting *s, int64_t width) {
  return wk_cuda_groups(s->length, width) * wk_cuda_least(width, s->kept);
}

bool wk_cuda_sort(wk_gpu *gpu, const wk_launch *launch) {
  const wk_tensor *values = launch->outputs.at[0], *in = launch->inputs.at[0];
  wk_cuda_sorting s = {.values = wk_data(values),
                       .positions = wk_data(launch->outputs.at[1]),
                       .in = wk_data(in),
                       .rows = in->sizes[0],
                       .length = in->sizes[1],
                       .kept = values->sizes[1],
                       .width = wk_cuda_power_above(in->sizes[1], WK_CUDA_SORT_TILE),
                       .row_stride = in->strides[0],
                       .stride = in->strides[1],
                       .descending = launch->ints.at[0]};
  s.pitch = wk_cuda_least(entries_in_row(&s, s.width), s.length);

  wk_cuda_sort_entry *spare = NULL;
  if (s.width < s.length) {
    s.to = wk_cuda_workspace(gpu, 2 * s.rows * s.pitch * (int64_t)sizeof *s.to);
    if (!s.to) return false;
    spare = s.to + s.rows * s.pitch;
  }
  wk_cuda_variant variant = {.program = WK_CUDA_SORT_RUNS, .types = {launch->dtype}};
  int64_t blocks = wk_cuda_groups(s.rows * wk_cuda_groups(s.length, s.width), WK_CUDA_SORT_TILE / s.width);
  if (!wk_cuda_launch(gpu, &variant, (wk_cuda_grid){blocks, 1, WK_CUDA_BLOCK, 1}, &s)) return false;

  variant.program = WK_CUDA_MERGE_RUNS;
  for (; s.width < s.length; s.width *= 2) {
    wk_cuda_sort_entry *written = s.to;
    s.from = written;
    s.to = 2 * s.width < s.length ? spare : NULL;
    spare = written;
    blocks = wk_cuda_groups(s.rows * entries_in_row(&s, s.width), WK_CUDA_BLOCK);
    if (!wk_cuda_launch(gpu, &variant, (wk_cuda_grid){blocks, 1, WK_CUDA_BLOCK, 1}, &s)) return false;
  }
  return true;
}
