/* cublasLtMatmul as plain loops over column-major matrices, with the checks that its documentation describes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { INVALID = 7, ATTRIBUTES = 9, WORKSPACE_BYTES = 1024 };
enum { A, B, C, D, MATRICES };

/* Any of the descriptors. */
typedef struct descriptor {
  int type, scale_type; /* an operation's type is the one that it computes in */
  int64_t rows, columns, lead;
  int64_t attributes[ATTRIBUTES];
} descriptor;

typedef struct product {
  descriptor operation, layouts[MATRICES];
  void *data[MATRICES];
  double alpha[2], beta[2];
} product;

static int handles[DEVICES];

static bool is_complex(int type) { return type == CUDA_C_32F || type == CUDA_C_64F; }

static real_type part_of(int type) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return type == CUDA_R_16F ? HALF : BRAIN_HALF;
  return type == CUDA_R_32F || type == CUDA_C_32F ? SINGLE : DOUBLE;
}

static int create(void **handle, descriptor initial) {
  descriptor *fresh = *handle = malloc(sizeof *fresh);
  if (fresh) *fresh = initial;
  return fresh ? 0 : CUBLAS_STATUS_ALLOC_FAILED;
}

static int destroy(void *handle) {
  free(handle);
  return 0;
}

/* `wide` is the descriptor's one attribute of eight bytes. The rest have four. */
static int set(descriptor *target, int attribute, const void *value, size_t size, int wide) {
  if (attribute >= ATTRIBUTES || size != (attribute == wide ? sizeof(int64_t) : sizeof(int32_t))) return INVALID;
  if (attribute == wide)
    memcpy(&target->attributes[attribute], value, size);
  else
    target->attributes[attribute] = *(const int32_t *)value;
  return 0;
}

const char *cublasLtGetStatusString(int status) { return status == INVALID ? "invalid value" : "not supported"; }

int cublasLtCreate(void **handle) {
  if (current_device() < 0) return INVALID;
  *handle = &handles[current_device()];
  return 0;
}

int cublasLtMatrixLayoutCreate(void **layout, int type, uint64_t rows, uint64_t columns, int64_t lead) {
  return create(
      layout, (descriptor){type, 0, (int64_t)rows, (int64_t)columns, lead, {[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1}});
}

int cublasLtMatrixLayoutSetAttribute(void *layout, int attribute, const void *value, size_t size) {
  return set(layout, attribute, value, size, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

int cublasLtMatmulDescCreate(void **operation, int compute_type, int scale_type) {
  return create(operation, (descriptor){compute_type, scale_type,
                                        .attributes = {[CUBLASLT_MATMUL_DESC_EPILOGUE] = CUBLASLT_EPILOGUE_DEFAULT}});
}

int cublasLtMatmulDescSetAttribute(void *operation, int attribute, const void *value, size_t size) {
  return set(operation, attribute, value, size, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

int cublasLtMatmulPreferenceCreate(void **preference) {
  descriptor initial = {0};
  for (int i = 0; i < MATRICES; i++) initial.attributes[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i] = 256;
  return create(preference, initial);
}

int cublasLtMatmulPreferenceSetAttribute(void *preference, int attribute, const void *value, size_t size) {
  return set(preference, attribute, value, size, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

int cublasLtMatrixLayoutDestroy(void *layout) { return destroy(layout); }
int cublasLtMatmulDescDestroy(void *operation) { return destroy(operation); }
int cublasLtMatmulPreferenceDestroy(void *preference) { return destroy(preference); }

static bool is_transposed(const product *p, int matrix) {
  return matrix <= B && p->operation.attributes[CUBLASLT_MATMUL_DESC_TRANSA + matrix] == CUBLAS_OP_T;
}

static int64_t rows_of(const product *p, int m) {
  return is_transposed(p, m) ? p->layouts[m].columns : p->layouts[m].rows;
}
static int64_t columns_of(const product *p, int m) {
  return is_transposed(p, m) ? p->layouts[m].rows : p->layouts[m].columns;
}
static int64_t batch_of(const product *p, int m) {
  return p->layouts[m].attributes[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
}

static int64_t index_of(const product *p, int matrix, int64_t batch, int64_t row, int64_t column) {
  const descriptor *layout = &p->layouts[matrix];
  return batch * layout->attributes[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] +
         (is_transposed(p, matrix) ? row * layout->lead + column : column * layout->lead + row);
}

static int gather(product *p, void *handle, void *operation, void *const layouts[MATRICES]) {
  if (current_device() < 0 || handle != &handles[current_device()]) return INVALID;
  p->operation = *(descriptor *)operation;
  for (int m = 0; m < MATRICES; m++) p->layouts[m] = *(descriptor *)layouts[m];
  for (int m = 0; m < MATRICES; m++)
    if (p->layouts[m].rows < 1 || p->layouts[m].columns < 1 || p->layouts[m].lead < p->layouts[m].rows ||
        batch_of(p, m) != batch_of(p, D))
      return INVALID;
  if (rows_of(p, A) != rows_of(p, D) || columns_of(p, A) != rows_of(p, B) || columns_of(p, B) != columns_of(p, D))
    return INVALID;

  int type = p->layouts[A].type, result = p->layouts[D].type;
  bool half = part_of(type) < SINGLE, wide = part_of(type) == DOUBLE;
  if (p->layouts[B].type != type || p->layouts[C].type != result ||
      (result != type && !(half && result == CUDA_R_32F)) || p->operation.scale_type != (half ? CUDA_R_32F : type) ||
      (p->operation.type == CUBLAS_COMPUTE_64F) != wide)
    return INVALID;
  bool fused = p->operation.attributes[CUBLASLT_MATMUL_DESC_EPILOGUE] != CUBLASLT_EPILOGUE_DEFAULT;
  bool lacking = (type == CUDA_R_16BF && current_device() == 1) || (fused && (is_complex(type) || batch_of(p, D) > 1));
  return lacking ? CUBLAS_STATUS_NOT_SUPPORTED : 0;
}

/* The algorithm counts on the alignments that it was promised. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a_layout, void *b_layout, void *c_layout,
                                   void *d_layout, void *preference, int wanted, wk_cublas_choice *choices,
                                   int *found) {
  product p;
  int status = wanted < 1 ? INVALID : gather(&p, handle, operation, (void *[]){a_layout, b_layout, c_layout, d_layout});
  *found = status == 0;
  if (status) return status;
  const int64_t *preferred = ((descriptor *)preference)->attributes;
  bool roomy = preferred[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES] >= WORKSPACE_BYTES;
  *choices = (wk_cublas_choice){.workspace_bytes = roomy && columns_of(&p, A) % 2 ? WORKSPACE_BYTES : 0};
  for (int m = 0; m < MATRICES; m++)
    choices->algorithm[m] = (uint64_t)preferred[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + m];
  choices->algorithm[MATRICES] = choices->workspace_bytes;
  return 0;
}

static const void *bias_of(const product *p) {
  const void *bias;
  memcpy((void *)&bias, &p->operation.attributes[CUBLASLT_MATMUL_DESC_BIAS_POINTER], sizeof bias);
  return bias;
}

static double finished(const product *p, double x, int64_t row) {
  int64_t epilogue = p->operation.attributes[CUBLASLT_MATMUL_DESC_EPILOGUE];
  if (epilogue & CUBLASLT_EPILOGUE_BIAS) x += get_real(bias_of(p), part_of(p->layouts[D].type), row);
  return epilogue & CUBLASLT_EPILOGUE_GELU ? x / 2 * (1 + tanh(sqrt(2 / acos(-1)) * (x + 0.044715 * x * x * x))) : x;
}

/* Part i of one number times part j of another goes to part i ^ j of their product. */
static void add_product(double *sum, int i, int j, double value) { sum[i ^ j] += i & j ? -value : value; }

static void make_element(const product *p, int64_t batch, int64_t row, int64_t column) {
  int parts = is_complex(p->layouts[A].type) ? 2 : 1;
  real_type in = part_of(p->layouts[A].type), out = part_of(p->layouts[D].type);
  int64_t a = index_of(p, A, batch, row, 0), a_step = index_of(p, A, 0, 0, 1), b = index_of(p, B, batch, 0, column),
          b_step = index_of(p, B, 0, 1, 0), c = index_of(p, C, batch, row, column), depth = columns_of(p, A);
  double sum[2] = {0}, result[2] = {0};
  for (int pair = 0; pair < parts * parts; pair++) {
    int i = pair / 2, j = pair % 2;
    double dot = 0;
    for (int64_t k = 0; k < depth; k++)
      dot += get_real(p->data[A], in, (a + k * a_step) * parts + i) *
             get_real(p->data[B], in, (b + k * b_step) * parts + j);
    add_product(sum, i, j, dot);
  }
  for (int pair = 0; pair < parts * parts; pair++) {
    int i = pair / 2, j = pair % 2;
    if (p->alpha[i] != 0) add_product(result, i, j, p->alpha[i] * sum[j]);
    if (p->beta[i] != 0) add_product(result, i, j, p->beta[i] * get_real(p->data[C], out, c * parts + j));
  }
  for (int i = 0; i < parts; i++)
    set_real(p->data[D], out, index_of(p, D, batch, row, column) * parts + i, finished(p, result[i], row));
}

static int multiply(void *payload) {
  const product *p = payload;
  for (int64_t batch = 0; batch < batch_of(p, D); batch++)
    for (int64_t column = 0; column < columns_of(p, D); column++)
      for (int64_t row = 0; row < rows_of(p, D); row++) make_element(p, batch, row, column);
  return 0;
}

int cublasLtMatmul(void *handle, void *operation, const void *alpha, const void *a, void *a_layout, const void *b,
                   void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,
                   const void *algorithm, void *workspace, size_t workspace_bytes, void *stream) {
  product p = {.data = {(void *)a, (void *)b, (void *)c, d}};
  const uint64_t *promised = algorithm;
  int status = gather(&p, handle, operation, (void *[]){a_layout, b_layout, c_layout, d_layout});
  if (status) return status;
  size_t size = 0;
  for (int m = 0; m < MATRICES; m++) {
    size = size_of(part_of(p.layouts[m].type)) << is_complex(p.layouts[m].type);
    int64_t last = index_of(&p, m, batch_of(&p, m) - 1, rows_of(&p, m) - 1, columns_of(&p, m) - 1);
    if ((uintptr_t)p.data[m] % promised[m] || !device_owns(current_device(), p.data[m], (size_t)(last + 1) * size))
      return INVALID;
  }
  if (p.operation.attributes[CUBLASLT_MATMUL_DESC_EPILOGUE] & CUBLASLT_EPILOGUE_BIAS &&
      !device_owns(current_device(), bias_of(&p), (size_t)rows_of(&p, D) * size))
    return INVALID;
  if (workspace_bytes < promised[MATRICES] || (workspace && !device_owns(current_device(), workspace, workspace_bytes)))
    return INVALID;
  for (int i = 0; i <= is_complex(p.operation.scale_type); i++) {
    p.alpha[i] = get_real(alpha, part_of(p.operation.scale_type), i);
    p.beta[i] = get_real(beta, part_of(p.operation.scale_type), i);
  }
  return enqueue(stream, multiply, &p, sizeof p) ? INVALID : 0;
}
