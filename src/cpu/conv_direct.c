/* Convolution that multiplies every tap, with the matrix kernels vectorised along the output's channels. They read the
   staged images in place, through tables. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"

enum { STRETCH = 128 }; /* rows of a panel that stay in the level 1 cache */

void wk_conv_plan_panels(wk_conv *conv) {
  const wk_gemm_kernels *kernels = wk_gemm_kernels_for(WK_FLOAT32);
  conv->panel_width = wk_least(kernels->panel, wk_round_up(conv->width, kernels->lanes));
  conv->panels = conv->groups * wk_pieces(conv->width, conv->panel_width);
}

void wk_conv_multiply(wk_conv_product p) {
  const wk_gemm_kernels *kernels = wk_gemm_kernels_for(p.pairs ? WK_BFLOAT16 : WK_FLOAT32);
  for (; p.n > kernels->panel; p.n -= kernels->panel, p.out.data += kernels->panel, p.b.data += kernels->panel) {
    wk_conv_product left = p;
    left.n = kernels->panel;
    wk_conv_multiply(left);
  }
  wk_gemm part = {.dtype = WK_FLOAT32, .m = p.m, .n = p.n, .alpha = 1, .beta = 1};
  part.out = p.out.data;
  part.out_stride = p.out.row_stride;
  int64_t first = 0;
  int64_t stretch = p.k > 2 * STRETCH ? wk_pieces(p.k, wk_pieces(p.k, STRETCH)) : p.k;
  wk_gemm_step table[2 * STRETCH];
  do {
    part.k = wk_least(stretch, p.k - first);
    part.a = (wk_matrix){p.a.data + first * p.a.column_stride, p.a.row_stride, p.a.column_stride};
    part.b = (wk_matrix){p.b.data + first * p.b.row_stride, p.b.row_stride, 1};
    part.addend = (wk_matrix){first || p.adds ? p.out.data : NULL, p.out.row_stride, 1};
    int64_t steps = wk_pieces(p.m, WK_GEMM_ROWS) * part.k, floats = part.k * p.b.row_stride;
    wk_lookahead next = {.run = (const char *)((const float *)part.b.data + floats),
                         .runs = steps > 0,
                         .steps = steps,
                         .pace = wk_least(WK_CONV_LINE, floats / (steps + 1) + 1) * (int64_t)sizeof(float)};
    for (int64_t i = 0; p.a_steps && i < part.k; i++)
      table[i] = (wk_gemm_step){p.a_steps[first + i], i * p.b.row_stride};
    if (p.a_steps)
      kernels->multiply_by_tables(&part, &next, &(wk_gemm_tables){p.a_rows, table, NULL});
    else
      kernels->multiply(&part, &next);
  } while ((first += stretch) < p.k);
}

static int64_t sums_pitch(const wk_conv *conv) { return wk_least(WK_GEMM_PANEL, conv->panels * conv->panel_width); }

static void plan_direct(wk_conv *conv) {
  wk_conv_plan_panels(conv);
  conv->units = conv->pixels;
  conv->block = WK_CONV_MOST_PIXELS;
  conv->panel_floats = conv->taps * conv->depth * conv->panel_width;
  conv->space_floats = conv->block * sums_pitch(conv);
}

static double direct_cost(const wk_conv *conv) {
  int64_t vectors = conv->groups * wk_pieces(conv->width, wk_gemm_kernels_for(WK_FLOAT32)->lanes);
  double terms = (double)(conv->taps * conv->depth), panels = (double)conv->panels;
  return (double)conv->pixels * (terms * (0.09 * (double)vectors + 0.085 * panels) + 1.5 * panels);
}

static void pack_pairs(const wk_conv *conv, int64_t panel, float *to) {
  const wk_images *weight = &conv->weight;
  const wk_span filters = wk_conv_panel(conv, panel);
  const uint16_t *first = (const uint16_t *)wk_data(conv->paired) + filters.first * weight->batch_stride;
  if (filters.count < conv->panel_width) memset(to, 0, (size_t)conv->panel_floats * sizeof *to);
  for (int64_t tap = 0; tap < conv->taps; tap++) {
    const uint16_t *even = first + wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, weight->strides);
    for (int64_t c = 0; c < conv->depth; c++, even += 2 * weight->channel_stride, to += conv->panel_width)
      for (int64_t i = 0, at = 0; i < filters.count; i++, at += weight->batch_stride)
        to[i] = wk_float_from_bits(even[at] | (uint32_t)even[at + weight->channel_stride] << 16);
  }
}

static void pack_direct(const wk_conv *conv, int64_t panel, float *to) {
  if (conv->paired)
    pack_pairs(conv, panel, to);
  else
    wk_conv_copy_weights(conv, panel, (wk_span){0, conv->depth}, to);
}

/* The panels of narrow groups are emitted together. */
static void run_direct(const wk_conv *conv, const wk_conv_task *task) {
  int64_t in_group = conv->panels / conv->groups, pitch = sums_pitch(conv);
  wk_span pixels = {task->first_image * conv->pixels + task->first, task->count}, done = {0, 0};
  int64_t corners[WK_CONV_MOST_PIXELS];
  wk_conv_find_corners(conv, task, corners);
  wk_conv_product product = {.a_rows = corners,
                             .a_steps = conv->patch,
                             .m = task->count,
                             .k = conv->taps * conv->depth,
                             .pairs = conv->paired};
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    wk_span channels = wk_conv_panel(conv, panel);
    product.a.data = task->staged + panel / in_group * conv->depth;
    product.b = (wk_floats){conv->packed + panel * conv->panel_floats, conv->panel_width, 1};
    product.out = (wk_floats){task->space + done.count, pitch, 1};
    product.n = channels.count;
    wk_conv_multiply(product);
    done = (wk_span){channels.first - done.count, done.count + channels.count};
    if (panel + 1 < task->end_panel && done.count + conv->panel_width <= pitch) continue;
    wk_conv_emit(conv, task->space, pitch, pixels, done);
    done.count = 0;
  }
}

/* How many terms of a patch are neighbours in a staged image. */
static int64_t patch_run(const wk_conv *conv) {
  const wk_axis *x = conv->axis + 2;
  return conv->depth * (x->dilation == 1 && conv->groups == 1 ? x->kernel : 1);
}

/* With too few filters to fill a vector, this is vectorised along the runs of the patches. */
static void add_narrow_grad(const wk_conv *conv, const wk_conv_task *task, const int64_t *corners, wk_floats grad,
                            wk_floats sums) {
  const wk_gemm_kernels *kernels = wk_gemm_kernels_for(WK_FLOAT32);
  int64_t run = patch_run(conv), filters[WK_CONV_LINE];
  wk_gemm_step steps[WK_CONV_MOST_PIXELS];
  _Alignas(64) float block[WK_CONV_LINE * WK_GEMM_PANEL];
  for (int64_t i = 0; i < conv->width; i++) filters[i] = i;
  for (int64_t i = 0; i < task->count; i++) steps[i] = (wk_gemm_step){i * grad.row_stride, corners[i]};
  wk_gemm part = {.m = conv->width, .k = task->count, .alpha = 1, .out = block, .out_stride = WK_GEMM_PANEL};
  for (int64_t group = task->panel; group < task->end_panel; group++) {
    part.a.data = grad.data + group * conv->width;
    for (int64_t term = 0; term < conv->taps * conv->depth; term += part.n) {
      part.n = wk_least(kernels->panel, run - term % run);
      part.b.data = task->staged + group * conv->depth + conv->patch[term];
      kernels->multiply_by_tables(&part, &(wk_lookahead){0}, &(wk_gemm_tables){filters, steps, NULL});
      float *to = sums.data + term * sums.row_stride + group * conv->width;
      for (int64_t j = 0; j < part.n; j++, to += sums.row_stride)
        for (int64_t i = 0; i < conv->width; i++) to[i] += block[i * WK_GEMM_PANEL + j];
    }
  }
}

static void add_direct_grad(const wk_conv *conv, const wk_conv_task *task, wk_floats grad, wk_floats sums) {
  int64_t in_group = conv->panels / conv->groups, corners[WK_CONV_MOST_PIXELS];
  int64_t lanes = wk_gemm_kernels_for(WK_FLOAT32)->lanes, run = patch_run(conv);
  wk_conv_find_corners(conv, task, corners);
  if (conv->width < lanes && conv->width * wk_pieces(run, lanes) + 4 < run) {
    add_narrow_grad(conv, task, corners, grad, sums);
    return;
  }
  wk_conv_product product = {.out = sums,
                             .b = grad,
                             .a_rows = conv->patch,
                             .a_steps = corners,
                             .m = conv->taps * conv->depth,
                             .k = task->count,
                             .adds = true};
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    wk_span filters = wk_conv_panel(conv, panel);
    product.a.data = task->staged + panel / in_group * conv->depth;
    product.out.data = sums.data + filters.first;
    product.b.data = grad.data + filters.first;
    product.n = filters.count;
    wk_conv_multiply(product);
  }
}

const wk_conv_method wk_conv_direct = {plan_direct, direct_cost, pack_direct, run_direct, add_direct_grad};
