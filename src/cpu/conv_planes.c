/* Depthwise convolution with no stride, on images whose channels are separate planes. There is too little arithmetic
   to pay for moving the channels last, so this vectorises along a padded tile of one plane, read as a single row. */
#include <string.h>

#include "cpu/conv.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"

enum {
  TILE_FLOATS = 4096, /* a tile and its sums share the level 1 cache */
  MOST_COLUMNS = 256,
  LEAST_COLUMNS = 12, /* shorter rows are faster across channels */
  STEP = 64,          /* sums that are held in registers */
};

typedef struct tiling {
  const wk_conv *conv;
  int64_t rows, columns, down, across; /* of results in a tile, and of tiles in a plane */
  int64_t pitch;
} tiling;

static int64_t overlap(const wk_axis *axis) { return (axis->kernel - 1) * axis->dilation; }

bool wk_conv_suits_planes(const wk_conv *conv) {
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  return wk_conv_is_depthwise(conv) && conv->in.strides[2] == 1 && conv->out.strides[2] == 1 && z->size == 1 &&
         z->count == 1 && z->kernel == 1 && !z->padding && y->stride == 1 && x->stride == 1 && y->kernel && x->kernel &&
         x->count >= LEAST_COLUMNS && overlap(x) <= x->count / 2 &&
         2 * overlap(y) < TILE_FLOATS / (wk_least(x->count, MOST_COLUMNS) + overlap(x));
}

WK_CLONED(weigh_tile,
          (const tiling *t, const float *weights, float bias, const float *tile, float *sums, int64_t count), {
            const wk_axis *y = t->conv->axis + 1, *x = y + 1;
            const int64_t *strides = t->conv->weight.strides;
            for (int64_t i = 0; i < count; i += STEP) {
              wk_eight held[STEP / 8];
              _Pragma("GCC unroll 8") for (int v = 0; v < STEP / 8; v++) held[v] = bias + (wk_eight){0};
              for (int64_t h = 0; h < y->kernel; h++) {
                for (int64_t w = 0; w < x->kernel; w++) {
                  const wk_eight *from = (const wk_eight *)(tile + i + h * y->dilation * t->pitch + w * x->dilation);
                  const float weight = weights[h * strides[1] + w * strides[2]];
                  _Pragma("GCC unroll 8") for (int v = 0; v < STEP / 8; v++) held[v] += weight * from[v];
                }
              }
              _Pragma("GCC unroll 8") for (int v = 0; v < STEP / 8; v++)((wk_eight *)(sums + i))[v] = held[v];
            }
          })

static wk_floats plane_at(const wk_conv *conv, const wk_images *images, int64_t plane, int64_t row, int64_t column) {
  return (wk_floats){images->data + plane / conv->groups * images->batch_stride +
                         plane % conv->groups * images->channel_stride + row * images->strides[1] +
                         column * images->strides[2],
                     images->strides[1], images->strides[2]};
}

static void convolve_tiles(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  static void (*const weigh[])(const tiling *, const float *, float, const float *, float *, int64_t) =
      WK_CLONES(weigh_tile);
  const tiling *t = context;
  const wk_conv *conv = t->conv;
  const wk_axis *y = conv->axis + 1, *x = y + 1;
  _Alignas(64) float tile[TILE_FLOATS + STEP], sums[TILE_FLOATS + STEP];
  for (int64_t index = first; index < end; index++) {
    int64_t band = index / t->across, plane = band / t->down, channel = plane % conv->groups;
    int64_t top = band % t->down * t->rows, left = index % t->across * t->columns;
    int64_t rows = wk_least(t->rows, y->count - top), columns = wk_least(t->columns, x->count - left);
    wk_span down = wk_span_inside(top - y->padding, 1, rows + overlap(y), y->size);
    wk_span across = wk_span_inside(left - x->padding, 1, t->pitch, x->size);
    int64_t count = (rows - 1) * t->pitch + columns;
    /* Whole planes all have their padding in the same places. */
    if (index == first || t->down * t->across > 1)
      memset(tile, 0, (size_t)((rows + overlap(y)) * t->pitch + STEP) * sizeof *tile);
    if (down.count && across.count)
      wk_copy_floats((wk_floats){tile + down.first * t->pitch + across.first, t->pitch, 1},
                     plane_at(conv, &conv->in, plane, top - y->padding + down.first, left - x->padding + across.first),
                     down.count, across.count);
    weigh[wk_cpu_isa](t, conv->weight.data + channel * conv->weight_group_stride,
                      conv->bias ? conv->bias[channel * conv->bias_stride] : 0, tile, sums, count);
    wk_floats block = {sums, t->pitch, 1};
    if (conv->addend.data) wk_add_floats(block, plane_at(conv, &conv->addend, plane, top, left), rows, columns);
    if (conv->activation != WK_NO_ACTIVATION) wk_activate(conv->activation, WK_FLOAT32, sums, count);
    wk_copy_floats(plane_at(conv, &conv->out, plane, top, left), block, rows, columns);
  }
}

void wk_convolve_planes(const wk_conv *conv) {
  const wk_axis *y = conv->axis + 1, *x = y + 1;
  tiling t = {.conv = conv, .across = wk_pieces(x->count, MOST_COLUMNS)};
  t.columns = wk_pieces(x->count, t.across);
  t.pitch = t.columns + overlap(x);
  t.rows = wk_least(y->count, TILE_FLOATS / t.pitch - overlap(y));
  t.down = wk_pieces(y->count, t.rows);
  wk_parallel(conv->batch * conv->groups * t.down * t.across, WK_GRAIN / 4 / (t.rows * t.columns) + 1, convolve_tiles,
              &t);
}
