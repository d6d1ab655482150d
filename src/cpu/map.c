/* The strided loop behind copies and element-wise operators.

   Kernels see only packed arrays of their compute type. The two innermost dimensions are cut into tiles, and an
   operand that is strided, broadcast or of another dtype passes through a buffer that stays in the first-level cache.
   So each operator needs one loop per compute type, and every layout is vectorised. */
#include "core/chain.h"
#include "core/iterate.h"
#include "cpu/counts.h"
#include "cpu/cpu.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "cpu/short_rows.h"
#include "cpu/transpose.h"

enum { BUFFER_BYTES = 4096, UNBUFFERED_COLUMNS = 16384, SHORT_ROW = 16 };
enum { LINE = 64, TRANSPOSED_COLUMNS = 64, TRANSPOSED_ELEMENTS = 1024, SMALL_TILE = 128 };

WK_MAP(wk_literal, FLOAT, a)

typedef struct operand {
  char *data;
  int64_t size;               /* of an element */
  int64_t across, down;       /* strides within a row and between rows */
  int64_t steps[WK_MAX_DIMS]; /* bytes from a tile to the next, as the job walks them */
  wk_convert_loop *convert;   /* between its dtype and the buffer's */
  bool same_dtype;
} operand;

typedef struct map_job {
  wk_loop loop;
  int count; /* of operands; the first is the output */
  operand operands[WK_LOOP_OPERANDS];
  int64_t columns, rows;           /* of a whole tile */
  int64_t counts[WK_MAX_DIMS];     /* of tiles along each dimension, in the order that they are walked */
  int down;                        /* which of those the rows of a tile run along */
  int64_t input_size, output_size; /* of the buffers' elements */
  const wk_kernel *kernel;         /* NULL for a copy */
  wk_dtype dtype;
  wk_convert_loop *direct; /* a copy that needs no buffer */
  bool transposed;         /* an input runs down the tiles */
  double constants[WK_MAP_CONSTANTS];
} map_job;

/* A tile in one operand or buffer. Strides count elements. */
typedef struct patch {
  char *data;
  int64_t size, across, down;
} patch;

typedef struct extent {
  int64_t columns, rows;
} extent;

/* Inline, as passing patches through memory stalls for as long as a tile takes to convert. */
WK_INLINE void move(wk_convert_loop *convert, patch to, patch from, extent tile) {
  if (to.down == to.across * tile.columns && from.down == from.across * tile.columns) {
    convert(tile.rows * tile.columns, to.data, to.across, from.data, from.across);
  } else if (tile.columns < SHORT_ROW && tile.columns < tile.rows) {
    for (int64_t c = 0; c < tile.columns; c++)
      convert(tile.rows, to.data + c * to.across * to.size, to.down, from.data + c * from.across * from.size,
              from.down);
  } else {
    for (int64_t r = 0; r < tile.rows; r++)
      convert(tile.columns, to.data + r * to.down * to.size, to.across, from.data + r * from.down * from.size,
              from.across);
  }
}

static bool is_worth_transposing(patch to, patch from, extent tile) {
  return to.across == 1 && from.down == 1 && from.across > 1 && from.size <= WK_WIDEST_TRANSPOSED &&
         tile.rows >= WK_TRANSPOSED_SIDE && tile.columns >= WK_TRANSPOSED_SIDE &&
         tile.rows * tile.columns <= TRANSPOSED_ELEMENTS;
}

static bool has_short_rows(patch to, patch from, extent tile) {
  int64_t bytes = tile.columns * from.size;
  bool is_one_run = to.down == tile.columns && from.down == from.across * tile.columns;
  return tile.rows > 1 && to.across == 1 && from.across <= 1 && from.size <= WK_WIDEST_REPEATED && !is_one_run &&
         bytes >= WK_SHORTEST_ROW_BYTES && bytes < WK_SHORT_ROW_BYTES;
}

/* As `move`, with quicker ways for tiles that run downwards or have short rows. Those of another dtype are packed
   first, and then converted. */
WK_INLINE void rearrange(wk_convert_loop *convert, bool same_dtype, patch to, patch from, extent tile) {
  _Alignas(64) char room[TRANSPOSED_ELEMENTS * WK_WIDEST_TRANSPOSED];
  patch packed = same_dtype ? to : (patch){room, from.size, 1, tile.columns};
  bool fits = same_dtype || (to.down == tile.columns && tile.rows * tile.columns * from.size <= (int64_t)sizeof room);
  if (is_worth_transposing(to, from, tile)) {
    wk_cpu_transpose(
        &(wk_transposition){packed.data, from.data, packed.down, from.across, tile.rows, tile.columns, from.size});
  } else if (fits && has_short_rows(to, from, tile)) {
    wk_cpu_copy_short_rows(&(wk_short_rows){packed.data, from.data, packed.down * from.size, from.down * from.size,
                                            tile.rows, tile.columns * from.size, from.across ? 0 : from.size});
  } else {
    move(convert, to, from, tile);
    return;
  }
  if (!same_dtype) move(convert, to, packed, tile);
}

static patch patch_of(const operand *operand, char *data) {
  return (patch){data, operand->size, operand->across, operand->down};
}

static bool is_ready(const operand *operand, extent tile) {
  return operand->same_dtype && operand->across == 1 && (tile.rows == 1 || operand->down == tile.columns);
}

typedef struct buffer {
  _Alignas(64) char data[BUFFER_BYTES];
  const char *source; /* what it holds, so that a broadcast operand is fetched once */
  extent tile;
} buffer;

static const void *fetch(const map_job *job, const operand *input, char *data, buffer *into, extent tile) {
  if (is_ready(input, tile)) return data;
  if (into->source != data || into->tile.columns != tile.columns || into->tile.rows < tile.rows) {
    rearrange(input->convert, input->same_dtype, (patch){into->data, job->input_size, 1, tile.columns},
              patch_of(input, data), tile);
    into->source = data;
    into->tile = tile;
  }
  return into->data;
}

static wk_map_loop *loop_of(const wk_kernel *kernel, wk_dtype dtype) {
  return (*(const wk_map_loops *)kernel->cpu)[dtype][wk_cpu_isa];
}

/* Each stage runs over a piece that is small enough for all their results to stay in the first-level cache. */
__attribute__((noinline)) static void apply_chain(const wk_chain *chain, wk_dtype dtype, int64_t n, char *out,
                                                  const void *const *in) {
  enum { PIECE_BYTES = 1024 };
  _Alignas(64) char results[WK_CHAIN_STAGES][PIECE_BYTES];
  int64_t size = wk_dtypes[dtype].size, out_size = chain->kernel.yields_bool ? 1 : size, piece = PIECE_BYTES / size;
  for (int64_t first = 0; first < n; first += piece) {
    const void *values[WK_MAP_INPUTS + WK_CHAIN_STAGES];
    for (int k = 0; k < WK_MAP_INPUTS; k++) values[k] = (const char *)in[k] + first * size;
    for (int s = 0; s < chain->count; s++) {
      const wk_stage *stage = &chain->stages[s];
      const void *operands[WK_MAP_INPUTS];
      for (int k = 0; k < WK_MAP_INPUTS; k++) operands[k] = values[stage->operands[k]];
      values[WK_MAP_INPUTS + s] = results[s];
      if (stage->kernel == &wk_literal_kernel && first > 0) continue;
      loop_of(stage->kernel, dtype)(wk_least(piece, n - first),
                                    s + 1 < chain->count ? results[s] : out + first * out_size, operands,
                                    stage->constants);
    }
  }
}

static void apply(const map_job *job, int64_t n, void *out, const void *const *in) {
  if (!job->kernel->cpu)
    apply_chain((const wk_chain *)job->kernel, job->dtype, n, out, in);
  else
    loop_of(job->kernel, job->dtype)(n, out, in, job->constants);
}

static void run_tile(const map_job *job, char *const *data, buffer *buffers, extent tile) {
  const operand *output = &job->operands[0];
  if (job->direct) {
    const operand *input = &job->operands[1];
    rearrange(job->direct, input->same_dtype, patch_of(output, data[0]), patch_of(input, data[1]), tile);
    return;
  }
  const void *inputs[WK_MAP_INPUTS] = {buffers[1].data};
  for (int k = 1; k <= WK_MAP_INPUTS; k++)
    inputs[k - 1] = k < job->count ? fetch(job, &job->operands[k], data[k], &buffers[k], tile) : inputs[0];
  char *result = !job->kernel ? (char *)inputs[0] : is_ready(output, tile) ? data[0] : buffers[0].data;
  if (job->kernel) apply(job, tile.rows * tile.columns, result, inputs);
  if (result != data[0])
    rearrange(output->convert, output->same_dtype, patch_of(output, data[0]),
              (patch){result, job->output_size, 1, tile.columns}, tile);
}

/* A transposed tile is short pieces of more rows than the processor can follow by itself. */
static void prefetch_next_tile(const map_job *job, char *const *data) {
  for (int k = 0; k < job->count; k++) {
    const operand *each = &job->operands[k];
    int64_t bytes = job->columns * each->size;
    if (each->across != 1 || !each->down) continue;
    for (int64_t row = 0; row < job->rows; row++)
      for (int64_t at = bytes; at < 2 * bytes; at += LINE)
        __builtin_prefetch(data[k] + row * each->down * each->size + at + LINE - 1, 0, 2);
  }
}

static void run_tiles(void *context, int64_t first, int64_t end, int worker) {
  (void)worker;
  const map_job *job = context;
  const wk_loop *loop = &job->loop;
  buffer buffers[WK_LOOP_OPERANDS];
  for (int k = 0; k < WK_LOOP_OPERANDS; k++) buffers[k].source = NULL;
  char *data[WK_LOOP_OPERANDS] = {NULL};
  int64_t at[WK_MAX_DIMS] = {0}, rest = first;
  for (int k = 0; k < job->count; k++) data[k] = job->operands[k].data;
  for (int d = 0; rest > 0 && d < loop->ndim; rest /= job->counts[d++]) {
    at[d] = rest % job->counts[d];
    for (int k = 0; k < job->count; k++) data[k] += at[d] * job->operands[k].steps[d];
  }

  for (int64_t tile = first; tile < end; tile++) {
    if (job->transposed && !job->direct) prefetch_next_tile(job, data);
    run_tile(job, data, buffers,
             (extent){wk_least(job->columns, loop->sizes[0] - at[0] * job->columns),
                      wk_least(job->rows, loop->sizes[job->down] - at[job->down] * job->rows)});
    for (int d = 0; d < loop->ndim; d++) {
      int64_t moved = at[d] + 1 < job->counts[d] ? 1 : -at[d];
      at[d] += moved;
      for (int k = 0; k < job->count; k++) data[k] += moved * job->operands[k].steps[d];
      if (moved > 0) break;
    }
  }
}

static void swap(int64_t *a, int64_t *b) {
  int64_t was = *a;
  *a = *b;
  *b = was;
}

/* If an input runs along another dimension than the output, makes that the second, so that a tile is compact in both.
 */
static bool align_transposed(wk_loop *loop, int count) {
  for (int k = 1; k < count; k++)
    for (int d = 1; d < loop->ndim && loop->strides[k][0] >= SHORT_ROW; d++) {
      if (loop->strides[k][d] != 1) continue;
      swap(&loop->sizes[1], &loop->sizes[d]);
      for (int each = 0; each < count; each++) swap(&loop->strides[each][1], &loop->strides[each][d]);
      return true;
    }
  return false;
}

/* Where the two innermost dimensions are tiny, a tile's rows run along the longest of the others. */
static int choose_down(const wk_loop *loop) {
  int down = 1;
  for (int d = 2; d < loop->ndim && loop->sizes[0] * loop->sizes[1] < SMALL_TILE; d++)
    if (loop->sizes[d] > 2 * loop->sizes[down]) down = d;
  return down;
}

/* Returns how many tiles there are. */
static int64_t plan_walk(map_job *job) {
  const wk_loop *loop = &job->loop;
  int64_t tiles = 1;
  for (int d = 0; d < loop->ndim; d++) {
    int64_t span = d == 0 ? job->columns : d == job->down ? job->rows : 1;
    tiles *= job->counts[d] = span == 1 ? loop->sizes[d] : span == loop->sizes[d] ? 1 : wk_pieces(loop->sizes[d], span);
    for (int k = 0; k < job->count; k++) job->operands[k].steps[d] = span * loop->strides[k][d] * job->operands[k].size;
  }
  return tiles;
}

static void run_job(map_job *job, const wk_launch *launch, wk_dtype input_dtype, wk_dtype output_dtype) {
  wk_loop *loop = &job->loop;
  job->count = launch->inputs.count + 1;
  wk_loop_over(loop, launch->outputs.at[0], launch->inputs);
  bool transposed = job->transposed = align_transposed(loop, job->count), all_ready = true;
  if (loop->ndim == 1) loop->sizes[1] = 1;
  job->down = transposed ? 1 : choose_down(loop);
  for (int k = 0; k < job->count; k++) {
    const wk_tensor *tensor = k ? launch->inputs.at[k - 1] : launch->outputs.at[0];
    operand *each = &job->operands[k];
    each->data = wk_data(tensor);
    each->size = wk_element_size(tensor);
    each->across = loop->strides[k][0];
    each->down = loop->ndim > 1 ? loop->strides[k][job->down] : 0;
    each->convert = k ? wk_cpu_converter(input_dtype, tensor->dtype) : wk_cpu_converter(tensor->dtype, output_dtype);
    each->same_dtype = tensor->dtype == (k ? input_dtype : output_dtype);
    all_ready &= is_ready(each, (extent){loop->sizes[0], 1});
  }
  job->input_size = wk_dtypes[input_dtype].size;
  job->output_size = wk_dtypes[output_dtype].size;

  int64_t capacity = BUFFER_BYTES >> __builtin_ctzll((uint64_t)job->input_size);
  if (transposed) capacity = wk_least(capacity, TRANSPOSED_ELEMENTS);
  bool unbuffered = !transposed && (job->direct || (all_ready && loop->sizes[0] >= 4 * SHORT_ROW));
  job->columns = wk_least(loop->sizes[0], transposed ? TRANSPOSED_COLUMNS : unbuffered ? UNBUFFERED_COLUMNS : capacity);
  bool single_rows = loop->ndim == 1 || job->columns >= capacity || (unbuffered && !job->direct);
  job->rows = single_rows ? 1 : wk_least(loop->sizes[job->down], capacity / job->columns);
  int64_t tiles = plan_walk(job);
  /* A kernel with only double loops calls the C library, and is worth sharing out much sooner. */
  int64_t grain =
      launch->kernel && !(launch->kernel->dtypes & (1U << WK_FLOAT32 | 1U << WK_INT64)) ? WK_GRAIN / 16 : WK_GRAIN;
  wk_parallel(tiles, tiles == 1 ? 1 : grain / (job->rows * job->columns) + 1, run_tiles, job);
}

bool wk_cpu_copy(const wk_launch *launch) {
  const wk_tensor *to = launch->outputs.at[0], *from = launch->inputs.at[0];
  map_job job;
  job.kernel = NULL;
  job.direct = wk_cpu_converter(to->dtype, from->dtype);
  if (job.direct && to->contiguous && to->numel < WK_GRAIN &&
      (from->numel == 1 || (from->contiguous && from->numel == to->numel))) {
    job.direct(to->numel, wk_data(to), 1, wk_data(from), from->numel > 1);
    return true;
  }
  wk_dtype between = job.direct ? to->dtype : wk_dtypes[from->dtype].compute;
  run_job(&job, launch, between, between);
  return true;
}

/* Small packed operands and single values, which are most calls, skip the planning. */
static bool run_small(const map_job *job, const wk_launch *launch, wk_dtype input_dtype, wk_dtype output_dtype) {
  const wk_tensor *out = launch->outputs.at[0];
  if (!out->contiguous || out->dtype != output_dtype || out->numel > BUFFER_BYTES / wk_dtypes[WK_COMPLEX128].size)
    return false;
  _Alignas(64) char buffers[WK_MAP_INPUTS][BUFFER_BYTES];
  const void *inputs[WK_MAP_INPUTS] = {buffers[0], buffers[0], buffers[0], buffers[0]};
  for (int k = 0; k < launch->inputs.count; k++) {
    const wk_tensor *in = launch->inputs.at[k];
    if (!in->contiguous || (in->numel != out->numel && in->numel != 1)) {
      return false;
    } else if (in->numel == out->numel && in->dtype == input_dtype) {
      inputs[k] = wk_data(in);
    } else {
      wk_cpu_converter(input_dtype, in->dtype)(out->numel, buffers[k], 1, wk_data(in), in->numel > 1);
      inputs[k] = buffers[k];
    }
  }
  apply(job, out->numel, wk_data(out), inputs);
  return true;
}

/* The operands' own dtype if the kernel has a narrow loop for it (cpu/shortcuts.h), or else the compute type. */
static wk_dtype loop_dtype(const wk_launch *launch) {
  wk_dtype dtype = launch->outputs.at[0]->dtype;
  if (dtype == wk_dtypes[dtype].compute || !launch->kernel->cpu || !loop_of(launch->kernel, dtype))
    return launch->dtype;
  for (int k = 0; k < launch->inputs.count; k++)
    if (launch->inputs.at[k]->dtype != dtype) return launch->dtype;
  return dtype;
}

bool wk_cpu_map(const wk_launch *launch) {
  wk_dtype dtype = loop_dtype(launch);
  map_job job;
  job.kernel = launch->kernel;
  job.dtype = dtype;
  job.direct = NULL;
  for (int i = 0; i < WK_MAP_CONSTANTS; i++) job.constants[i] = 0;
  for (int i = 0; i < launch->reals.count && i < WK_MAP_CONSTANTS; i++) job.constants[i] = launch->reals.at[i];
  wk_dtype output_dtype = launch->kernel->yields_bool ? WK_BOOL : dtype;
  if (!run_small(&job, launch, dtype, output_dtype)) run_job(&job, launch, dtype, output_dtype);
  return true;
}
