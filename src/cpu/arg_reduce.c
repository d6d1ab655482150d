/* WK_ARG_REDUCE. A row is searched a piece at a time with a vectorised fold, and only a piece that improves on the
   best so far is searched again for the position. Columns are searched side by side. */
#include "cpu/cpu.h"
#include "cpu/fold.h"
#include "cpu/pool.h"
#include "cpu/reductions.h"

enum { PIECE = 1024, SHORT_ROW = 32, MOST_PARTS = 16 };

/* Updates best[j] and positions[j], for each j below `width`, with `count` more elements, the first of which has
   position `first`. Position 1 starts the search. The stride is between rows. */
typedef void search_loop(void *best, int64_t *positions, int64_t width, const void *in, int64_t count, int64_t stride,
                         int64_t first);
#define SEARCH_PARAMETERS                                                                                              \
  (void *best_, int64_t *positions, int64_t width, const void *in, int64_t count, int64_t stride, int64_t first)

#define LESSER(x, y) ((x) < (y) ? (x) : (y))

/* A place within a piece is exact in every T, which keeps the second search in one type. */
#define DEFINE_SEARCH(name, dtype, Element, Result, Constant, define, list, beyond)                                    \
  WK_INLINE bool name##_##dtype##_beats(Element x, Element y) { return (x beyond y) | ((x != x) & (y == y)); }         \
  WK_INLINE Element name##_##dtype(Element x, Element y) { return WK_EXTREME(x, beyond, y); }                          \
  define(name##_##dtype##_rows, SEARCH_PARAMETERS, {                                                                   \
    typedef Element T;                                                                                                 \
    for (int64_t j = 0; j < width; j++) {                                                                              \
      const T *row = (const T *)in + j * stride;                                                                       \
      T *best = (T *)best_ + j, extreme, place = 0;                                                                    \
      WK_FOLD_OVER(extreme, name##_##dtype, i, count, row[i]);                                                         \
      if (first > 1 && !name##_##dtype##_beats(extreme, *best)) continue;                                              \
      WK_FOLD_OVER(place, LESSER, i, count, ((row[i] == extreme) | (row[i] != row[i])) ? (T)(int)i : (T)PIECE);        \
      *best = row[(int)place];                                                                                         \
      positions[j] = first + (int)place;                                                                               \
    }                                                                                                                  \
  }) define(name##_##dtype##_columns, SEARCH_PARAMETERS, {                                                             \
    typedef Element T;                                                                                                 \
    T *best = best_;                                                                                                   \
    for (int64_t i = 0; i < count; i++) {                                                                              \
      const T *row = (const T *)in + i * stride;                                                                       \
      if (first + i == 1) {                                                                                            \
        memcpy(best, row, (size_t)width * sizeof(T));                                                                  \
        WK_EACH_VECTOR_LANE (j, width) positions[j] = 1;                                                               \
      }                                                                                                                \
      WK_EACH_VECTOR_LANE (j, width) {                                                                                 \
        T x = row[j], held = best[j];                                                                                  \
        int64_t position = positions[j];                                                                               \
        positions[j] = name##_##dtype##_beats(x, held) ? first + i : position;                                         \
        best[j] = name##_##dtype##_beats(x, held) ? x : held;                                                          \
      }                                                                                                                \
    }                                                                                                                  \
  })

WK_MAP_REAL(DEFINE_SEARCH, smallest, <)
WK_MAP_REAL(DEFINE_SEARCH, largest, >)

static const struct {
  search_loop *rows[WK_ISA_COUNT], *columns[WK_ISA_COUNT];
} loops[2][WK_DTYPE_COUNT] = {{WK_MAP_REAL(WK_LIST_FOLD_LOOPS, smallest, 0)},
                              {WK_MAP_REAL(WK_LIST_FOLD_LOOPS, largest, 0)}};

typedef struct search {
  const char *in;
  char *values;
  int64_t *positions;
  int64_t in_size, value_size, size;
  int64_t n, along;                   /* the size and stride of the searched dimension */
  int64_t width, across, tile, tiles; /* the size and stride of the dimension that tiles divide */
  int64_t outer_stride;               /* of the dimension that remains */
  int64_t parts, share;               /* a lone row is divided among threads */
  int64_t part_positions[MOST_PARTS]; /* where each part leaves its result */
  _Alignas(8) char part_values[MOST_PARTS * 8];
  search_loop *loop;
  wk_convert_loop *load, *store;
  bool by_rows, direct;
} search;

/* Searches the elements [first, end) of each of `width` rows or columns. Positions count from `first`. */
static void search_range(const search *s, char *best, int64_t *positions, int64_t width, const char *in, int64_t first,
                         int64_t end) {
  _Alignas(64) char buffer[PIECE * 8];
  int64_t step = s->by_rows ? PIECE : s->direct ? end : 1;
  for (int64_t i = first; i < end; i += step) {
    const char *piece = in + i * s->along * s->in_size;
    int64_t count = wk_least(step, end - i), position = i - first + 1;
    if (s->direct) {
      s->loop(best, positions, width, piece, count, s->by_rows ? s->across : s->along, position);
    } else if (!s->by_rows) {
      s->load(width, buffer, 1, piece, s->across);
      s->loop(best, positions, width, buffer, 1, 0, position);
    } else {
      for (int64_t j = 0; j < width; j++) {
        s->load(count, buffer, 1, piece + j * s->across * s->in_size, s->along);
        s->loop(best + j * s->size, positions + j, 1, buffer, count, 0, position);
      }
    }
  }
}

static void search_tiles(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const search *s = context;
  _Alignas(64) char best[PIECE * 8];
  for (int64_t task = first; task < end; task++) {
    int64_t outer = task / s->tiles, start = task % s->tiles * s->tile, width = wk_least(s->tile, s->width - start);
    int64_t at = outer * s->width + start;
    const char *in = s->in + (outer * s->outer_stride + start * s->across) * s->in_size;
    search_range(s, best, s->positions + at, width, in, 0, s->n);
    s->store(width, s->values + at * s->value_size, 1, best, 1);
  }
}

static void search_parts(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  search *s = context;
  for (int64_t part = first; part < end; part++) {
    int64_t start = part * s->share, stop = part + 1 < s->parts ? start + s->share : s->n;
    search_range(s, s->part_values + part * s->size, s->part_positions + part, 1, s->in, start, stop);
  }
}

static void search_lone_row(search *s) {
  int64_t best, part;
  s->share = s->n / s->parts;
  wk_parallel(s->parts, 1, search_parts, s);
  s->loop(&best, &part, 1, s->part_values, s->parts, 0, 1);
  s->store(1, s->values, 1, &best, 1);
  s->positions[0] = (part - 1) * s->share + s->part_positions[part - 1];
}

bool wk_cpu_arg_reduce(const wk_launch *launch) {
  const wk_tensor *in = launch->inputs.at[0], *values = launch->outputs.at[0];
  wk_dtype dtype = wk_dtypes[in->dtype].compute;
  int tiled = in->sizes[2] == 1 ? 0 : 2;
  search s = {.in = wk_data(in),
              .values = wk_data(values),
              .positions = wk_data(launch->outputs.at[1]),
              .in_size = wk_element_size(in),
              .value_size = wk_element_size(values),
              .size = wk_dtypes[dtype].size,
              .n = in->sizes[1],
              .along = in->strides[1],
              .width = in->sizes[tiled],
              .across = in->strides[tiled],
              .outer_stride = in->strides[2 - tiled],
              .load = wk_cpu_converter(dtype, in->dtype),
              .store = wk_cpu_converter(values->dtype, dtype)};
  /* Many short rows go faster gathered into columns. */
  s.by_rows = s.width < 8 || (s.along < s.across && s.n >= SHORT_ROW);
  s.direct = dtype == in->dtype && (s.by_rows ? s.along : s.across) == 1;
  bool largest = launch->ints.at[0];
  s.loop = (s.by_rows ? loops[largest][dtype].rows : loops[largest][dtype].columns)[wk_cpu_isa];
  s.parts = wk_least(s.n / WK_GRAIN / 2, MOST_PARTS);
  if (values->numel == 1 && s.parts > 1) {
    search_lone_row(&s);
    return true;
  }
  s.tile = wk_least(s.width, s.by_rows ? wk_least(wk_pieces(WK_GRAIN / 4, s.n), PIECE) : PIECE / (s.direct ? 2 : 4));
  s.tiles = wk_pieces(s.width, s.tile);
  wk_parallel(in->sizes[2 - tiled] * s.tiles, wk_pieces(WK_GRAIN, s.tile * s.n), search_tiles, &s);
  return true;
}
