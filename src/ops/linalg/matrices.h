/* What the operators on batches of matrices share. Each function passes NULL through. */
#ifndef WK_OPS_LINALG_MATRICES_H
#define WK_OPS_LINALG_MATRICES_H

#include "core/routines.h"
#include "core/scalar/field.h"
#include "cpu/kernel.h"
#include "ops/shape/shape.h"

/* The types of a kernel that is written in core/scalar/field.h's arithmetic. */
#define WK_ITEMS_FIELD(...) WK_ITEMS_FLOAT(__VA_ARGS__) WK_ITEMS_COMPLEX(__VA_ARGS__)
#define WK_ITEMS_VECTOR_FIELD(...) WK_ITEMS_VECTOR(__VA_ARGS__) WK_ITEMS_COMPLEX(__VA_ARGS__)

/* Up to this many rows and columns, one item of a kernel factors a matrix sooner than a library's call does. */
enum { WK_SMALL_MATRIX = 16 };

#define wk_mT(matrices) WK_CALL(mT, matrices)
#define wk_mH(matrices) WK_CALL(mH, matrices)
#define wk_diagonals(matrices) wk_diagonal(matrices, 0, -2, -1)
#define wk_diagonal_matrices(vectors) WK_CALL(diag_embed, vectors)
#define wk_as_row(vectors) wk_unsqueeze(vectors, -2)
#define wk_as_column(vectors) wk_unsqueeze(vectors, -1)
#define wk_first_rows(matrices, count) wk_narrow(matrices, -2, 0, count)
#define wk_first_columns(matrices, count) wk_narrow(matrices, -1, 0, count)

/* Each also asks for float32, float64 or a complex dtype. */
bool wk_check_matrices(const wk_tensor *a);
bool wk_check_square(const wk_tensor *a);
/* That a x = b, or x a = b if not `left`, makes sense for matrices a, and that their batches broadcast. */
bool wk_check_system(const wk_tensor *a, const wk_tensor *b, bool left);
/* That these are int32, with one for each element on a's diagonals. */
bool wk_check_pivots(const wk_tensor *pivots, const wk_tensor *a);
/* Whether b holds a vector for each of a's matrices, rather than a matrix. */
bool wk_holds_vectors(const wk_tensor *b, const wk_tensor *a);
/* Fails, by wk_require_all, unless each info is 0. */
bool wk_require_success(wk_tensor *info, const char *message);

static inline int64_t wk_shorter_side(const wk_tensor *a) {
  return wk_size(a, -2) < wk_size(a, -1) ? wk_size(a, -2) : wk_size(a, -1);
}
static inline int64_t wk_longer_side(const wk_tensor *a) {
  return wk_size(a, -2) + wk_size(a, -1) - wk_shorter_side(a);
}
static inline wk_ints wk_batch(const wk_tensor *a) { return (wk_ints){a->sizes, a->ndim - 2}; }
static inline int64_t wk_matrix_count(const wk_tensor *a) { return wk_product(wk_shape(a), 0, a->ndim - 2); }

/* Uninitialised and packed, with a part of shape `each`, of up to two dimensions, for each of a's matrices. */
wk_tensor *wk_new_for_each(const wk_tensor *a, wk_ints each, wk_dtype dtype);
/* The info of a routine: zeros if the matrices are empty, as it then does not run. */
wk_tensor *wk_new_info(const wk_tensor *a);
/* Uninitialised matrices, packed by columns, in a's batch and dtype. */
wk_tensor *wk_new_by_columns(const wk_tensor *a, int64_t rows, int64_t columns);
/* A copy for a routine to overwrite. It has no history. */
wk_tensor *wk_copy_by_columns(wk_tensor *a);
/* An uninitialised, packed tensor of b's matrices, in the batch that both broadcast to. */
wk_tensor *wk_new_solution(const wk_tensor *a, const wk_tensor *b);
/* A view, with no history, of a tensor whose last `kept` dimensions stay and whose others broadcast to like's batch. */
wk_tensor *wk_in_batch_of(const wk_tensor *like, const wk_tensor *tensor, int kept);
/* One identity matrix, in a's dtype and on its device. */
wk_tensor *wk_identity(const wk_tensor *a, int64_t rows, int64_t columns);
/* The Hermitian matrices that have the lower triangles of these. */
wk_tensor *wk_mirror_lower(wk_tensor *a);

/* 1 / (values[j] - values[i]) at [i, j], and 0 on the diagonal: the gradients of eigenvectors turn on these. */
wk_tensor *wk_inverse_gaps(wk_tensor *values);
/* A result's gradient, or zeros if it had none. */
static inline wk_tensor *wk_grad_or_zeros(const wk_backward *b, int result) {
  return b->grad[result] == WK_NONE ? wk_zeros_shaped(b->result[result]) : b->grad[result];
}

/* The x of a x = b, and of x a = b, where only a triangle of a is read. */
enum { WK_LOWER, WK_UPPER, WK_UNIT_DIAGONAL };
#define wk_solve_left(a, b, form) WK_CALL(solve_triangular, a, b, (form)&WK_UPPER, true, ((form)&WK_UNIT_DIAGONAL) != 0)
#define wk_solve_right(a, b, form)                                                                                     \
  WK_CALL(solve_triangular, a, b, (form)&WK_UPPER, false, ((form)&WK_UNIT_DIAGONAL) != 0)

#endif
