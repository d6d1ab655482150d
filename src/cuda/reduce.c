/* Reductions, and the positions of extremes. */
#include "cuda/routines.h"

enum {
  WARP = 32,
  BLOCKS_PER_MULTIPROCESSOR = 8,
  LOADS_WORTH_A_SPLIT = 16, /* by each thread */
  PARTIAL_BYTES = 16        /* the largest value that the kernels combine */
};

static void add_dim(wk_loop *loop, int64_t size, int64_t in_stride, int64_t out_stride) {
  loop->sizes[loop->ndim] = size;
  loop->strides[0][loop->ndim] = in_stride;
  loop->strides[1][loop->ndim++] = out_stride;
}

/* Neighbouring threads read neighbouring memory: the same output's if `along_x`, and else different outputs'. No output
   gets more threads than it has elements. */
static wk_cuda_grid grid_for(bool along_x, int64_t outputs, int64_t length) {
  int64_t lanes = along_x ? wk_cuda_power_below(length / WK_CUDA_IN_FLIGHT, WK_CUDA_BLOCK)
                          : wk_cuda_power_below(length / WK_CUDA_IN_FLIGHT,
                                                WK_CUDA_BLOCK / wk_cuda_power_above(outputs, 2 * (int64_t)WARP));
  int64_t side_by_side = WK_CUDA_BLOCK / lanes, blocks = wk_cuda_groups(outputs, side_by_side);
  return along_x ? (wk_cuda_grid){blocks, 1, lanes, side_by_side} : (wk_cuda_grid){blocks, 1, side_by_side, lanes};
}

/* In both loops, operand 0 is the input and operand 1 the output. */
static bool fold(wk_gpu *gpu, wk_cuda_variant variant, wk_cuda_reduction *r, const wk_tensor *in, const wk_loop *kept,
                 const wk_loop *reduced) {
  int width = wk_cuda_width(wk_element_size(in));
  int64_t other_strides = reduced->sizes[0];
  for (int d = 0; d < kept->ndim; d++) other_strides |= kept->sizes[d] > 1 ? kept->strides[0][d] : 0;
  if (other_strides & (width - 1) || !wk_cuda_has_packs(reduced, 0, in, width)) width = 1;
  variant.width = (uint8_t)width;
  wk_cuda_walk_of(&r->kept, kept, 2, 1);
  wk_cuda_walk_of(&r->reduced, reduced, 1, width);
  r->in = wk_data(in);
  r->along_x = r->kept.count == 1 || reduced->strides[0][0] < kept->strides[0][0];

  wk_cuda_grid grid = grid_for(r->along_x, r->kept.count, r->reduced.count);
  int64_t lanes = r->along_x ? grid.threads_x : grid.threads_y;
  int64_t splits = wk_cuda_least((int64_t)gpu->properties.multiprocessors * BLOCKS_PER_MULTIPROCESSOR / grid.blocks_x,
                                 r->reduced.count / (lanes * LOADS_WORTH_A_SPLIT));
  if (splits <= 1) return wk_cuda_launch(gpu, &variant, grid, r);

  grid.blocks_y = splits;
  r->partials = wk_cuda_workspace(gpu, splits * r->kept.count * PARTIAL_BYTES);
  if (!r->partials || !wk_cuda_launch(gpu, &variant, grid, r)) return false;
  r->splits = splits;
  r->along_x = r->kept.count < WARP;
  return wk_cuda_launch(gpu, &variant, grid_for(r->along_x, r->kept.count, splits), r);
}

bool wk_cuda_reduce(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *out = launch->outputs.at[0], *in = launch->inputs.at[0];
  wk_loop all, kept, reduced;
  wk_loop_over(&all, in, WK_TENSORS(out));
  kept.ndim = reduced.ndim = 0;
  for (int d = 0; d < all.ndim; d++)
    if (all.sizes[d] > 1)
      add_dim(all.strides[1][d] ? &kept : &reduced, all.sizes[d], all.strides[0][d], all.strides[1][d]);
  if (kept.ndim == 0) add_dim(&kept, 1, 0, 0);
  if (reduced.ndim == 0) add_dim(&reduced, 1, 0, 0);

  wk_cuda_reduction r = {.out = wk_data(out)};
  for (int i = 0; i < launch->reals.count; i++) r.constants[i] = launch->reals.at[i];
  wk_cuda_variant variant = {launch->kernel, WK_CUDA_REDUCE, launch->dtype, .types = {out->dtype, in->dtype}};
  return fold(gpu, variant, &r, in, &kept, &reduced);
}

bool wk_cuda_arg_reduce(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *values = launch->outputs.at[0], *in = launch->inputs.at[0];
  wk_loop kept, reduced;
  kept.ndim = reduced.ndim = 0;
  if (in->sizes[2] > 1) add_dim(&kept, in->sizes[2], in->strides[2], 1);
  add_dim(&kept, in->sizes[0], in->strides[0], in->sizes[2]);
  add_dim(&reduced, in->sizes[1], in->strides[1], 0);

  wk_cuda_reduction r = {wk_data(values), wk_data(launch->outputs.at[1]), .largest = launch->ints.at[0]};
  wk_cuda_variant variant = {.program = WK_CUDA_ARG_REDUCE,
                             .types = {wk_dtypes[in->dtype].compute, values->dtype, in->dtype}};
  return fold(gpu, variant, &r, in, &kept, &reduced);
}
