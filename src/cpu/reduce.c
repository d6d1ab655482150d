/* WK_REDUCE. Outputs are computed a tile at a time, each by halving the range of reduced elements until a piece is
   short enough for one loop, so rounding errors grow with the logarithm of the count. How the work is divided depends
   only on the geometry, so the result has the same bits on any number of threads. */
#include "core/iterate.h"
#include "cpu/cpu.h"
#include "cpu/fold.h"
#include "cpu/pool.h"
#include "cpu/reductions.h"

enum {
  TILE_BYTES = 8192,    /* of outputs, and of elements converted at once: both stay in the first cache */
  LONGEST_ROW = 8192,   /* for one loop, in which each lane takes a small part */
  TALLEST_COLUMN = 256, /* for one loop */
  NARROW = 16,          /* fewer columns than this cannot fill a vector, so this many rows are taken as one */
  FEWEST_TASKS = 16,    /* with fewer tiles, the reduced range is shared out too */
};

/* The dimensions that are kept, or those that are reduced, innermost first. */
typedef struct axes {
  int count;
  int64_t total;
  int64_t sizes[WK_MAX_DIMS], in_strides[WK_MAX_DIMS], out_strides[WK_MAX_DIMS];
} axes;

typedef struct reduction {
  axes kept, reduced;
  const char *in;
  char *out;
  int64_t in_size, out_size, size; /* of an element; `size` is as computed */
  wk_fold_loop *rows, *columns;
  wk_convert_loop *load, *store;
  bool by_rows;            /* the innermost dimension is reduced */
  bool direct;             /* the loops can read the input where it lies */
  bool narrow;             /* few columns, in rows that follow one another */
  int64_t tile, leaf;      /* the most outputs, and elements for each, that one loop takes */
  int64_t tiles_in_row;    /* along the innermost kept dimension */
  int64_t parts;           /* of each tile's reduced range */
  int64_t stack_bytes;     /* for each worker: a tile for each level of halving */
  char *stacks, *partials; /* partials holds [tiles, parts, tile], if there are several parts */
} reduction;

typedef struct tile_buffer {
  _Alignas(64) char bytes[TILE_BYTES];
} tile_buffer;

static void add_axis(axes *list, int64_t size, int64_t in_stride, int64_t out_stride) {
  list->sizes[list->count] = size;
  list->in_strides[list->count] = in_stride;
  list->out_strides[list->count++] = out_stride;
  list->total *= size;
}

/* The offset of the `flat`th place in the dimensions after the innermost. */
static int64_t outer_offset(const axes *list, const int64_t *strides, int64_t flat) {
  int64_t offset = 0;
  for (int d = 1; flat > 0; d++) {
    offset += flat % list->sizes[d] * strides[d];
    flat /= list->sizes[d];
  }
  return offset;
}

static void merge(const reduction *r, char *into, const char *other, int64_t width) {
  r->columns(into, width, into, 2, (other - into) / r->size);
}

static void fold_columns(const reduction *r, char *out, int64_t width, const char *in, int64_t count, int64_t stride) {
  if (!r->narrow || count < 4 * NARROW) {
    r->columns(out, width, in, count, stride);
    return;
  }
  tile_buffer wide;
  int64_t left = count % NARROW, row_bytes = width * r->size;
  r->columns(wide.bytes, NARROW * width, in, count / NARROW, NARROW * width);
  if (left) memcpy(wide.bytes + NARROW * row_bytes, in + (count - left) * row_bytes, (size_t)(left * row_bytes));
  r->columns(out, width, wide.bytes, NARROW + left, width);
}

/* Converts `lines` runs of n elements into packed memory. */
static void load_lines(const reduction *r, char *to, const char *in, int64_t lines, int64_t line_stride, int64_t n,
                       int64_t stride) {
  if (line_stride == n * stride) {
    n *= lines;
    lines = 1;
  }
  for (int64_t line = 0; line < lines; line++)
    r->load(n, to + line * n * r->size, 1, in + line * line_stride * r->in_size, stride);
}

static void fold_converted(const reduction *r, char *out, int64_t width, const char *in, int64_t count) {
  int64_t across = r->kept.in_strides[0], along = r->reduced.in_strides[0], room = TILE_BYTES / r->size;
  tile_buffer buffer;
  if (r->by_rows) {
    for (int64_t j = 0, lines = 0; j < width; j += lines) {
      lines = wk_least(room / count, width - j);
      load_lines(r, buffer.bytes, in + j * across * r->in_size, lines, across, count, along);
      r->rows(out + j * r->size, lines, buffer.bytes, count, count);
    }
    return;
  }
  /* After the first round, the first line of the buffer carries the result so far. */
  for (int64_t i = 0, lines = 0; i < count; i += lines) {
    int64_t carried = i > 0;
    lines = wk_least(room / width - carried, count - i);
    load_lines(r, buffer.bytes + carried * width * r->size, in + i * along * r->in_size, lines, along, width, across);
    fold_columns(r, i + lines < count ? buffer.bytes : out, width, buffer.bytes, lines + carried, width);
  }
}

/* Combines the reduced places [first, end) of `width` outputs, whose elements start at `in`. */
static void fold_range(const reduction *r, char *out, int64_t width, const char *in, int64_t first, int64_t end,
                       char *stack) {
  int64_t run = r->reduced.sizes[0], first_run = 0, last_run = 0, count = end - first;
  if (end > run) {
    first_run = first / run;
    last_run = (end - 1) / run;
  }
  if (first_run < last_run || count > r->leaf) {
    int64_t middle = first_run < last_run ? (first_run + last_run + 1) / 2 * run
                                          : first + (wk_pieces(count, r->leaf) + 1) / 2 * r->leaf;
    fold_range(r, out, width, in, first, middle, stack);
    fold_range(r, stack, width, in, middle, end, stack + r->tile * r->size);
    merge(r, out, stack, width);
    return;
  }
  int64_t along = r->reduced.in_strides[0];
  in += (outer_offset(&r->reduced, r->reduced.in_strides, first_run) + (first - first_run * run) * along) * r->in_size;
  if (!r->direct)
    fold_converted(r, out, width, in, count);
  else if (r->by_rows)
    r->rows(out, width, in, count, r->kept.in_strides[0]);
  else
    fold_columns(r, out, width, in, count, along);
}

typedef struct tile {
  const char *in;
  char *out;
  int64_t width;
} tile;

static tile tile_at(const reduction *r, int64_t index) {
  const axes *kept = &r->kept;
  int64_t row = index / r->tiles_in_row, first = index % r->tiles_in_row * r->tile;
  return (tile){r->in + (outer_offset(kept, kept->in_strides, row) + first * kept->in_strides[0]) * r->in_size,
                r->out + (outer_offset(kept, kept->out_strides, row) + first * kept->out_strides[0]) * r->out_size,
                wk_least(r->tile, kept->sizes[0] - first)};
}

static void fold_tiles(void *context, int64_t first, int64_t end, int worker) {
  const reduction *r = context;
  tile_buffer own;
  char *stack = r->stacks ? r->stacks + worker * r->stack_bytes : own.bytes;
  int64_t total = r->reduced.total;
  for (int64_t task = first; task < end; task++) {
    tile t = tile_at(r, task / r->parts);
    int64_t part = task % r->parts, share = total / r->parts;
    fold_range(r, stack, t.width, t.in, part * share, part + 1 < r->parts ? (part + 1) * share : total,
               stack + r->tile * r->size);
    if (r->parts > 1)
      memcpy(r->partials + task * r->tile * r->size, stack, (size_t)(t.width * r->size));
    else
      r->store(t.width, t.out, r->kept.out_strides[0], stack, 1);
  }
}

static void join_parts(const reduction *r, int64_t tiles) {
  for (int64_t index = 0; index < tiles; index++) {
    tile t = tile_at(r, index);
    char *partials = r->partials + index * r->parts * r->tile * r->size;
    r->columns(partials, t.width, partials, r->parts, r->tile);
    r->store(t.width, t.out, r->kept.out_strides[0], partials, 1);
  }
}

static void split_axes(reduction *r, const wk_tensor *in, wk_tensor *out) {
  wk_loop loop;
  wk_loop_over(&loop, in, WK_TENSORS(out));
  r->kept.count = r->reduced.count = 0;
  r->kept.total = r->reduced.total = 1;
  for (int d = 0; d < loop.ndim; d++)
    if (loop.sizes[d] > 1)
      add_axis(loop.strides[1][d] ? &r->kept : &r->reduced, loop.sizes[d], loop.strides[0][d], loop.strides[1][d]);
  r->by_rows = r->reduced.count && (!r->kept.count || r->reduced.in_strides[0] == 1 ||
                                    (r->kept.in_strides[0] != 1 && r->reduced.in_strides[0] < r->kept.in_strides[0]));
  if (!r->kept.count) add_axis(&r->kept, 1, 1, 1);
  if (!r->reduced.count) add_axis(&r->reduced, 1, 1, 0);
}

static void choose_loops(reduction *r, const wk_launch *launch, wk_dtype from, wk_dtype to) {
  const wk_fold_loops *loops = launch->kernel->cpu;
  wk_dtype dtype = launch->dtype;
  bool picks = loops[WK_UINT8].rows[0];
  /* Picking between single elements is slow, so many rows that cannot fill a vector are gathered into columns. */
  if (picks && r->reduced.sizes[0] < NARROW && r->kept.sizes[0] >= 4 * NARROW) r->by_rows = false;
  if (from <= WK_UINT8 && to == from && picks) from = to = dtype = WK_UINT8;
  r->rows = loops[dtype].rows[wk_cpu_isa];
  r->columns = loops[dtype].columns[wk_cpu_isa];
  r->load = wk_cpu_converter(dtype, from);
  r->store = wk_cpu_converter(to, dtype);
  r->size = wk_dtypes[dtype].size;
  r->direct = from == dtype && (r->by_rows ? r->reduced : r->kept).in_strides[0] == 1;
}

static void choose_tiles(reduction *r) {
  int64_t room = TILE_BYTES / r->size, width = r->kept.sizes[0];
  r->narrow = !r->by_rows && width < NARROW && (!r->direct || r->reduced.in_strides[0] == width);
  if (r->by_rows) {
    r->leaf = r->direct ? LONGEST_ROW : room;
    r->tile = wk_least(wk_least(width, room), wk_most(WK_GRAIN / r->reduced.sizes[0], 1));
  } else {
    r->leaf = r->narrow ? TALLEST_COLUMN * NARROW : TALLEST_COLUMN;
    r->tile = wk_least(width, r->direct ? room : room / 4);
  }
  r->tiles_in_row = wk_pieces(width, r->tile);
}

static int64_t halvings(int64_t count) { return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0; }

bool wk_cpu_reduce(const wk_launch *launch) {
  wk_tensor *in = launch->inputs.at[0], *out = launch->outputs.at[0];
  reduction r;
  r.in = wk_data(in);
  r.out = wk_data(out);
  r.in_size = wk_element_size(in);
  r.out_size = wk_element_size(out);
  split_axes(&r, in, out);
  choose_loops(&r, launch, in->dtype, out->dtype);
  choose_tiles(&r);

  int64_t tiles = r.kept.total / r.kept.sizes[0] * r.tiles_in_row, work = r.tile * r.reduced.total;
  int64_t grain = r.direct ? 4 * WK_GRAIN : WK_GRAIN, run = r.reduced.sizes[0];
  r.parts = wk_most(wk_least(wk_least(FEWEST_TASKS / tiles, work / grain), r.reduced.total), 1);
  r.stack_bytes = (1 + halvings(r.reduced.total / run) + halvings(wk_pieces(run, r.leaf))) * r.tile * r.size;
  r.stacks = r.partials = NULL;
  if (r.stack_bytes > TILE_BYTES && !(r.stacks = wk_scratch((size_t)wk_thread_count(), (size_t)r.stack_bytes)))
    return false;
  if (r.parts > 1 && !(r.partials = wk_scratch((size_t)(tiles * r.parts * r.tile), (size_t)r.size))) return false;
  wk_parallel(tiles * r.parts, wk_pieces(grain * r.parts, work), fold_tiles, &r);
  if (r.parts > 1) join_parts(&r, tiles);
  return true;
}
