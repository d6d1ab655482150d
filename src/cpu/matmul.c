/* WK_MATMUL: brings every dtype to one that the kernels have, and shares the work among threads. */
#include <string.h>

#include "core/workspace.h"
#include "cpu/cpu.h"
#include "cpu/isa.h"
#include "cpu/pool.h"
#include "cpu/products.h"

enum { STACK_SPACE = 32 * 1024 + 64 };

typedef struct job {
  wk_gemm gemm; /* for the first of the batch */
  const wk_tensor *out, *a, *b, *addend;
  int64_t batches, row_parts, column_parts;
  char *space;
  int64_t space_bytes; /* for each worker */
} job;

/* Counting from the end, and 0 where the tensor is broadcast. */
static int64_t stride_at(const wk_tensor *tensor, int from_end) {
  int dim = tensor->ndim - from_end;
  return dim >= 0 && tensor->sizes[dim] > 1 ? tensor->strides[dim] : 0;
}

/* A lone column counts as having its elements adjacent, as does a lone row. */
static wk_matrix matrix_of(const wk_tensor *tensor, int64_t rows, int64_t columns) {
  return (wk_matrix){wk_data(tensor), rows == 1 && columns == 1 ? 1 : stride_at(tensor, 2),
                     columns == 1 ? 1 : stride_at(tensor, 1)};
}

static void advance(wk_matrix *matrix, const wk_tensor *tensor, int from_end, int64_t steps) {
  int64_t offset = steps * stride_at(tensor, from_end);
  if (offset) matrix->data = (const char *)matrix->data + offset * wk_element_size(tensor);
}

static void aim_at_batch(const job *j, wk_gemm *gemm, int64_t batch) {
  gemm->out = (char *)j->gemm.out +
              batch * gemm->m * gemm->n * (gemm->narrow ? gemm->narrow_size : wk_dtypes[gemm->dtype].size);
  gemm->a = j->gemm.a;
  gemm->b = j->gemm.b;
  gemm->addend = j->gemm.addend;
  for (int from_end = 3; batch > 0; from_end++) {
    int64_t size = j->out->sizes[j->out->ndim - from_end], steps = batch < size ? batch : batch % size;
    advance(&gemm->a, j->a, from_end, steps);
    advance(&gemm->b, j->b, from_end, steps);
    advance(&gemm->addend, j->addend, from_end, steps);
    batch = batch < size ? 0 : batch / size;
  }
}

/* Where the index'th of `parts` starts, at a multiple of `unit`. */
static int64_t boundary(int64_t count, int64_t unit, int64_t parts, int64_t index) {
  return index == parts ? count : wk_pieces(count, unit) * index / parts * unit;
}

static wk_block part_of(const job *j, int64_t part) {
  int64_t down = part / j->column_parts, across = part % j->column_parts, m = j->gemm.m, n = j->gemm.n;
  int64_t row = boundary(m, WK_GEMM_ROWS, j->row_parts, down);
  int64_t column = boundary(n, WK_GEMM_PANEL, j->column_parts, across);
  return (wk_block){row, boundary(m, WK_GEMM_ROWS, j->row_parts, down + 1) - row, column,
                    boundary(n, WK_GEMM_PANEL, j->column_parts, across + 1) - column};
}

static void multiply_parts(void *context, int64_t first, int64_t end, int worker) {
  const job *j = context;
  int64_t parts = j->row_parts * j->column_parts;
  wk_gemm gemm = j->gemm;
  gemm.context = &gemm.b;
  for (int64_t item = first; item < end; item++) {
    aim_at_batch(j, &gemm, parts == 1 ? item : item / parts);
    wk_block block = parts == 1 ? (wk_block){0, gemm.m, 0, gemm.n} : part_of(j, item % parts);
    wk_gemm_run_block(&gemm, block, j->space + worker * j->space_bytes);
  }
}

/* Fetching and packing an element of b takes about as long as multiplying it by this many rows. */
enum { PACKING_ROWS = 12 };
/* Threads that share a row of out prefetch each other's lines, which costs about as much as this many terms. */
enum { SEAM_TERMS = 4096 };
enum { LONG_PART = 256, FINEST = 4 };

/* Picks the grid whose largest part ends soonest. */
static void divide(job *j, int64_t parts) {
  const wk_gemm *gemm = &j->gemm;
  double best = 0;
  for (int64_t down = 1; down <= parts; down++) {
    int64_t across = parts / down, rows = wk_pieces(wk_pieces(gemm->m, WK_GEMM_ROWS), down) * WK_GEMM_ROWS;
    int64_t columns = wk_pieces(wk_pieces(gemm->n, WK_GEMM_PANEL), across) * WK_GEMM_PANEL;
    double cost = (double)(rows + PACKING_ROWS) * (double)((columns < gemm->n ? columns : gemm->n) + 1);
    if (across > 1) cost += (double)(rows * SEAM_TERMS) / (double)(gemm->k + 1);
    if (down > 1 && cost >= best) continue;
    best = cost;
    j->row_parts = down;
    j->column_parts = across;
  }
  /* Smaller parts let the other threads make up for a slow one, once they are too large for the seams to cost. */
  int64_t rows = gemm->m / j->row_parts, columns = gemm->n / j->column_parts;
  int64_t least = wk_most(rows >= LONG_PART ? LONG_PART : 8 * LONG_PART, 16 * SEAM_TERMS / (gemm->k + 1));
  int64_t finer = wk_most(1, wk_least(FINEST, columns / least));
  j->column_parts *= finer;
  j->row_parts *= wk_most(1, wk_least(FINEST / finer, rows / (4 * LONG_PART)));
}

static bool run_job(job *j) {
  const wk_gemm *gemm = &j->gemm;
  _Alignas(64) char stack[STACK_SPACE];
  double work = (double)(gemm->m + PACKING_ROWS) * (double)(gemm->n + 8) * (double)(gemm->k + 8);
  double shares = work * (double)j->batches / WK_PRODUCT_GRAIN;
  int64_t threads = shares < 2 ? 1 : wk_thread_count(), items = j->batches;
  if (threads > 1 && j->batches < 4 * threads && j->batches % threads != 0) {
    divide(j, shares < (double)threads ? (int64_t)shares : threads);
    items *= j->row_parts * j->column_parts;
  }
  j->space_bytes = wk_pieces(wk_gemm_space(gemm), 64) * 64;
  wk_scope scope = wk_scope_open();
  j->space = threads * j->space_bytes <= STACK_SPACE ? stack : wk_working_memory(threads * j->space_bytes);
  if (!j->space) return false;
  if (threads > 1)
    wk_parallel(items, (int64_t)(WK_PRODUCT_GRAIN / work) + 1, multiply_parts, j);
  else if (items > 1 || gemm->fill)
    multiply_parts(j, 0, items, 0);
  else
    wk_gemm_run(gemm, j->space);
  if (j->space != stack) wk_scope_close(scope, NULL);
  j->space = NULL;
  return true;
}

static bool copy(wk_tensor *to, wk_tensor *from) {
  return to && wk_cpu_copy(&(wk_launch){.outputs = WK_TENSORS(to), .inputs = WK_TENSORS(from)});
}

static wk_tensor *packed_as(wk_tensor *tensor, wk_dtype dtype) {
  wk_tensor *result = wk_tensor_new(wk_shape(tensor), dtype, tensor->device);
  return result && (result->numel == 0 || copy(result, tensor)) ? result : NULL;
}

/* A complex product is a real one of twice the depth and width, in which each element of b is [re im; -im re]. */
#define DEFINE_COMPLEX_FILL(name, T)                                                                                   \
  static void name(const void *context, wk_block block, void *to, int64_t stride) {                                    \
    const wk_matrix *b = context;                                                                                      \
    for (int64_t i = 0; i < block.rows; i += 2) {                                                                      \
      const T *from = (const T *)b->data + (block.row + i) * b->row_stride + block.column * b->column_stride;          \
      for (int64_t j = 0, at = i * stride; j < block.columns; j += 2, at += 2, from += 2 * b->column_stride) {         \
        ((T *)to)[at] = ((T *)to)[at + stride + 1] = from[0];                                                          \
        ((T *)to)[at + 1] = from[1];                                                                                   \
        ((T *)to)[at + stride] = -from[1];                                                                             \
      }                                                                                                                \
    }                                                                                                                  \
  }
DEFINE_COMPLEX_FILL(fill_complex64, float)
DEFINE_COMPLEX_FILL(fill_complex128, double)

/* a and the addend are packed. */
static void make_real(wk_gemm *gemm) {
  gemm->fill = gemm->dtype == WK_COMPLEX64 ? fill_complex64 : fill_complex128;
  gemm->dtype = wk_real_dtype(gemm->dtype);
  gemm->k *= 2;
  gemm->n *= 2;
  gemm->a.column_stride = gemm->addend.column_stride = 1;
  gemm->a.row_stride = gemm->k;
  gemm->out_stride = gemm->addend.row_stride = gemm->n;
}

WK_CLONED(fill_pairs, (const void *context, wk_block block, void *to, int64_t stride), {
  const wk_matrix *b = context;
  for (int64_t i = 0; i < block.rows; i++) {
    const uint16_t *even =
        (const uint16_t *)b->data + 2 * (block.row + i) * b->row_stride + block.column * b->column_stride;
    const uint16_t *odd = even + b->row_stride;
    uint32_t *row = (uint32_t *)to + i * stride;
    if (b->column_stride == 1) {
      WK_SIMD
      for (int64_t j = 0; j < block.columns; j++) row[j] = even[j] | (uint32_t)odd[j] << 16;
    } else {
      for (int64_t j = 0; j < block.columns; j++)
        row[j] = even[j * b->column_stride] | (uint32_t)odd[j * b->column_stride] << 16;
    }
  }
})

/* a is packed. A linear layer's weights are in pairs already. */
static void make_pairs(wk_gemm *gemm, const wk_tensor *b) {
  static wk_gemm_fill *const fill_pairs[] = WK_CLONES(fill_pairs);
  gemm->pairs = true;
  gemm->b_half = 0;
  gemm->a.row_stride = gemm->k /= 2;
  if (b->ndim == 2 && gemm->b.row_stride == 1 && gemm->b.column_stride % 2 == 0 && (uintptr_t)gemm->b.data % 4 == 0)
    gemm->b.column_stride /= 2;
  else
    gemm->fill = fill_pairs[wk_cpu_isa];
}

/* One column of out is also one row, which the kernels fill a vector at a time. */
static void turn_column_into_row(job *j) {
  wk_gemm *gemm = &j->gemm;
  wk_matrix a = gemm->a, b = gemm->b;
  gemm->a = (wk_matrix){b.data, 0, b.row_stride};
  gemm->b = (wk_matrix){a.data, a.column_stride, a.row_stride};
  gemm->addend.column_stride = gemm->addend.row_stride;
  gemm->out_stride = gemm->n = gemm->m;
  gemm->m = 1;
  const wk_tensor *left = j->a;
  j->a = j->b;
  j->b = left;
}

/* The tensors have the dtype to compute in, except that out may be narrower, and b may be of halves, or a and b both
   of bfloat16. */
static bool multiply(const wk_launch *launch, wk_tensor *out, wk_tensor *a, wk_tensor *b, wk_tensor *addend) {
  int64_t m = wk_size(out, -2), n = wk_size(out, -1), k = wk_size(a, -1);
  wk_dtype dtype = wk_is_complex(out->dtype) ? out->dtype : wk_dtypes[out->dtype].compute;
  job j = {.gemm = {.dtype = dtype,
                    .m = m,
                    .n = n,
                    .k = k,
                    .alpha = launch->reals.at[0],
                    .beta = launch->reals.at[1],
                    .a = matrix_of(a, m, k),
                    .b = matrix_of(b, k, n),
                    .addend = addend == WK_NONE ? (wk_matrix){0} : matrix_of(addend, m, n),
                    .out = wk_data(out),
                    .out_stride = n,
                    .narrow = dtype == out->dtype ? NULL : wk_cpu_converter(out->dtype, dtype),
                    .narrow_size = wk_element_size(out),
                    .activation = (wk_activation)launch->ints.at[0],
                    .b_half = wk_is_half(b->dtype) ? b->dtype : 0},
           .out = out,
           .a = a,
           .b = b,
           .addend = addend,
           .batches = out->ndim == 2 ? 1 : out->numel / (m * n),
           .row_parts = 1,
           .column_parts = 1};
  if (wk_is_complex(out->dtype))
    make_real(&j.gemm);
  else if (a->dtype == WK_BFLOAT16)
    make_pairs(&j.gemm, b);
  else if (n == 1 && m > 1 && !j.gemm.b_half)
    turn_column_into_row(&j);
  wk_storage *weights = j.b->storage;
  struct wk_packings *packings = j.b->ndim == 2 && !j.gemm.fill ? wk_borrow_packed(weights, &j.gemm) : NULL;
  bool done = run_job(&j);
  wk_return_packed(weights, packings);
  return done;
}

static bool multiply_complex(const wk_launch *launch, wk_tensor *out, wk_tensor *a, wk_tensor *b, wk_tensor *addend) {
  if (!a->contiguous) a = packed_as(a, a->dtype);
  if (!a || (addend != WK_NONE && !copy(out, addend))) return false;
  return multiply(launch, out, a, b, addend == WK_NONE ? addend : out);
}

/* With fewer rows, reading b is what takes the time, and with a shorter side, copying to make an odd depth even. */
enum { PAIRED_ROWS = 8, PADDED_SIDE = 48 };

/* A packed copy with one more slice, of zeros, along a dimension that counts from the end. */
static wk_tensor *padded(wk_tensor *tensor, int dim) {
  wk_dims shape = wk_dims_of(wk_shape(tensor));
  shape.at[shape.count + dim]++;
  wk_tensor *result = wk_tensor_new(wk_list(&shape), tensor->dtype, tensor->device);
  if (!result) return NULL;
  memset(wk_data(result), 0, (size_t)(result->numel * wk_element_size(result)));
  return copy(wk_tensor_over(result->storage, result->dtype, wk_shape(tensor), wk_strides(result), 0), tensor) ? result
                                                                                                               : NULL;
}

/* Weights in halves are left for the kernels to widen as they read them. */
static bool multiply_narrow(const wk_launch *launch, wk_tensor *out, wk_tensor *a, wk_tensor *b, wk_tensor *addend) {
  wk_dtype dtype = wk_dtypes[out->dtype].compute;
  bool odd = wk_size(a, -1) % 2;
  bool pays = odd ? wk_least(wk_size(a, -2), wk_least(wk_size(a, -1), wk_size(b, -1))) >= PADDED_SIDE
                  : wk_size(a, -2) >= PAIRED_ROWS;
  bool pairs = pays && a->dtype == WK_BFLOAT16 && wk_gemm_takes_pairs();
  if (pairs && odd)
    a = padded(a, -1);
  else if (!pairs || !a->contiguous || (uintptr_t)wk_data(a) % 4)
    a = packed_as(a, pairs ? a->dtype : dtype);
  b = pairs && odd ? padded(b, -2) : wk_is_half(b->dtype) ? b : packed_as(b, dtype);
  if (addend != WK_NONE) addend = packed_as(addend, dtype);
  return a && b && addend && multiply(launch, out, a, b, addend);
}

bool wk_cpu_matmul(const wk_launch *launch) {
  wk_tensor *out = launch->outputs.at[0], *const *in = launch->inputs.at;
  if (wk_is_complex(out->dtype)) return multiply_complex(launch, out, in[0], in[1], in[2]);
  if (wk_dtypes[out->dtype].compute != out->dtype) return multiply_narrow(launch, out, in[0], in[1], in[2]);
  return multiply(launch, out, in[0], in[1], in[2]);
}
