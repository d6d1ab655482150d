/* The methods of convolution that multiply every tap: by the matrix kernels, or depthwise along the channels. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"
#include "cpu/quantized.h"

enum {
  MOST_PIXELS = 192,        /* in a block */
  PATCH_FLOATS = 48 * 1024, /* a block's patches share the level 2 cache with a panel of weights */
  STRETCH = 128,            /* rows of a panel that stay in the level 1 cache */
  LANES = 8,
};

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
    kernels->multiply(&part, &next);
  } while ((first += stretch) < p.k);
}

/* How far apart neighbours along each axis are in a staged image: neighbouring taps, or neighbouring places. */
static void staged_steps(const wk_conv *conv, bool of_taps, int64_t *steps) {
  for (int64_t a = WK_AXES - 1, step = conv->pitch; a >= 0; step *= conv->padded[a--])
    steps[a] = step * (of_taps ? conv->axis[a].dilation : conv->axis[a].stride);
}

/* Where the first tap of each of the task's pixels is. */
static void find_corners(const wk_conv *conv, const wk_conv_task *task, float **corners) {
  int64_t steps[WK_AXES], width = conv->axis[2].count;
  staged_steps(conv, false, steps);
  for (int64_t i = 0; i < task->count;) {
    int64_t image = (task->first + i) / conv->pixels, pixel = task->first + i - image * conv->pixels;
    float *corner =
        task->staged + image * wk_conv_staged_floats(conv) + wk_box_offset(pixel, conv->axis[1].count, width, steps);
    for (int64_t end = wk_least(task->count, i + width - pixel % width); i < end; corner += steps[2])
      corners[i++] = corner;
  }
}

/* An odd number of lines from one patch to the next spreads them over the cache's sets. */
static int64_t patch_pitch(const wk_conv *conv) {
  return (wk_pieces(conv->taps * conv->depth + LANES, WK_CONV_LINE) | 1) * WK_CONV_LINE;
}

/* Whole vectors are copied, and each run overwrites the excess of the one before. */
WK_CLONED(copy_patches, (const wk_conv *conv, float *const *corners, int64_t count, int64_t group, float *patches), {
  const wk_axis *x = conv->axis + 2;
  const int64_t joined = x->dilation == 1 && conv->pitch == conv->depth ? x->kernel : 1;
  const int64_t run = joined * conv->depth, pitch = patch_pitch(conv);
  int64_t steps[WK_AXES];
  staged_steps(conv, true, steps);
  for (int64_t tap = 0; tap < conv->taps; tap += joined) {
    const int64_t offset = wk_box_offset(tap, conv->axis[1].kernel, x->kernel, steps) + group * conv->depth;
    float *to = patches + tap * conv->depth;
    if (run <= LANES) {
      for (int64_t i = 0; i < count; i++) *(wk_eight *)(to + i * pitch) = *(const wk_eight *)(corners[i] + offset);
      continue;
    }
    for (int64_t i = 0; i < count; i++, to += pitch) {
      const float *from = corners[i] + offset;
      for (int64_t j = 0; j < run; j += LANES) *(wk_eight *)(to + j) = *(const wk_eight *)(from + j);
    }
  }
})

/* A group's patches as [pixels, taps * depth]. With one tap and no strides the staged images are already that. */
static wk_floats patches_of(const wk_conv *conv, const wk_conv_task *task, int64_t group, float *room) {
  static void (*const copy[])(const wk_conv *, float *const *, int64_t, int64_t, float *) = WK_CLONES(copy_patches);
  if (conv->taps == 1 && wk_conv_staged_floats(conv) == conv->pixels * conv->pitch)
    return (wk_floats){task->staged + task->first * conv->pitch + group * conv->depth, conv->pitch, 1};
  float *corners[MOST_PIXELS];
  find_corners(conv, task, corners);
  copy[wk_cpu_isa](conv, corners, task->count, group, room);
  return (wk_floats){room, patch_pitch(conv), 1};
}

static int64_t sums_pitch(const wk_conv *conv) { return wk_least(WK_GEMM_PANEL, conv->panels * conv->panel_width); }

static void plan_direct(wk_conv *conv) {
  wk_conv_plan_panels(conv);
  conv->units = conv->pixels;
  conv->block = wk_least(MOST_PIXELS, wk_round_up(PATCH_FLOATS / patch_pitch(conv) + 1, MOST_PIXELS / 2));
  conv->panel_floats = conv->taps * conv->depth * conv->panel_width;
  conv->space_floats = conv->block * (sums_pitch(conv) + patch_pitch(conv));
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
  wk_conv_product product = {.m = task->count, .k = conv->taps * conv->depth, .pairs = conv->paired};
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    wk_span channels = wk_conv_panel(conv, panel);
    if (panel == task->panel || panel % in_group == 0)
      product.a = patches_of(conv, task, panel / in_group, task->space + conv->block * pitch);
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

const wk_conv_method wk_conv_direct = {plan_direct, pack_direct, run_direct};

/* A quantised weight is in panels as it stands. */
static void plan_quantized(wk_conv *conv) {
  plan_direct(conv);
  conv->panel_width = wk_least(WK_GEMM_PANEL, wk_round_up(conv->width, WK_BLOCK_ROWS));
  conv->panels = wk_pieces(conv->width, conv->panel_width);
  conv->space_floats = conv->block * (conv->panel_width + patch_pitch(conv));
}

static void run_quantized(const wk_conv *conv, const wk_conv_task *task) {
  const struct wk_conv_quantized *weight = &conv->quantized;
  wk_span pixels = {task->first_image * conv->pixels + task->first, task->count};
  wk_quantized_product product = {.m = task->count,
                                  .groups = conv->taps * conv->depth / WK_ROUNDED_FLOATS,
                                  .bits = weight->bits,
                                  .a = patches_of(conv, task, 0, task->space + conv->block * conv->panel_width),
                                  .out = {task->space, conv->panel_width, 1}};
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    wk_span channels = wk_conv_panel(conv, panel);
    product.n = channels.count;
    product.blocks = weight->blocks + channels.first / WK_BLOCK_ROWS * product.groups * wk_block_bytes(weight->bits);
    product.gains = weight->gains ? weight->gains + channels.first : NULL;
    wk_multiply_quantized(&product);
    wk_conv_emit(conv, task->space, conv->panel_width, pixels, channels);
  }
}

const wk_conv_method wk_conv_quantized = {plan_quantized, NULL, run_quantized};

/* Depthwise, a panel is a stretch of channels, and its weights are [taps, panel_width]. */
static void plan_depthwise(wk_conv *conv) {
  conv->panel_width = wk_least(64, wk_round_up(conv->groups, LANES));
  conv->panels = wk_pieces(conv->groups, conv->panel_width);
  conv->units = conv->pixels;
  conv->block = MOST_PIXELS / 2;
  conv->panel_floats = conv->taps * conv->panel_width;
  conv->space_floats = conv->block * conv->panel_width;
}

static wk_span depthwise_channels(const wk_conv *conv, int64_t panel) {
  int64_t first = panel * conv->panel_width;
  return (wk_span){first, wk_least(conv->panel_width, conv->groups - first)};
}

static void pack_depthwise(const wk_conv *conv, int64_t panel, float *to) {
  wk_span channels = depthwise_channels(conv, panel);
  memset(to, 0, (size_t)conv->panel_floats * sizeof *to);
  for (int64_t tap = 0; tap < conv->taps; tap++) {
    const float *from =
        conv->weight.data + wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, conv->weight.strides);
    for (int64_t c = 0; c < channels.count; c++)
      to[tap * conv->panel_width + c] = from[(channels.first + c) * conv->weight_group_stride];
  }
}

enum { TOGETHER = 6 };

/* `corners` repeats its last pixel up to a multiple of TOGETHER. */
WK_CLONED(weigh_taps, (const wk_conv *conv, float *const *corners, int64_t count, int64_t panel, float *out), {
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  const int64_t width = conv->panel_width;
  const wk_span channels = depthwise_channels(conv, panel);
  int64_t steps[WK_AXES];
  staged_steps(conv, true, steps);
  for (int64_t i = 0; i < count; i += TOGETHER) {
    for (int64_t c = 0; c < channels.count; c += LANES) {
      const float *weight = conv->packed + panel * conv->panel_floats + c;
      wk_eight sums[TOGETHER] = {0};
      for (int64_t d = 0; d < z->kernel; d++) {
        for (int64_t h = 0; h < y->kernel; h++) {
          int64_t at = channels.first + c + d * steps[0] + h * steps[1];
          for (int64_t w = 0; w < x->kernel; w++, at += steps[2], weight += width) {
            _Pragma("GCC unroll 6") for (int j = 0; j < TOGETHER; j++) sums[j] +=
                *(const wk_eight *)(corners[i + j] + at) * *(const wk_eight *)weight;
          }
        }
      }
      _Pragma("GCC unroll 6") for (int j = 0; j < TOGETHER; j++) * (wk_eight *)(out + (i + j) * width + c) = sums[j];
    }
  }
})

static void run_depthwise(const wk_conv *conv, const wk_conv_task *task) {
  static void (*const weigh[])(const wk_conv *, float *const *, int64_t, int64_t, float *) = WK_CLONES(weigh_taps);
  float *corners[MOST_PIXELS];
  find_corners(conv, task, corners);
  for (int64_t i = task->count; i % TOGETHER; i++) corners[i] = corners[i - 1];
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    weigh[wk_cpu_isa](conv, corners, task->count, panel, task->space);
    wk_conv_emit(conv, task->space, conv->panel_width,
                 (wk_span){task->first_image * conv->pixels + task->first, task->count},
                 depthwise_channels(conv, panel));
  }
}

const wk_conv_method wk_conv_depthwise = {plan_depthwise, pack_depthwise, run_depthwise};

/* Four sums hide the latency of addition. */
WK_CLONED(correlate_taps, (const wk_conv *conv, const wk_conv_task *task, wk_floats grad, wk_floats sums), {
  float *corners[MOST_PIXELS];
  int64_t steps[WK_AXES], end = wk_least(task->end_panel * conv->panel_width, conv->groups);
  find_corners(conv, task, corners);
  staged_steps(conv, true, steps);
  for (int64_t tap = 0; tap < conv->taps; tap++) {
    const int64_t offset = wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, steps);
    for (int64_t c = task->panel * conv->panel_width; c < end; c += LANES) {
      wk_eight first = {0}, second = {0}, third = {0}, fourth = {0};
      for (int64_t i = 0; i < task->count; i++) {
        const wk_eight sum = first + *(const wk_eight *)(corners[i] + offset + c) *
                                         *(const wk_eight *)(grad.data + i * grad.row_stride + c);
        first = second, second = third, third = fourth, fourth = sum;
      }
      *(wk_eight *)(sums.data + tap * sums.row_stride + c) += first + second + third + fourth;
    }
  }
})

void wk_conv_add_weight_grad(const wk_conv *conv, const wk_conv_task *task, wk_floats grad, wk_floats sums) {
  static void (*const correlate[])(const wk_conv *, const wk_conv_task *, wk_floats, wk_floats) =
      WK_CLONES(correlate_taps);
  if (wk_conv_is_depthwise(conv)) {
    correlate[wk_cpu_isa](conv, task, grad, sums);
    return;
  }
  int64_t in_group = conv->panels / conv->groups;
  wk_conv_product product = {.out = sums, .b = grad, .m = conv->taps * conv->depth, .k = task->count, .adds = true};
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    wk_span filters = wk_conv_panel(conv, panel);
    if (panel == task->panel || panel % in_group == 0) {
      wk_floats patches = patches_of(conv, task, panel / in_group, task->space);
      product.a = (wk_floats){patches.data, 1, patches.row_stride};
    }
    product.out.data = sums.data + filters.first;
    product.b.data = grad.data + filters.first;
    product.n = filters.count;
    wk_conv_multiply(product);
  }
}
