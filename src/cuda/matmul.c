/* Matrix products: brings the operands to strided batches, and hands them to cuBLASLt or to wick's own kernel. */
#include "cuda/cublas.h"

/* Counting from the end, and 0 where the tensor is broadcast. */
static int64_t stride_from_end(const wk_tensor *tensor, int place) {
  int d = tensor->ndim - place;
  return d >= 0 && tensor->sizes[d] > 1 ? tensor->strides[d] : 0;
}

/* Says whether one stride steps through all of out's batch, and each matrix lies as cuBLASLt wants. */
static bool describe(wk_cuda_matrices *m, const wk_tensor *tensor, const wk_tensor *out, int64_t rows,
                     int64_t columns) {
  *m = (wk_cuda_matrices){wk_data(tensor), 0, stride_from_end(tensor, 2), stride_from_end(tensor, 1)};
  int64_t count = 1;
  for (int place = 3; place <= out->ndim; place++) {
    int64_t size = wk_size(out, -place), stride = stride_from_end(tensor, place);
    if (size > 1 && count == 1) m->batch_stride = stride;
    if (size > 1 && stride != m->batch_stride * count) return false;
    count *= size;
  }
  if (columns == 1) m->column_stride = 1;
  if (rows == 1) m->row_stride = m->column_stride == 1 ? columns : 1;
  return (m->column_stride == 1 && m->row_stride >= columns) || (m->row_stride == 1 && m->column_stride >= rows);
}

/* Describes the operand, or else a packed copy: of its own matrices if that will do, and else of out's whole batch. */
static bool arrange(wk_gpu *gpu, wk_cuda_matrices *m, wk_tensor *tensor, const wk_tensor *out, int64_t rows,
                    int64_t columns) {
  if (describe(m, tensor, out, rows, columns)) return true;
  wk_dims shape = wk_dims_of(wk_shape(out));
  if (tensor->numel <= rows * columns && wk_product(wk_shape(tensor), 0, tensor->ndim - 2) == 1)
    for (int d = 0; d < shape.count; d++) shape.at[d] = 1;
  shape.at[shape.count - 2] = rows;
  shape.at[shape.count - 1] = columns;
  wk_tensor *packed = wk_cuda_assign(gpu, wk_tensor_new(wk_list(&shape), tensor->dtype, gpu->device), tensor);
  return packed && describe(m, packed, out, rows, columns);
}

static bool plan(wk_gpu *gpu, wk_cuda_product *p, wk_tensor *out, wk_tensor *a, wk_tensor *b) {
  p->m = wk_size(out, -2);
  p->n = wk_size(out, -1);
  p->k = wk_size(a, -1);
  p->batch = out->numel / (p->m * p->n);
  if (p->k == 0) {
    /* A sum of nothing is the same as a sum of one zero, which needs no special case further on. */
    p->k = 1;
    p->alpha = 0;
    a = b = wk_cuda_assign(gpu, wk_tensor_new(WK_INTS(1, 1), a->dtype, gpu->device), wk_number(0));
  }
  if (!a || !arrange(gpu, &p->a, a, out, p->m, p->k) || !arrange(gpu, &p->b, b, out, p->k, p->n)) return false;
  p->out = (wk_cuda_matrices){wk_data(out), p->m * p->n, p->n, 1};

  /* Many inputs against one weight are a single, taller product. */
  if (p->m == 1 && p->b.batch_stride == 0 && p->a.column_stride == 1 && p->a.batch_stride >= p->k)
    p->a.row_stride = p->a.batch_stride;
  if (p->b.batch_stride == 0 && p->a.column_stride == 1 && p->a.batch_stride == p->m * p->a.row_stride) {
    p->m *= p->batch;
    p->batch = 1;
  }
  return true;
}

static bool multiply(wk_gpu *gpu, const wk_cuda_product *p, wk_dtype dtype, wk_dtype out_dtype) {
  wk_cuda_outcome outcome =
      wk_is_inexact(dtype) ? wk_cublas_multiply(gpu, p, dtype, out_dtype, (wk_cublas_epilogue){0}) : WK_CUDA_DECLINED;
  if (outcome != WK_CUDA_DECLINED) return outcome == WK_CUDA_QUEUED;
  wk_cuda_variant variant = {.program = WK_CUDA_PLAIN_PRODUCT, .types = {wk_dtypes[dtype].compute, out_dtype, dtype}};
  int64_t blocks = wk_cuda_groups(p->batch * p->m * p->n, WK_CUDA_BLOCK);
  return wk_cuda_launch(gpu, &variant, (wk_cuda_grid){blocks, 1, WK_CUDA_BLOCK, 1}, p);
}

wk_tensor *wk_cuda_multiply(wk_gpu *gpu, wk_tensor *out, wk_tensor *a, wk_tensor *b, double alpha) {
  wk_cuda_product p = {.alpha = alpha};
  return out && a && b && plan(gpu, &p, out, a, b) && multiply(gpu, &p, a->dtype, out->dtype) ? out : NULL;
}

static bool is_bias(const wk_tensor *addend, const wk_tensor *out) {
  for (int place = 2; place <= addend->ndim; place++)
    if (stride_from_end(addend, place) != 0) return false;
  return stride_from_end(addend, 1) == 1 && !wk_may_overlap(addend, out);
}

bool wk_cuda_matmul(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *out = launch->outputs.at[0], *addend = launch->reals.at[1] == 0 ? WK_NONE : launch->inputs.at[2];
  wk_activation activation = (wk_activation)launch->ints.at[0];
  wk_dtype dtype = launch->dtype;
  wk_cuda_product p = {.alpha = launch->reals.at[0]};
  if (!plan(gpu, &p, out, launch->inputs.at[0], launch->inputs.at[1])) return false;

  wk_cublas_epilogue epilogue = {wk_cuda_data(addend), wk_cublas_fuses(activation) ? activation : WK_NO_ACTIVATION};
  bool fusable = addend == WK_NONE ? wk_cublas_fuses(activation) : launch->reals.at[1] == 1 && is_bias(addend, out);
  wk_cuda_outcome outcome = WK_CUDA_DECLINED;
  if (fusable && wk_dtypes[dtype].compute == WK_FLOAT32) outcome = wk_cublas_multiply(gpu, &p, dtype, dtype, epilogue);
  if (outcome == WK_CUDA_FAILED) return false;
  if (outcome == WK_CUDA_QUEUED && epilogue.activation == activation) return true;

  if (outcome == WK_CUDA_DECLINED) {
    if (addend != WK_NONE) p.beta = launch->reals.at[1];
    if (addend != WK_NONE && !wk_same_view(addend, out) && !wk_cuda_assign(gpu, out, addend)) return false;
    if (!multiply(gpu, &p, dtype, dtype)) return false;
  }
  return wk_cuda_finish(gpu, out, out, WK_NONE, WK_NONE, activation);
}
