/* einsum: reads the equation, then contracts the operands a pair at a time, each pair by one matrix product. */
#include <string.h>

#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(einsum, "Einstein summation")

/* Labels count the dimensions under "..." first, then A to Z, then a to z: the order of an implicit result. */
enum { LETTERS = 26, FIRST_LETTER = WK_MAX_DIMS, LABEL_COUNT = FIRST_LETTER + 2 * LETTERS, MOST_OPERANDS = 256 };

typedef struct term {
  wk_tensor *tensor;
  wk_dims labels; /* one for each dimension */
} term;

typedef struct equation {
  term *terms;
  int count;
  wk_dims result;
  int64_t sizes[LABEL_COUNT];
  int uses[LABEL_COUNT]; /* by the terms and the result */
} equation;

#define FAIL(kind, ...) wk_fail_parameter("equation", kind, __VA_ARGS__)

static int label_of(char c) {
  if (c >= 'A' && c <= 'Z') return FIRST_LETTER + c - 'A';
  return c >= 'a' && c <= 'z' ? FIRST_LETTER + LETTERS + c - 'a' : -1;
}

static const char *label_text(int64_t label) {
  int letter = (int)label - FIRST_LETTER;
  return letter < 0 ? "..." : wk_text("%c", letter < LETTERS ? 'A' + letter : 'a' + letter - LETTERS);
}

static int place_of(const wk_dims *labels, int64_t label) {
  for (int i = 0; i < labels->count; i++)
    if (labels->at[i] == label) return i;
  return -1;
}

static void remove_at(wk_dims *list, int place) {
  list->count--;
  memmove(list->at + place, list->at + place + 1, (size_t)(list->count - place) * sizeof *list->at);
}

/* One comma's worth of the equation. */
typedef struct subscripts {
  wk_dims letters;
  int ellipsis; /* how many letters come before it, or -1 */
} subscripts;

static bool read_subscripts(const char **text, subscripts *s) {
  *s = (subscripts){.ellipsis = -1};
  for (; **text && **text != ',' && strncmp(*text, "->", 2) != 0; ++*text) {
    if (**text == ' ') continue;
    if (s->ellipsis < 0 && strncmp(*text, "...", 3) == 0) {
      s->ellipsis = s->letters.count;
      *text += 2;
    } else if (label_of(**text) < 0) {
      return FAIL(WK_VALUE_ERROR, "Expected letters and at most one \"...\" but got \"%.20s\"", *text);
    } else if (wk_check_rank(s->letters.count + 1)) {
      s->letters.at[s->letters.count++] = label_of(**text);
    } else {
      return false;
    }
  }
  return true;
}

/* The ellipsis stands for the last `covered` of its labels, as broadcasting aligns shapes at their ends. */
static bool spell_out(const subscripts *s, int covered, wk_dims *labels) {
  if (!wk_check_rank(s->letters.count + (s->ellipsis < 0 ? 0 : covered))) return false;
  labels->count = 0;
  for (int i = 0; i <= s->letters.count; i++) {
    for (int left = i == s->ellipsis ? covered : 0; left > 0; left--) labels->at[labels->count++] = FIRST_LETTER - left;
    if (i < s->letters.count) labels->at[labels->count++] = s->letters.at[i];
  }
  return true;
}

static bool read_term(const char **text, equation *e, int index) {
  term *t = &e->terms[index];
  subscripts s;
  if (!read_subscripts(text, &s)) return false;
  int covered = t->tensor->ndim - s.letters.count;
  if (covered < 0 || (covered > 0 && s.ellipsis < 0))
    return FAIL(WK_SHAPE_ERROR, "Operand %d has shape %s but %d subscripts", index + 1, wk_shape_text(t->tensor),
                s.letters.count);
  if (!spell_out(&s, covered, &t->labels)) return false;
  for (int d = 0; d < t->labels.count; d++) {
    int64_t label = t->labels.at[d], size = t->tensor->sizes[d], *known = &e->sizes[label];
    int64_t first = t->tensor->sizes[place_of(&t->labels, label)];
    if (e->uses[label]++ == 0 || *known == 1) *known = size;
    if (size != first || (size != 1 && size != *known))
      return FAIL(WK_SHAPE_ERROR, "Subscript %s has size %" PRId64 " in operand %d but %" PRId64 " before that",
                  label_text(label), size, index + 1, size != first ? first : *known);
  }
  return true;
}

static bool read_result(const char *text, equation *e) {
  int covered = 0;
  while (covered < FIRST_LETTER && e->uses[FIRST_LETTER - 1 - covered]) covered++;
  subscripts s = {.ellipsis = 0};
  if (*text) {
    text += strlen("->");
    if (!read_subscripts(&text, &s)) return false;
    if (*text) return FAIL(WK_VALUE_ERROR, "Expected the end of the equation but got \"%.20s\"", text);
  } else {
    for (int label = FIRST_LETTER; label < LABEL_COUNT; label++) {
      if (e->uses[label] != 1) continue;
      if (!wk_check_rank(s.letters.count + 1)) return false;
      s.letters.at[s.letters.count++] = label;
    }
  }
  if (!spell_out(&s, covered, &e->result)) return false;
  for (int d = 0; d < e->result.count; d++) {
    int64_t label = e->result.at[d];
    if (!e->uses[label]++) return FAIL(WK_VALUE_ERROR, "The result's subscript %s is in no operand", label_text(label));
    if (place_of(&e->result, label) < d)
      return FAIL(WK_VALUE_ERROR, "The result has subscript %s twice", label_text(label));
  }
  return true;
}

static bool read_equation(const char *text, equation *e) {
  int terms = 1;
  for (const char *c = text; *c && *c != '>' && terms <= MOST_OPERANDS; c++) terms += *c == ',';
  if (terms > MOST_OPERANDS) return FAIL(WK_VALUE_ERROR, "An equation may have at most %d operands", MOST_OPERANDS);
  if (terms != e->count) return FAIL(WK_VALUE_ERROR, "Expected %d operands but got %d", terms, e->count);
  for (int i = 0; i < e->count; i++) {
    text += i > 0;
    if (!read_term(&text, e, i)) return false;
  }
  return read_result(text, e);
}

/* Takes the diagonal of a repeated label, and drops a dimension that is only broadcast. */
static bool simplify(equation *e, term *t) {
  for (int d = t->labels.count - 1; d >= 0 && t->tensor; d--) {
    int64_t label = t->labels.at[d];
    int first = place_of(&t->labels, label);
    if (first < d)
      t->tensor = wk_movedim(wk_diagonal(t->tensor, 0, first, d), -1, first);
    else if (t->tensor->sizes[d] != e->sizes[label])
      t->tensor = wk_squeeze(t->tensor, d);
    else
      continue;
    remove_at(&t->labels, d);
    e->uses[label]--;
  }
  return t->tensor;
}

/* Sums over the labels that nothing else has. */
static bool sum_lonely(equation *e, term *t) {
  wk_dims dims = {.count = 0};
  for (int d = t->labels.count - 1; d >= 0; d--) {
    if (e->uses[t->labels.at[d]] > 1) continue;
    e->uses[t->labels.at[d]] = 0;
    dims.at[dims.count++] = d;
    remove_at(&t->labels, d);
  }
  if (dims.count) t->tensor = wk_sum(t->tensor, wk_list(&dims));
  return t->tensor;
}

/* What a label is to a pair of terms. */
enum { BATCH, LEFT, RIGHT, SUMMED, ROLES };

typedef struct pairing {
  wk_dims labels[ROLES];
  double sizes[ROLES];
} pairing;

static void pair_up(const equation *e, const term *a, const term *b, pairing *p) {
  for (int role = 0; role < ROLES; role++) {
    p->labels[role].count = 0;
    p->sizes[role] = 1;
  }
  for (int i = 0; i < a->labels.count + b->labels.count; i++) {
    bool from_a = i < a->labels.count;
    int64_t label = from_a ? a->labels.at[i] : b->labels.at[i - a->labels.count];
    bool shared = place_of(from_a ? &b->labels : &a->labels, label) >= 0;
    if (shared && !from_a) continue;
    int role = !from_a ? RIGHT : !shared ? LEFT : e->uses[label] > 2 ? BATCH : SUMMED;
    p->labels[role].at[p->labels[role].count++] = label;
    p->sizes[role] *= (double)e->sizes[label];
  }
}

static wk_tensor *in_order(const term *t, const wk_dims *labels) {
  wk_dims order = {.count = labels->count};
  bool moves = false;
  for (int d = 0; d < order.count; d++) {
    order.at[d] = place_of(&t->labels, labels->at[d]);
    moves |= order.at[d] != d;
  }
  return moves ? wk_permute(t->tensor, wk_list(&order)) : t->tensor;
}

static wk_tensor *with_shape(wk_tensor *tensor, const wk_dims *shape) {
  return !tensor || wk_ints_equal(wk_shape(tensor), wk_list(shape)) ? tensor : wk_reshape(tensor, wk_list(shape));
}

/* Lists the batch labels and then those of two more roles, with a shape in which each of the two is one dimension. */
static bool arrange(const equation *e, const pairing *p, int rows, int columns, wk_dims *labels, wk_dims *shape) {
  const int roles[] = {BATCH, rows, columns};
  int batches = p->labels[BATCH].count;
  if (!wk_check_rank(batches + p->labels[rows].count + p->labels[columns].count)) return false;
  labels->count = 0;
  *shape = (wk_dims){{1, 1, 1}, 3};
  for (int i = 0; i < 3; i++)
    for (int d = 0; d < p->labels[roles[i]].count; d++) {
      labels->at[labels->count] = p->labels[roles[i]].at[d];
      shape->at[i] *= e->sizes[labels->at[labels->count++]];
    }
  if (!batches) remove_at(shape, 0);
  return true;
}

static wk_tensor *as_matrices(const equation *e, const term *t, const pairing *p, int rows, int columns) {
  wk_dims labels, shape;
  return arrange(e, p, rows, columns, &labels, &shape) ? with_shape(in_order(t, &labels), &shape) : NULL;
}

/* Replaces a by its product with b. With nothing to sum, that is element-wise, and promotes. */
static bool contract(equation *e, term *a, const term *b) {
  pairing p;
  pair_up(e, a, b, &p);
  wk_tensor *left = as_matrices(e, a, &p, LEFT, SUMMED), *right = as_matrices(e, b, &p, SUMMED, RIGHT);
  wk_dims shape;
  if (!left || !right || !arrange(e, &p, LEFT, RIGHT, &a->labels, &shape)) return false;
  if (p.sizes[SUMMED] != 1 && !wk_check_dtype(b->tensor, left->dtype)) return false;
  wk_dtype dtype = wk_result_type(WK_TENSORS(a->tensor, b->tensor));
  wk_tensor *product =
      p.sizes[SUMMED] == 1 ? wk_mul(wk_cast(left, dtype), wk_cast(right, dtype)) : wk_matmul(left, right);
  for (shape.count = 0; shape.count < a->labels.count; shape.count++)
    shape.at[shape.count] = e->sizes[a->labels.at[shape.count]];
  for (int d = 0; d < p.labels[BATCH].count; d++) e->uses[p.labels[BATCH].at[d]]--;
  a->tensor = with_shape(product, &shape);
  return a->tensor;
}

/* Greedily, the pair whose product is smallest beside the two that it replaces. */
static bool contract_best_pair(equation *e) {
  int left = 0, right = 1;
  double best = 0;
  for (int i = 0; i < e->count && e->count > 2; i++)
    for (int j = i + 1; j < e->count; j++) {
      pairing p;
      pair_up(e, &e->terms[i], &e->terms[j], &p);
      double growth =
          p.sizes[BATCH] * (p.sizes[LEFT] * p.sizes[RIGHT] - p.sizes[SUMMED] * (p.sizes[LEFT] + p.sizes[RIGHT]));
      if (j > 1 && growth >= best) continue;
      best = growth;
      left = i;
      right = j;
    }
  if (!contract(e, &e->terms[left], &e->terms[right])) return false;
  e->terms[right] = e->terms[--e->count];
  return true;
}

static wk_tensor *einsum(wk_call *call) {
  wk_tensors operands = call->arg[1].tensors;
  equation e = {.terms = wk_scratch((size_t)operands.count, sizeof(term)), .count = operands.count};
  if (!e.terms) return NULL;
  for (int i = 0; i < e.count; i++) e.terms[i].tensor = operands.at[i];
  if (!read_equation(call->arg[0].string, &e)) return NULL;
  for (int i = 0; i < e.count; i++)
    if (!simplify(&e, &e.terms[i])) return NULL;
  for (int i = 0; i < e.count; i++) {
    wk_dtype dtype = e.terms[i].tensor->dtype;
    if (!sum_lonely(&e, &e.terms[i])) return NULL;
    if (e.count > 1 && !(e.terms[i].tensor = wk_cast(e.terms[i].tensor, dtype))) return NULL;
  }
  while (e.count > 1)
    if (!contract_best_pair(&e)) return NULL;
  wk_tensor *result = in_order(e.terms, &e.result);
  return result == operands.at[0] ? wk_view(result, wk_shape(result)) : result;
}

WK_OPERATOR(einsum, "string equation, Tensors... operands", .run = einsum, .autocast = WK_LOWERED,
            .doc = "Multiplies the operands and sums over the subscripts that the result lacks: \"bij,bjk->bik\".")
