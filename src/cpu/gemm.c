/* Cuts a matrix product into pieces that fit the caches, and feeds them to the kernels.

   b is packed a block at a time into panels, each as wide as a register tile, while a is read where it lies. The
   order of each sum depends only on the whole product's shape and strides: not on how threads share it, nor on
   whether b was packed beforehand. */
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/gemm_kernels.h"

enum {
  LINE = 64,
  BLOCK_BYTES = 256 * 1024, /* of packed b: it and the next block share the level 2 cache */
  NEAR_BYTES = 32 * 1024,   /* a matrix this small is in the level 1 cache, whatever its layout */
  BAND_ROWS = 48,           /* of a, which meet every panel of a block before the next rows do */
  THIN_ROWS = 6,            /* with no more rows than this, packing b costs more than it saves */
  FAR_THIN_ROWS = 10,       /* or than this, if b is too large to stay in the caches */
  FAR_BYTES = 4 << 20,
  TINY_TERMS = 80, /* so few that setting up vectors would take longer */
  THIN_DEPTH = 8192,
  HELD_ROWS = 10 * BAND_ROWS, /* of a narrow product's unfinished sums */
  HELD_THIN_COLUMNS = 2048,
};

typedef struct plan {
  const wk_gemm *gemm;
  const wk_gemm_kernels *kernels;
  wk_gemm_kernel *thin; /* or NULL for the tiles */
  int64_t size, b_size; /* of an element, and of one of b's as stored */
  int64_t depth, width; /* of a block of b */
  bool direct;          /* the tiles read b's rows as they lie */
  bool packs_a;
  char *sums; /* out itself; or for a narrow product, room for one block of it */
  int64_t sum_stride, sum_row, sum_column;
} plan;

static wk_matrix moved(wk_matrix matrix, int64_t size, int64_t row, int64_t column) {
  if (matrix.data)
    matrix.data = (const char *)matrix.data + (row * matrix.row_stride + column * matrix.column_stride) * size;
  return matrix;
}

/* The kernel that reads b as it lies, where one beats the tiles. */
static wk_gemm_kernel *thin_kernel(const wk_gemm *gemm, const wk_gemm_kernels *kernels, int64_t b_bytes) {
  int64_t m = gemm->m, n = gemm->n, k = gemm->k;
  if (gemm->fill || gemm->packed || gemm->pairs || k == 0) return NULL;
  bool tiny = b_bytes <= NEAR_BYTES && m * n * k <= TINY_TERMS;
  bool short_columns = m == 1 && k <= 4 && gemm->b.column_stride != 1;
  if (!gemm->b_half && (tiny || short_columns)) return kernels->scalars;
  if (m > (b_bytes > FAR_BYTES ? FAR_THIN_ROWS : THIN_ROWS) || gemm->a.column_stride != 1) return NULL;
  if (gemm->b.row_stride == 1) return kernels->dots;
  bool streams = gemm->b_half || (b_bytes > NEAR_BYTES && n > kernels->panel);
  return gemm->b.column_stride == 1 && streams ? kernels->sweep : NULL;
}

static void make_plan(plan *p, const wk_gemm *gemm) {
  int64_t m = gemm->m, k = gemm->k, size = gemm->dtype == WK_FLOAT32 ? 4 : 8, b_bytes = k * gemm->n * size;
  bool as_it_lies = !gemm->fill && !gemm->packed && !gemm->b_half, by_columns = gemm->b.row_stride == 1;
  p->gemm = gemm;
  p->kernels = wk_gemm_kernels_for(gemm->pairs ? WK_BFLOAT16 : gemm->dtype);
  p->size = size;
  p->b_size = gemm->b_half ? 2 : size;
  p->thin = thin_kernel(gemm, p->kernels, b_bytes);
  p->direct = as_it_lies && gemm->b.column_stride == 1 && (b_bytes <= NEAR_BYTES || m <= THIN_ROWS);
  p->packs_a = gemm->a.row_stride == 1 && k * gemm->a.column_stride * size > NEAR_BYTES && m > THIN_ROWS &&
               gemm->n > p->kernels->panel;
  /* Blocks are longer in the direction that b's memory runs. */
  int64_t most = p->thin ? THIN_DEPTH : by_columns ? 512 : 256;
  p->width = BLOCK_BYTES / 256 / 4 >> (by_columns + (size == 8));
  p->depth = k <= most ? k : wk_round_up(wk_pieces(k, wk_pieces(k, most)), 16);
  p->sums = gemm->out;
  p->sum_stride = gemm->out_stride;
  p->sum_row = p->sum_column = 0;
  if (gemm->narrow) {
    if (p->thin) p->width = HELD_THIN_COLUMNS;
    p->sum_stride = wk_least(p->width, gemm->n);
  }
}

/* With one depth, each band is finished before the next begins. */
static int64_t held_rows(const plan *p) { return p->gemm->k > p->depth || p->thin ? HELD_ROWS : BAND_ROWS; }

static int64_t sum_space(const plan *p) {
  return p->gemm->narrow ? wk_round_up(wk_least(p->gemm->m, held_rows(p)) * p->sum_stride * p->size, LINE) : 0;
}

static char *sums_at(const plan *p, int64_t row, int64_t column) {
  return p->sums + ((row - p->sum_row) * p->sum_stride + column - p->sum_column) * p->size;
}

static int64_t b_space(const plan *p) {
  if (p->thin || p->gemm->packed) return 0;
  bool by_panel = p->direct || p->gemm->m <= BAND_ROWS;
  return p->depth * p->size *
         (by_panel ? p->kernels->panel : wk_least(wk_round_up(p->gemm->n, WK_GEMM_PANEL), p->width));
}

int64_t wk_gemm_space(const wk_gemm *gemm) {
  plan p;
  make_plan(&p, gemm);
  return LINE + sum_space(&p) + b_space(&p) + (p.packs_a ? BAND_ROWS * p.depth * p.size : 0);
}

static void pack_panel(const plan *p, wk_block block, char *to) {
  const wk_gemm *gemm = p->gemm;
  int64_t stride = p->kernels->panel, row_bytes = stride * p->size;
  wk_matrix from = moved(gemm->b, p->b_size, block.row, block.column);
  if (!gemm->fill && (from.row_stride == 1 || from.column_stride == 1)) {
    p->kernels->pack(to, stride, from, gemm->b_half, block.rows, block.columns);
    return;
  }
  /* Spare lanes are never stored, but a subnormal left in one would slow the arithmetic. */
  if (block.columns % p->kernels->lanes) memset(to, 0, (size_t)(block.rows * row_bytes));
  if (gemm->fill) {
    gemm->fill(gemm->context, block, to, stride);
    return;
  }
  wk_convert_loop *convert = wk_cpu_converter(gemm->dtype, gemm->b_half ? gemm->b_half : gemm->dtype);
  for (int64_t i = 0; i < block.rows; i++)
    convert(block.columns, to + i * row_bytes, 1, moved(from, p->b_size, i, 0).data, from.column_stride);
}

int64_t wk_gemm_packed_bytes(const wk_gemm *gemm) {
  plan p;
  make_plan(&p, gemm);
  return p.thin || p.direct ? 0 : wk_round_up(gemm->n, p.kernels->panel) * gemm->k * p.size;
}

void wk_gemm_pack(const wk_gemm *gemm, void *packed) {
  plan p;
  make_plan(&p, gemm);
  for (int64_t column = 0; column < gemm->n; column += p.kernels->panel)
    pack_panel(&p, (wk_block){0, gemm->k, column, wk_least(p.kernels->panel, gemm->n - column)},
               (char *)packed + column * gemm->k * p.size);
}

/* Points `part`, which is a copy of the whole product, at the share that k from `first` has in a block of out. */
static void aim(const plan *p, wk_gemm *part, wk_block block, int64_t first) {
  const wk_gemm *gemm = p->gemm;
  wk_matrix out = {sums_at(p, block.row, block.column), p->sum_stride, 1};
  part->m = block.rows;
  part->n = block.columns;
  part->k = wk_least(p->depth, gemm->k - first);
  part->out = (void *)out.data;
  part->out_stride = out.row_stride;
  part->beta = first ? 1 : gemm->beta;
  part->addend = first ? out : moved(gemm->addend, p->size, block.row, block.column);
  if (!part->addend.data || part->addend.column_stride == 1) return;
  wk_convert_loop *copy = wk_cpu_converter(gemm->dtype, gemm->dtype);
  for (int64_t i = 0; i < block.rows; i++)
    copy(block.columns, (void *)moved(out, p->size, i, 0).data, 1, moved(part->addend, p->size, i, 0).data,
         part->addend.column_stride);
  part->addend = out;
}

static void finish(const plan *p, wk_block block) {
  const wk_gemm *gemm = p->gemm;
  if (gemm->activation == WK_NO_ACTIVATION && !gemm->narrow) return;
  int64_t joined = block.columns == gemm->out_stride ? block.rows : 1;
  for (int64_t row = block.row; row < block.row + block.rows; row += joined) {
    char *sums = sums_at(p, row, block.column);
    if (gemm->activation != WK_NO_ACTIVATION) wk_activate(gemm->activation, gemm->dtype, sums, joined * block.columns);
    if (gemm->narrow)
      gemm->narrow(joined * block.columns,
                   (char *)gemm->out + (row * gemm->out_stride + block.column) * gemm->narrow_size, 1, sums, 1);
  }
}

/* The block of b that follows the one at [first, column], spread over the steps that this one takes. */
static wk_lookahead look_ahead(const plan *p, wk_block block, int64_t first, int64_t end_column) {
  const wk_gemm *gemm = p->gemm;
  bool wraps = first + p->depth >= gemm->k;
  int64_t row = wraps ? 0 : first + p->depth, column = wraps ? block.column + p->width : block.column;
  bool is_made = gemm->fill && !gemm->pairs;
  if (column >= end_column || p->direct || is_made || gemm->packed || gemm->k == 0) return (wk_lookahead){0};
  /* A fill makes each row of pairs from two rows of b. */
  int64_t split = gemm->fill ? 2 : 1, size = p->b_size / split;
  int64_t rows = split * wk_least(p->depth, gemm->k - row), columns = wk_least(p->width, end_column - column);
  bool by_rows = gemm->b.column_stride == 1;
  if (!by_rows && gemm->b.row_stride != 1) return (wk_lookahead){0};
  int64_t steps = wk_pieces(block.rows, WK_GEMM_ROWS) * wk_pieces(block.columns, p->kernels->panel) *
                  wk_least(p->depth, gemm->k - first);
  int64_t pace = wk_least(LINE, rows * columns * size / steps + 2);
  return (wk_lookahead){.run = moved(gemm->b, size, split * row, column).data,
                        .runs = by_rows ? rows : columns,
                        .stride = (by_rows ? gemm->b.row_stride : gemm->b.column_stride) * size,
                        .steps = wk_pieces((by_rows ? columns : rows) * size, pace),
                        .pace = pace};
}

/* The panel of b at [first, column]. The first band of rows packs it, and the others find it at `to`. */
static wk_matrix panel_at(const plan *p, wk_block panel, char *to, bool first_band) {
  const wk_gemm *gemm = p->gemm;
  int64_t stride = p->kernels->panel;
  if (gemm->packed)
    return (wk_matrix){(const char *)gemm->packed + (panel.column * gemm->k + panel.row * stride) * p->size, stride, 1};
  if (p->direct && (panel.columns & (p->kernels->lanes - 1)) == 0)
    return moved(gemm->b, p->size, panel.row, panel.column);
  if (first_band) pack_panel(p, panel, to);
  return (wk_matrix){to, stride, 1};
}

/* Adds to a block of out, which is no wider than the plan's, the terms of one depth of k. */
static void multiply_block(plan *p, wk_block block, int64_t first, wk_lookahead ahead, char *space) {
  const wk_gemm *gemm = p->gemm;
  wk_gemm part = *gemm;
  int64_t panel = p->kernels->panel, depth = wk_least(p->depth, gemm->k - first);
  /* With one band, or only a ragged edge to pack, each panel can take the last one's place. */
  int64_t column_bytes = p->direct || block.rows <= BAND_ROWS ? 0 : depth * p->size;
  for (int64_t i = 0; i < block.rows; i += BAND_ROWS) {
    wk_block band = {block.row + i, wk_least(BAND_ROWS, block.rows - i), block.column, block.columns};
    if (gemm->narrow && depth == gemm->k) p->sum_row = band.row;
    part.a = moved(gemm->a, p->size, band.row, first);
    if (p->packs_a) {
      char *to = space + b_space(p);
      p->kernels->pack(to, BAND_ROWS, (wk_matrix){part.a.data, part.a.column_stride, 1}, 0, depth, band.rows);
      part.a = (wk_matrix){to, 1, BAND_ROWS};
    }
    for (int64_t j = 0; j < block.columns; j += panel) {
      int64_t column = block.column + j, columns = wk_least(panel, block.columns - j);
      aim(p, &part, (wk_block){band.row, band.rows, column, columns}, first);
      part.b = panel_at(p, (wk_block){first, depth, column, columns}, space + j * column_bytes, i == 0);
      p->kernels->multiply(&part, &ahead);
    }
    if (first + depth == gemm->k) finish(p, band);
  }
}

static void run_thin(const plan *p, wk_block block) {
  const wk_gemm *gemm = p->gemm;
  bool whole = block.rows == gemm->m && block.columns == gemm->n && p->depth == gemm->k && !gemm->narrow &&
               (!gemm->addend.data || gemm->addend.column_stride == 1);
  if (whole) p->thin(gemm);
  for (int64_t first = 0; !whole && first < gemm->k; first += p->depth) {
    wk_gemm part = *gemm;
    aim(p, &part, block, first);
    part.a = moved(gemm->a, p->size, block.row, first);
    part.b = moved(gemm->b, p->b_size, first, block.column);
    p->thin(&part);
  }
  finish(p, block);
}

static void run_rows(plan *p, wk_block block, char *space) {
  for (int64_t end = block.column + block.columns; block.column < end; block.column += p->width) {
    block.columns = wk_least(p->width, end - block.column);
    if (p->gemm->narrow) p->sum_row = block.row, p->sum_column = block.column;
    if (p->thin) {
      run_thin(p, block);
      continue;
    }
    int64_t first = 0;
    do multiply_block(p, block, first, look_ahead(p, block, first, end), space);
    while ((first += p->depth) < p->gemm->k);
  }
}

void wk_gemm_run_block(const wk_gemm *gemm, wk_block block, void *space) {
  if (block.rows <= 0 || block.columns <= 0) return;
  plan p;
  make_plan(&p, gemm);
  if (p.thin && !gemm->narrow) {
    run_thin(&p, block);
    return;
  }
  char *aligned = (char *)space + (-(uintptr_t)space & (LINE - 1));
  if (gemm->narrow) p.sums = aligned;
  int64_t step = gemm->narrow && held_rows(&p) == HELD_ROWS ? HELD_ROWS : block.rows;
  for (int64_t end = block.row + block.rows; block.row < end; block.row += step) {
    block.rows = wk_least(step, end - block.row);
    run_rows(&p, block, aligned + sum_space(&p));
  }
}

void wk_gemm_run(const wk_gemm *gemm, void *space) {
  wk_gemm_run_block(gemm, (wk_block){0, gemm->m, 0, gemm->n}, space);
}
