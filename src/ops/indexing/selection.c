#include "ops/indexing/selection.h"

#include "core/scalar/places.h"
#include "cpu/pool.h"
#include "ops/pointwise.h"

WK_KERNEL(move_selected, BITS, {
  const wk_selected_tile t = wk_selected_tile_of(k, item);
  const int64_t size = k->ints[WK_POSITION_COUNT], to_jump = k->ints[WK_TO_JUMP], from_jump = k->ints[WK_FROM_JUMP];
  T *to = (T *)k->out[0].data + t.to.start;
  const T *from = (const T *)k->in[0].data + t.from.start;
  const int64_t *positions = (const int64_t *)k->in[1].data + t.positions.start;
  const bool whole_rows = t.positions.across == 0 && t.to.across == 1 && t.from.across <= 1;
  const bool plain_gather = t.positions.across == 1 && t.to.across == 1 && t.from.across == 0 && to_jump == 0;
  const bool plain_scatter = wk_is_plain_scatter(&t, to_jump);
  bool done = false;
  for (int64_t row = 0; row < t.rows; row++, to += t.to.down, from += t.from.down, positions += t.positions.down) {
    if (whole_rows) {
      const uint64_t ahead = row + 4 < t.rows ? (uint64_t)positions[4 * t.positions.down] - 1 : 0;
      if (ahead < (uint64_t)size) WK_PREFETCH(from + (int64_t)ahead * from_jump);
      const int64_t at = wk_selected_position(k, positions[0], size);
      if (at < 0) continue;
      if (t.from.across) {
        WK_COPY_LANES(to + at * to_jump, from + at * from_jump, t.columns);
      } else {
        const int64_t count = t.columns;
        const T value = from[at * from_jump];
        WK_EACH_VECTOR_LANE (i, count) to[at * to_jump + i] = value;
      }
      continue;
    }
    /* The row before had these same positions, and found them all in range. */
    if (done && t.positions.down == 0 && from_jump == 1) {
      const int64_t count = t.columns;
      WK_EACH_VECTOR_LANE (i, count) to[i] = from[positions[i] - 1];
      continue;
    }
    /* A first pass leaves positions that are negative or wrong to the general loop. */
    done = plain_gather;
    WK_EACH_LANE (i, plain_gather ? t.columns : 0) {
      const uint64_t at = (uint64_t)positions[i] - 1;
      if (at >= (uint64_t)size) {
        done = false;
        break;
      }
      to[i] = from[(int64_t)at * from_jump];
    }
    WK_EACH_LANE (i, plain_scatter ? t.columns : 0) {
      const int64_t at = wk_selected_position(k, positions[i], size);
      if (at >= 0) to[at] = from[i];
    }
    WK_EACH_LANE (i, done || plain_scatter ? 0 : t.columns) {
      const int64_t at = wk_selected_position(k, positions[i * t.positions.across], size);
      if (at >= 0) to[at * to_jump + i * t.to.across] = from[at * from_jump + i * t.from.across];
    }
  }
})

WK_KERNEL(add_to_selected, REAL, {
  const wk_selected_tile t = wk_selected_tile_of(k, item);
  const int64_t size = k->ints[WK_POSITION_COUNT], jump = k->ints[WK_TO_JUMP];
  T *to = (T *)k->out[0].data + t.to.start;
  const T *from = (const T *)k->in[0].data + t.from.start;
  const int64_t *positions = (const int64_t *)k->in[1].data + t.positions.start;
  for (int64_t row = 0; row < t.rows; row++, to += t.to.down, from += t.from.down, positions += t.positions.down) {
    if (t.positions.across == 0 && t.to.across == 1 && t.from.across == 1) {
      const int64_t at = wk_selected_position(k, positions[0], size), count = at < 0 ? 0 : t.columns;
      WK_EACH_VECTOR_LANE (i, count) wk_atomic_add(to + at * jump + i, from[i]);
      continue;
    }
    if (wk_is_plain_scatter(&t, jump)) {
      WK_EACH_LANE (i, t.columns) {
        const int64_t at = wk_selected_position(k, positions[i], size);
        if (at >= 0) wk_atomic_add(to + at, from[i]);
      }
      continue;
    }
    WK_EACH_LANE (i, t.columns) {
      const int64_t at = wk_selected_position(k, positions[i * t.positions.across], size);
      if (at >= 0) wk_atomic_add(to + at * jump + i * t.to.across, from[i * t.from.across]);
    }
  }
})

/* Moves the place x on by position y of a dimension of size a and stride b. */
WK_MAP(advance_place, INTEGER, x + (y < 0 ? y + a : y - 1) * b)

static bool shape_of(const wk_tensor *self, wk_selection selection, wk_dims *shape) {
  wk_tensors positions = selection.positions;
  wk_dims picked = wk_dims_of(wk_shape(positions.at[0]));
  for (int i = 1; i < positions.count; i++)
    if (!wk_broadcast_into(&picked, wk_shape(positions.at[i]), positions.at[i])) return false;
  if (selection.per_element || self->ndim == 0) {
    *shape = picked;
  } else {
    *shape = wk_dims_of(wk_shape(self));
    if (!wk_splice(shape, selection.dim, positions.count, wk_list(&picked))) return false;
  }
  for (int i = 0; i < positions.count; i++)
    if (self->sizes[selection.dim + i] == 0 && wk_product(wk_list(&picked), 0, picked.count) != 0)
      return wk_fail_tensor(positions.at[i], WK_INDEX_ERROR, "A dimension of size 0 has no positions to select");
  return true;
}

static bool require_positions(const wk_tensor *self, wk_selection selection) {
  for (int i = 0; i < selection.positions.count; i++)
    if (!wk_require_positions(selection.positions.at[i], self->sizes[selection.dim + i], selection.from_end))
      return false;
  return true;
}

/* The arrays of a walk: the indexed tensor, the one that is read or written in order, and the positions. */
enum { TABLE, PLAIN, POSITIONS, ARRAYS };

typedef struct walk {
  wk_tensor *positions;
  int64_t size, stride; /* what a position counts */
  wk_dims shape;
  int64_t strides[ARRAYS][WK_MAX_DIMS];
} walk;

/* The selection's positions as one tensor, of places in the stretch of memory that their dimensions span. */
static wk_tensor *places_of(const wk_tensor *table, wk_selection selection) {
  const int64_t *sizes = table->sizes + selection.dim, *strides = table->strides + selection.dim;
  wk_tensor *places = require_positions(table, selection) ? wk_integer(1) : NULL;
  for (int i = 0; i < selection.positions.count; i++)
    places = wk_map(&advance_place_kernel, WK_INT64, WK_INT64, WK_TENSORS(places, selection.positions.at[i]),
                    WK_REALS((double)sizes[i], (double)strides[i]), NULL);
  return places;
}

static bool find_positions(walk *w, const wk_tensor *table, wk_selection selection) {
  const int64_t *sizes = table->sizes + selection.dim, *strides = table->strides + selection.dim;
  if (selection.positions.count == 1) {
    w->positions = selection.positions.at[0];
    w->size = sizes[0];
    w->stride = strides[0];
    return true;
  }
  w->positions = places_of(table, selection);
  w->size = w->stride = 1;
  for (int i = 0; i < selection.positions.count; i++) w->size += (sizes[i] - 1) * strides[i];
  return w->positions;
}

/* The stride of a tensor whose dimensions are broadcast to those of the walk that come before `end`. */
static int64_t stride_within(const wk_tensor *tensor, int64_t end, int64_t d) {
  int64_t own = d - (end - tensor->ndim);
  return own < 0 || d >= end || tensor->sizes[own] == 1 ? 0 : tensor->strides[own];
}

/* Appends a dimension, or merges it into the last where every array allows. */
static void extend(walk *w, int64_t size, const int64_t strides[ARRAYS]) {
  int last = w->shape.count - 1;
  bool merges = last >= 0;
  for (int a = 0; merges && a < ARRAYS; a++) merges = w->strides[a][last] == strides[a] * size;
  if (!merges) w->shape.at[last = w->shape.count++] = 1;
  w->shape.at[last] *= size;
  for (int a = 0; a < ARRAYS; a++) w->strides[a][last] = strides[a];
}

static bool plan(walk *w, const wk_tensor *table, wk_selection selection, wk_ints shape, const wk_tensor *plain) {
  if (!find_positions(w, table, selection)) return false;
  int64_t end = selection.per_element ? shape.count : selection.dim + w->positions->ndim;
  w->shape.count = 0;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] == 1) continue;
    int64_t own = d < end ? d : d - shape.count + table->ndim;
    bool is_picked = selection.per_element ? d == selection.dim : d >= selection.dim && d < end;
    extend(w, shape.at[d],
           (int64_t[]){is_picked ? 0 : table->strides[own], stride_within(plain, shape.count, d),
                       stride_within(w->positions, end, d)});
  }
  for (; w->shape.count < 2; w->shape.count++) {
    for (int a = 0; a < ARRAYS; a++) {
      w->strides[a][1] = w->shape.count ? w->strides[a][0] : 0;
      w->strides[a][0] = 0;
    }
    w->shape.at[1] = w->shape.count ? w->shape.at[0] : 1;
    w->shape.at[0] = 1;
  }
  return true;
}

static wk_tensor *walked(const walk *w, const wk_tensor *tensor, int array) {
  return wk_restrided(tensor, wk_list(&w->shape), (wk_ints){w->strides[array], w->shape.count}, 0);
}

typedef struct tiling {
  int64_t rows, columns;
  bool tiles_meet; /* two may write to one place */
} tiling;

/* Where rows may write to the same places, the cpu gives one tile all of them, so that threads can still share the
 * columns. */
static tiling tiling_for(const walk *w, bool writes_table, wk_device device) {
  int last = w->shape.count - 1;
  int64_t rows = w->shape.at[last - 1], columns = w->shape.at[last];
  const int64_t *strides = w->strides[TABLE];
  tiling t = {wk_rows_per_item(rows, columns, device), wk_clamped(columns, 1, WK_STRETCH), false};
  if (!writes_table) return t;
  if (device.type == WK_CPU && strides[last - 1] == 0 && strides[last] != 0) {
    t.rows = rows;
    t.columns = wk_clamped(wk_pieces(wk_pieces(columns, wk_thread_count()), 64) * 64, 1, t.columns);
  }
  t.tiles_meet = (strides[last] == 0 && t.columns < columns) || (strides[last - 1] == 0 && t.rows < rows);
  for (int d = 0; d < last - 1; d++) t.tiles_meet = t.tiles_meet || strides[d] == 0;
  return t;
}

/* Runs the kernel over the selected elements of `table` and those of `plain`. `written` is TABLE or PLAIN. */
static bool run_walk(const wk_kernel *kernel, int written, wk_tensor *table, wk_selection selection, wk_ints shape,
                     wk_tensor *plain) {
  if (!table || !plain) return false;
  if (wk_product(shape, 0, shape.count) == 0) return true;
  walk w;
  if (!plan(&w, table, selection, shape, plain)) return false;
  tiling t = tiling_for(&w, written == TABLE, table->device);
  int planes = w.shape.count - 2;
  int64_t down = wk_pieces(w.shape.at[planes], t.rows), across = wk_pieces(w.shape.at[planes + 1], t.columns);
  wk_tensor *views[] = {walked(&w, table, TABLE), walked(&w, plain, PLAIN)};
  return wk_run_items((wk_launch){.kernel = kernel,
                                  .dtype = table->dtype,
                                  .outputs = WK_TENSORS(views[written]),
                                  .inputs = WK_TENSORS(views[!written], walked(&w, w.positions, POSITIONS)),
                                  .ints = WK_INTS(t.rows, t.columns, down, across, w.size, selection.from_end,
                                                  written == TABLE ? w.stride : 0, written == TABLE ? 0 : w.stride),
                                  .items = wk_product(wk_list(&w.shape), 0, planes) * down * across,
                                  .lanes = t.columns,
                                  .cost = t.rows * t.columns,
                                  .ordered = t.tiles_meet});
}

wk_tensor *wk_read_selected(const wk_call *call, wk_tensor *self, wk_selection selection) {
  wk_dims shape;
  if (!shape_of(self, selection, &shape) || (call->destination && !require_positions(self, selection))) return NULL;
  wk_tensor *result = wk_new_result(call, wk_list(&shape), self->dtype, self->device);
  /* Transposing the whole table is quicker than reading as much of it against the grain. */
  if (result && result->numel > self->numel / 2 && self->numel > WK_STRETCH && self->strides[self->ndim - 1] > 1)
    self = wk_packed(self);
  return run_walk(&move_selected_kernel, PLAIN, self, selection, wk_list(&shape), result) ? result : NULL;
}

static bool add_into(wk_tensor *table, wk_selection selection, wk_ints shape, wk_tensor *values) {
  if (!table || !values) return false;
  if (!wk_is_complex(table->dtype)) return run_walk(&add_to_selected_kernel, TABLE, table, selection, shape, values);
  return add_into(WK_CALL(real, table), selection, shape, WK_CALL(real, values)) &&
         add_into(WK_CALL(imag, table), selection, shape, WK_CALL(imag, values));
}

static wk_tensor *selected(wk_tensor *table, wk_selection selection, wk_ints shape) {
  wk_tensor *result = table ? wk_tensor_new(shape, table->dtype, table->device) : NULL;
  return run_walk(&move_selected_kernel, PLAIN, table, selection, shape, result) ? result : NULL;
}

/* What the selected elements become when the values are added to them. The additions meet in a table of the compute
   type that has a slot for each position, where equal positions share the first. */
static wk_tensor *sums_in_slots(wk_tensor *self, wk_selection selection, wk_ints shape, wk_tensor *values) {
  wk_tensor *places = places_of(self, selection);
  wk_tensor *slots = WK_CALL(searchsorted, WK_CALL(msort, wk_flatten(places)), places);
  wk_dims sizes = wk_dims_of(shape);
  if (!slots || !wk_splice(&sizes, selection.dim, selection.per_element ? 1 : slots->ndim, WK_INTS(slots->numel)))
    return NULL;
  wk_selection by_slot = {selection.dim, {&slots, 1}, .per_element = selection.per_element};
  wk_tensor *totals = wk_new_zeroed(wk_list(&sizes), wk_dtypes[self->dtype].compute, self->device);
  if (!totals || !add_into(totals, by_slot, shape, wk_cast(values, totals->dtype))) return NULL;
  wk_tensor *before = wk_cast(selected(self, selection, shape), totals->dtype);
  return wk_cast(wk_add(before, selected(totals, by_slot, shape)), self->dtype);
}

/* Whether sorting the positions costs less than widening all of self. */
static bool selects_few(const wk_tensor *self, wk_selection selection, wk_ints shape) {
  enum { COST_OF_A_SLOT = 64 };
  double count = (double)wk_product(shape, 0, shape.count);
  if (count == 0 || (selection.per_element && shape.count == 0)) return false;
  double slots = selection.per_element ? count * count / (double)shape.at[selection.dim] : count;
  return slots * COST_OF_A_SLOT < (double)self->numel;
}

wk_tensor *wk_write_selected(const wk_call *call, wk_tensor *self, wk_selection selection, wk_tensor *values,
                             bool adds) {
  wk_dims shape;
  if (!values || !shape_of(self, selection, &shape)) return NULL;
  if (!wk_broadcasts_to(wk_shape(values), wk_list(&shape)))
    return wk_fail_tensor(values, WK_SHAPE_ERROR, "Values of shape %s do not broadcast to the selected shape %s",
                          wk_shape_text(values), wk_ints_text(wk_list(&shape)));
  values = wk_on_device(values, self->device);
  wk_dtype sums = wk_is_complex(self->dtype) ? self->dtype : wk_dtypes[self->dtype].compute;
  if (adds && sums != self->dtype && call->destination == self && selects_few(self, selection, wk_list(&shape)))
    return wk_write_selected(call, self, selection, sums_in_slots(self, selection, wk_list(&shape), values), false);
  if (adds && sums != self->dtype) {
    wk_tensor *wide = wk_cast(self, sums);
    return add_into(wide, selection, wk_list(&shape), wk_cast(values, sums)) ? wk_cast(wide, self->dtype) : NULL;
  }
  if (call->destination && !require_positions(self, selection)) return NULL;
  wk_tensor *result = wk_result_from(call, self);
  if (adds) return add_into(result, selection, wk_list(&shape), values) ? result : NULL;
  return run_walk(&move_selected_kernel, TABLE, result, selection, wk_list(&shape), values) ? result : NULL;
}

wk_tensor *wk_storable(wk_tensor *values, const wk_tensor *self) {
  if (values->ndim > 0) return wk_check_dtype(values, self->dtype) ? values : NULL;
  return wk_check_fill_value(values, self->dtype) ? wk_cast(values, self->dtype) : NULL;
}
