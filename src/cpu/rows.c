/* WK_SOFTMAX and WK_NORMALIZE_ROWS: several passes over a block of rows that stays in the cache. */
#include "core/scalar/fold.h"
#include "cpu/cpu.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "cpu/reductions.h"

enum { BLOCK_ELEMENTS = 2048, BLOCK_ROWS = 128, PIECE = 128, CACHED_BYTES = 1 << 20 };

typedef struct row_job row_job;

/* Computes `rows` rows, the first of which is row `first` of the whole. */
typedef void block_loop(const row_job *job, void *out, const void *in, int64_t first, int64_t rows);
#define BLOCK_PARAMETERS (const row_job *job, void *out_, const void *in_, WK_UNUSED int64_t first, int64_t rows)

struct row_job {
  block_loop *loop;
  const wk_tensor *in, *out;
  int64_t n, block;
  char *buffers; /* for halves: two blocks of floats for each worker */
  bool log, centre;
  bool is_far; /* too large for the nearer caches */
  double eps;
  const void *weight, *bias;
  void *mean, *rstd;
};

/* Asks for part of the next block, while arithmetic leaves the memory idle. */
WK_INLINE void fetch_piece(const void *in, const void *out, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) {
    __builtin_prefetch((const char *)in + at, 0, 2);
    __builtin_prefetch((const char *)out + at, 1, 2);
  }
}

/* A NaN needs no care here: it reaches the whole row through the sum. */
#define GREATER(x, y) ((x) > (y) ? (x) : (y))

/* Subtracting the row's maximum keeps exp finite. Taking exp of the whole block fills vectors however short a row is.
 */
#define DEFINE_SOFTMAX(name, dtype, Element, Result, Constant, define, list, ...)                                      \
  define(name##_##dtype, BLOCK_PARAMETERS, {                                                                           \
    typedef Element T;                                                                                                 \
    const int64_t n = job->n;                                                                                          \
    const T *in = in_;                                                                                                 \
    T *out = out_, tops[BLOCK_ROWS], sums[BLOCK_ROWS];                                                                 \
    for (int64_t r = 0; r < rows; r++) {                                                                               \
      T top;                                                                                                           \
      WK_FOLD_OVER(top, GREATER, i, n, in[r * n + i]);                                                                 \
      WK_EACH_VECTOR_LANE (i, n) out[r * n + i] = in[r * n + i] - top;                                                 \
      tops[r] = top;                                                                                                   \
    }                                                                                                                  \
    for (int64_t at = 0, all = rows * n; at < all; at += PIECE) {                                                      \
      const int64_t count = wk_least(PIECE, all - at);                                                                 \
      if (job->is_far) fetch_piece(in + all + at, out + all + at, PIECE * sizeof(T));                                  \
      WK_EACH_VECTOR_LANE (i, count) out[at + i] = wk_math_exp(out[at + i]);                                           \
    }                                                                                                                  \
    for (int64_t r = 0; r < rows; r++) {                                                                               \
      T sum;                                                                                                           \
      WK_SUM_OVER(sum, i, n, out[r * n + i]);                                                                          \
      sums[r] = sum;                                                                                                   \
    }                                                                                                                  \
    if (job->log)                                                                                                      \
      WK_EACH_VECTOR_LANE (r, rows) sums[r] = wk_math_log(sums[r]);                                                    \
    for (int64_t r = 0; r < rows; r++) {                                                                               \
      T top = tops[r], log_sum = sums[r], scale = 1 / sums[r];                                                         \
      if (job->log) {                                                                                                  \
        WK_EACH_VECTOR_LANE (i, n) out[r * n + i] = in[r * n + i] - top - log_sum;                                     \
      } else {                                                                                                         \
        WK_EACH_VECTOR_LANE (i, n) out[r * n + i] *= scale;                                                            \
      }                                                                                                                \
    }                                                                                                                  \
  })

#define DEFINE_NORMALIZE(name, dtype, Element, Result, Constant, define, list, ...)                                    \
  define(name##_##dtype, BLOCK_PARAMETERS, {                                                                           \
    typedef Element T;                                                                                                 \
    const int64_t n = job->n;                                                                                          \
    const T *in = in_, *weight = job->weight, *bias = job->bias;                                                       \
    T *out = out_, means[BLOCK_ROWS], rstds[BLOCK_ROWS];                                                               \
    for (int64_t r = 0; r < rows; r++) {                                                                               \
      T mean, rstd;                                                                                                    \
      WK_ROW_MOMENTS(mean, rstd, in + r * n, n, job->centre, job->eps);                                                \
      means[r] = mean;                                                                                                 \
      rstds[r] = rstd;                                                                                                 \
    }                                                                                                                  \
    if (job->mean) {                                                                                                   \
      memcpy((T *)job->mean + first, means, (size_t)rows * sizeof(T));                                                 \
      memcpy((T *)job->rstd + first, rstds, (size_t)rows * sizeof(T));                                                 \
    }                                                                                                                  \
    for (int64_t r = 0; r < rows; r++, in += n, out += n) {                                                            \
      const T mean = means[r], rstd = rstds[r];                                                                        \
      if (weight && bias) {                                                                                            \
        WK_EACH_VECTOR_LANE (i, n) out[i] = (in[i] - mean) * rstd * weight[i] + bias[i];                               \
      } else if (weight) {                                                                                             \
        WK_EACH_VECTOR_LANE (i, n) out[i] = (in[i] - mean) * rstd * weight[i];                                         \
      } else {                                                                                                         \
        WK_EACH_VECTOR_LANE (i, n) out[i] = (in[i] - mean) * rstd;                                                     \
        if (bias)                                                                                                      \
          WK_EACH_VECTOR_LANE (i, n) out[i] += bias[i];                                                                \
      }                                                                                                                \
    }                                                                                                                  \
  })

WK_MAP_FLOAT(DEFINE_SOFTMAX, softmax, 0)
WK_MAP_FLOAT(DEFINE_NORMALIZE, normalize, 0)

static block_loop *const softmax_loops[WK_DTYPE_COUNT][WK_ISA_COUNT] = {WK_MAP_FLOAT(WK_LIST_LOOP, softmax, 0)};
static block_loop *const normalize_loops[WK_DTYPE_COUNT][WK_ISA_COUNT] = {WK_MAP_FLOAT(WK_LIST_LOOP, normalize, 0)};

static void run_blocks(void *context, int64_t first, int64_t end, int worker) {
  const row_job *job = context;
  int64_t row_bytes = job->n * wk_element_size(job->in), block_size = job->block * job->n;
  for (int64_t row = first; row < end; row += job->block) {
    int64_t rows = wk_least(job->block, end - row);
    const char *in = (const char *)wk_data(job->in) + row * row_bytes;
    char *out = (char *)wk_data(job->out) + row * row_bytes;
    if (!job->buffers) {
      job->loop(job, out, in, row, rows);
      continue;
    }
    float *wide_in = (float *)job->buffers + 2 * block_size * worker, *wide_out = wide_in + block_size;
    wk_cpu_converter(WK_FLOAT32, job->in->dtype)(rows * job->n, wide_in, 1, in, 1);
    job->loop(job, wide_out, wide_in, row, rows);
    wk_cpu_converter(job->out->dtype, WK_FLOAT32)(rows * job->n, out, 1, wide_out, 1);
  }
}

static bool run_rows(row_job *job, const wk_launch *launch, block_loop *const loops[][WK_ISA_COUNT], int64_t grain) {
  job->in = launch->inputs.at[0];
  job->out = launch->outputs.at[0];
  job->loop = loops[wk_dtypes[job->in->dtype].compute][wk_cpu_isa];
  job->n = job->in->sizes[1];
  job->block = wk_least(wk_least(wk_pieces(BLOCK_ELEMENTS, job->n), BLOCK_ROWS), job->in->sizes[0]);
  if (wk_is_half(job->in->dtype)) {
    job->buffers = wk_scratch((size_t)(2 * job->block * job->n * wk_thread_count()), sizeof(float));
    if (!job->buffers) return false;
  }
  job->is_far = !job->buffers && job->in->numel * wk_element_size(job->in) > CACHED_BYTES;
  wk_parallel(job->in->sizes[0], wk_pieces(grain, job->n), run_blocks, job);
  return true;
}

bool wk_cpu_softmax(const wk_launch *launch) {
  row_job job = {.log = launch->ints.at[0]};
  return run_rows(&job, launch, softmax_loops, WK_GRAIN / 2);
}

/* Points *data at a parameter's values in the compute type, or at nothing if it is absent. */
static bool load_parameter(const void **data, const wk_tensor *parameter, wk_dtype dtype) {
  if (parameter == WK_NONE) return true;
  *data = wk_data(parameter);
  if (parameter->dtype == dtype) return true;
  void *converted = wk_scratch((size_t)parameter->numel, (size_t)wk_dtypes[dtype].size);
  if (converted) wk_cpu_converter(dtype, parameter->dtype)(parameter->numel, converted, 1, *data, 1);
  *data = converted;
  return converted;
}

bool wk_cpu_normalize_rows(const wk_launch *launch) {
  row_job job = {.centre = launch->ints.at[0], .eps = launch->reals.at[0]};
  if (launch->outputs.count > 1) {
    job.mean = wk_data(launch->outputs.at[1]);
    job.rstd = wk_data(launch->outputs.at[2]);
  }
  wk_dtype dtype = wk_dtypes[launch->inputs.at[0]->dtype].compute;
  return load_parameter(&job.weight, launch->inputs.at[1], dtype) &&
         load_parameter(&job.bias, launch->inputs.at[2], dtype) && run_rows(&job, launch, normalize_loops, WK_GRAIN);
}
