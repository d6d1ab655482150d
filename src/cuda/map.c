/* Maps, copies and item kernels. */
#include <string.h>

#include "cuda/routines.h"

_Static_assert((int)WK_CUDA_OPERANDS == (int)WK_LOOP_OPERANDS && (int)WK_CUDA_CONSTANTS == (int)WK_MAP_CONSTANTS,
               "the kernels take whatever a map is given");
_Static_assert(sizeof(wk_cuda_items) <= 4096, "older cards and drivers pass a kernel no more");

const wk_kernel wk_cuda_copy_kernel = {.name = "copy", .source = "x", .dtypes = (1U << WK_DTYPE_COUNT) - 1};

/* `a` is a wk_activation. */
const wk_kernel wk_cuda_finish_kernel = {
    .name = "finish",
    .source = "x += y + z, a == 1 ? (x < 0 ? 0 : x) : a == 2 ? wk_math_gelu(x) : a == 3 ? wk_math_gelu_tanh(x) : "
              "a == 4 ? wk_math_silu(x) : a == 5 ? wk_math_tanh(x) : x",
    .dtypes = 1U << WK_FLOAT32 | 1U << WK_FLOAT64};
_Static_assert(WK_RELU == 1 && WK_GELU == 2 && WK_GELU_TANH == 3 && WK_SILU == 4 && WK_TANH == 5, "see above");

static bool is_by_value(const wk_tensor *tensor) { return tensor->device.type == WK_CPU; }

static bool bind(wk_cuda_operand *operand, const wk_tensor *tensor) {
  if (!is_by_value(tensor))
    operand->data = wk_data(tensor);
  else if (!wk_storage_settle(tensor->storage))
    return false;
  else
    memcpy(&operand->value, wk_data(tensor), (size_t)wk_element_size(tensor));
  return true;
}

/* The widest packs in which every operand is either laid out or, along the innermost dimension, repeated. */
static int choose_width(const wk_loop *loop, wk_tensors operands) {
  int size = 1;
  for (int i = 0; i < operands.count; i++)
    if (!is_by_value(operands.at[i])) size = (int)wk_cuda_most(size, wk_element_size(operands.at[i]));
  int width = wk_cuda_width(size);
  if (loop->ndim > 1 && loop->sizes[0] & (width - 1)) return 1;
  for (int i = 0; i < operands.count; i++)
    if ((i == 0 || loop->strides[i][0] != 0) && !wk_cuda_has_packs(loop, i, operands.at[i], width)) return 1;
  return width;
}

static bool map(wk_gpu *gpu, wk_cuda_variant variant, wk_tensors operands, wk_reals constants) {
  wk_loop loop;
  wk_loop_over(&loop, operands.at[0], (wk_tensors){operands.at + 1, operands.count - 1});
  /* One element has no strides to speak of, and should not cost a kernel of its own. */
  for (int i = 0; operands.at[0]->numel == 1 && i < operands.count; i++) loop.strides[i][0] = i == 0;

  wk_cuda_strided_map arguments;
  wk_cuda_packed_map *shared = &arguments.map;
  *shared = (wk_cuda_packed_map){.count = operands.at[0]->numel};
  for (int i = 0; i < constants.count; i++) shared->constants[i] = constants.at[i];
  for (int i = 0; i < operands.count; i++) {
    if (!bind(&shared->operands[i], operands.at[i])) return false;
    shared->repeats |= (uint32_t)(loop.strides[i][0] == 0) << i;
  }

  int width = choose_width(&loop, operands);
  int64_t threads = wk_cuda_most(shared->count >> __builtin_ctz((unsigned)width), width);
  variant.width = (uint8_t)width;
  variant.program = loop.ndim == 1 && width > 1 ? WK_CUDA_PACKED_MAP : WK_CUDA_STRIDED_MAP;
  if (variant.program == WK_CUDA_STRIDED_MAP) wk_cuda_walk_of(&arguments.walk, &loop, operands.count, width);
  if (width == 1) threads = wk_cuda_groups(threads, WK_CUDA_IN_FLIGHT);
  return wk_cuda_launch(gpu, &variant, (wk_cuda_grid){wk_cuda_groups(threads, WK_CUDA_BLOCK), 1, WK_CUDA_BLOCK, 1},
                        &arguments);
}

static wk_cuda_variant variant_for(const wk_kernel *kernel, wk_dtype dtype, wk_tensors operands) {
  wk_cuda_variant variant = {.kernel = kernel, .dtype = (uint8_t)dtype};
  memset(variant.types, WK_CUDA_ABSENT, sizeof variant.types);
  for (int i = 0; i < operands.count; i++)
    variant.types[i] = (uint8_t)(operands.at[i]->dtype + (is_by_value(operands.at[i]) ? WK_CUDA_BY_VALUE : 0));
  return variant;
}

bool wk_cuda_map(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *all[WK_CUDA_OPERANDS] = {launch->outputs.at[0]};
  for (int i = 0; i < launch->inputs.count; i++) all[i + 1] = launch->inputs.at[i];
  wk_tensors operands = {all, launch->inputs.count + 1};
  return map(gpu, variant_for(launch->kernel, launch->dtype, operands), operands, launch->reals);
}

wk_tensor *wk_cuda_assign(wk_gpu *gpu, wk_tensor *out, wk_tensor *in) {
  if (!out || !in) return NULL;
  if (out->numel == 0) return out;
  wk_tensors operands = WK_TENSORS(out, in);
  wk_cuda_variant variant = variant_for(&wk_cuda_copy_kernel, in->dtype, operands);
  return map(gpu, variant, operands, (wk_reals){0}) ? out : NULL;
}

bool wk_cuda_copy(wk_gpu *gpu, const wk_launch *launch) {
  return wk_cuda_assign(gpu, launch->outputs.at[0], launch->inputs.at[0]);
}

wk_tensor *wk_cuda_finish(wk_gpu *gpu, wk_tensor *out, wk_tensor *in, wk_tensor *bias, wk_tensor *addend,
                          wk_activation activation) {
  if (!out || !in || !bias || !addend) return NULL;
  wk_tensor *all[WK_CUDA_OPERANDS] = {out, in};
  wk_tensors operands = {all, 2};
  if (bias != WK_NONE) all[operands.count++] = bias;
  if (addend != WK_NONE) all[operands.count++] = addend;
  if (operands.count == 2 && activation == WK_NO_ACTIVATION) return out == in ? out : wk_cuda_assign(gpu, out, in);
  wk_cuda_variant variant = variant_for(&wk_cuda_finish_kernel, wk_dtypes[out->dtype].compute, operands);
  return map(gpu, variant, operands, WK_REALS(activation)) ? out : NULL;
}

/* An item's lanes lie along x. Where there are too few items to fill the device, blocks get smaller, and an item with
   many lanes gets several blocks. */
static wk_cuda_grid item_grid(const wk_gpu *gpu, int64_t items, int64_t lanes) {
  enum { WARP = 32, BLOCKS_PER_MULTIPROCESSOR = 16, MOST_BLOCKS_Y = 65535 };
  int64_t multiprocessors = gpu->properties.multiprocessors;
  wk_cuda_grid grid = {.threads_x = wk_cuda_power_above(lanes, WK_CUDA_BLOCK)};
  grid.threads_y =
      wk_cuda_most(wk_cuda_power_below(items / multiprocessors, WK_CUDA_BLOCK / grid.threads_x), WARP / grid.threads_x);
  grid.blocks_x = wk_cuda_least(wk_cuda_groups(items, grid.threads_y), INT32_MAX);
  int64_t wanted = wk_cuda_groups(multiprocessors * BLOCKS_PER_MULTIPROCESSOR, grid.blocks_x);
  grid.blocks_y = wk_cuda_least(wk_cuda_least(wanted, MOST_BLOCKS_Y), wk_cuda_most(lanes / grid.threads_x, 1));
  return grid;
}

bool wk_cuda_each_item(wk_gpu *gpu, const wk_launch *launch) {
  if (launch->items <= 0) return true;
  wk_cuda_items arguments;
  wk_frame_fill(&arguments.frame, launch);
  arguments.frame.fault = gpu->fault_for_kernels;
  arguments.count = launch->items;
  wk_cuda_variant variant = {.kernel = launch->kernel, .program = WK_CUDA_EACH_ITEM, .dtype = (uint8_t)launch->dtype};
  return wk_cuda_launch(gpu, &variant, item_grid(gpu, launch->items, launch->lanes), &arguments);
}
