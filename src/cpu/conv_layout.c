/* Moves images and weights between the caller's layout and the one that the convolution's methods use. */
#include "core/workspace.h"
#include "cpu/conv.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"
#include "cpu/quantized.h"
#include "cpu/transpose.h"

enum { SIDE = WK_TRANSPOSED_SIDE };

/* Columns are where `to` has the smaller stride. */
WK_CLONED(copy_matrix, (wk_floats to, wk_floats from, int64_t rows, int64_t columns), {
  if (to.column_stride == 1 && from.column_stride == 1 && columns >= SIDE) {
    for (int64_t i = 0; i < rows; i++)
      for (int64_t j = 0; j < columns; j += SIDE)
        *(wk_eight *)(to.data + i * to.row_stride + wk_step_back(j, columns)) =
            *(const wk_eight *)(from.data + i * from.row_stride + wk_step_back(j, columns));
  } else if (to.column_stride == 1 && from.column_stride == 2 && columns >= SIDE) {
    /* The second load starts one early, so that it ends at an element. */
    for (int64_t i = 0; i < rows; i++)
      for (int64_t j = 0; j < columns; j += SIDE) {
        const float *pairs = from.data + i * from.row_stride + 2 * wk_step_back(j, columns);
        *(wk_eight *)(to.data + i * to.row_stride + wk_step_back(j, columns)) = __builtin_shufflevector(
            *(const wk_eight *)pairs, *(const wk_eight *)(pairs + SIDE - 1), 0, 2, 4, 6, 9, 11, 13, 15);
      }
  } else if (to.column_stride == 1 && from.row_stride == 1 && rows >= SIDE && columns >= SIDE) {
    wk_cpu_transpose(
        &(wk_transposition){to.data, from.data, to.row_stride, from.column_stride, rows, columns, sizeof(float)});
  } else {
    for (int64_t i = 0; i < rows; i++)
      for (int64_t j = 0; j < columns; j++)
        to.data[i * to.row_stride + j * to.column_stride] = from.data[i * from.row_stride + j * from.column_stride];
  }
})

static wk_floats transposed(wk_floats matrix) {
  return (wk_floats){matrix.data, matrix.column_stride, matrix.row_stride};
}

void wk_copy_floats(wk_floats to, wk_floats from, int64_t rows, int64_t columns) {
  static void (*const copy[])(wk_floats, wk_floats, int64_t, int64_t) = WK_CLONES(copy_matrix);
  if (rows >= SIDE && columns >= SIDE ? to.row_stride < to.column_stride : rows > columns)
    copy[wk_cpu_isa](transposed(to), transposed(from), columns, rows);
  else
    copy[wk_cpu_isa](to, from, rows, columns);
}

float *wk_conv_floats(int64_t count) {
  return count < INT64_MAX / 8 ? wk_working_memory((count + WK_CONV_LINE) * (int64_t)sizeof(float))
                               : wk_fail(WK_OUT_OF_MEMORY_ERROR, "The convolution needs too much working memory");
}

static bool moves_by_vectors(const wk_images *images, int64_t channels) {
  return channels >= SIDE && (images->channel_stride == 1 || images->strides[2] == 1);
}

double wk_conv_moving_cost(const wk_conv *conv) {
  int64_t outputs = conv->groups * conv->width;
  double row = (double)(conv->padded[2] * conv->pitch) * (moves_by_vectors(&conv->in, conv->pitch) ? 0.1 : 0.3) + 15;
  double pixel = (double)outputs * (moves_by_vectors(&conv->out, outputs) ? 0.15 : 1);
  return (double)conv->batch * ((double)(conv->padded[0] * conv->padded[1]) * row + (double)conv->pixels * pixel) +
         0.05 * (double)(conv->panels * conv->panel_floats);
}

void wk_conv_steps(const wk_conv *conv, bool of_taps, int64_t *steps) {
  for (int64_t a = WK_AXES - 1, step = conv->pitch; a >= 0; step *= conv->padded[a--])
    steps[a] = step * (of_taps ? conv->axis[a].dilation : conv->axis[a].stride);
}

void wk_conv_find_corners(const wk_conv *conv, const wk_conv_task *task, int64_t *corners) {
  int64_t steps[WK_AXES], width = conv->axis[2].count;
  wk_conv_steps(conv, false, steps);
  for (int64_t i = 0; i < task->count;) {
    int64_t image = (task->first + i) / conv->pixels, pixel = task->first + i - image * conv->pixels;
    int64_t corner = image * wk_conv_staged_floats(conv) + wk_box_offset(pixel, conv->axis[1].count, width, steps);
    for (int64_t end = wk_least(task->count, i + width - pixel % width); i < end; corner += steps[2])
      corners[i++] = corner;
  }
}

void wk_conv_stage(const wk_conv *conv, float *staged, int64_t first_image, int64_t first, int64_t end) {
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  const wk_images *in = &conv->in;
  int64_t pitch = conv->pitch, width = conv->padded[2], channels = conv->groups * conv->depth;
  wk_span inside = wk_span_inside(-x->padding, 1, width, x->size);
  for (int64_t row = first; row < end; row++) {
    int64_t layer = row / conv->padded[1], image = layer / conv->padded[0];
    int64_t d = layer - image * conv->padded[0] - z->padding, h = row - layer * conv->padded[1] - y->padding;
    float *to = staged + row * width * pitch;
    if (d < 0 || d >= z->size || h < 0 || h >= y->size || !inside.count) {
      wk_clear_floats(to, width * pitch);
      continue;
    }
    wk_clear_floats(to, (pitch == channels ? inside.first : inside.first + inside.count) * pitch);
    wk_clear_floats(to + (inside.first + inside.count) * pitch, (width - inside.first - inside.count) * pitch);
    float *from = in->data + (first_image + image) * in->batch_stride + d * in->strides[0] + h * in->strides[1] +
                  (inside.first - x->padding) * in->strides[2];
    wk_floats pixels = {from, in->strides[2], in->channel_stride};
    if (conv->quantized.blocks)
      wk_round_rows(to + inside.first * pitch, pitch, pixels, inside.count, conv->quantized.channels);
    else
      wk_copy_floats((wk_floats){to + inside.first * pitch, pitch, 1}, pixels, inside.count, channels);
  }
}

WK_CLONED(add_rows, (wk_floats sums, wk_floats terms, int64_t rows, int64_t columns), {
  for (int64_t i = 0; i < rows; i++) {
    float *row = sums.data + i * sums.row_stride;
    const float *term = terms.data + i * terms.row_stride;
    WK_SIMD
    for (int64_t j = 0; j < columns; j++) row[j] += term[j];
  }
})

void wk_add_floats(wk_floats sums, wk_floats terms, int64_t rows, int64_t columns) {
  static void (*const add[])(wk_floats, wk_floats, int64_t, int64_t) = WK_CLONES(add_rows);
  enum { ROWS = 32, COLUMNS = 64 };
  if (terms.column_stride == 1) {
    add[wk_cpu_isa](sums, terms, rows, columns);
    return;
  }
  float room[ROWS * COLUMNS];
  for (int64_t i = 0; i < rows; i += ROWS) {
    for (int64_t j = 0; j < columns; j += COLUMNS) {
      int64_t height = rows - i < ROWS ? rows - i : ROWS, width = columns - j < COLUMNS ? columns - j : COLUMNS;
      wk_floats near = {room, COLUMNS, 1}, far = terms, part = sums;
      far.data += i * terms.row_stride + j * terms.column_stride;
      part.data += i * sums.row_stride + j;
      wk_copy_floats(near, far, height, width);
      add[wk_cpu_isa](part, near, height, width);
    }
  }
}

int64_t wk_conv_even_run(const wk_conv *conv, const wk_images *images) {
  int64_t run = conv->axis[2].count;
  for (int a = 1; a >= 0 && (conv->axis[a].count == 1 || images->strides[a] == run * images->strides[2]); a--)
    run *= conv->axis[a].count;
  return run;
}

/* Stores a block in `images`, or adds them to it, one evenly spaced run of pixels at a time. */
static void for_runs(const wk_conv *conv, const wk_images *images, wk_floats block, wk_span pixels, wk_span channels,
                     bool stores) {
  int64_t run = wk_conv_even_run(conv, images);
  for (int64_t pixel = pixels.first, end = pixel + pixels.count, count; pixel < end; pixel += count) {
    int64_t image = pixel / conv->pixels, inside = pixel - image * conv->pixels;
    count = run - inside % run < end - pixel ? run - inside % run : end - pixel;
    wk_floats there = {images->data + image * images->batch_stride + channels.first * images->channel_stride +
                           wk_box_offset(inside, conv->axis[1].count, conv->axis[2].count, images->strides),
                       images->strides[2], images->channel_stride};
    if (stores)
      wk_copy_floats(there, block, count, channels.count);
    else
      wk_add_floats(block, there, count, channels.count);
    block.data += count * block.row_stride;
  }
}

void wk_conv_emit(const wk_conv *conv, float *sums, int64_t pitch, wk_span pixels, wk_span channels) {
  wk_floats block = {sums, pitch, 1};
  if (conv->bias)
    wk_add_floats(block, (wk_floats){conv->bias + channels.first * conv->bias_stride, 0, conv->bias_stride},
                  pixels.count, channels.count);
  if (conv->addend.data) for_runs(conv, &conv->addend, block, pixels, channels, false);
  if (conv->activation != WK_NO_ACTIVATION) wk_activate(conv->activation, WK_FLOAT32, sums, pixels.count * pitch);
  for_runs(conv, &conv->out, block, pixels, channels, true);
}

wk_span wk_conv_panel(const wk_conv *conv, int64_t panel) {
  int64_t in_group = conv->panels / conv->groups, first = panel % in_group * conv->panel_width;
  int64_t count = conv->width - first < conv->panel_width ? conv->width - first : conv->panel_width;
  return (wk_span){panel / in_group * conv->width + first, count};
}

void wk_conv_copy_weights(const wk_conv *conv, int64_t panel, wk_span channels, float *to) {
  const wk_images *weight = &conv->weight;
  wk_span filters = wk_conv_panel(conv, panel);
  float *first = weight->data + filters.first / conv->width * conv->weight_group_stride +
                 filters.first % conv->width * weight->batch_stride;
  int64_t width = conv->panel_width;
  if (filters.count < width) wk_clear_floats(to, conv->taps * channels.count * width);
  /* A few channels at a time, so that every tap finds its filters' lines still in the cache. */
  for (int64_t c = 0; c < channels.count; c += SIDE) {
    for (int64_t tap = 0; tap < conv->taps; tap++) {
      float *from = first + (channels.first + c) * weight->channel_stride +
                    wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, weight->strides);
      wk_copy_floats((wk_floats){to + (tap * channels.count + c) * width, width, 1},
                     (wk_floats){from, weight->channel_stride, weight->batch_stride},
                     channels.count - c < SIDE ? channels.count - c : SIDE, filters.count);
    }
  }
}
