/* cuBLASLt's matrices are in column-major order, where wick's out[m, n] reads as its transpose. So it is asked for
   out' = b' a': its first operand is b, and a bias runs down its columns, as it wants. */
#include "cuda/cublas.h"

enum { WORKSPACE_BYTES = 32 << 20, BEST_ALIGNMENT = 256 };
enum { FIRST, SECOND, RESULT, MATRICES };

typedef struct matrix {
  int64_t type, rows, columns, lead, batch_stride, transposed, alignment;
} matrix;

/* All that the choice of an algorithm depends on. */
typedef struct problem {
  matrix matrices[MATRICES];
  int64_t device, batch, compute_type, scale_type, epilogue;
} problem;

_Static_assert(sizeof(problem) <= WK_CUDA_PROBLEM_BYTES && sizeof(wk_cublas_choice) <= WK_CUDA_CHOICE_BYTES,
               "choices can be remembered");

typedef struct descriptors {
  void *operation, *layouts[MATRICES];
} descriptors;

const int wk_cuda_data_types[WK_DTYPE_COUNT] = {
    [WK_FLOAT16] = CUDA_R_16F, [WK_BFLOAT16] = CUDA_R_16BF, [WK_FLOAT32] = CUDA_R_32F,
    [WK_FLOAT64] = CUDA_R_64F, [WK_COMPLEX64] = CUDA_C_32F, [WK_COMPLEX128] = CUDA_C_64F};

static int64_t alignment_of(uintptr_t address) { return (int64_t)1 << __builtin_ctzll(address | BEST_ALIGNMENT); }

/* The library's view of the transpose of a [rows, columns] matrix of wick's. */
static matrix matrix_of(const wk_cuda_matrices *m, wk_dtype dtype, int64_t rows, int64_t columns) {
  bool by_rows = m->column_stride == 1 && m->row_stride >= columns;
  return (matrix){.type = wk_cuda_data_types[dtype],
                  .rows = by_rows ? columns : rows,
                  .columns = by_rows ? rows : columns,
                  .lead = by_rows ? m->row_stride : m->column_stride,
                  .batch_stride = m->batch_stride,
                  .transposed = !by_rows,
                  .alignment = alignment_of((uintptr_t)m->data)};
}

static int epilogue_code(wk_cublas_epilogue epilogue) {
  int code =
      (epilogue.bias ? CUBLASLT_EPILOGUE_BIAS : 0) | (epilogue.activation == WK_GELU_TANH ? CUBLASLT_EPILOGUE_GELU : 0);
  return code ? code : CUBLASLT_EPILOGUE_DEFAULT;
}

static int compute_type(wk_dtype dtype) {
  if (wk_real_dtype(dtype) == WK_FLOAT64) return CUBLAS_COMPUTE_64F;
  return dtype == WK_FLOAT32 && wk_cuda_allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/* Sets an attribute unless an earlier call failed. The library insists on each attribute's own type. */
#define SET(status, setter, object, attribute, Type, value)                                                            \
  ((status) ? (status) : wk_nv.setter(object, attribute, &(Type){(Type)(value)}, sizeof(Type)))

static int describe_matrix(void **layout, const matrix *m, int64_t batch) {
  int status = wk_nv.cublasLtMatrixLayoutCreate(layout, (int)m->type, (uint64_t)m->rows, (uint64_t)m->columns, m->lead);
  if (batch == 1) return status;
  status = SET(status, cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, batch);
  return SET(status, cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
             m->batch_stride);
}

static int describe(descriptors *d, const problem *p, const void *bias) {
  static const int transposes[] = {[FIRST] = CUBLASLT_MATMUL_DESC_TRANSA, [SECOND] = CUBLASLT_MATMUL_DESC_TRANSB};
  int status = wk_nv.cublasLtMatmulDescCreate(&d->operation, (int)p->compute_type, (int)p->scale_type);
  for (int i = FIRST; i <= SECOND; i++)
    status = SET(status, cublasLtMatmulDescSetAttribute, d->operation, transposes[i], int32_t,
                 p->matrices[i].transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  status =
      SET(status, cublasLtMatmulDescSetAttribute, d->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, p->epilogue);
  if (bias)
    status =
        SET(status, cublasLtMatmulDescSetAttribute, d->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t, bias);
  for (int i = 0; !status && i < MATRICES; i++) status = describe_matrix(&d->layouts[i], &p->matrices[i], p->batch);
  return status;
}

static void discard(const descriptors *d) {
  if (d->operation) wk_nv.cublasLtMatmulDescDestroy(d->operation);
  for (int i = 0; i < MATRICES; i++)
    if (d->layouts[i]) wk_nv.cublasLtMatrixLayoutDestroy(d->layouts[i]);
}

static bool declines(int status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
}

/* Where there is no algorithm, the choice's own status says so. */
static int choose(void *handle, const descriptors *d, const problem *p, wk_cublas_choice *choice) {
  static const struct {
    int attribute, matrix;
  } alignments[] = {{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, FIRST},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, SECOND},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, RESULT},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, RESULT}};
  if (wk_cuda_recall(p, sizeof *p, choice, sizeof *choice)) return 0;
  void *preference = NULL;
  int found = 0, status = wk_nv.cublasLtMatmulPreferenceCreate(&preference);
  if (status) return status;
  status = SET(status, cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
               uint64_t, WORKSPACE_BYTES);
  for (size_t i = 0; i < sizeof alignments / sizeof *alignments; i++)
    status = SET(status, cublasLtMatmulPreferenceSetAttribute, preference, alignments[i].attribute, uint32_t,
                 p->matrices[alignments[i].matrix].alignment);
  if (!status)
    status =
        wk_nv.cublasLtMatmulAlgoGetHeuristic(handle, d->operation, d->layouts[FIRST], d->layouts[SECOND],
                                             d->layouts[RESULT], d->layouts[RESULT], preference, 1, choice, &found);
  wk_nv.cublasLtMatmulPreferenceDestroy(preference);
  if (status && !declines(status)) return status;
  if (status || !found) choice->status = CUBLAS_STATUS_NOT_SUPPORTED;
  wk_cuda_remember(p, sizeof *p, choice, sizeof *choice);
  return 0;
}

static void *handle_of(wk_gpu *gpu) {
  if (gpu->cublas || !wk_cuda_open(WK_CUBLASLT)) return gpu->cublas;
  pthread_mutex_lock(&gpu->lock);
  void *handle = gpu->cublas;
  if (!handle && wk_cuda_check(WK_CUBLASLT, wk_nv.cublasLtCreate(&handle), "start cuBLASLt")) gpu->cublas = handle;
  pthread_mutex_unlock(&gpu->lock);
  return gpu->cublas;
}

/* Alpha or beta, which the library reads as a real or a complex number of the scale type. */
typedef union scale {
  float single[2];
  _Alignas(16) double twice[2]; /* as cuDoubleComplex is */
} scale;

static scale scale_of(double value, const problem *p) {
  return p->compute_type == CUBLAS_COMPUTE_64F ? (scale){.twice = {value, 0}} : (scale){.single = {(float)value, 0}};
}

static wk_cuda_outcome run(wk_gpu *gpu, const descriptors *d, const problem *p, const wk_cuda_product *product) {
  wk_cublas_choice choice = {0};
  if (!wk_cuda_check(WK_CUBLASLT, choose(gpu->cublas, d, p, &choice), "plan a matrix product")) return WK_CUDA_FAILED;
  if (choice.status) return WK_CUDA_DECLINED;
  void *workspace = NULL, *out = product->out.data;
  if (choice.workspace_bytes && !(workspace = wk_cuda_workspace(gpu, (int64_t)choice.workspace_bytes)))
    return WK_CUDA_FAILED;
  scale alpha = scale_of(product->alpha, p), beta = scale_of(product->beta, p);
  int status =
      wk_nv.cublasLtMatmul(gpu->cublas, d->operation, &alpha, product->b.data, d->layouts[FIRST], product->a.data,
                           d->layouts[SECOND], &beta, out, d->layouts[RESULT], out, d->layouts[RESULT],
                           choice.algorithm, workspace, choice.workspace_bytes, wk_gpu_stream_handle(gpu));
  if (declines(status)) return WK_CUDA_DECLINED;
  return wk_cuda_check(WK_CUBLASLT, status, "multiply matrices") ? WK_CUDA_QUEUED : WK_CUDA_FAILED;
}

wk_cuda_outcome wk_cublas_multiply(wk_gpu *gpu, const wk_cuda_product *product, wk_dtype dtype, wk_dtype out_dtype,
                                   wk_cublas_epilogue epilogue) {
  if (!handle_of(gpu)) return WK_CUDA_FAILED;
  if (product->batch > INT32_MAX) return WK_CUDA_DECLINED;
  problem p = {.matrices = {[FIRST] = matrix_of(&product->b, dtype, product->k, product->n),
                            [SECOND] = matrix_of(&product->a, dtype, product->m, product->k),
                            [RESULT] = matrix_of(&product->out, out_dtype, product->m, product->n)},
               .device = gpu->device.index,
               .batch = product->batch,
               .compute_type = compute_type(dtype),
               .scale_type = wk_cuda_data_types[wk_is_half(dtype) ? WK_FLOAT32 : dtype],
               .epilogue = epilogue_code(epilogue)};
  p.matrices[RESULT].alignment = alignment_of((uintptr_t)product->out.data | (uintptr_t)epilogue.bias);

  descriptors d = {0};
  bool described = wk_cuda_check(WK_CUBLASLT, describe(&d, &p, epilogue.bias), "describe a matrix product");
  wk_cuda_outcome outcome = described ? run(gpu, &d, &p, product) : WK_CUDA_FAILED;
  discard(&d);
  return outcome;
}
