/* Triangular systems. They halve until a kernel takes them, which leaves nearly all the work to matmul. */
#include "ops/linalg/matrices.h"

WK_FAMILY(triangular_systems, "Triangular systems")

enum { MOST_ROWS = 32, TILE = 64 };

/* An item is a tile of the columns of out[0], which has a stride of 1 across them, and a lane keeps to one column.
   ints {upper, unit, tile, tiles} */
WK_KERNEL(substitute, VECTOR_FIELD, {
  const wk_array *left = &k->in[0], *right = &k->out[0];
  const int64_t rows_at = right->ndim - 2, n = right->sizes[rows_at], matrix = item / k->ints[3];
  const int64_t start = item % k->ints[3] * k->ints[2], rest = right->sizes[rows_at + 1] - start;
  const int64_t width = rest < k->ints[2] ? rest : k->ints[2], way = k->ints[0] ? -1 : 1, top = k->ints[0] ? n - 1 : 0;
  const int64_t down = way * left->strides[rows_at], across = way * left->strides[rows_at + 1];
  const int64_t step = way * right->strides[rows_at];
  const T *a = (const T *)left->data + wk_offset(left, rows_at, matrix) - top * (down + across);
  T *x = (T *)right->data + wk_offset(right, rows_at, matrix) + start - top * step;
  if (width < 8) {
    WK_EACH_LANE (c, width) {
      for (int64_t i = 0; i < n; i++) {
        T sum = x[i * step + c];
        for (int64_t j = 0; j < i; j++) sum = wk_less_product(sum, a[i * down + j * across], x[j * step + c]);
        x[i * step + c] = k->ints[1] ? sum : wk_quotient(sum, a[i * (down + across)]);
      }
    }
    return;
  }
  for (int64_t i = 0; i < n; i++) {
    T *row = x + i * step;
    for (int64_t j = 0; j < i; j++) {
      const T factor = a[i * down + j * across], *known = x + j * step;
      WK_EACH_VECTOR_LANE (c, width) row[c] = wk_less_product(row[c], factor, known[c]);
    }
    if (k->ints[1]) continue;
    const T pivot = a[i * (down + across)];
    WK_EACH_VECTOR_LANE (c, width) row[c] = wk_quotient(row[c], pivot);
  }
})

static wk_tensor *block_of(const wk_tensor *a, int64_t top, int64_t rows, int64_t left, int64_t columns) {
  return wk_window(wk_window(a, a->ndim - 2, top, rows), a->ndim - 1, left, columns);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves the rows. */
static bool solve_in_place(wk_tensor *a, wk_tensor *x, bool upper, bool unit) {
  if (!a || !x) return false;
  int64_t n = wk_size(x, -2), columns = wk_size(x, -1), tiles = wk_pieces(columns, TILE);
  if (n <= MOST_ROWS) {
    int64_t lanes = columns < TILE ? columns : TILE;
    return WK_RUN_ITEMS(substitute, .dtype = x->dtype, .outputs = WK_TENSORS(x),
                        .inputs = WK_TENSORS(wk_in_batch_of(x, a, 2)), .ints = WK_INTS(upper, unit, TILE, tiles),
                        .items = wk_matrix_count(x) * tiles, .lanes = lanes, .cost = n * n * (lanes / 8 + 2));
  }
  int64_t half = wk_pieces(n / 2, MOST_ROWS) * MOST_ROWS, others = n - half;
  int64_t first = upper ? others : 0, second = upper ? 0 : half;
  wk_scope scope = wk_scope_open();
  wk_tensor *known = wk_window(x, x->ndim - 2, first, half), *rest = wk_window(x, x->ndim - 2, second, others);
  bool solved = solve_in_place(block_of(a, first, half, first, half), known, upper, unit) &&
                WK_CALL_INPLACE(sub, rest, wk_matmul(block_of(a, second, others, first, half), known)) &&
                solve_in_place(block_of(a, second, others, second, others), rest, upper, unit);
  wk_scope_close(scope, NULL);
  return solved;
}

enum { MATRIX, RIGHT_SIDE, UPPER, LEFT, UNIT };

static wk_tensor *solve_triangular(wk_call *call) {
  wk_tensor *a = call->arg[MATRIX].tensor, *b = call->arg[RIGHT_SIDE].tensor;
  bool upper = call->arg[UPPER].integer, left = call->arg[LEFT].integer;
  if (!wk_check_square(a) || !wk_check_system(a, b, left)) return NULL;
  if (!left) {
    a = wk_mT(a);
    b = wk_mT(b);
  }
  wk_tensor *x = wk_assign(wk_new_solution(a, b), b);
  if (!x || (x->numel && !solve_in_place(a, x, upper == left, call->arg[UNIT].integer))) return NULL;
  return left ? x : wk_tensor_alias(wk_mT(x));
}

static wk_tensor *solve_triangular_back(wk_backward *b, int argument) {
  const wk_value *arg = b->arg;
  if (!b->memo[0])
    b->memo[0] =
        WK_CALL(solve_triangular, wk_mH(arg[MATRIX].tensor), b->grad[0], !arg[UPPER].integer, arg[LEFT], arg[UNIT]);
  if (argument == RIGHT_SIDE) return b->memo[0];
  wk_tensor *x = wk_mH(b->result[0]);
  wk_tensor *whole = wk_neg(arg[LEFT].integer ? wk_matmul(b->memo[0], x) : wk_matmul(x, b->memo[0]));
  return arg[UPPER].integer ? wk_triu(whole, arg[UNIT].integer) : wk_tril(whole, -arg[UNIT].integer);
}

WK_OPERATOR(solve_triangular, "Tensor A, Tensor B, *, bool upper, bool left=true, bool unitriangular=false",
            .names = "linalg.solve_triangular", .run = solve_triangular, .derivative = solve_triangular_back,
            .saves = "A result", .autocast = WK_FULL_ON_CPU,
            .doc = "The X of A X = B, or of X A = B if not left, reading one triangle of A.")
