/* Every way to pick from some vectors. */
#include "ops/indexing/selection.h"

WK_FAMILY(combinations, "Grids and combinations")

static bool make_grids(wk_tensors vectors, bool swaps_first_two, wk_tensors *grids) {
  if (vectors.count == 0) return wk_fail_parameter("tensors", WK_VALUE_ERROR, "Expected at least one tensor");
  if (!wk_check_rank(vectors.count)) return false;
  int swap = swaps_first_two && vectors.count > 1;
  wk_dims shape = {.count = vectors.count};
  for (int i = 0; i < vectors.count; i++) {
    wk_tensor *vector = vectors.at[i];
    if (!wk_check_ndim(vector, 0, 1) || !wk_check_dtype(vector, vectors.at[0]->dtype) ||
        !wk_check_device(vector, vectors.at[0]->device))
      return false;
    shape.at[i < 2 ? i ^ swap : i] = vector->numel;
  }
  wk_tensor **views = wk_scratch(vectors.count, sizeof(wk_tensor *));
  if (!views) return false;
  for (int i = 0; i < vectors.count; i++) {
    wk_dims upright = shape;
    for (int d = 0; d < shape.count; d++)
      if (d != (i < 2 ? i ^ swap : i)) upright.at[d] = 1;
    views[i] = wk_expand(wk_view(vectors.at[i], wk_list(&upright)), wk_list(&shape));
    if (!views[i]) return false;
  }
  *grids = (wk_tensors){views, vectors.count};
  return true;
}

static wk_tensor *meshgrid(wk_call *call) {
  wk_tensors grids;
  return make_grids(call->arg[0].tensors, call->arg[1].integer, &grids) ? wk_return(call, grids) : NULL;
}
WK_OPERATOR(meshgrid, "Tensors... tensors, *, {ij|xy} indexing=None -> Tensors grids", .run = meshgrid,
            .doc = "Each vector, expanded over a grid with a dimension for each. \"xy\" swaps the first two.")

static wk_tensor *cartesian_prod(wk_call *call) {
  wk_tensors vectors = call->arg[0].tensors, grids;
  for (int i = 0; i < vectors.count; i++)
    if (!wk_check_ndim(vectors.at[i], 1, 1)) return NULL;
  if (vectors.count == 1) return vectors.at[0];
  return make_grids(vectors, false, &grids) ? wk_flatten(wk_stack(grids, -1), 0, -2) : NULL;
}
WK_OPERATOR(cartesian_prod, "Tensors... tensors", .run = cartesian_prod,
            .doc = "A row for each way to take one element from every vector.")

/* The ways to choose r of n, or -1 if that overflows. */
static int64_t choose(int64_t n, int64_t r) {
  if (r > n) return 0;
  if (r > n - r) r = n - r;
  int64_t ways = 1;
  for (int64_t i = 1; i <= r; i++) {
    if (__builtin_mul_overflow(ways, n - r + i, &ways)) return -1;
    ways /= i;
  }
  return ways;
}

/* In each row the positions rise by at least `gap`. The next raises the last that has room, and resets those after. */
static void list_combinations(int64_t *row, int64_t count, int64_t n, int64_t r, int64_t gap) {
  for (int64_t j = 0; j < r; j++) row[j] = 1 + j * gap;
  for (int64_t i = 1; i < count; i++, row += r) {
    int64_t raised = r - 1, *next = row + r;
    while (row[raised] == n - (r - 1 - raised) * gap) raised--;
    for (int64_t j = 0; j < r; j++) next[j] = j < raised ? row[j] : row[raised] + 1 + (j - raised) * gap;
  }
}

static wk_tensor *combinations(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t r = call->arg[1].integer, repeats = call->arg[2].integer, pool = self->numel;
  if (!wk_check_ndim(self, 1, 1) || !wk_check_at_least("r", r, 0)) return NULL;
  if (r == 0) return wk_clone(wk_narrow(self, 0, 0, 0));
  int64_t count = repeats && __builtin_add_overflow(pool, r - 1, &pool) ? -1 : choose(pool, r);
  if (count < 0) return wk_fail_parameter("r", WK_VALUE_ERROR, "There are too many combinations to list");
  wk_tensor *positions = wk_tensor_new(WK_INTS(count, r), WK_INT64, self->device);
  if (positions && count > 0 && self->device.type != WK_META) {
    int64_t *rows = wk_scratch(positions->numel, sizeof(int64_t));
    if (!rows) return NULL;
    list_combinations(rows, count, self->numel, r, !repeats);
    positions = wk_from_host(rows, wk_shape(positions), WK_INT64, self->device);
  }
  return WK_CALL(take, self, positions);
}
WK_OPERATOR(combinations, "Tensor self, int r=2, bool with_replacement=false", .run = combinations,
            .doc = "A row for each way to choose r elements of a vector.")
