/* Turns a graph of operations into one of cuDNN's plans, keeps the latest plans, and runs them. */
#include <string.h>

#include "cuda/cudnn.h"

enum { MOST_PLANS = 128, MOST_ENGINES = 8 };
/* Each value; each step and its settings; the graph and its ranking; each engine and a try at a plan. */
enum { MOST_DESCRIPTORS = WK_CUDNN_VALUES + 2 * WK_CUDNN_STEPS + 2 + 2 * MOST_ENGINES };

const int wk_cudnn_types[WK_DTYPE_COUNT] = {[WK_FLOAT16] = CUDNN_DATA_HALF,
                                            [WK_BFLOAT16] = CUDNN_DATA_BFLOAT16,
                                            [WK_FLOAT32] = CUDNN_DATA_FLOAT,
                                            [WK_FLOAT64] = CUDNN_DATA_DOUBLE};

/* Makes descriptors one after another. Once a call has failed, the rest do nothing. */
typedef struct builder {
  int status, count;
  void *made[MOST_DESCRIPTORS];
} builder;

typedef struct wk_cudnn_plan {
  wk_object object;
  wk_gpu *gpu;
  struct wk_cudnn_plan *older;
  void *executable; /* NULL if cuDNN declined */
  int64_t workspace_bytes;
  wk_cudnn_graph graph;
  builder parts;
} wk_cudnn_plan;

static void *begin(builder *b, int kind) {
  if (!b->status) b->status = wk_nv.cudnnBackendCreateDescriptor(kind, &b->made[b->count]);
  return b->status ? NULL : b->made[b->count++];
}

static void set(builder *b, int name, int type, int64_t count, const void *values) {
  if (!b->status) b->status = wk_nv.cudnnBackendSetAttribute(b->made[b->count - 1], name, type, count, values);
}

static void set_enum(builder *b, int name, int type, int value) { set(b, name, type, 1, &value); }
static void set_integer(builder *b, int name, int64_t value) { set(b, name, CUDNN_TYPE_INT64, 1, &value); }
static void set_part(builder *b, int name, void *part) {
  set(b, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&part);
}

static void *finish(builder *b) {
  if (!b->status) b->status = wk_nv.cudnnBackendFinalize(b->made[b->count - 1]);
  return b->status ? NULL : b->made[b->count - 1];
}

static void discard(builder *b) {
  while (b->count > 0) wk_nv.cudnnBackendDestroyDescriptor(b->made[--b->count]);
}

static void *describe_value(builder *b, const wk_cudnn_value *value, int id) {
  begin(b, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  set_enum(b, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, value->type);
  set(b, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, value->sizes);
  set(b, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, value->strides);
  set_integer(b, CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
  set_integer(b, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, WK_CUDNN_ALIGNMENT);
  set(b, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &(bool){value->place == WK_CUDNN_INSIDE});
  set(b, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &(bool){value->place == WK_CUDNN_NUMBER});
  return finish(b);
}

/* The descriptor of each kind of step, and its attributes; then the same for its settings. */
static const struct form {
  int kind, out, in[3], settings;
  int settings_kind, precision, mode, mode_type;
} forms[] = {
    [WK_CUDNN_PRODUCT] = {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                          CUDNN_ATTR_OPERATION_MATMUL_CDESC,
                          {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                          CUDNN_ATTR_OPERATION_MATMUL_DESC,
                          CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                          CUDNN_ATTR_MATMUL_COMP_TYPE},
    [WK_CUDNN_MAP] = {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                      CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
                      {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                       CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
                      CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                      CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                      CUDNN_ATTR_POINTWISE_MATH_PREC,
                      CUDNN_ATTR_POINTWISE_MODE,
                      CUDNN_TYPE_POINTWISE_MODE},
    [WK_CUDNN_REDUCTION] = {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                            CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
                            {CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
                            CUDNN_ATTR_OPERATION_REDUCTION_DESC,
                            CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
                            CUDNN_ATTR_REDUCTION_COMP_TYPE,
                            CUDNN_ATTR_REDUCTION_OPERATOR,
                            CUDNN_TYPE_REDUCTION_OPERATOR_TYPE},
};

static void *describe_step(builder *b, const wk_cudnn_step *step, void *const *values) {
  const struct form *form = &forms[step->kind];
  begin(b, form->settings_kind);
  set_enum(b, form->precision, CUDNN_TYPE_DATA_TYPE,
           step->mode == CUDNN_POINTWISE_CMP_GE ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT);
  if (step->kind != WK_CUDNN_PRODUCT) set_enum(b, form->mode, form->mode_type, step->mode);
  if (step->mode == CUDNN_POINTWISE_GEN_INDEX) set_integer(b, CUDNN_ATTR_POINTWISE_AXIS, step->axis);
  void *settings = finish(b);

  begin(b, form->kind);
  set_part(b, form->settings, settings);
  set_part(b, form->out, values[step->out]);
  for (int i = 0; i < 3 && step->in[i]; i++) set_part(b, form->in[i], values[step->in[i]]);
  return finish(b);
}

static void *describe_graph(builder *b, const wk_cudnn_graph *graph, void *handle) {
  void *values[WK_CUDNN_VALUES] = {0}, *steps[WK_CUDNN_STEPS];
  int count = 0;
  for (int i = 0; i < WK_CUDNN_VALUES; i++)
    if (graph->values[i].place != WK_CUDNN_UNUSED) values[i] = describe_value(b, &graph->values[i], i);
  for (; count < WK_CUDNN_STEPS && graph->steps[count].kind != WK_CUDNN_END; count++)
    steps[count] = describe_step(b, &graph->steps[count], values);
  begin(b, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  set(b, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, (const void *)steps);
  set(b, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, (const void *)&handle);
  return finish(b);
}

/* Gives how many engines cuDNN offers, the best first. */
static int64_t rank_engines(builder *b, void *graph, void *engines[MOST_ENGINES]) {
  begin(b, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  set_part(b, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  set_enum(b, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  void *ranking = finish(b);
  for (int i = 0; i < MOST_ENGINES; i++) engines[i] = begin(b, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  int64_t count = 0;
  if (!b->status)
    b->status = wk_nv.cudnnBackendGetAttribute(ranking, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                               MOST_ENGINES, &count, (void *)engines);
  return b->status ? 0 : wk_cuda_least(count, MOST_ENGINES);
}

/* Only an engine's own plan tells whether it takes the graph. cuDNN has many statuses for not doing so. */
static void prepare(wk_cudnn_plan *plan) {
  builder *b = &plan->parts;
  void *engines[MOST_ENGINES];
  b->status = wk_cudnn_start(plan->gpu);
  int64_t count = rank_engines(b, describe_graph(b, &plan->graph, plan->gpu->cudnn), engines), found;
  for (int i = 0; i < count && !plan->executable; i++) {
    b->status = 0;
    begin(b, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set_part(b, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engines[i]);
    void *tried = finish(b);
    if (tried &&
        wk_nv.cudnnBackendGetAttribute(tried, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &found,
                                       &plan->workspace_bytes) == 0 &&
        plan->workspace_bytes <= WK_CUDNN_WORKSPACE_BYTES)
      plan->executable = tried;
  }
}

static void destroy(void *object) {
  wk_cudnn_plan *plan = object;
  if (!wk_gpu_enter(plan->gpu)) return;
  discard(&plan->parts);
  wk_gpu_leave(true);
}

/* Takes the graph's plan out of the device's list. If there is none, it makes room for one. */
static wk_cudnn_plan *withdraw(wk_gpu *gpu, const wk_cudnn_graph *graph) {
  wk_cudnn_plan **link = &gpu->plans;
  for (int place = 1; *link; place++, link = &(*link)->older) {
    wk_cudnn_plan *plan = *link;
    bool found = memcmp(&plan->graph, graph, sizeof *graph) == 0;
    if (!found && place < MOST_PLANS) continue;
    *link = plan->older;
    if (found) return plan;
    wk_release(plan);
    break;
  }
  return NULL;
}

static wk_cudnn_plan *new_plan(wk_gpu *gpu, const wk_cudnn_graph *graph) {
  wk_cudnn_plan *plan = wk_object_new(sizeof *plan, destroy);
  if (!plan) return NULL;
  *plan = (wk_cudnn_plan){.object = plan->object, .gpu = gpu, .graph = *graph};
  prepare(plan);
  return wk_retain(plan);
}

/* The caller gets a reference, as another thread may push the plan out of the list. */
static wk_cudnn_plan *retained_plan(wk_gpu *gpu, const wk_cudnn_graph *graph) {
  pthread_mutex_lock(&gpu->lock);
  wk_cudnn_plan *plan = withdraw(gpu, graph);
  if (!plan) plan = new_plan(gpu, graph);
  if (plan) {
    plan->older = gpu->plans;
    gpu->plans = wk_retain(plan);
  }
  pthread_mutex_unlock(&gpu->lock);
  return plan;
}

static bool execute(const wk_cudnn_plan *plan, void *const data[WK_CUDNN_VALUES], void *workspace) {
  int64_t ids[WK_CUDNN_VALUES], count = 0;
  void *addresses[WK_CUDNN_VALUES];
  for (int i = 0; i < WK_CUDNN_VALUES; i++) {
    int place = plan->graph.values[i].place;
    if (place != WK_CUDNN_IN_MEMORY && place != WK_CUDNN_NUMBER) continue;
    ids[count] = i;
    addresses[count++] = data[i];
  }
  builder b = {0};
  begin(&b, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  set(&b, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, (const void *)&workspace);
  set(&b, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, (const void *)addresses);
  set(&b, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
  void *pack = finish(&b);

  wk_gpu *gpu = plan->gpu;
  pthread_mutex_lock(&gpu->lock);
  if (!b.status) b.status = wk_nv.cudnnSetStream(gpu->cudnn, wk_gpu_stream_handle(gpu));
  if (!b.status) b.status = wk_nv.cudnnBackendExecute(gpu->cudnn, plan->executable, pack);
  pthread_mutex_unlock(&gpu->lock);
  discard(&b);
  return b.status == 0;
}

wk_cuda_outcome wk_cudnn_run(wk_gpu *gpu, const wk_cudnn_graph *graph, void *const data[WK_CUDNN_VALUES]) {
  wk_cudnn_plan *plan = retained_plan(gpu, graph);
  if (!plan) return WK_CUDA_FAILED;
  wk_cuda_outcome outcome = WK_CUDA_DECLINED;
  if (plan->executable) {
    /* A plan owns its kernel, which a graph goes on launching. */
    void *workspace = wk_cuda_workspace(gpu, wk_cuda_most(plan->workspace_bytes, 1));
    if (!workspace || !wk_cuda_keep_for_graph(plan))
      outcome = WK_CUDA_FAILED;
    else if (execute(plan, data, workspace))
      outcome = WK_CUDA_QUEUED;
  }
  wk_release(plan);
  return outcome;
}
