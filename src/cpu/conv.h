/* Float32 convolution on the cpu.

   A few images at a time are staged: copied with their padding, channels last. Whatever the caller's layout, the taps
   of a pixel are then runs of memory at fixed offsets, and a method turns them into blocks of [pixels, channels] with
   the matrix kernels. Emitting a block adds the bias and the addend, activates, and restores the caller's layout.

   A problem goes to the method with the least cost. Costs are rough nanoseconds on one core, fitted to the times of
   1,500 random problems on Zen 5. They depend on the shapes and strides alone, so a result's bits do too. */
#ifndef WK_CPU_CONV_H
#define WK_CPU_CONV_H

#include <string.h>

#include "core/routines.h"
#include "core/scalar/window.h"
#include "cpu/counts.h"

enum {
  WK_CONV_LINE = 16,         /* floats in a cache line. Buffers may be read and written this far past their use */
  WK_CONV_MOST_PIXELS = 192, /* in a block */
};

typedef float wk_eight __attribute__((vector_size(8 * sizeof(float)), aligned(sizeof(float)), may_alias));

typedef struct wk_floats {
  float *data;
  int64_t row_stride, column_stride;
} wk_floats;

/* A batch of images, or of a weight's filters. Strides may be negative. */
typedef struct wk_images {
  float *data;
  int64_t batch_stride, channel_stride, strides[WK_AXES];
} wk_images;

typedef struct wk_conv wk_conv;

/* One task's share of the staged images, and its own working memory. */
typedef struct wk_conv_task {
  float *staged;
  int64_t first_image;      /* which of the batch is staged first */
  int64_t first, count;     /* of the method's units, counted across the staged images */
  int64_t panel, end_panel; /* of the packed weight, counted across groups */
  float *space;
} wk_conv_task;

typedef struct wk_conv_method {
  /* Sets the fields of `conv` that are marked as the method's, and may enlarge `padded`. */
  void (*plan)(wk_conv *conv);
  double (*cost)(const wk_conv *conv); /* of one image's arithmetic; NULL if it has no rival */
  void (*pack)(const wk_conv *conv, int64_t panel, float *to);
  void (*run)(const wk_conv *conv, const wk_conv_task *task);
  /* Adds the terms of a task's pixels to sums[taps * depth, all output channels], given their grad[pixels, channels].
   */
  void (*add_weight_grad)(const wk_conv *conv, const wk_conv_task *task, wk_floats grad, wk_floats sums);
} wk_conv_method;

struct wk_conv {
  wk_axis axis[WK_AXES]; /* with the padding that goes before, which may be negative */
  int64_t batch, groups;
  int64_t depth, width; /* channels in a group of the input, and of the output */
  wk_images in, out, addend, weight;
  int64_t weight_group_stride;
  float *bias; /* this and the addend's data may be NULL */
  int64_t bias_stride;
  wk_activation activation;

  /* If not NULL, a bfloat16 weight, which stands in for `weight`. Each float of `in` is then two channels of bfloat16,
     and `depth` counts those pairs. */
  const wk_tensor *paired;

  /* With a quantised weight, images are staged as wk_rounded (cpu/quantized.h), and `depth` counts their floats. */
  struct wk_conv_quantized {
    const uint8_t *blocks; /* else NULL */
    const float *gains;    /* may be NULL */
    int64_t channels;
    int bits;
  } quantized;

  int64_t taps, pixels;    /* of a filter, and of an output image */
  int64_t padded[WK_AXES]; /* a staged image's sizes */
  int64_t pitch;           /* floats from one staged pixel to the next */
  const int64_t *patch;    /* for the direct method, [taps, depth] offsets from a pixel's first tap */
  float *packed;
  _Atomic bool *spoiled; /* set where Winograd's method meets an infinity or a NaN, which it spreads over a tile */

  /* The method's: */
  int64_t tile;         /* the side of a Winograd tile's output, else 0 */
  int64_t units, block; /* pixels or tiles in an image, and the most that a task takes */
  int64_t band;         /* blocks start at its multiples, and it divides `block` */
  int64_t panel_width;  /* output channels in a panel */
  int64_t panels, panel_floats, space_floats;
};

/* Each takes a problem with its fields set as far as `quantized`. Packed weights are kept with their storage. */
bool wk_conv_run(const wk_conv *problem, wk_storage *weights);
bool wk_conv_run_quantized(const wk_conv *problem);
bool wk_conv_run_weight_grad(const wk_conv *problem); /* into `weight`, from `in` and the gradient in `out` */

extern const wk_conv_method wk_conv_direct, wk_conv_depthwise, wk_conv_winograd, wk_conv_quantized;

/* A method that stages nothing, and so takes a whole problem. */
double wk_planes_cost(const wk_conv *conv); /* infinite if it cannot */
bool wk_conv_run_planes(const wk_conv *conv);

/* The side of the tile that suits Winograd's method best, or 0 if none does. */
int64_t wk_winograd_tile(const wk_conv *conv);

static inline bool wk_conv_is_depthwise(const wk_conv *conv) { return conv->depth == 1 && conv->width == 1; }

static inline int64_t wk_conv_staged_floats(const wk_conv *conv) {
  return conv->padded[0] * conv->padded[1] * conv->padded[2] * conv->pitch;
}

/* Rounds up to an odd number of lines. Rows that are so far apart spread over the cache's sets. */
static inline int64_t wk_odd_lines(int64_t floats) { return (wk_pieces(floats, WK_CONV_LINE) | 1) * WK_CONV_LINE; }

/* Of staging the batch, packing the weight and emitting the results. */
double wk_conv_moving_cost(const wk_conv *conv);

/* Stages rows from `first` to `end`, counted across the depths and the images from `first_image` on. */
void wk_conv_stage(const wk_conv *conv, float *staged, int64_t first_image, int64_t first, int64_t end);

/* How many of the output's pixels from the start of a row are evenly spaced in `images`. */
int64_t wk_conv_even_run(const wk_conv *conv, const wk_images *images);

/* Finishes a block of [pixels, channels] sums, which it overwrites. Pixels are counted across the whole batch. */
void wk_conv_emit(const wk_conv *conv, float *sums, int64_t pitch, wk_span pixels, wk_span channels);

/* Working memory, which the scope owns. */
float *wk_conv_floats(int64_t count);

static inline void wk_clear_floats(float *values, int64_t count) {
  if (count) memset(values, 0, (size_t)count * sizeof *values);
}

void wk_copy_floats(wk_floats to, wk_floats from, int64_t rows, int64_t columns);
/* The columns of `sums` are adjacent. */
void wk_add_floats(wk_floats sums, wk_floats terms, int64_t rows, int64_t columns);

/* How far apart neighbours along each axis are in a staged image: neighbouring taps, or neighbouring places. */
void wk_conv_steps(const wk_conv *conv, bool of_taps, int64_t *steps);

/* Where the first tap of each of a task's pixels is, in its staged images. */
void wk_conv_find_corners(const wk_conv *conv, const wk_conv_task *task, int64_t *corners);

/* The offset of the `flat`th point of a box, in row-major order. */
static inline int64_t wk_box_offset(int64_t flat, int64_t height, int64_t width, const int64_t *strides) {
  return flat / width / height * strides[0] + flat / width % height * strides[1] + flat % width * strides[2];
}

/* The first output channel of a panel, and how many it has. */
wk_span wk_conv_panel(const wk_conv *conv, int64_t panel);

/* Copies a panel's weights for some input channels as to[taps, channels, panel_width], with zeros in spare columns. */
void wk_conv_copy_weights(const wk_conv *conv, int64_t panel, wk_span channels, float *to);

/* out[m, n] = a[m, k] b[k, n], or += if `adds`. Rows of b and out have adjacent columns, and b's
   can be read as whole vectors. What follows b in memory is fetched meanwhile, as weights are read in order. */
typedef struct wk_conv_product {
  wk_floats out, a, b;
  const int64_t *a_rows, *a_steps; /* optional, in place of a's strides, as in wk_gemm_tables */
  int64_t m, n, k;
  bool adds;
  bool pairs; /* as in wk_gemm */
} wk_conv_product;

void wk_conv_multiply(wk_conv_product product);

/* Sets the width and the number of panels to suit the matrix kernels. */
void wk_conv_plan_panels(wk_conv *conv);

#endif
