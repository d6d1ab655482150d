/* Convolution with a quantised weight, as products with copies of the pixels' patches. */
#include "cpu/conv.h"
#include "cpu/gemm.h"
#include "cpu/kernel.h"
#include "cpu/quantized.h"

enum {
  PATCH_FLOATS = 48 * 1024, /* a block's patches share the level 2 cache with a panel of weights */
  LANES = sizeof(wk_eight) / sizeof(float),
};

static int64_t patch_pitch(const wk_conv *conv) { return wk_odd_lines(conv->taps * conv->depth + LANES); }

/* Whole vectors are copied, and each run overwrites the excess of the one before. */
WK_CLONED(copy_patches, (const wk_conv *conv, const wk_conv_task *task, float *patches), {
  const wk_axis *x = conv->axis + 2;
  const int64_t joined = x->dilation == 1 ? x->kernel : 1, count = task->count;
  const int64_t run = joined * conv->depth, pitch = patch_pitch(conv);
  int64_t steps[WK_AXES], corners[WK_CONV_MOST_PIXELS];
  wk_conv_find_corners(conv, task, corners);
  wk_conv_steps(conv, true, steps);
  for (int64_t tap = 0; tap < conv->taps; tap += joined) {
    const float *taps = task->staged + wk_box_offset(tap, conv->axis[1].kernel, x->kernel, steps);
    float *to = patches + tap * conv->depth;
    for (int64_t i = 0; i < count; i++, to += pitch) {
      const float *from = taps + corners[i];
      for (int64_t j = 0; j < run; j += LANES) *(wk_eight *)(to + j) = *(const wk_eight *)(from + j);
    }
  }
})

/* The patches as [pixels, taps * depth]. With one tap and no strides the staged images are already that. */
static wk_floats patches_of(const wk_conv *conv, const wk_conv_task *task, float *room) {
  static void (*const copy[])(const wk_conv *, const wk_conv_task *, float *) = WK_CLONES(copy_patches);
  if (conv->taps == 1 && wk_conv_staged_floats(conv) == conv->pixels * conv->pitch)
    return (wk_floats){task->staged + task->first * conv->pitch, conv->pitch, 1};
  copy[wk_cpu_isa](conv, task, room);
  return (wk_floats){room, patch_pitch(conv), 1};
}

/* A quantised weight is in panels as it stands. */
static void plan_quantized(wk_conv *conv) {
  conv->units = conv->pixels;
  conv->block =
      wk_least(WK_CONV_MOST_PIXELS, wk_round_up(PATCH_FLOATS / patch_pitch(conv) + 1, WK_CONV_MOST_PIXELS / 2));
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
                                  .a = patches_of(conv, task, task->space + conv->block * conv->panel_width),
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

const wk_conv_method wk_conv_quantized = {.plan = plan_quantized, .run = run_quantized};
