/* x[key] and x[key] = values. Positions and ranges make a view, from which masks and index tensors then select. */
#include <string.h>

#include "ops/indexing/selection.h"

WK_FAMILY(subscript, "Subscripts")

typedef struct subscript {
  wk_tensor *view;
  int count; /* of masks and index tensors */
  wk_tensor *tensors[WK_MAX_DIMS];
  int dims[WK_MAX_DIMS]; /* the first of the view's dimensions that each is for */
} subscript;

static bool is_mask(const wk_tensor *tensor) { return tensor->dtype == WK_BOOL || tensor->dtype == WK_UINT8; }
static bool is_ellipsis(wk_value entry) { return entry.type == WK_STRING_VALUE && strcmp(entry.string, "...") == 0; }

static int dims_taken_by(wk_value entry) {
  if (entry.type == WK_TENSOR_VALUE && is_mask(entry.tensor)) return entry.tensor->ndim;
  return entry.type != WK_BOOL_VALUE && entry.type != WK_STRING_VALUE;
}

static bool read_whole(wk_value value, int64_t *whole) {
  *whole = value.integer;
  if (value.type == WK_INT_VALUE) return true;
  if (value.type == WK_REAL_VALUE)
    return wk_fail(WK_TYPE_ERROR, "Expected a whole number as a position but got %s", wk_number_text(value.real));
  return wk_fail(WK_TYPE_ERROR,
                 "Expected a whole number in a range" WK_HINT "give both ends: 1 is the first, and -1 the last");
}

/* From Lua's counting to C's. */
static bool read_position(wk_value value, int64_t *position) {
  if (!read_whole(value, position)) return false;
  if (*position == 0) return wk_fail(WK_INDEX_ERROR, "Position 0 is out of range" WK_HINT "positions start at 1");
  *position -= *position > 0;
  return true;
}

static wk_tensor *ranged(wk_tensor *view, int dim, wk_values range) {
  if (range.count == 0) return view;
  if (range.count == 1 || range.count > 3)
    return wk_fail(WK_VALUE_ERROR,
                   "Expected a range {first, last} or {first, last, step} but got a list of %d" WK_HINT
                   "a last of -1 runs to the end, and a list of positions must be an int64 tensor",
                   range.count);
  int64_t first, last, step = 1;
  if (!read_position(range.at[0], &first) || !read_position(range.at[1], &last)) return NULL;
  if (range.count == 3 && !read_whole(range.at[2], &step)) return NULL;
  return wk_slice(view, dim, first, last, step);
}

static bool add_tensor(subscript *s, wk_tensor *tensor, int *dim) {
  if (!is_mask(tensor) && !wk_is_integral(tensor->dtype))
    return wk_fail(WK_TYPE_ERROR,
                   "Expected a mask or a tensor of positions but got %s" WK_HINT "convert it with :long()",
                   wk_dtypes[tensor->dtype].name);
  if (tensor->device.type != WK_CPU && !wk_check_device(tensor, s->view->device)) return false;
  if (is_mask(tensor) && tensor->ndim == 0) {
    s->view = wk_unsqueeze(s->view, *dim);
    tensor = wk_unsqueeze(tensor, 0);
    if (!s->view || !tensor) return false;
  }
  wk_ints covered = {s->view->sizes + *dim, is_mask(tensor) ? tensor->ndim : 1};
  if (is_mask(tensor) && !wk_ints_equal(wk_shape(tensor), covered))
    return wk_fail(WK_SHAPE_ERROR, "A mask of shape %s does not match the sizes %s that it is for",
                   wk_shape_text(tensor), wk_ints_text(covered));
  s->tensors[s->count] = tensor;
  s->dims[s->count++] = *dim;
  *dim += covered.count;
  return true;
}

static bool apply_entry(subscript *s, wk_value entry, int *dim) {
  int64_t position;
  switch (entry.type) {
    case WK_INT_VALUE:
    case WK_REAL_VALUE: s->view = read_position(entry, &position) ? wk_select(s->view, *dim, position) : NULL; break;
    case WK_LIST_VALUE: s->view = ranged(s->view, (*dim)++, entry.list); break;
    /* PyTorch's x[True] adds a dimension, but here a boolean is nearly always what is left of x[x == 0]. */
    case WK_BOOL_VALUE:
      return wk_fail(WK_TYPE_ERROR,
                     "Expected a mask but got %s in a subscript" WK_HINT
                     "in Lua, == and ~= give one boolean; x:eq(y) and x:ne(y) give a mask",
                     entry.integer ? "true" : "false");
    case WK_TENSOR_VALUE: return add_tensor(s, entry.tensor, dim);
    default:
      return wk_fail(WK_TYPE_ERROR, "Expected a position, a range, {}, \"...\", a mask or a tensor of positions" WK_HINT
                                    "write {} for all of a dimension, and add one with unsqueeze");
  }
  return s->view;
}

static bool parse(subscript *s, wk_tensor *self, wk_values entries) {
  int64_t taken = 0, ellipses = 0;
  for (int i = 0; i < entries.count; i++) {
    taken += dims_taken_by(entries.at[i]);
    ellipses += is_ellipsis(entries.at[i]);
  }
  if (ellipses > 1) return wk_fail(WK_INDEX_ERROR, "A subscript may have only one \"...\"");
  if (taken > self->ndim)
    return wk_fail(WK_INDEX_ERROR,
                   "Too many entries, for %" PRId64 " dimensions, in a subscript of shape %s" WK_HINT "%s", taken,
                   wk_shape_text(self),
                   self->ndim ? "a range needs its own braces: x[{{first, last}}]" : "read its value with x:item()");
  s->view = self;
  s->count = 0;
  for (int i = 0, dim = 0; i < entries.count; i++) {
    if (is_ellipsis(entries.at[i]))
      dim += self->ndim - (int)taken;
    else if (!apply_entry(s, entries.at[i], &dim))
      return false;
  }
  return true;
}

/* Whether the view's dimensions that a mask covers can be read as one. */
static bool merges(const wk_tensor *view, int dim, const wk_tensor *mask) {
  wk_dims shape = wk_dims_of(wk_shape(view)), strides;
  wk_splice(&shape, dim, mask->ndim, WK_INTS(mask->numel));
  return wk_view_strides(view, wk_list(&shape), &strides);
}

/* Turns every tensor into int64 positions of one dimension, on the view's device. */
static bool resolve_masks(subscript *s) {
  subscript given = *s;
  s->count = 0;
  for (int i = 0, merged = 0; i < given.count; i++) {
    wk_tensor *tensor = given.tensors[i];
    int dim = given.dims[i] - merged;
    wk_tensors columns = {&tensor, 1};
    if (is_mask(tensor) && merges(s->view, dim, tensor)) {
      s->view = wk_flatten(s->view, dim, dim + tensor->ndim - 1);
      merged += tensor->ndim - 1;
      tensor = wk_nonzero_positions(tensor);
    } else if (is_mask(tensor)) {
      columns = WK_CALL_ALL(where_nonzero, tensor).at[0].tensors;
    }
    if (!s->view || columns.count == 0) return false;
    for (int c = 0; c < columns.count; c++) {
      s->dims[s->count] = dim + c;
      s->tensors[s->count] = wk_on_device(wk_cast(columns.at[c], WK_INT64), s->view->device);
      if (!s->tensors[s->count++]) return false;
    }
  }
  return true;
}

/* The selected shape goes where the index tensors were, or first if a range parts them. One with no dimensions counts
   as a plain position, which parts nothing. */
static int place_of(const subscript *s) {
  int place = -1;
  for (int i = 0; i < s->count; i++) {
    if (s->tensors[i]->ndim == 0) continue;
    if (place >= 0 && s->dims[i] - i != place) return 0;
    place = s->dims[i] - i;
  }
  return place < 0 ? s->dims[0] : place;
}

/* Brings the indexed dimensions together, from dims[0] on. */
static bool gather_dims(subscript *s) {
  if (!resolve_masks(s)) return false;
  int place = place_of(s);
  wk_dims from = {.count = s->count}, to = {.count = s->count};
  for (int i = 0; i < s->count; i++) {
    from.at[i] = s->dims[i];
    to.at[i] = s->dims[i] = place + i;
  }
  if (!wk_ints_equal(wk_list(&from), wk_list(&to))) s->view = wk_movedim(s->view, wk_list(&from), wk_list(&to));
  return s->view;
}

static wk_tensors positions_of(const subscript *s) { return (wk_tensors){s->tensors, s->count}; }

static wk_tensor *read_subscript(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  subscript s;
  if (!parse(&s, self, call->arg[1].list)) return NULL;
  if (s.count == 0) return s.view == self ? wk_view(self, wk_shape(self)) : s.view;
  return gather_dims(&s) ? wk_take_at(s.view, s.dims[0], positions_of(&s), true) : NULL;
}
WK_OPERATOR(index, "Tensor self, List entries", .names = "Tensor.index", .run = read_subscript,
            .doc = "What x[entries] selects, always as a tensor.")

/* Leading sizes of 1 are dropped, so that they need not be there in what is written to. */
static wk_tensor *trimmed(wk_tensor *values) {
  int first = 0;
  while (first < values->ndim && values->sizes[first] == 1) first++;
  return first ? wk_view(values, ((wk_ints){values->sizes + first, values->ndim - first})) : values;
}

/* Whether everything that one mask selects gets the same values. That needs no count of the true elements, and so also
   runs on meta and in a compiled function. */
static bool is_masked_fill(const subscript *s, const wk_tensor *values) {
  if (s->count != 1 || !is_mask(s->tensors[0])) return false;
  int first_after = s->dims[0] + s->tensors[0]->ndim;
  return wk_broadcasts_to(wk_shape(values), (wk_ints){s->view->sizes + first_after, s->view->ndim - first_after});
}

static bool fill_masked(const subscript *s, wk_tensor *values, bool adds) {
  wk_dims shape = wk_dims_of(wk_shape(s->tensors[0]));
  while (s->dims[0] + shape.count < s->view->ndim) shape.at[shape.count++] = 1;
  wk_tensor *mask = wk_on_device(wk_cast(s->tensors[0], WK_BOOL), s->view->device);
  mask = wk_view(mask, wk_list(&shape));
  if (values->ndim == 0 && !adds) return WK_CALL_INPLACE(masked_fill, s->view, mask, values);
  return wk_copy_(s->view, wk_where(mask, adds ? wk_add(s->view, values) : values, s->view));
}

/* A mask on meta has no count of true elements, and a write's result needs none: so let it have what fits the values.
 */
static bool stand_in_for_meta_mask(subscript *s, const wk_tensor *values) {
  wk_tensor *mask = s->tensors[0];
  if (s->count > 1 || !is_mask(mask) || mask->device.type != WK_META) return true;
  int dim = s->dims[0], selected = values->ndim - 1 - (s->view->ndim - dim - mask->ndim);
  int64_t count = wk_clamped(selected < 0 ? 1 : values->sizes[selected], 0, mask->numel);
  s->view = wk_flatten(s->view, dim, dim + mask->ndim - 1);
  s->tensors[0] = wk_tensor_new(WK_INTS(count), WK_INT64, mask->device);
  return s->view && s->tensors[0];
}

static wk_tensor *write_subscript(wk_tensor *self, wk_values entries, wk_tensor *values, bool adds) {
  subscript s;
  if (!self || !parse(&s, self, entries)) return NULL;
  values = trimmed(values);
  if (!values || (values->is_number && !wk_check_fill_value(values, self->dtype))) return NULL;
  if (s.count == 0) return (adds ? wk_add_(s.view, values) : wk_copy_(s.view, values)) ? self : NULL;
  values = wk_on_device(wk_cast(values, self->dtype), self->device);
  if (!values) return NULL;
  if (is_masked_fill(&s, values)) return fill_masked(&s, values, adds) ? self : NULL;
  if (!stand_in_for_meta_mask(&s, values) || !gather_dims(&s)) return NULL;
  return wk_put_at_(s.view, s.dims[0], positions_of(&s), true, values, adds) ? self : NULL;
}

static wk_tensor *index_assign(wk_call *call) {
  return write_subscript(call->arg[0].tensor, call->arg[1].list, call->arg[2].tensor, false);
}
WK_OPERATOR(index_assign, "Tensor self, List entries, Operand values", .names = "Tensor.index_assign",
            .run = index_assign, .flags = WK_INPLACE_ONLY | WK_ANY_DEVICE, .doc = "Does x[entries] = values.")

static wk_tensor *index_put(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *values = wk_storable(call->arg[2].tensor, self);
  wk_tensors indices = call->arg[1].tensors;
  wk_value *entries = values ? wk_scratch(indices.count, sizeof(wk_value)) : NULL;
  if (!entries) return NULL;
  for (int i = 0; i < indices.count; i++) entries[i] = wk_box_tensor(indices.at[i]);
  return write_subscript(call->destination == self ? self : wk_clone(self), (wk_values){entries, indices.count}, values,
                         call->arg[3].integer);
}
WK_OPERATOR(index_put, "Tensor self, Tensors indices, Operand values, bool accumulate=false", .run = index_put,
            .flags = WK_INPLACE | WK_ANY_DEVICE, .autocast = WK_WIDEST,
            .doc = "Stores or adds values where x[indices] selects.")

static wk_tensor *at(wk_call *call) {
  wk_tensor *view = call->arg[0].tensor;
  wk_ints positions = call->arg[1].ints;
  if (positions.count != view->ndim)
    return wk_fail(WK_INDEX_ERROR, "Expected a position in each dimension of shape %s but got %d", wk_shape_text(view),
                   positions.count);
  if (positions.count == 0) return wk_view(view, WK_NO_INTS);
  for (int i = 0; i < positions.count; i++) view = wk_select(view, 0, positions.at[i]);
  return view;
}
WK_OPERATOR(at, "Tensor self, positions... positions=None", .names = "Tensor.at", .run = at,
            .doc = "One element, as a 0-dim view.")
