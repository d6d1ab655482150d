/* A host's own operators. They take the path of every other, so they get keywords, `out` and the same checks. */
#include <stdio.h>
#include <string.h>

#include "api/api.h"
#include "ops/graph.h"
#include "ops/signature.h"

typedef struct host_operator {
  wk_operator op;
  wk_definition definition;
  char texts[];
} host_operator;

static wk_family host_family = {.title = "The host's operators"};

static const wk_definition *read_call(const wk_operator *op, const wk_value *values, wk_arg *args) {
  for (int i = 0; i < wk_signature_of(op)->count; i++) args[i] = wk_api_arg_of(values[i]);
  return &((const host_operator *)op)->definition;
}

/* The host's code is no launch, so a plan could not replay it. Returns the tracer, to be put back. */
static wk_tracer *enter_host(void) {
  wk_tracer *tracer = wk_tracing();
  wk_obstruct_trace("it calls an operator of the host's");
  wk_this_thread.modes.tracer = NULL;
  wk_last_error()->message[0] = '\0';
  return tracer;
}

/* The host may keep the tensor that it returns, so the call goes on with a view of it, which the scope owns. */
static wk_tensor *leave_host(wk_tracer *tracer, wk_tensor *returned) {
  wk_this_thread.modes.tracer = tracer;
  if (!returned && !wk_last_error()->message[0])
    wk_fail(WK_RUNTIME_ERROR, "The host's operator returned NULL" WK_HINT "it can say why with wk_set_error");
  bool has_history = returned && wk_grad_enabled() && wk_requires_grad(returned);
  wk_tensor *alias = has_history ? WK_CALL(expand, returned, wk_shape(returned)) : wk_tensor_alias(returned);
  wk_release(returned);
  return alias;
}

static wk_tensor *run(wk_call *call) {
  wk_arg args[WK_MAX_PARAMETERS];
  const wk_definition *definition = read_call(call->op, call->arg, args);
  wk_tracer *tracer = enter_host();
  wk_tensor *result = leave_host(tracer, definition->run(args, definition->context));
  if (result && call->records && !definition->gradient && wk_is_inexact(result->dtype) && !wk_requires_grad(result))
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR,
                   "This operator has no derivative" WK_HINT "detach the tensor, or use wick.no_grad");
  return result;
}

static wk_tensor *derivative(wk_backward *b, int argument) {
  wk_arg args[WK_MAX_PARAMETERS];
  const wk_definition *definition = read_call(b->op, b->arg, args);
  if (args[argument].type != WK_ARG_TENSOR)
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "The operator %s has no derivative for a list", b->op->id);
  wk_tracer *tracer = enter_host();
  return leave_host(tracer, definition->gradient(args, argument, b->result[0], b->grad[0], definition->context));
}

static bool check_name(const char *name) {
  size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
  if (length == 0 || name[length] || length > WK_NAME_SIZE - 2)
    return wk_fail(WK_VALUE_ERROR, "Expected a name of 1 to %d letters, digits and underscores but got \"%.64s\"",
                   WK_NAME_SIZE - 2, name);
  return !(wk_function_named(name) || wk_function_named(wk_text("Tensor.%s", name))) ||
         wk_fail(WK_VALUE_ERROR, "There is already an operator '%s'" WK_HINT "choose another name", name);
}

/* Writes what a gradient may read: the result and every tensor. That is never longer than the signature and "result".
 */
static bool list_saved(const wk_operator *declared, char *saves) {
  wk_operator trial = {.id = declared->id, .signature = declared->signature};
  const wk_signature *signature = wk_signature_parse(&trial);
  if (!signature)
    return wk_fail(WK_VALUE_ERROR,
                   "Cannot read the signature \"%.200s\"" WK_HINT "write it as \"Tensor self, float radius=1\"",
                   declared->signature);
  char *end = saves + sprintf(saves, "result");
  WK_EACH_BIT (i, signature->tensors) end += sprintf(end, " %s", signature->parameters[i].name);
  wk_free((void *)signature);
  return true;
}

static const char *copy_text(char **to, const char *text) {
  size_t size = strlen(text) + 1;
  *to += size;
  return memcpy(*to - size, text, size);
}

static bool define(const wk_definition *definition) {
  if (!wk_api_check_given(definition, "definition") || !wk_api_check_given(definition->name, "name") ||
      !wk_api_check_given(definition->signature, "signature") || !check_name(definition->name))
    return false;
  if (!definition->run) return wk_api_check_given(NULL, "run");
  const char *doc = definition->doc ? definition->doc : "";
  size_t text_bytes = strlen(definition->name) + 2 * strlen(definition->signature) + strlen(doc) + sizeof "result" + 4;
  host_operator *made = wk_malloc(sizeof *made + text_bytes);
  if (!made) return false;
  char *texts = made->texts;
  made->definition = *definition;
  made->op = (wk_operator){.run = run, .derivative = definition->gradient ? derivative : NULL, .family = &host_family};
  made->op.id = copy_text(&texts, definition->name);
  made->op.signature = copy_text(&texts, definition->signature);
  made->op.doc = copy_text(&texts, doc);
  made->op.saves = definition->gradient ? texts : NULL;
  if (list_saved(&made->op, texts) && wk_signature_of(&made->op) && wk_add_function(&made->op)) return true;
  wk_free((void *)made->op.parsed);
  wk_free(made);
  return false;
}

bool wk_define(const wk_definition *definition) {
  wk_scope scope = wk_scope_open();
  return wk_api_leave(scope, wk_start() && define(definition), __func__);
}
