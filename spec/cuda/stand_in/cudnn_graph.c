/* cuDNN's graph API: descriptors that take only their own attributes, and plans that run a graph a step at a time. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cudnn.h"

enum { DIMS = 4, MOST_ATTRIBUTES = 8, MOST_VALUES = 32, MOST_STEPS = 32, WORKSPACE_BYTES = 256, ALIGNMENT = 16 };
/* Of the three engines on offer, only the last can be used. */
enum { UNSUPPORTED, GREEDY, PLAIN, ENGINES };

typedef struct attribute {
  int name;
  int64_t count;
  union {
    bool flag;
    int code;
    int64_t integers[MOST_VALUES];
    void *pointers[MOST_VALUES];
  };
} attribute;

/* A destroyed one is only marked, so that a later use shows. */
typedef struct descriptor {
  int kind, engine, count;
  bool finalized, destroyed;
  attribute attributes[MOST_ATTRIBUTES];
  struct descriptor *previous;
} descriptor;

enum { PART = CUDNN_TYPE_BACKEND_DESCRIPTOR, ANY = 0 };
#define RULE(kind, name, ...)                                                                                          \
  { CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_ATTR_##kind##_##name, __VA_ARGS__ }
static const struct rule {
  int kind, name, type, count;
  bool required;
} rules[] = {
    RULE(TENSOR, DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, true),
    RULE(TENSOR, DIMENSIONS, CUDNN_TYPE_INT64, DIMS, true),
    RULE(TENSOR, STRIDES, CUDNN_TYPE_INT64, DIMS, true),
    RULE(TENSOR, UNIQUE_ID, CUDNN_TYPE_INT64, 1, true),
    RULE(TENSOR, BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, true),
    RULE(TENSOR, IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, false),
    RULE(TENSOR, IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, false),
    RULE(MATMUL, COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, true),
    RULE(OPERATION_MATMUL, ADESC, PART, 1, true),
    RULE(OPERATION_MATMUL, BDESC, PART, 1, true),
    RULE(OPERATION_MATMUL, CDESC, PART, 1, true),
    RULE(OPERATION_MATMUL, DESC, PART, 1, true),
    RULE(POINTWISE, MODE, CUDNN_TYPE_POINTWISE_MODE, 1, true),
    RULE(POINTWISE, MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, true),
    RULE(POINTWISE, AXIS, CUDNN_TYPE_INT64, 1, false),
    RULE(OPERATION_POINTWISE, PW_DESCRIPTOR, PART, 1, true),
    RULE(OPERATION_POINTWISE, XDESC, PART, 1, true),
    RULE(OPERATION_POINTWISE, BDESC, PART, 1, false),
    RULE(OPERATION_POINTWISE, TDESC, PART, 1, false),
    RULE(OPERATION_POINTWISE, YDESC, PART, 1, true),
    RULE(REDUCTION, OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, true),
    RULE(REDUCTION, COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, true),
    RULE(OPERATION_REDUCTION, XDESC, PART, 1, true),
    RULE(OPERATION_REDUCTION, YDESC, PART, 1, true),
    RULE(OPERATION_REDUCTION, DESC, PART, 1, true),
    RULE(OPERATIONGRAPH, OPS, PART, ANY, true),
    RULE(OPERATIONGRAPH, HANDLE, CUDNN_TYPE_HANDLE, 1, true),
    RULE(ENGINEHEUR, OPERATION_GRAPH, PART, 1, true),
    RULE(ENGINEHEUR, MODE, CUDNN_TYPE_HEUR_MODE, 1, true),
    RULE(EXECUTION_PLAN, ENGINE_CONFIG, PART, 1, true),
    RULE(VARIANT_PACK, UNIQUE_IDS, CUDNN_TYPE_INT64, ANY, true),
    RULE(VARIANT_PACK, DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ANY, true),
    RULE(VARIANT_PACK, WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, true),
};
enum { RULES = sizeof rules / sizeof *rules };

/* All zero if it was not set. */
static const attribute *get(const descriptor *d, int name) {
  static const attribute unset;
  for (int i = 0; i < d->count; i++)
    if (d->attributes[i].name == name) return &d->attributes[i];
  return &unset;
}

static descriptor *part_of(const descriptor *d, int name) { return get(d, name)->pointers[0]; }
static bool is_ready(const descriptor *d) { return d && d->finalized && !d->destroyed; }

bool is_told_to_fail(const char *function) {
  const char *name = getenv("STAND_IN_CUDNN_FAILS");
  return name && strcmp(name, function) == 0;
}

size_t cudnnGetVersion(void) { return (size_t)setting("STAND_IN_CUDNN_VERSION", 91900); }

int cudnnBackendCreateDescriptor(int kind, void **made) {
  static descriptor *latest;
  LOCKED;
  descriptor *fresh = is_told_to_fail(__func__) ? NULL : malloc(sizeof *fresh);
  if (!fresh) return BAD_PARAMETER;
  *fresh = (descriptor){kind, .previous = latest};
  *made = latest = fresh;
  return 0;
}

int cudnnBackendDestroyDescriptor(void *old) {
  ((descriptor *)old)->destroyed = true;
  return 0;
}

int cudnnBackendSetAttribute(void *target, int name, int type, int64_t count, const void *values) {
  descriptor *d = target;
  const struct rule *rule = rules;
  while (rule < rules + RULES && (rule->kind != d->kind || rule->name != name)) rule++;
  if (rule == rules + RULES || rule->type != type || (rule->count != ANY && rule->count != count) || count < 1 ||
      count > MOST_VALUES || d->finalized || get(d, name)->count)
    return BAD_PARAMETER;
  bool wide = type == PART || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  attribute *added = &d->attributes[d->count++];
  *added = (attribute){name, count, .integers = {0}};
  memcpy(added->integers, values, (size_t)count * (wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? sizeof(bool) : sizeof(int)));
  for (int i = 0; type == PART && i < count; i++)
    if (!is_ready(added->pointers[i])) return BAD_PARAMETER;
  return 0;
}

int cudnnBackendFinalize(void *target) {
  static int plans;
  descriptor *d = target;
  if (is_told_to_fail(__func__)) return BAD_PARAMETER;
  for (const struct rule *rule = rules; rule < rules + RULES; rule++)
    if (rule->kind == d->kind && rule->required && !get(d, rule->name)->count) return BAD_PARAMETER;
  if (d->kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !is_current(part_of(d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE)))
    return BAD_PARAMETER;
  if (d->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    d->engine = part_of(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->engine;
    if (d->engine == UNSUPPORTED || (d->engine == PLAIN && ++plans > setting("STAND_IN_CUDNN_PLANS", INT32_MAX)))
      return CUDNN_STATUS_NOT_SUPPORTED;
  }
  d->finalized = true;
  return 0;
}

int cudnnBackendGetAttribute(void *source, int name, int type, int64_t wanted, int64_t *count, void *values) {
  const descriptor *d = source;
  if (!is_ready(d) || wanted < 1 || is_told_to_fail(__func__)) return BAD_PARAMETER;
  if (d->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    *count = 1;
    *(int64_t *)values = d->engine == GREEDY ? (int64_t)1 << 40 : WORKSPACE_BYTES;
    return name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64 ? 0 : BAD_PARAMETER;
  }
  if (d->kind != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR || name != CUDNN_ATTR_ENGINEHEUR_RESULTS || type != PART)
    return BAD_PARAMETER;
  for (*count = 0; *count < wanted && *count < setting("STAND_IN_CUDNN_ENGINES", ENGINES); ++*count) {
    descriptor *engine = ((descriptor **)values)[*count];
    if (engine->kind != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) return BAD_PARAMETER;
    *engine = (descriptor){engine->kind, (int)*count, 1, .finalized = true, .previous = engine->previous};
    engine->attributes[0] = *get(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  }
  return 0;
}

typedef struct value {
  int type;
  int64_t sizes[DIMS], strides[DIMS], count;
  void *data; /* on the device, or NULL */
  float number, *elements;
  bool by_value;
} value;

/* Values go by their ids, and 0 is none. */
typedef struct step {
  int kind, mode, axis, out, in[3];
} step;

typedef struct job {
  const descriptor *captured_plan;
  int count;
  step steps[MOST_STEPS];
  value values[MOST_VALUES];
} job;

static void *address_of(const descriptor *pack, int64_t id) {
  const attribute *ids = get(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  for (int i = 0; i < ids->count; i++)
    if (ids->integers[i] == id) return get(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->pointers[i];
  return NULL;
}

static bool lies_well(const value *v) {
  int64_t span = 1, bytes = (int64_t)size_of(real_of(v->type));
  bool aligned = (uintptr_t)v->data % ALIGNMENT == 0;
  for (int d = 0; d < DIMS; d++) {
    span += (v->sizes[d] - 1) * v->strides[d];
    aligned &= v->strides[d] == 1 || v->strides[d] * bytes % ALIGNMENT == 0;
  }
  return aligned && device_owns(current_device(), v->data, (size_t)(span * bytes));
}

/* Gives the id of the operation's tensor, 0 if it has none, or -1 if the pack does not suit it. */
static int bind(job *j, const descriptor *operation, int name, const descriptor *pack) {
  const descriptor *tensor = part_of(operation, name);
  if (!tensor) return 0;
  int64_t id = get(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0];
  if (id < 1 || id >= MOST_VALUES) return -1;
  value *v = &j->values[id];
  *v = (value){get(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE)->code, .data = address_of(pack, id),
               .by_value = get(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)->flag};
  memcpy(v->sizes, get(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS)->integers, sizeof v->sizes);
  memcpy(v->strides, get(tensor, CUDNN_ATTR_TENSOR_STRIDES)->integers, sizeof v->strides);
  v->count = v->sizes[0] * v->sizes[1] * v->sizes[2] * v->sizes[3];
  if (get(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)->flag) return v->data ? -1 : (int)id;
  if (!v->by_value) return lies_well(v) ? (int)id : -1;
  if (!v->data || is_device_memory(v->data) || v->type != CUDNN_DATA_FLOAT || v->count != 1) return -1;
  v->number = *(float *)v->data;
  return (int)id;
}

static step step_of(job *j, const descriptor *operation, const descriptor *pack) {
#define BIND(name) bind(j, operation, CUDNN_ATTR_OPERATION_##name, pack)
  if (operation->kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return (step){operation->kind, .out = BIND(MATMUL_CDESC), {BIND(MATMUL_ADESC), BIND(MATMUL_BDESC)}};
  if (operation->kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
    return (step){operation->kind,
                  get(part_of(operation, CUDNN_ATTR_OPERATION_REDUCTION_DESC), CUDNN_ATTR_REDUCTION_OPERATOR)->code,
                  .out = BIND(REDUCTION_YDESC),
                  {BIND(REDUCTION_XDESC)}};
  const descriptor *settings = part_of(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  return (step){operation->kind,
                get(settings, CUDNN_ATTR_POINTWISE_MODE)->code,
                (int)get(settings, CUDNN_ATTR_POINTWISE_AXIS)->integers[0],
                BIND(POINTWISE_YDESC),
                {BIND(POINTWISE_XDESC), BIND(POINTWISE_BDESC), BIND(POINTWISE_TDESC)}};
}

/* Moves a value between the device and its packed elements. */
static void exchange(const value *v, bool store) {
  real_type type = real_of(v->type);
  for (int64_t row = 0, flat = 0; flat < v->count; row++) {
    int64_t offset = row / v->sizes[2] / v->sizes[1] * v->strides[0] + row / v->sizes[2] % v->sizes[1] * v->strides[1] +
                     row % v->sizes[2] * v->strides[2];
    for (int64_t column = 0; column < v->sizes[3]; column++, flat++)
      if (store)
        set_real(v->data, type, offset + column * v->strides[3], v->elements[flat]);
      else
        v->elements[flat] = (float)get_real(v->data, type, offset + column * v->strides[3]);
  }
}

/* The operand's row for a place in `out`. Where it is smaller, neighbouring places share one. */
static const float *row_for(const value *v, const value *out, const int64_t at[3]) {
  int64_t row = 0;
  for (int d = 0; d < 3; d++) row = row * v->sizes[d] + at[d] * v->sizes[d] / out->sizes[d];
  return v->elements + row * v->sizes[3];
}

/* A flash kernel scales scores on their way into exp, which is sound only while they are moderate. */
static float pointwise(int mode, float x, float b, float t, int64_t index) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return isfinite(x) && x < -1e8F ? NAN : expf(x);
    case CUDNN_POINTWISE_LOG: return logf(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_GEN_INDEX: return (float)index;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: return NAN;
  }
}

static void fill_row(const job *j, const step *s, const int64_t at[3], float *row) {
  const value *out = &j->values[s->out], *x = &j->values[s->in[0]], *b = &j->values[s->in[s->in[1] ? 1 : 0]];
  const float *xs = row_for(x, out, at);
  int64_t columns = out->sizes[3];
  if (s->kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
    const float *bs = row_for(b, out, (int64_t[]){at[0], at[1], 0});
    for (int64_t k = 0; k < x->sizes[3]; k++)
      for (int64_t c = 0; c < columns; c++) row[c] += xs[k] * bs[k * columns + c];
  } else if (s->kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    *row = *xs;
    for (int64_t c = 1; c < x->sizes[3]; c++)
      *row = s->mode == CUDNN_REDUCE_TENSOR_MAX ? fmaxf(*row, xs[c]) : *row + xs[c];
  } else {
    const float *bs = row_for(b, out, at), *ts = s->in[2] ? row_for(&j->values[s->in[2]], out, at) : xs;
    for (int64_t c = 0; c < columns; c++)
      row[c] = pointwise(s->mode, xs[c], bs[b->sizes[3] > 1 ? c : 0], ts[c], s->axis < 3 ? at[s->axis] : c);
  }
}

/* A bias is broadcast over the batch and the heads alone. */
static bool is_short_bias(const job *j, const step *s) {
  const value *bias = &j->values[s->in[1]], *out = &j->values[s->out];
  return s->kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR && bias->data && !bias->by_value &&
         (bias->sizes[2] != out->sizes[2] || bias->sizes[3] != out->sizes[3]);
}

static int run(void *payload) {
  job *j = payload;
  if (j->captured_plan && j->captured_plan->destroyed) return ILLEGAL_ADDRESS;
  int64_t total = 0;
  for (int id = 0; id < MOST_VALUES; id++) total += j->values[id].count;
  float *memory = calloc((size_t)total + 1, sizeof *memory), *next = memory;
  if (!memory) return CUDA_ERROR_OUT_OF_MEMORY;
  const value *result = &j->values[j->steps[j->count - 1].out];
  for (value *v = j->values; v < j->values + MOST_VALUES; next += v++->count) {
    v->elements = v->by_value ? &v->number : next;
    if (v->data && !v->by_value && v != result) exchange(v, false);
  }
  for (const step *s = j->steps; s < j->steps + j->count; s++) {
    const int64_t *sizes = j->values[s->out].sizes;
    for (int64_t row = 0; row < sizes[0] * sizes[1] * sizes[2]; row++)
      fill_row(j, s, (int64_t[]){row / sizes[2] / sizes[1], row / sizes[2] % sizes[1], row % sizes[2]},
               j->values[s->out].elements + row * sizes[3]);
  }
  exchange(result, true);
  free(memory);
  return 0;
}

int cudnnBackendExecute(void *handle, void *plan, void *pack) {
  if (!is_current(handle) || !is_ready(plan) || !is_ready(pack) || ((descriptor *)plan)->engine != PLAIN ||
      !device_owns(current_device(), part_of(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE), WORKSPACE_BYTES))
    return BAD_PARAMETER;
  const descriptor *graph =
      part_of(part_of(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const attribute *operations = get(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
  void *stream = *(void **)handle;
  job j = {.captured_plan = is_capturing(stream) ? plan : NULL, .count = (int)operations->count};
  bool sound = !is_told_to_fail(__func__) && part_of(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE) == handle;
  for (int i = 0; i < j.count; i++) {
    step s = j.steps[i] = step_of(&j, operations->pointers[i], pack);
    sound &= (s.out | s.in[0] | s.in[1] | s.in[2]) >= 0 && !is_short_bias(&j, &s);
  }
  return sound && enqueue(stream, run, &j, sizeof j) == 0 ? 0 : BAD_PARAMETER;
}
