/* Softmax and normalisation. */
#include "cuda/routines.h"

wk_cuda_grid wk_cuda_row_grid(int64_t rows, int64_t length) {
  int64_t lanes = wk_cuda_power_above(wk_cuda_groups(length, WK_CUDA_ROW_HELD), WK_CUDA_ROW_BLOCK);
  int64_t side_by_side = wk_cuda_most(WK_CUDA_BLOCK / lanes, 1);
  return (wk_cuda_grid){wk_cuda_groups(rows, side_by_side), 1, lanes, side_by_side};
}

static bool run_rows(wk_gpu *gpu, const wk_launch *launch, wk_cuda_program program, wk_cuda_rows r) {
  const wk_tensor *out = launch->outputs.at[0], *in = launch->inputs.at[0];
  r.out = wk_data(out);
  r.in = wk_data(in);
  r.rows = in->sizes[0];
  r.length = in->sizes[1];
  int width = wk_cuda_width(wk_element_size(in));
  bool packs = r.length % width == 0 && wk_cuda_is_aligned(out, width);
  for (int i = 0; i < launch->inputs.count; i++) packs &= wk_cuda_is_aligned(launch->inputs.at[i], width);
  wk_cuda_variant variant = {.program = program, .width = (uint8_t)(packs ? width : 1), .types = {in->dtype}};
  return wk_cuda_launch(gpu, &variant, wk_cuda_row_grid(r.rows, r.length), &r);
}

bool wk_cuda_softmax(wk_gpu *gpu, const wk_launch *launch) {
  return run_rows(gpu, launch, WK_CUDA_SOFTMAX, (wk_cuda_rows){.logarithm = launch->ints.at[0]});
}

bool wk_cuda_normalize_rows(wk_gpu *gpu, const wk_launch *launch) {
  wk_cuda_rows r = {.weight = wk_cuda_data(launch->inputs.at[1]),
                    .bias = wk_cuda_data(launch->inputs.at[2]),
                    .eps = launch->reals.at[0],
                    .centre = launch->ints.at[0]};
  if (launch->outputs.count > 1) {
    r.mean = wk_data(launch->outputs.at[1]);
    r.rstd = wk_data(launch->outputs.at[2]);
  }
  if (launch->outputs.at[0]->numel > 0) return run_rows(gpu, launch, WK_CUDA_NORMALIZE_ROWS, r);
  /* Rows with no elements still have statistics to fill in. */
  return wk_cuda_assign(gpu, launch->outputs.at[1], wk_number(0)) &&
         wk_cuda_assign(gpu, launch->outputs.at[2], wk_number(__builtin_nan("")));
}
