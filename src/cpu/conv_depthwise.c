/* Depthwise convolution, vectorised along the channels. A panel is a stretch of them, and its weights are
   [taps, panel_width]. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/kernel.h"

enum { LANES = sizeof(wk_eight) / sizeof(float) };

static void plan_depthwise(wk_conv *conv) {
  conv->panel_width = wk_least(64, wk_round_up(conv->groups, LANES));
  conv->panels = wk_pieces(conv->groups, conv->panel_width);
  conv->units = conv->pixels;
  conv->block = WK_CONV_MOST_PIXELS / 2;
  conv->panel_floats = conv->taps * conv->panel_width;
  conv->space_floats = conv->block * conv->panel_width;
}

static double depthwise_cost(const wk_conv *conv) {
  return 0.26 * (double)conv->pixels * (double)(conv->taps * wk_pieces(conv->groups, LANES));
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
WK_CLONED(weigh_taps, (const wk_conv *conv, const wk_conv_task *task, const int64_t *corners, int64_t panel), {
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  const int64_t width = conv->panel_width, count = task->count;
  const float *staged = task->staged;
  float *out = task->space;
  const wk_span channels = depthwise_channels(conv, panel);
  int64_t steps[WK_AXES];
  wk_conv_steps(conv, true, steps);
  for (int64_t i = 0; i < count; i += TOGETHER) {
    for (int64_t c = 0; c < channels.count; c += LANES) {
      const float *weight = conv->packed + panel * conv->panel_floats + c;
      wk_eight sums[TOGETHER] = {0};
      for (int64_t d = 0; d < z->kernel; d++) {
        for (int64_t h = 0; h < y->kernel; h++) {
          const float *at = staged + channels.first + c + d * steps[0] + h * steps[1];
          for (int64_t w = 0; w < x->kernel; w++, at += steps[2], weight += width) {
            _Pragma("GCC unroll 6") for (int j = 0; j < TOGETHER; j++) sums[j] +=
                *(const wk_eight *)(at + corners[i + j]) * *(const wk_eight *)weight;
          }
        }
      }
      _Pragma("GCC unroll 6") for (int j = 0; j < TOGETHER; j++) * (wk_eight *)(out + (i + j) * width + c) = sums[j];
    }
  }
})

static void run_depthwise(const wk_conv *conv, const wk_conv_task *task) {
  static void (*const weigh[])(const wk_conv *, const wk_conv_task *, const int64_t *, int64_t) = WK_CLONES(weigh_taps);
  int64_t corners[WK_CONV_MOST_PIXELS];
  wk_conv_find_corners(conv, task, corners);
  for (int64_t i = task->count; i % TOGETHER; i++) corners[i] = corners[i - 1];
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    weigh[wk_cpu_isa](conv, task, corners, panel);
    wk_conv_emit(conv, task->space, conv->panel_width,
                 (wk_span){task->first_image * conv->pixels + task->first, task->count},
                 depthwise_channels(conv, panel));
  }
}

/* Four sums hide the latency of addition. */
WK_CLONED(correlate_taps, (const wk_conv *conv, const wk_conv_task *task, wk_floats grad, wk_floats sums), {
  int64_t corners[WK_CONV_MOST_PIXELS];
  int64_t steps[WK_AXES], end = wk_least(task->end_panel * conv->panel_width, conv->groups);
  wk_conv_find_corners(conv, task, corners);
  wk_conv_steps(conv, true, steps);
  for (int64_t tap = 0; tap < conv->taps; tap++) {
    const int64_t offset = wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, steps);
    for (int64_t c = task->panel * conv->panel_width; c < end; c += LANES) {
      wk_eight first = {0}, second = {0}, third = {0}, fourth = {0};
      for (int64_t i = 0; i < task->count; i++) {
        const wk_eight sum = first + *(const wk_eight *)(task->staged + corners[i] + offset + c) *
                                         *(const wk_eight *)(grad.data + i * grad.row_stride + c);
        first = second, second = third, third = fourth, fourth = sum;
      }
      *(wk_eight *)(sums.data + tap * sums.row_stride + c) += first + second + third + fourth;
    }
  }
})

static void add_depthwise_grad(const wk_conv *conv, const wk_conv_task *task, wk_floats grad, wk_floats sums) {
  static void (*const correlate[])(const wk_conv *, const wk_conv_task *, wk_floats, wk_floats) =
      WK_CLONES(correlate_taps);
  correlate[wk_cpu_isa](conv, task, grad, sums);
}

const wk_conv_method wk_conv_depthwise = {plan_depthwise, depthwise_cost, pack_depthwise, run_depthwise,
                                          add_depthwise_grad};
