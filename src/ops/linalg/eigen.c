#include "ops/linalg/matrices.h"

WK_FAMILY(eigen, "Eigenvalues and eigenvectors")

static const char DIVERGED[] = "The eigenvalues did not converge" WK_HINT "look for NaN or infinity in the matrix";

/* For what gives only the values: the vectors cost more, and just the gradient needs them. */
enum { VALUES_ONLY = 1 };

static wk_tensor *eigh(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  bool values_only = call->op->variant, upper = call->arg[1].integer % 2;
  if (!wk_check_square(a)) return NULL;
  if (values_only && call->records) return WK_CALL(eigh, a, call->arg[1]);
  wk_tensor *vectors = wk_copy_by_columns(upper ? wk_mH(a) : a), *info = wk_new_info(a);
  wk_tensor *values = wk_new_for_each(a, WK_INTS(wk_size(a, -1)), wk_real_dtype(a->dtype));
  if (a->numel && !(WK_RUN(WK_EIGH, .dtype = a->dtype, .outputs = WK_TENSORS(vectors, values, info),
                           .ints = WK_INTS(!values_only)) &&
                    wk_require_success(info, DIVERGED)))
    return NULL;
  return values_only ? values : wk_return(call, values, vectors);
}

/* The gradient is Hermitian, as the input is taken to be. */
static wk_tensor *eigh_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *vectors = b->result[1], *adjoint = wk_mH(vectors), *values_grad = wk_grad_or_zeros(b, 0);
  if (b->grad[1] == WK_NONE) return wk_matmul(wk_mul(vectors, wk_as_row(values_grad)), adjoint);
  wk_tensor *turn = wk_matmul(adjoint, b->grad[1]);
  turn = wk_mul(wk_mul(wk_sub(turn, wk_mH(turn)), 0.5), wk_inverse_gaps(b->result[0]));
  return wk_matmul(vectors, wk_matmul(wk_add(turn, wk_diagonal_matrices(values_grad)), adjoint));
}

#define HERMITIAN "Tensor A, {L|U|l|u} UPLO=L"
#define EIGENPAIRS " -> Tensor eigenvalues, Tensor eigenvectors"

WK_OPERATOR(eigh, HERMITIAN EIGENPAIRS, .names = "linalg.eigh", .run = eigh, .derivative = eigh_back, .saves = "result",
            .autocast = WK_FULL_ON_CPU,
            .doc = "Rising eigenvalues, and eigenvectors as columns, of Hermitian matrices given by one triangle.")
WK_OPERATOR(eigvalsh, HERMITIAN, .names = "linalg.eigvalsh", .run = eigh, .variant = VALUES_ONLY,
            .autocast = WK_FULL_ON_CPU, .doc = "Rising eigenvalues of Hermitian matrices given by one triangle.")

/* WK_EIG gives the vectors of a conjugate pair of values as two real columns: the parts of the first. An item is one
   eigenvalue, and its column if there are any. ints {n} */
WK_KERNEL(pair_up, FLOAT, {
  const int64_t n = k->ints[0], j = item % n;
  const T *parts = (const T *)k->in[0].data + (item - j) * 2;
  const T imaginary = parts[n + j];
  T *value = (T *)k->out[0].data + item * 2;
  value[0] = parts[j];
  value[1] = imaginary;
  if (!k->in[1].data) return;
  const int64_t partner = imaginary > 0 && j + 1 < n ? n : imaginary < 0 && j > 0 ? -n : 0;
  const T *own = (const T *)k->in[1].data + item * n;
  T *vector = (T *)k->out[1].data + item * n * 2;
  for (int64_t i = 0; i < n; i++) {
    vector[2 * i] = partner < 0 ? own[i + partner] : own[i];
    vector[2 * i + 1] = partner < 0 ? -own[i] : partner > 0 ? own[i + partner] : 0;
  }
})

static wk_tensor *eig(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  bool values_only = call->op->variant, is_real = wk_is_floating(a->dtype);
  if (!wk_check_square(a)) return NULL;
  if (values_only && call->records) return WK_CALL(eig, a);
  int64_t n = wk_size(a, -1);
  wk_tensor *values = wk_new_for_each(a, WK_INTS(n), wk_complex_dtype(a->dtype)), *info = wk_new_info(a);
  wk_tensor *vectors = values_only ? WK_NONE : wk_new_by_columns(a, n, n);
  wk_tensor *found = is_real ? wk_new_for_each(a, WK_INTS(2, n), a->dtype) : values;
  if (!values || !vectors) return NULL;
  if (a->numel &&
      !(WK_RUN(WK_EIG, .dtype = a->dtype, .outputs = WK_TENSORS(wk_copy_by_columns(a), found, vectors, info)) &&
        wk_require_success(info, DIVERGED)))
    return NULL;
  if (is_real) {
    wk_tensor *columns = vectors;
    if (!values_only) vectors = wk_tensor_new_like(columns, values->dtype, WK_PRESERVE_FORMAT);
    values = WK_RUN_ITEMS(pair_up, .dtype = a->dtype, .outputs = WK_TENSORS(values, vectors),
                          .inputs = WK_TENSORS(found, columns), .ints = WK_INTS(n), .items = values->numel, .cost = n);
  }
  return values_only ? values : wk_return(call, values, vectors);
}

static wk_tensor *eig_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *vectors = b->result[1], *adjoint = wk_mH(vectors), *middle = wk_diagonal_matrices(wk_grad_or_zeros(b, 0));
  if (b->grad[1] != WK_NONE) {
    /* The vectors keep unit length, so what would stretch them is taken out. */
    wk_tensor *turn = wk_matmul(adjoint, b->grad[1]);
    turn = wk_sub(turn, wk_matmul(adjoint, wk_mul(vectors, wk_as_row(WK_CALL(real, wk_diagonals(turn))))));
    middle = wk_add(middle, wk_mul(turn, wk_conj(wk_inverse_gaps(b->result[0]))));
  }
  wk_tensor *grad = WK_CALL(solve_matrices, adjoint, wk_matmul(middle, adjoint), true, false);
  return wk_is_complex(b->arg[0].tensor->dtype) ? grad : WK_CALL(real, grad);
}

WK_OPERATOR(eig, "Tensor A" EIGENPAIRS, .names = "linalg.eig", .run = eig, .derivative = eig_back, .saves = "result",
            .autocast = WK_FULL_ON_CPU,
            .doc = "Complex eigenvalues in no set order, and eigenvectors of unit length as columns.")
WK_OPERATOR(eigvals, "Tensor A", .names = "linalg.eigvals", .run = eig, .variant = VALUES_ONLY,
            .autocast = WK_FULL_ON_CPU, .doc = "Complex eigenvalues in no set order.")
