/* Cutting a tensor into views along a dimension. */
#include "ops/shape/shape.h"

WK_FAMILY(splitting, "Splitting")

enum { MOST_PIECES = 1 << 24 };

/* Piece i runs from bounds[i] up to bounds[i + 1], and is empty if that is no later. */
typedef struct cuts {
  int64_t dim;
  int count;
  int64_t *bounds;
  wk_tensor **pieces;
  bool drops_dim;
} cuts;

static bool start_cuts(cuts *c, int64_t dim, int64_t count) {
  if (count > MOST_PIECES)
    return wk_fail(WK_VALUE_ERROR, "%" PRId64 " pieces are more than the limit of %d", count, MOST_PIECES);
  *c = (cuts){.dim = dim, .count = (int)count};
  c->bounds = wk_scratch(count + 1, sizeof(int64_t));
  c->pieces = wk_scratch(count, sizeof(wk_tensor *));
  return c->bounds && c->pieces;
}

static wk_tensor *return_pieces(wk_call *call, const cuts *c) {
  wk_tensor *self = call->arg[0].tensor;
  if (self->ndim == 0) return wk_fail_tensor(self, WK_INDEX_ERROR, "A 0-dim tensor has no dimension to cut along");
  for (int i = 0; i < c->count; i++) {
    int64_t start = c->bounds[i], length = wk_clamped(c->bounds[i + 1] - start, 0, INT64_MAX);
    c->pieces[i] = c->drops_dim ? wk_select(self, c->dim, start) : wk_narrow(self, c->dim, start, length);
    if (!c->pieces[i]) return NULL;
  }
  return wk_return(call, ((wk_tensors){c->pieces, c->count}));
}

/* Every piece has `length` elements, but for a shorter last one. */
static wk_tensor *evenly(wk_call *call, int64_t dim, int64_t count, int64_t length, bool drops_dim) {
  cuts c;
  if (!start_cuts(&c, dim, count)) return NULL;
  c.drops_dim = drops_dim;
  for (int i = 0; i < count; i++) c.bounds[i] = i * length;
  c.bounds[count] = call->arg[0].tensor->sizes[dim];
  return return_pieces(call, &c);
}

#define PIECES " -> Tensors pieces"

static wk_tensor *unbind(wk_call *call) {
  int64_t dim = call->arg[1].integer;
  return evenly(call, dim, call->arg[0].tensor->sizes[dim], 1, true);
}
WK_OPERATOR(unbind, "Tensor self, dim dim=1" PIECES, .run = unbind,
            .doc = "A view of each position of a dimension, without that dimension.")

static wk_tensor *chunk(wk_call *call) {
  int64_t chunks = call->arg[1].integer, dim = call->arg[2].integer, size = call->arg[0].tensor->sizes[dim];
  if (!wk_check_at_least("chunks", chunks, 1)) return NULL;
  int64_t length = wk_pieces(size, chunks);
  return evenly(call, dim, size > 0 ? wk_pieces(size, length) : chunks, length, false);
}
WK_OPERATOR(chunk, "Tensor self, int chunks, dim dim=1" PIECES, .run = chunk,
            .doc = "At most `chunks` views of one length, but for a shorter last one.")

static wk_tensor *split(wk_call *call) {
  int64_t length = call->arg[1].integer, dim = call->arg[2].integer, size = call->arg[0].tensor->sizes[dim];
  if (!wk_check_at_least("split_size_or_sections", length, size > 0)) return NULL;
  return evenly(call, dim, size > 0 ? wk_pieces(size, length) : 1, length, false);
}

static wk_tensor *split_with_sizes(wk_call *call) {
  wk_ints lengths = call->arg[1].ints;
  int64_t dim = call->arg[2].integer, size = call->arg[0].tensor->sizes[dim];
  cuts c;
  if (!start_cuts(&c, dim, lengths.count)) return NULL;
  bool fits = true;
  for (int i = 0; fits && i < c.count; i++) {
    fits = lengths.at[i] >= 0 && lengths.at[i] <= size - c.bounds[i];
    c.bounds[i + 1] = c.bounds[i] + lengths.at[i];
  }
  if (!fits || c.bounds[c.count] != size)
    return wk_fail(WK_SHAPE_ERROR,
                   "Expected lengths of 0 or more that add up to the dimension's %" PRId64 " but got %s", size,
                   wk_ints_text(lengths));
  return return_pieces(call, &c);
}

WK_OPERATOR(split, "Tensor self, int split_size_or_sections, dim dim=1" PIECES, .run = split,
            .doc = "Views of the given length, but for a shorter last one.")
WK_OPERATOR(split_sections, "Tensor self, ints split_size_or_sections, dim dim=1" PIECES, .names = "split",
            .run = split_with_sizes, .doc = "Views of the given lengths.")
WK_OPERATOR(split_with_sizes, "Tensor self, ints split_sizes, dim dim=1" PIECES, .run = split_with_sizes,
            .doc = "Views of the given lengths.")

static wk_tensor *in_sections(wk_call *call, int64_t dim, int64_t sections) {
  int64_t size = call->arg[0].tensor->sizes[dim];
  cuts c;
  if (!wk_check_at_least("sections", sections, 1) || !start_cuts(&c, dim, sections)) return NULL;
  for (int i = 0; i < c.count; i++) c.bounds[i + 1] = c.bounds[i] + size / sections + (i < size % sections);
  return return_pieces(call, &c);
}

/* The first position of each piece after the first, counting from `base`. */
static wk_tensor *at_positions(wk_call *call, int64_t dim, wk_ints starts, int base) {
  int64_t size = call->arg[0].tensor->sizes[dim];
  cuts c;
  if (!start_cuts(&c, dim, (int64_t)starts.count + 1)) return NULL;
  for (int i = 0; i < starts.count; i++) {
    int64_t start = starts.at[i];
    if (base == 1 && start == 0)
      return wk_fail(WK_INDEX_ERROR, "Position 0 is out of range" WK_HINT "positions start at 1");
    c.bounds[i + 1] = wk_clamped(start < 0 ? start + size : start - base, 0, size);
  }
  c.bounds[c.count] = size;
  return return_pieces(call, &c);
}

static wk_tensor *tensor_split(wk_call *call) {
  int64_t dim = call->arg[2].integer;
  if (call->arg[1].type == WK_INT_VALUE) return in_sections(call, dim, call->arg[1].integer);
  if (call->arg[1].type != WK_TENSOR_VALUE) return at_positions(call, dim, call->arg[1].ints, 0);
  wk_tensor *given = call->arg[1].tensor;
  given = wk_check_dtype(given, WK_INT64) && wk_check_ndim(given, 0, 1) ? wk_to_host(given, WK_INT64) : NULL;
  if (!given) return NULL;
  const int64_t *values = wk_data(given);
  if (given->ndim == 0) return in_sections(call, dim, values[0]);
  return at_positions(call, dim, (wk_ints){values, (int)wk_clamped(given->numel, 0, MOST_PIECES)}, 1);
}
WK_OPERATOR(tensor_split_by_tensor, "Tensor self, Tensor tensor_indices_or_sections, dim dim=1" PIECES,
            .names = "tensor_split", .run = tensor_split, .flags = WK_ANY_DEVICE,
            .doc = "Views for a number of sections, or a vector of positions, held in a tensor.")
WK_OPERATOR(tensor_split, "Tensor self, int sections, dim dim=1" PIECES, .run = tensor_split,
            .doc = "That many views, whose lengths differ by at most one.")
WK_OPERATOR(tensor_split_indices, "Tensor self, positions indices, dim dim=1" PIECES, .names = "tensor_split",
            .run = tensor_split, .doc = "Views that start at 1 and at each of the given positions.")

/* The variant is the dimension. A vector is split horizontally along the only one that it has. */
static wk_tensor *split_along(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int dim = call->op->variant == 1 && self->ndim <= 1 ? 0 : call->op->variant;
  if (!wk_check_ndim(self, call->op->variant == 0 ? 2 : dim + 1, WK_MAX_DIMS)) return NULL;
  if (call->arg[1].type != WK_INT_VALUE) return at_positions(call, dim, call->arg[1].ints, 0);
  int64_t sections = call->arg[1].integer;
  if (sections > 0 && self->sizes[dim] % sections != 0)
    return wk_fail_parameter("sections", WK_SHAPE_ERROR,
                             "A size of %" PRId64 " does not divide into %" PRId64 " equal sections" WK_HINT
                             "tensor_split allows unequal ones",
                             self->sizes[dim], sections);
  return in_sections(call, dim, sections);
}

#define SPLIT_ALONG(name, dim, which)                                                                                  \
  WK_OPERATOR(name, "Tensor self, int sections" PIECES, .run = split_along, .variant = (dim),                          \
              .doc = "Equal sections of the " which " dimension.")                                                     \
  WK_OPERATOR(name##_indices, "Tensor self, positions indices" PIECES, .names = #name, .run = split_along,             \
              .variant = (dim), .doc = "Sections of the " which " dimension that start at 1 and at each position.")
SPLIT_ALONG(vsplit, 0, "first")
SPLIT_ALONG(hsplit, 1, "second or only")
SPLIT_ALONG(dsplit, 2, "third")
