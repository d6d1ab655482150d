/* Records a plan while the function really runs. */
#include <string.h>

#include "compile/plan.h"
#include "core/hashing.h"
#include "ops/functions.h"
#include "ops/graph.h"
#include "ops/support.h"

/* Far more than any model has. Past it, the function is left to run eagerly. */
enum { MOST_STEPS = 1 << 18 };

typedef struct entry {
  const void *key;
  void *value;
} entry;

struct wk_trace {
  wk_object object;
  wk_tracer tracer;
  wk_plan *plan; /* retained until the trace ends */
  /* An open hash table: the buffer of each captured storage, and the effect on each leaf's gradient. */
  entry *table;
  size_t entries, slots;
  wk_tensor **arguments, **stand_ins; /* retained */
  wk_tensor **leaves;                 /* retained */
  int leaf_count, leaf_room;
};

static wk_trace *trace_of(wk_tracer *tracer) { return (wk_trace *)((char *)tracer - offsetof(wk_trace, tracer)); }

static entry *entry_in(entry *table, size_t slots, const void *key) {
  size_t at = wk_first_slot((uintptr_t)key) % slots;
  while (table[at].key && table[at].key != key) at = (at + 1) % slots;
  return &table[at];
}

/* Its value is NULL if the key is new. Keys must be retained by what is stored under them. */
static entry *entry_for(wk_trace *trace, const void *key) {
  if (2 * trace->entries >= trace->slots) {
    size_t slots = trace->slots ? 4 * trace->slots : 64;
    entry *table = wk_plan_memory(trace->plan, slots, sizeof *table);
    if (!table) return NULL;
    for (size_t i = 0; i < trace->slots; i++)
      if (trace->table[i].key) *entry_in(table, slots, trace->table[i].key) = trace->table[i];
    trace->table = table;
    trace->slots = slots;
  }
  entry *found = entry_in(trace->table, trace->slots, key);
  trace->entries += !found->key;
  found->key = key;
  return found;
}

static bool is_made(const wk_trace *trace, const wk_storage *storage) { return storage->trace == trace->tracer.id; }

/* A storage that the function made finds its buffer through its witness, and so needs no keeping alive. */
static wk_buffer *known_buffer(const wk_storage *made) {
  return made->witness ? (wk_buffer *)((char *)made->witness - offsetof(wk_buffer, traced)) : NULL;
}

static wk_buffer *watch(wk_trace *trace, wk_storage *made, wk_role role) {
  wk_buffer *buffer = wk_plan_add_buffer(trace->plan, role, made->device, made->bytes);
  if (!buffer) return NULL;
  buffer->traced = made;
  made->witness = &buffer->traced;
  return buffer;
}

static wk_buffer *captured_buffer(wk_trace *trace, wk_storage *storage) {
  entry *found = entry_for(trace, storage);
  if (!found || found->value) return found ? found->value : NULL;
  wk_buffer *buffer = wk_plan_add_buffer(trace->plan, WK_CAPTURED, storage->device, storage->bytes);
  if (!buffer) return NULL;
  buffer->storage = wk_retain(storage);
  buffer->changes = storage->changes;
  return found->value = buffer;
}

/* Memory that holds values before any launch has written it was filled by the host, so those values are kept. */
static wk_buffer *buffer_for(wk_trace *trace, wk_storage *storage, bool is_read) {
  if (!is_made(trace, storage)) return captured_buffer(trace, storage);
  if (known_buffer(storage)) return known_buffer(storage);
  if (storage->device.type != WK_CPU || !(is_read || storage->version)) return watch(trace, storage, WK_TEMPORARY);
  wk_storage *values = wk_storage_new(WK_CPU_DEVICE, storage->bytes);
  wk_buffer *buffer = values ? watch(trace, storage, WK_LITERAL) : NULL;
  if (!buffer) return NULL;
  memcpy(values->data, storage->data, (size_t)storage->bytes);
  values->trace = 0;
  buffer->storage = wk_retain(values);
  return buffer;
}

static int64_t bytes_spanned(const wk_tensor *tensor) { return wk_extent(tensor) * wk_element_size(tensor); }

/* An argument's buffer is only the stretch of its storage that the argument spans, so a view must lie within that. */
static wk_view *view_of_argument(wk_plan *plan, wk_buffer *buffer, const wk_tensor *tensor) {
  wk_view *view = wk_plan_view(plan, buffer, tensor);
  if (!view) return NULL;
  int64_t size = wk_element_size(tensor), start = tensor->numel ? tensor->offset * size - buffer->origin : 0;
  if (start < 0 || start % size != 0 || start + bytes_spanned(tensor) > buffer->bytes) wk_note_offset(tensor);
  view->tensor.offset = start / size;
  return view;
}

static wk_tensor *view_for(wk_trace *trace, wk_tensor *tensor, bool is_read) {
  if (tensor == WK_NONE) return tensor;
  wk_buffer *buffer = buffer_for(trace, tensor->storage, is_read);
  bool is_argument = buffer && buffer->role == WK_ARGUMENT;
  return (wk_tensor *)(is_argument ? view_of_argument : wk_plan_view)(trace->plan, buffer, tensor);
}

/* A literal that is written to becomes a temporary, which each replay starts by filling. */
static bool make_writable(wk_plan *plan, wk_buffer *buffer) {
  wk_buffer *values = wk_plan_add_buffer(plan, WK_LITERAL, buffer->device, buffer->bytes);
  const wk_tensor *bytes = wk_tensor_over(buffer->storage, WK_UINT8, WK_INTS(buffer->bytes), WK_INTS(1), 0);
  if (!values || !bytes) return false;
  values->storage = buffer->storage;
  buffer->storage = NULL;
  buffer->role = WK_TEMPORARY;
  return wk_plan_insert(plan, 0,
                        &(wk_launch){.routine = WK_COPY,
                                     .outputs = WK_TENSORS((wk_tensor *)wk_plan_view(plan, buffer, bytes)),
                                     .inputs = WK_TENSORS((wk_tensor *)wk_plan_view(plan, values, bytes))});
}

/* Work on meta needs no replay, but the plan is stale once a tensor that it used has been given memory. */
static bool capture_inputs(wk_trace *trace, const wk_launch *launch) {
  for (int i = 0; i < launch->inputs.count; i++) {
    wk_storage *storage = launch->inputs.at[i]->storage;
    if (storage && !is_made(trace, storage) && !captured_buffer(trace, storage)) return false;
  }
  return true;
}

static bool record_launch(wk_tracer *tracer, const wk_launch *launch) {
  wk_trace *trace = trace_of(tracer);
  wk_plan *plan = trace->plan;
  if (plan->step_count == MOST_STEPS) tracer->obstacle = "it makes too many calls";
  if (tracer->obstacle) return true;
  if (launch->outputs.at[0]->device.type == WK_META) return capture_inputs(trace, launch);
  wk_step *step = wk_plan_insert(plan, plan->step_count, launch);
  if (!step) return false;
  wk_tensor **operands = step->operands;
  int count = step->count, outputs = launch->outputs.count;
  bool varies = false;
  for (int i = count - 1; i >= 0; i--) {
    if (!(operands[i] = view_for(trace, operands[i], i >= outputs))) return false;
    varies |= operands[i] != WK_NONE && wk_buffer_of(operands[i])->varies;
  }
  for (int i = 0; i < outputs; i++) {
    wk_buffer *buffer = wk_buffer_of(operands[i]);
    if (!buffer) continue;
    if (buffer->role == WK_LITERAL && !make_writable(plan, buffer)) return false;
    buffer->written = true;
    buffer->varies = varies;
  }
  return true;
}

static bool check_read(wk_tracer *tracer, const wk_tensor *tensor) {
  const wk_storage *storage = tensor->storage;
  if (!storage || tensor->numel == 0 || tensor->device.type == WK_META) return true;
  bool is_constant = is_made(trace_of(tracer), storage) && !(known_buffer(storage) && known_buffer(storage)->varies);
  /* After an obstacle there will be no plan to mislead. */
  return is_constant || tracer->obstacle ||
         wk_fail_tensor(tensor, WK_RUNTIME_ERROR,
                        "Cannot read a tensor's values while tracing for wick.compile" WK_HINT
                        "a plan cannot branch on values or take a shape from them: return the tensor and read it "
                        "outside, or choose with wick.where");
}

static void release_owner(wk_storage *storage) { wk_release(storage->owner); }

/* The same memory as a storage of its own, which makes it an argument's buffer. */
static wk_tensor *stand_in_for(wk_trace *trace, wk_tensor *tensor, wk_pattern *pattern) {
  wk_storage *real = tensor->storage;
  if (!wk_history_refresh(tensor) || !wk_storage_stop_sharing(real) || !wk_storage_settle(real)) return NULL;
  wk_storage *storage = wk_storage_wrap(real->device, real->data, real->bytes, release_owner, real);
  if (!storage) return NULL;
  wk_retain(real);
  storage->trace = trace->tracer.id;
  wk_tensor *stand_in = wk_tensor_over(storage, tensor->dtype, wk_shape(tensor), wk_strides(tensor), tensor->offset);
  wk_buffer *buffer = stand_in ? watch(trace, storage, WK_ARGUMENT) : NULL;
  if (!buffer) return NULL;
  buffer->origin = tensor->offset * wk_element_size(tensor);
  buffer->bytes = bytes_spanned(tensor);
  wk_view *view = view_of_argument(trace->plan, buffer, stand_in);
  if (!view) return NULL;
  *pattern = (wk_pattern){view, tensor->history.requires_grad, !tensor->history.node, -1};
  wk_take_history(stand_in, tensor);
  if (pattern->requires_grad && pattern->is_leaf) wk_stand_in_for_leaf(stand_in, tensor);
  return stand_in;
}

static int argument_number(const wk_trace *trace, const wk_tensor *tensor) {
  for (int i = 0; i < trace->plan->argument_count; i++)
    if (trace->arguments[i] == tensor) return i;
  return -1;
}

static bool touch_grad(wk_tracer *tracer, wk_tensor *leaf, bool reads) {
  wk_trace *trace = trace_of(tracer);
  if (!leaf->storage || is_made(trace, leaf->storage)) return true;
  entry *found = entry_for(trace, leaf);
  if (!found || found->value) return found;
  wk_grad_effect *effect = found->value = wk_plan_memory(trace->plan, 1, sizeof *effect);
  if (!effect) return false;
  *effect = (wk_grad_effect){.argument = argument_number(trace, leaf), .reads = reads, .next = trace->plan->effects};
  trace->plan->effects = effect;
  effect->leaf = wk_retain(leaf);
  if (!reads || !leaf->history.grad) return true;
  if (leaf->history.grad->history.requires_grad) wk_obstruct_trace("it reads a gradient that has a graph of its own");
  effect->stand_in = wk_retain(stand_in_for(trace, leaf->history.grad, &effect->before));
  if (!effect->stand_in) return false;
  effect->original = leaf->history.grad;
  leaf->history.grad = wk_retain(effect->stand_in);
  return true;
}

/* The table's key for this is inside the leaf, as its own address is taken by its gradient's effect. */
static bool use_leaf(wk_tracer *tracer, wk_tensor *leaf) {
  wk_trace *trace = trace_of(tracer);
  if (argument_number(trace, leaf) >= 0)
    wk_obstruct_trace("it is given a tensor that needs a gradient, and that it also reaches on its own");
  entry *found = entry_for(trace, &leaf->history);
  if (!found || found->value) return found;
  if (trace->leaf_count == trace->leaf_room) {
    wk_tensor **leaves = wk_plan_memory(trace->plan, 2 * (size_t)trace->leaf_room + 8, sizeof(wk_tensor *));
    if (!leaves) return false;
    for (int i = 0; i < trace->leaf_count; i++) leaves[i] = trace->leaves[i];
    trace->leaves = leaves;
    trace->leaf_room = 2 * trace->leaf_room + 8;
  }
  found->value = trace->leaves[trace->leaf_count++] = wk_retain(leaf);
  return true;
}

/* Counts a write through a stand-in as one to the memory's true storage. */
static void pass_on_write(const wk_tensor *real, const wk_pattern *pattern) {
  if (pattern->view && (!pattern->view->buffer->traced || pattern->view->buffer->traced->version))
    real->storage->version++;
}

static void restore_gradients(const wk_plan *plan) {
  for (wk_grad_effect *effect = plan->effects; effect; effect = effect->next) {
    if (!effect->stand_in) continue;
    pass_on_write(effect->original, &effect->before);
    if (effect->leaf->history.grad == effect->stand_in) WK_HOLD(effect->leaf->history.grad, effect->original);
    WK_HOLD(effect->stand_in, NULL);
    WK_HOLD(effect->original, NULL);
  }
}

/* An in-place call that changed a stand-in's shape or history was meant for the argument. */
static bool was_reshaped(const wk_trace *trace, int i) {
  const wk_tensor *stand_in = trace->stand_ins[i], *was = &trace->plan->arguments[i].view->tensor;
  const wk_buffer *buffer = wk_buffer_of(was);
  return stand_in->storage != buffer->traced || stand_in->offset * wk_element_size(was) != buffer->origin ||
         !wk_ints_equal(wk_shape(stand_in), wk_shape(was)) || !wk_ints_equal(wk_strides(stand_in), wk_strides(was));
}

static bool has_other_history(const wk_trace *trace, int i) {
  const wk_history *now = &trace->stand_ins[i]->history, *was = &trace->arguments[i]->history;
  return now->node != was->node || now->requires_grad != was->requires_grad;
}

static void restore_argument(wk_trace *trace, int i) {
  wk_tensor *argument = trace->arguments[i], *stand_in = trace->stand_ins[i];
  pass_on_write(argument, &trace->plan->arguments[i]);
  if (has_other_history(trace, i)) {
    wk_take_history(argument, stand_in);
    if (stand_in->history.grad) WK_HOLD(argument->history.grad, stand_in->history.grad);
  }
  if (!was_reshaped(trace, i)) return;
  wk_storage *real = wk_retain(argument->storage);
  bool same_memory = stand_in->storage == trace->plan->arguments[i].view->buffer->traced;
  wk_tensor_rebind(argument, stand_in);
  if (same_memory) WK_HOLD(argument->storage, real);
  wk_release(real);
}

/* Undoes what tracing did to the arguments and to gradients. */
static void abandon(void *object) {
  wk_trace *trace = object;
  wk_plan *plan = trace->plan;
  if (!plan) return;
  restore_gradients(plan);
  for (int i = 0; i < plan->argument_count; i++) {
    if (plan->arguments[i].same_as < 0) restore_argument(trace, i);
    wk_release(trace->arguments[i]);
    wk_release(trace->stand_ins[i]);
  }
  for (int i = 0; i < trace->leaf_count; i++) wk_release(trace->leaves[i]);
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    if (buffer->traced) buffer->traced->witness = NULL;
  WK_HOLD(trace->plan, NULL);
}

wk_tracer *wk_trace_tracer(wk_trace *trace) { return &trace->tracer; }

wk_trace *wk_trace_begin(wk_tensors arguments, wk_tensor **stand_ins) {
  static _Atomic uint32_t traces;
  wk_plan *plan = wk_plan_new();
  wk_trace *trace = plan ? wk_object_new(sizeof *trace, abandon) : NULL;
  if (!trace) return NULL;
  *trace = (wk_trace){.object = trace->object, .plan = wk_retain(plan)};
  trace->tracer = (wk_tracer){++traces * 2 + 1, NULL, false, record_launch, check_read, touch_grad, use_leaf};
  trace->arguments = wk_plan_memory(plan, (size_t)arguments.count, sizeof(wk_tensor *));
  trace->stand_ins = wk_plan_memory(plan, (size_t)arguments.count, sizeof(wk_tensor *));
  plan->arguments = wk_plan_memory(plan, (size_t)arguments.count, sizeof(wk_pattern));
  if (!trace->arguments || !trace->stand_ins || !plan->arguments) return NULL;
  for (int i = 0; i < arguments.count; i++) {
    int earlier = argument_number(trace, arguments.at[i]);
    if (earlier >= 0) {
      stand_ins[i] = stand_ins[earlier];
      plan->arguments[i] = plan->arguments[earlier];
      plan->arguments[i].same_as = earlier;
    } else if (!(stand_ins[i] = stand_in_for(trace, arguments.at[i], &plan->arguments[i]))) {
      return NULL;
    }
    trace->arguments[i] = wk_retain(arguments.at[i]);
    trace->stand_ins[i] = wk_retain(stand_ins[i]);
    plan->argument_count++;
  }
  return trace;
}

static bool is_own(const wk_trace *trace, const wk_tensor *tensor) {
  const wk_storage *storage = tensor->storage;
  const wk_buffer *buffer = is_made(trace, storage) ? known_buffer(storage) : NULL;
  return buffer && (buffer->role == WK_TEMPORARY || buffer->role == WK_RESULT);
}

static wk_view *as_result(wk_trace *trace, wk_tensor *tensor) {
  wk_buffer *buffer = is_own(trace, tensor) ? known_buffer(tensor->storage) : watch(trace, tensor->storage, WK_RESULT);
  if (buffer) buffer->role = WK_RESULT;
  return wk_plan_view(trace->plan, buffer, tensor);
}

static bool note_effects(wk_trace *trace) {
  for (wk_grad_effect *effect = trace->plan->effects; effect; effect = effect->next) {
    wk_tensor *grad = effect->leaf->history.grad;
    effect->replaces = !effect->reads || grad != effect->stand_in;
    if (!effect->replaces || !grad) continue;
    if (!is_own(trace, grad) || grad->history.requires_grad)
      wk_obstruct_trace("it leaves a gradient that has a graph of its own, or that comes from outside it");
    else if (!(effect->after = as_result(trace, grad)))
      return false;
  }
  return true;
}

static void look_for_obstacles(wk_trace *trace, bool results_have_history) {
  wk_plan *plan = trace->plan;
  bool changes_gradients = false;
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    plan->writes_outside |= buffer->written && (buffer->role == WK_ARGUMENT || buffer->role == WK_CAPTURED);
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
    changes_gradients |= effect->replaces;
  for (int i = 0; i < plan->argument_count; i++)
    if (was_reshaped(trace, i) || has_other_history(trace, i))
      wk_obstruct_trace("it changes the shape, history or requires_grad of an argument");
  for (int i = 0; i < trace->leaf_count; i++)
    if (results_have_history && !trace->tracer.ran_backward && trace->leaves[i]->history.hooks)
      wk_obstruct_trace("its results need gradients for a tensor that has hooks");
  if (results_have_history && !changes_gradients && plan->writes_outside && !trace->tracer.ran_backward)
    wk_obstruct_trace("its results need gradients while it also draws random numbers or writes to tensors; compile "
                      "the whole training step, or call it in wick.no_grad");
}

/* Each result gets a new tensor with no history, and memory of its own if it had an argument's or a weight's. */
static bool take_results(wk_trace *trace, wk_tensor **results, int count) {
  wk_plan *plan = trace->plan;
  plan->results = wk_plan_memory(plan, (size_t)count, sizeof(wk_view *));
  for (int i = 0; plan->results && i < count; i++) {
    wk_tensor *result = wk_tensor_alias(results[i]);
    if (result && !is_own(trace, result)) result = wk_clone(result);
    if (!result || !(plan->results[plan->result_count++] = as_result(trace, result))) return false;
    results[i] = result;
  }
  return plan->results;
}

static bool build(wk_plan *plan) {
  plan->traced_steps = plan->step_count;
  for (wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
    if (effect->argument >= 0) WK_HOLD(effect->leaf, NULL);
  wk_plan_prune(plan);
  wk_plan_hoist(plan);
  return wk_plan_fuse(plan) && wk_plan_allocate(plan);
}

bool wk_trace_take_results(wk_trace *trace, wk_tensor **results, int count, wk_trace_outcome *outcome) {
  *outcome = (wk_trace_outcome){0};
  bool has_history = false;
  for (int i = 0; i < count; i++) has_history |= wk_requires_grad(results[i]) && wk_grad_enabled();
  if (!note_effects(trace)) return false;
  look_for_obstacles(trace, has_history);
  outcome->obstacle = trace->tracer.obstacle;
  if (outcome->obstacle) return true;
  outcome->lost_history = has_history && !trace->plan->writes_outside && !trace->plan->effects;
  outcome->leaves = (wk_tensors){trace->leaves, outcome->lost_history ? trace->leaf_count : 0};
  return take_results(trace, results, count);
}

/* What the function made and something still holds is state that it set up, and that a replay would set up afresh. */
static bool left_state(const wk_plan *plan) {
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    if (buffer->traced && (buffer->role == WK_TEMPORARY || buffer->role == WK_LITERAL)) return true;
  return false;
}

bool wk_trace_end(wk_trace *trace, wk_plan **made) {
  wk_plan *plan = trace->tracer.obstacle || left_state(trace->plan) ? NULL : wk_retain(trace->plan);
  abandon(trace);
  *made = plan && build(plan) ? plan : NULL;
  if (plan && !*made) wk_release(plan);
  return *made == plan;
}
