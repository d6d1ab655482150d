/* Convolution with 3 by 3 filters by Winograd's minimal filtering (Lavin and Gray, 2016). A tile of 4 by 4 outputs
   takes 36 products for each pair of channels rather than 144, and one of 2 by 2 takes 16 rather than 36.

   The larger tile evaluates its polynomials at 0, ±NEAR, ±FAR and infinity. Points on either side of 1 lose less
   precision than the usual 1 and 2. */
#include "cpu/conv.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"

#define NEAR 0.625F
#define FAR 1.5F

enum {
  LINE = WK_CONV_LINE,
  MOST_SIDE = 6,
  MOST_TILES = 30,     /* in a block, whose transforms then stay in the level 2 cache */
  LEAST_CHANNELS = 16, /* with fewer, the transforms cost more than they save */
  LEAST_TILES = 12,    /* with fewer, reading the enlarged weights does */
};

/* The three transforms along one direction, for a line of channels. Steps are from one point to the next. */
WK_INLINE void spread_input(int64_t tile, float *to, int64_t step, const float *from, int64_t from_step) {
  WK_SIMD
  for (int c = 0; c < LINE; c++) {
    const float d0 = from[c], d1 = from[from_step + c], d2 = from[2 * from_step + c], d3 = from[3 * from_step + c];
    if (tile == 2) {
      to[c] = d0 - d2;
      to[step + c] = d2 + d1;
      to[2 * step + c] = d2 - d1;
      to[3 * step + c] = d3 - d1;
    } else {
      const float d4 = from[4 * from_step + c], d5 = from[5 * from_step + c], near = NEAR * NEAR, far = FAR * FAR;
      to[c] = d4 + near * far * d0 - (near + far) * d2;
      to[step + c] = (d4 - far * d2) + NEAR * (d3 - far * d1);
      to[2 * step + c] = (d4 - far * d2) - NEAR * (d3 - far * d1);
      to[3 * step + c] = (d4 - near * d2) + FAR * (d3 - near * d1);
      to[4 * step + c] = (d4 - near * d2) - FAR * (d3 - near * d1);
      to[5 * step + c] = d5 + near * far * d1 - (near + far) * d3;
    }
  }
}

WK_INLINE void spread_weight(int64_t tile, float *to, int64_t step, const float *from, int64_t from_step,
                             int64_t count) {
  const float near = NEAR * NEAR, far = FAR * FAR;
  const float points[2][MOST_SIDE - 1] = {{0, 1, -1}, {0, NEAR, -NEAR, FAR, -FAR}};
  const float at_near = 1 / (2 * near * (near - far)), at_far = 1 / (2 * far * (far - near));
  const float scales[2][MOST_SIDE - 1] = {{1, 0.5F, 0.5F}, {1 / (near * far), at_near, at_near, at_far, at_far}};
  for (int64_t i = 0; i <= tile; i++) {
    const float x = points[tile / 4][i], scale = scales[tile / 4][i];
    WK_SIMD
    for (int64_t c = 0; c < count; c++) {
      to[i * step + c] = scale * (from[c] + x * (from[from_step + c] + x * from[2 * from_step + c]));
    }
  }
  WK_SIMD
  for (int64_t c = 0; c < count; c++) to[(tile + 1) * step + c] = from[2 * from_step + c];
}

WK_INLINE void gather_output(int64_t tile, float *to, int64_t step, const float *from, int64_t from_step) {
  WK_SIMD
  for (int c = 0; c < LINE; c++) {
    const float m0 = from[c], m1 = from[from_step + c], m2 = from[2 * from_step + c], m3 = from[3 * from_step + c];
    if (tile == 2) {
      to[c] = m0 + m1 + m2;
      to[step + c] = m1 - m2 + m3;
    } else {
      const float m4 = from[4 * from_step + c], m5 = from[5 * from_step + c];
      to[c] = m0 + (m1 + m2) + (m3 + m4);
      to[step + c] = NEAR * (m1 - m2) + FAR * (m3 - m4);
      to[2 * step + c] = NEAR * NEAR * (m1 + m2) + FAR * FAR * (m3 + m4);
      to[3 * step + c] = m5 + NEAR * NEAR * NEAR * (m1 - m2) + FAR * FAR * FAR * (m3 - m4);
    }
  }
}

/* A square of points, each a run of channels. */
typedef struct square {
  float *data;
  int64_t down, across;
} square;

WK_INLINE void transform_line(bool of_output, int64_t tile, float *to, int64_t step, const float *from,
                              int64_t from_step) {
  if (of_output)
    gather_output(tile, to, step, from, from_step);
  else
    spread_input(tile, to, step, from, from_step);
}

WK_INLINE void transform_square(const int64_t tile, const bool of_output, square to, square from, int64_t channels) {
  _Alignas(64) float half[MOST_SIDE][MOST_SIDE][LINE];
  for (int64_t c = 0; c < channels; c += LINE) {
    for (int64_t j = 0; j < tile + 2; j++)
      transform_line(of_output, tile, half[0][j], (int64_t)MOST_SIDE * LINE, from.data + j * from.across + c,
                     from.down);
    for (int64_t i = 0; i < (of_output ? tile : tile + 2); i++)
      transform_line(of_output, tile, to.data + i * to.down + c, to.across, half[i][0], LINE);
  }
}

WK_CLONED(transform_tile, (int64_t tile, bool of_output, square to, square from, int64_t channels), {
  if (tile == 2 && of_output) transform_square(2, true, to, from, channels);
  if (tile == 2 && !of_output) transform_square(2, false, to, from, channels);
  if (tile == 4 && of_output) transform_square(4, true, to, from, channels);
  if (tile == 4 && !of_output) transform_square(4, false, to, from, channels);
})
static void (*const transform[])(int64_t, bool, square, square, int64_t) = WK_CLONES(transform_tile);

static int64_t tiles_in(const wk_conv *conv, int64_t tile) {
  return conv->axis[0].count * wk_pieces(conv->axis[1].count, tile) * wk_pieces(conv->axis[2].count, tile);
}

int64_t wk_winograd_tile(const wk_conv *conv) {
  const wk_axis *z = conv->axis;
  for (const wk_axis *axis = z + 1; axis < z + WK_AXES; axis++)
    if (axis->kernel != 3 || axis->stride != 1 || axis->dilation != 1) return 0;
  if (z->kernel != 1 || z->stride != 1 || conv->groups != 1 || conv->depth < LEAST_CHANNELS ||
      conv->width < LEAST_CHANNELS)
    return 0;
  int64_t best = 0, fewest = 7 * conv->pixels;
  for (int64_t tile = 2; tile <= 4; tile += 2) {
    int64_t products = tiles_in(conv, tile) * (tile + 2) * (tile + 2);
    if (conv->batch * tiles_in(conv, tile) < LEAST_TILES || products >= fewest) continue;
    best = tile;
    fewest = products;
  }
  return best;
}

/* A task's space holds [points, tiles, depth] inputs, [points, tiles, panel] products, and a strip of outputs. */
static int64_t point_floats(const wk_conv *conv, int64_t channels) {
  return wk_odd_lines(conv->block * wk_round_up(channels, LINE));
}

static void plan_winograd(wk_conv *conv) {
  int64_t tile = conv->tile, points = (tile + 2) * (tile + 2);
  for (int a = 1; a < WK_AXES; a++) conv->padded[a] = wk_round_up(conv->axis[a].count, tile) + 2;
  conv->pitch = wk_round_up(conv->depth, LINE);
  wk_conv_plan_panels(conv);
  conv->panel_width = wk_round_up(conv->panel_width, LINE);
  conv->panels = wk_pieces(conv->width, conv->panel_width);
  conv->units = tiles_in(conv, tile);
  /* Whole rows of tiles are emitted in the longest runs. */
  int64_t across = wk_pieces(conv->axis[2].count, tile);
  if (across <= MOST_TILES / 2 && WK_GEMM_ROWS % across) conv->band = across;
  conv->block = MOST_TILES / conv->band * conv->band;
  conv->panel_floats = points * conv->depth * conv->panel_width;
  conv->space_floats = points * (point_floats(conv, conv->depth) + point_floats(conv, conv->panel_width)) +
                       tile * tile * point_floats(conv, conv->panel_width);
}

static double winograd_cost(const wk_conv *conv) {
  int64_t points = conv->units * (conv->tile + 2) * (conv->tile + 2);
  int64_t vectors = conv->panels * conv->panel_width / wk_gemm_kernels_for(WK_FLOAT32)->lanes;
  return (double)points * (0.11 * (double)(conv->depth * vectors) + 0.1 * (double)(conv->depth + conv->width));
}

/* A panel is [points, depth, panel_width]. */
WK_CLONED(pack_filters, (const wk_conv *conv, int64_t panel, float *to), {
  enum { CHANNELS = 8, MOST = CHANNELS * WK_GEMM_PANEL };
  const int64_t side = conv->tile + 2, point = conv->depth * conv->panel_width;
  _Alignas(64) float filters[9 * MOST], half[3 * MOST_SIDE * MOST];
  for (int64_t c = 0; c < conv->depth; c += CHANNELS) {
    const int64_t channels = wk_least(CHANNELS, conv->depth - c), count = channels * conv->panel_width;
    wk_conv_copy_weights(conv, panel, (wk_span){c, channels}, filters);
    spread_weight(conv->tile, half, 3 * count, filters, 3 * count, 3 * count);
    for (int64_t i = 0; i < side; i++)
      spread_weight(conv->tile, to + i * side * point + c * conv->panel_width, point, half + i * 3 * count, count,
                    count);
  }
})

static void pack_winograd(const wk_conv *conv, int64_t panel, float *to) {
  static void (*const pack[])(const wk_conv *, int64_t, float *) = WK_CLONES(pack_filters);
  pack[wk_cpu_isa](conv, panel, to);
}

/* The tiles from `first` to the end of their row, or to `end`. Its corner is in pixels. */
typedef struct strip {
  int64_t plane, top, left, tiles;
} strip;

static strip strip_at(const wk_conv *conv, int64_t first, int64_t end) {
  int64_t tile = conv->tile, across = (conv->padded[2] - 2) / tile, down = (conv->padded[1] - 2) / tile;
  int64_t row = first / across, column = first - row * across;
  return (strip){row / down, row % down * tile, column * tile, wk_least(across - column, end - first)};
}

static void transform_inputs(const wk_conv *conv, const wk_conv_task *task, float *inputs) {
  int64_t tile = conv->tile, pitch = conv->pitch, point = point_floats(conv, conv->depth);
  for (int64_t t = 0; t < task->count;) {
    strip s = strip_at(conv, task->first + t, task->first + task->count);
    float *corner = task->staged + ((s.plane * conv->padded[1] + s.top) * conv->padded[2] + s.left) * pitch;
    for (int64_t end = t + s.tiles; t < end; t++, corner += tile * pitch)
      transform[wk_cpu_isa](tile, false, (square){inputs + t * pitch, (tile + 2) * point, point},
                            (square){corner, conv->padded[2] * pitch, pitch}, pitch);
  }
}

WK_CLONED(look_for_spoiled, (const wk_conv *conv, const float *values, int64_t count), {
  uint32_t largest = 0;
  _Pragma("omp simd reduction(max : largest)") for (int64_t i = 0; i < count; i++) {
    const uint32_t size = wk_float_bits(values[i]) << 1;
    largest = size > largest ? size : largest;
  }
  if (largest >= wk_float_bits(INFINITY) << 1) *conv->spoiled = true;
})
static void (*const look[])(const wk_conv *, const float *, int64_t) = WK_CLONES(look_for_spoiled);

static void emit_outputs(const wk_conv *conv, const wk_conv_task *task, wk_span channels, float *products,
                         float *rows) {
  int64_t tile = conv->tile, pitch = conv->panel_width, point = point_floats(conv, pitch);
  int64_t height = conv->axis[1].count, width = conv->axis[2].count;
  for (int64_t t = 0; t < task->count;) {
    strip s = strip_at(conv, task->first + t, task->first + task->count);
    int64_t columns = wk_least(s.tiles * tile, width - s.left), lines = wk_least(tile, height - s.top);
    /* From the right, so that a tile which overhangs its row is overwritten by the start of the next. */
    for (int64_t i = s.tiles - 1; i >= 0; i--)
      transform[wk_cpu_isa](tile, true, (square){rows + i * tile * pitch, columns * pitch, pitch},
                            (square){products + (t + i) * pitch, (tile + 2) * point, point}, pitch);
    look[wk_cpu_isa](conv, rows, lines * columns * pitch);
    int64_t first = task->first_image * conv->pixels + (s.plane * height + s.top) * width + s.left;
    int64_t joined = columns == width ? lines : 1;
    for (int64_t line = 0; line < lines; line += joined)
      wk_conv_emit(conv, rows + line * columns * pitch, pitch, (wk_span){first + line * width, joined * columns},
                   channels);
    t += s.tiles;
  }
}

static void run_winograd(const wk_conv *conv, const wk_conv_task *task) {
  int64_t points = (conv->tile + 2) * (conv->tile + 2), width = conv->panel_width;
  int64_t input_point = point_floats(conv, conv->depth), product_point = point_floats(conv, width);
  float *inputs = task->space, *products = inputs + points * input_point;
  transform_inputs(conv, task, inputs);
  for (int64_t panel = task->panel; panel < task->end_panel; panel++) {
    for (int64_t point = 0; point < points; point++)
      wk_conv_multiply((wk_conv_product){.out = {products + point * product_point, width, 1},
                                         .a = {inputs + point * input_point, conv->pitch, 1},
                                         .b = {conv->packed + (panel * points + point) * conv->depth * width, width, 1},
                                         .m = task->count,
                                         .n = width,
                                         .k = conv->depth});
    emit_outputs(conv, task, wk_conv_panel(conv, panel), products, products + points * product_point);
  }
}

const wk_conv_method wk_conv_winograd = {
    .plan = plan_winograd, .cost = winograd_cost, .pack = pack_winograd, .run = run_winograd};
