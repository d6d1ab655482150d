/* WK_QUANTIZED_PRODUCT: rounds the activations once, then shares the weight's rows among threads. */
#include "cpu/quantized.h"
#include "core/workspace.h"

#include "cpu/cpu.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "cpu/products.h"

enum {
  PANEL = 2 * WK_BLOCK_ROWS,
  BAND_FLOATS = 128 * 1024, /* of rounded rows, which stay in the level 2 cache while the weights go by */
  FETCHING_ROWS = 4,        /* reading a weight takes about as long as multiplying it by this many */
  STRETCH = 8,              /* panels whose results are still in the cache when they are activated */
};

typedef struct job {
  wk_quantized_product product;
  wk_floats in;
  int64_t inputs, band, panels;
  wk_activation activation;
} job;

static void round_rows(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const job *j = context;
  wk_floats from = j->in, to = j->product.a;
  from.data += first * from.row_stride;
  wk_round_rows(to.data + first * to.row_stride, to.row_stride, from, end - first, j->inputs);
}

/* An item is a panel of columns in a band of rows. */
static void multiply_panels(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const job *j = context;
  for (int64_t count; first < end; first += count) {
    int64_t row = first / j->panels * j->band, panel = first % j->panels, column = panel * PANEL;
    count = wk_least(STRETCH, wk_least(end - first, j->panels - panel));
    wk_quantized_product part = j->product;
    part.m = wk_least(j->band, part.m - row);
    part.n = wk_least(count * PANEL, part.n - column);
    part.a.data += row * part.a.row_stride;
    part.blocks += column / WK_BLOCK_ROWS * part.groups * wk_block_bytes(part.bits);
    part.out.data += row * part.out.row_stride + column;
    if (part.addend.data) part.addend.data += row * part.addend.row_stride + column * part.addend.column_stride;
    wk_multiply_quantized(&part);
    for (int64_t i = 0; j->activation != WK_NO_ACTIVATION && i < part.m; i++)
      wk_activate(j->activation, WK_FLOAT32, part.out.data + i * part.out.row_stride, part.n);
  }
}

bool wk_cpu_quantized_product(const wk_launch *launch) {
  wk_tensor *out = launch->outputs.at[0], *in = launch->inputs.at[0], *addend = launch->inputs.at[2];
  const wk_tensor *blocks = launch->inputs.at[1];
  int64_t m = out->sizes[0], n = out->sizes[1], groups = blocks->sizes[1], pitch = groups * WK_ROUNDED_FLOATS;
  if (addend != WK_NONE && addend->strides[addend->ndim - 1] > 1) {
    if (!wk_cpu_copy(&(wk_launch){.outputs = WK_TENSORS(out), .inputs = WK_TENSORS(addend)})) return false;
    addend = out;
  }
  wk_scope scope = wk_scope_open();
  float *rounded = wk_working_memory(m * pitch * (int64_t)sizeof(float));
  if (!rounded) return false;
  job j = {.product = {.m = m,
                       .n = n,
                       .groups = groups,
                       .bits = wk_block_bits(blocks->sizes[2]),
                       .a = {rounded, pitch, 1},
                       .blocks = wk_data(blocks),
                       .out = {wk_data(out), n, 1}},
           .in = {wk_data(in), in->strides[0], in->strides[1]},
           .inputs = in->sizes[1],
           .band = wk_round_up(wk_pieces(m, wk_pieces(m * pitch, BAND_FLOATS)), WK_GEMM_ROWS),
           .panels = wk_pieces(n, PANEL),
           .activation = (wk_activation)launch->ints.at[0]};
  if (addend != WK_NONE)
    j.product.addend =
        (wk_floats){wk_data(addend), addend->ndim == 2 ? addend->strides[0] : 0, addend->strides[addend->ndim - 1]};
  wk_parallel(m, WK_GRAIN / j.inputs + 1, round_rows, &j);
  int64_t work = (wk_least(m, j.band) + FETCHING_ROWS) * PANEL * groups * WK_GROUP;
  wk_parallel(wk_pieces(m, j.band) * j.panels, WK_PRODUCT_GRAIN / work + 1, multiply_panels, &j);
  wk_scope_close(scope, NULL);
  return true;
}
