/* Convolution that is vectorised along the pixels, for problems with too few channels to fill a vector, or with too
   little arithmetic to pay for moving the channels last.

   A tile of each input plane is copied with its padding, and read as a single row. Each tap then sees that row from an
   offset of its own, and the results that fall between rows are dropped. A stride splits a plane into its phases. */
#include "core/workspace.h"
#include "cpu/conv.h"
#include "cpu/gemm_kernels.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "cpu/products.h"

enum {
  LINE = WK_CONV_LINE,
  STAGED_FLOATS = 96 * 1024, /* stay in the level 2 cache */
  SUM_FLOATS = 6 * 1024,     /* stay in the level 1 cache */
  MOST_PLACES = 3 * 1024,
  MOST_FILTERS = 8 * WK_GEMM_ROWS, /* that are summed together */
  HELD = 64,                       /* sums of a lone filter that stay in registers */
  TASKS = 8,                       /* where there is work for so many */
};

typedef struct tiling {
  const wk_conv *conv;
  int64_t rows, columns, down, across; /* of results in a tile, and of tiles in a plane */
  int64_t pitch, lines;                /* of a staged plane */
  int64_t planes, plane_floats;
  int64_t terms, filters, sum_pitch;
  wk_gemm_step *steps; /* in the weight and the planes, for each term of a sum */
  float *spaces;
  int64_t space_floats;
} tiling;

typedef struct tile {
  int64_t image, group, layer, top, left, rows, columns;
} tile;

static int64_t extent(const wk_axis *axis) { return (axis->kernel - 1) * axis->dilation; }
static int64_t overlap(const wk_axis *axis) { return extent(axis) / axis->stride; }
static int64_t phases(const wk_axis *axis) { return wk_least(axis->stride, extent(axis) + 1); }
static int64_t tile_count(const tiling *t) {
  return t->conv->batch * t->conv->groups * t->conv->axis[0].count * t->down * t->across;
}

/* Fails if a window is too large for the cache. */
static bool plan(tiling *t, const wk_conv *conv) {
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  *t = (tiling){conv, .terms = conv->depth * z->kernel * y->kernel * x->kernel, .down = 1, .across = 1};
  if ((double)conv->depth * (double)z->kernel * (double)phases(y) * (double)phases(x) > STAGED_FLOATS) return false;
  t->planes = conv->depth * z->kernel * phases(y) * phases(x);
  int64_t room = STAGED_FLOATS / t->planes,
          places = wk_least(MOST_PLACES, SUM_FLOATS / wk_least(conv->width, WK_GEMM_ROWS));
  double work = (double)(y->count * x->count * conv->width) * (double)t->terms;
  int64_t parts = (int64_t)fmin((double)wk_pieces(TASKS, tile_count(t)), work / WK_PRODUCT_GRAIN + 1);
  places = wk_least(places, wk_pieces(y->count * (x->count + overlap(x)), parts));
  /* Some rows at least, since their overlap is copied again for the next. */
  int64_t rows = wk_least(y->count, overlap(y) + 1);
  int64_t columns = wk_least(places / rows, room / (rows + overlap(y)) - overlap(x));
  if (columns < 1) return false;
  t->across = wk_pieces(x->count, columns);
  t->columns = wk_pieces(x->count, t->across);
  t->pitch = t->columns + overlap(x);
  t->down = wk_pieces(y->count, wk_most(rows, wk_least(places / t->pitch, room / t->pitch - overlap(y))));
  t->rows = wk_pieces(y->count, t->down);
  t->down = wk_pieces(y->count, t->rows);
  t->lines = t->rows + overlap(y);
  t->plane_floats = wk_odd_lines(t->lines * t->pitch);
  t->sum_pitch = wk_odd_lines(t->rows * t->pitch);
  t->filters = wk_least(MOST_FILTERS, wk_most(SUM_FLOATS / t->sum_pitch / WK_GEMM_ROWS, 1) * WK_GEMM_ROWS);
  t->space_floats = t->planes * t->plane_floats + LINE + wk_least(t->filters, conv->width) * t->sum_pitch;
  return true;
}

double wk_planes_cost(const wk_conv *conv) {
  tiling t;
  if (!plan(&t, conv)) return INFINITY;
  bool is_long = t.columns >= (int64_t)(sizeof(wk_eight) / sizeof(float));
  int64_t step = conv->in.strides[2] * conv->axis[2].stride;
  int64_t vectors = wk_pieces((t.rows - 1) * t.pitch + t.columns, wk_gemm_kernels_for(WK_FLOAT32)->lanes);
  double width = (double)conv->width, passes = (double)wk_pieces(conv->width, WK_GEMM_ROWS);
  double plane = (double)t.lines * ((double)t.pitch * (is_long && (step == 1 || step == 2) ? 0.1 : 0.3) + 0.6) + 7;
  double result = (double)t.rows * ((double)t.columns * (is_long && conv->out.strides[2] == 1 ? 0.05 : 0.35) + 0.6) + 7;
  return (double)tile_count(&t) * ((double)(vectors * t.terms) * (0.075 * width + 0.3 * passes) +
                                   (double)t.planes * plane + width * result + 26);
}

static void list_terms(const tiling *t) {
  const wk_conv *conv = t->conv;
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  int64_t taps = t->terms / conv->depth, floats = t->plane_floats;
  for (int64_t tap = 0; tap < taps; tap++) {
    int64_t h = tap / x->kernel % y->kernel * y->dilation, w = tap % x->kernel * x->dilation;
    int64_t plane = (tap / x->kernel / y->kernel * phases(y) + h % y->stride) * phases(x) + w % x->stride;
    t->steps[tap].a = wk_box_offset(tap, y->kernel, x->kernel, conv->weight.strides);
    t->steps[tap].b = plane * floats + h / y->stride * t->pitch + w / x->stride;
  }
  for (int64_t term = taps, channel_floats = t->planes / conv->depth * floats; term < t->terms; term++) {
    t->steps[term].a = t->steps[term - taps].a + conv->weight.channel_stride;
    t->steps[term].b = t->steps[term - taps].b + channel_floats;
  }
}

static wk_floats part_of(const wk_images *images, const tile *at, int64_t channel) {
  const int64_t *strides = images->strides;
  return (wk_floats){images->data + at->image * images->batch_stride + channel * images->channel_stride +
                         at->layer * strides[0] + at->top * strides[1] + at->left * strides[2],
                     strides[1], strides[2]};
}

/* Copies a plane of each channel, given where in the input it starts. The padding at the sides stays as it was cleared,
   unless tiles lie side by side. */
static void stage_phase(const tiling *t, tile corner, float *to) {
  const wk_conv *conv = t->conv;
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  wk_span down = wk_span_inside(corner.top, y->stride, t->lines, y->size);
  wk_span across = wk_span_inside(corner.left, x->stride, t->pitch, x->size);
  if (corner.layer < 0 || corner.layer >= z->size || !across.count) down = (wk_span){0, 0};
  wk_span kept = t->across > 1 && across.count < t->pitch ? (wk_span){0, 0} : down;
  int64_t below = kept.first + kept.count, channel_floats = t->planes / conv->depth * t->plane_floats;
  corner.top += down.first * y->stride;
  corner.left += across.first * x->stride;
  for (int64_t c = 0; c < conv->depth; c++, to += channel_floats) {
    wk_clear_floats(to, kept.first * t->pitch);
    wk_clear_floats(to + below * t->pitch, (t->lines - below) * t->pitch);
    if (!down.count) continue;
    wk_floats from = part_of(&conv->in, &corner, corner.group * conv->depth + c);
    from.row_stride *= y->stride;
    from.column_stride *= x->stride;
    wk_copy_floats((wk_floats){to + down.first * t->pitch + across.first, t->pitch, 1}, from, down.count, across.count);
  }
}

static void stage(const tiling *t, const tile *at, float *to) {
  const wk_axis *z = t->conv->axis, *y = z + 1, *x = z + 2;
  tile corner = *at;
  for (int64_t d = 0; d < z->kernel; d++) {
    corner.layer = at->layer * z->stride + d * z->dilation - z->padding;
    for (int64_t h = 0; h < phases(y); h++) {
      corner.top = at->top * y->stride + h - y->padding;
      for (int64_t w = 0; w < phases(x); w++, to += t->plane_floats) {
        corner.left = at->left * x->stride + w - x->padding;
        stage_phase(t, corner, to);
      }
    }
  }
}

/* A lone filter has so few terms that calling the matrix kernels would take longer than its arithmetic. */
WK_CLONED(weigh_alone, (const tiling *t, const wk_gemm *part, float bias), {
  const float *weights = part->a.data, *staged = part->b.data;
  for (int64_t next = 0; next < part->n; next += HELD) {
    const int64_t first = wk_least(next, part->n - HELD);
    wk_eight held[HELD / 8];
    _Pragma("GCC unroll 8") for (int v = 0; v < HELD / 8; v++) held[v] = bias - (wk_eight){0};
    for (const wk_gemm_step *step = t->steps; step < t->steps + t->terms; step++) {
      const wk_eight *from = (const wk_eight *)(staged + first + step->b);
      _Pragma("GCC unroll 8") for (int v = 0; v < HELD / 8; v++) held[v] += weights[step->a] * from[v];
    }
    _Pragma("GCC unroll 8") for (int v = 0; v < HELD / 8; v++)((wk_eight *)((float *)part->out + first))[v] = held[v];
  }
})

/* Leaves a run of filters' sums in `sums`, a row each. */
static void weigh(const tiling *t, const tile *at, wk_span filters, const float *staged, wk_floats sums) {
  const wk_conv *conv = t->conv;
  const wk_gemm_kernels *kernels = wk_gemm_kernels_for(WK_FLOAT32);
  int64_t rows[MOST_FILTERS], places = (at->rows - 1) * t->pitch + at->columns;
  float biases[MOST_FILTERS] = {0};
  for (int64_t i = 0, filter = filters.first; i < filters.count; i++, filter++) {
    rows[i] = filter * conv->weight.batch_stride;
    if (conv->bias) biases[i] = conv->bias[(at->group * conv->width + filter) * conv->bias_stride];
  }
  wk_gemm part = {.dtype = WK_FLOAT32,
                  .m = filters.count,
                  .n = places,
                  .k = t->terms,
                  .alpha = 1,
                  .a = {conv->weight.data + at->group * conv->weight_group_stride},
                  .b = {staged},
                  .out = sums.data,
                  .out_stride = sums.row_stride};
  if (conv->width == 1 && t->terms < HELD && places >= HELD) {
    static void (*const alone[])(const tiling *, const wk_gemm *, float) = WK_CLONES(weigh_alone);
    alone[wk_cpu_isa](t, &part, biases[0]);
    return;
  }
  const wk_gemm_tables tables = {rows, t->steps, biases};
  for (int64_t first = 0; first < places; first += part.n) {
    part.n = wk_least(kernels->panel, places - first);
    part.b.data = staged + first;
    part.out = sums.data + first;
    kernels->multiply_by_tables(&part, &(wk_lookahead){0}, &tables);
  }
}

static void convolve_tile(const tiling *t, const tile *at, float *space) {
  const wk_conv *conv = t->conv;
  const wk_images *out = &conv->out;
  int64_t places = (at->rows - 1) * t->pitch + at->columns;
  /* With nothing between the rows, the sums can go straight to the output. */
  bool in_place = out->strides[2] == 1 && !conv->addend.data &&
                  (at->rows == 1 || (t->pitch == at->columns && out->strides[1] == t->pitch));
  stage(t, at, space);
  for (wk_span filters = {0, 0}; filters.first < conv->width; filters.first += filters.count) {
    filters.count = wk_least(t->filters, conv->width - filters.first);
    int64_t first = at->group * conv->width + filters.first;
    wk_floats sums = {space + t->planes * t->plane_floats + LINE, t->sum_pitch, 1};
    if (in_place) sums = (wk_floats){part_of(out, at, first).data, out->channel_stride, 1};
    weigh(t, at, filters, space, sums);
    for (int64_t i = 0; i < filters.count; i++) {
      wk_floats block = {sums.data + i * sums.row_stride, t->pitch, 1};
      if (conv->addend.data) wk_add_floats(block, part_of(&conv->addend, at, first + i), at->rows, at->columns);
      if (conv->activation != WK_NO_ACTIVATION) wk_activate(conv->activation, WK_FLOAT32, block.data, places);
      if (!in_place) wk_copy_floats(part_of(out, at, first + i), block, at->rows, at->columns);
    }
  }
}

static void convolve_tiles(void *context, int64_t first, int64_t end, int worker) {
  const tiling *t = context;
  const wk_conv *conv = t->conv;
  const wk_axis *z = conv->axis, *y = z + 1, *x = z + 2;
  float *space = t->spaces + worker * t->space_floats;
  wk_clear_floats(space, t->planes * t->plane_floats + LINE);
  for (int64_t index = first; index < end; index++) {
    int64_t band = index / t->across, plane = band / t->down, volume = plane / z->count;
    tile at = {.image = volume / conv->groups,
               .group = volume % conv->groups,
               .layer = plane % z->count,
               .top = band % t->down * t->rows,
               .left = index % t->across * t->columns};
    at.rows = wk_least(t->rows, y->count - at.top);
    at.columns = wk_least(t->columns, x->count - at.left);
    convolve_tile(t, &at, space);
  }
}

bool wk_conv_run_planes(const wk_conv *conv) {
  tiling t;
  if (!plan(&t, conv)) return wk_fail(WK_RUNTIME_ERROR, "The convolution's window is too large for this method");
  int64_t work = t.rows * t.pitch * wk_most(conv->width, 2) * (t.terms + 32), grain = WK_PRODUCT_GRAIN / work + 1;
  wk_scope scope = wk_scope_open();
  t.steps = wk_working_memory(t.terms * (int64_t)sizeof *t.steps);
  t.spaces = wk_conv_floats((tile_count(&t) / 2 < grain ? 1 : wk_thread_count()) * t.space_floats);
  bool ready = t.steps && t.spaces;
  if (ready) {
    list_terms(&t);
    wk_parallel(tile_count(&t), grain, convolve_tiles, &t);
  }
  wk_scope_close(scope, NULL);
  return ready;
}
