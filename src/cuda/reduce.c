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

static int64_t blocks_to_fill(const wk_gpu *gpu) {
  return (int64_t)gpu->properties.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
}

/* Neighbouring threads read neighbouring memory: the same output's if r->along_x, and else different outputs'. No
   output gets more threads than it has elements. Threads are slow to start and to combine, so past a warp, it also gets
   only as many as it takes to fill the device. */
static wk_cuda_grid grid_for(const wk_gpu *gpu, const wk_cuda_reduction *r, int64_t length, bool columns) {
  bool along_x = r->along_x;
  int64_t outputs = r->kept.count, filling = wk_cuda_most(blocks_to_fill(gpu) * WK_CUDA_BLOCK / outputs, WARP);
  int64_t most_lanes = along_x ? wk_cuda_power_above(filling, WK_CUDA_BLOCK)
                               : WK_CUDA_BLOCK / wk_cuda_power_above(outputs, columns ? WARP / 2 : 2 * WARP);
  int64_t lanes = wk_cuda_power_below(length / WK_CUDA_IN_FLIGHT, most_lanes);
  int64_t side_by_side = WK_CUDA_BLOCK / lanes, blocks = wk_cuda_groups(outputs, side_by_side);
  return along_x ? (wk_cuda_grid){blocks, 1, lanes, side_by_side} : (wk_cuda_grid){blocks, 1, side_by_side, lanes};
}

/* The walks are filled in. */
static bool launch_fold(wk_gpu *gpu, const wk_cuda_variant *variant, wk_cuda_reduction *r) {
  bool columns = variant->program == WK_CUDA_REDUCE_COLUMNS;
  wk_cuda_grid grid = grid_for(gpu, r, r->reduced.count, columns);
  int64_t lanes = r->along_x ? grid.threads_x : grid.threads_y;
  int64_t splits = wk_cuda_least(blocks_to_fill(gpu) / grid.blocks_x, r->reduced.count / (lanes * LOADS_WORTH_A_SPLIT));
  if (splits <= 1) return wk_cuda_launch(gpu, variant, grid, r);

  grid.blocks_y = splits;
  r->partials = wk_cuda_workspace(gpu, splits * r->kept.count * (columns ? variant->width : 1) * PARTIAL_BYTES);
  if (!r->partials || !wk_cuda_launch(gpu, variant, grid, r)) return false;
  r->splits = splits;
  r->along_x = r->kept.count < WARP;
  return wk_cuda_launch(gpu, variant, grid_for(gpu, r, splits, columns), r);
}

/* Here and below, operand 0 of both loops is the input and operand 1 the output. Whether the input lies in packs along
   the first loop, wherever the second leads. */
static bool has_packs(const wk_tensor *in, const wk_loop *along, const wk_loop *other, int width) {
  int64_t steps = along->sizes[0];
  for (int d = 0; d < other->ndim; d++) steps |= other->sizes[d] > 1 ? other->strides[0][d] : 0;
  return steps % width == 0 && wk_cuda_has_packs(along, 0, in, width);
}

static bool fold(wk_gpu *gpu, wk_cuda_variant variant, wk_cuda_reduction *r, const wk_tensor *in, const wk_loop *kept,
                 const wk_loop *reduced) {
  int width = wk_cuda_width(wk_element_size(in));
  variant.width = (uint8_t)(has_packs(in, reduced, kept, width) ? width : 1);
  wk_cuda_walk_of(&r->kept, kept, 2, 1);
  wk_cuda_walk_of(&r->reduced, reduced, 1, variant.width);
  r->in = wk_data(in);
  r->along_x = r->kept.count == 1 || reduced->strides[0][0] < kept->strides[0][0];
  return launch_fold(gpu, &variant, r);
}

static void count_in_packs(wk_cuda_walk *walk, int width) {
  for (int d = 0; d < walk->ndim; d++) walk->dims[d].strides[0] /= width;
}

static bool fold_columns(wk_gpu *gpu, wk_cuda_variant variant, wk_cuda_reduction *r, const wk_tensor *in,
                         const wk_loop *kept, const wk_loop *reduced) {
  variant.program = WK_CUDA_REDUCE_COLUMNS;
  variant.width = (uint8_t)wk_cuda_width(wk_element_size(in));
  wk_cuda_walk_of(&r->kept, kept, 2, variant.width);
  wk_cuda_walk_of(&r->reduced, reduced, 1, 1);
  count_in_packs(&r->kept, variant.width);
  count_in_packs(&r->reduced, variant.width);
  r->in = wk_data(in);
  return launch_fold(gpu, &variant, r);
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
  /* One narrow element for each load would leave too few bytes in flight. */
  bool in_columns = wk_element_size(in) <= 2 && wk_dtypes[launch->dtype].size <= 8 && kept.strides[1][0] == 1 &&
                    has_packs(in, &kept, &reduced, wk_cuda_width(wk_element_size(in)));
  return (in_columns ? fold_columns : fold)(gpu, variant, &r, in, &kept, &reduced);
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
