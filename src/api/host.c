/* Errors, and what a host controls. */
#include "api/api.h"

bool wk_api_leave(wk_scope scope, bool ok, const char *call) {
  if (!ok) wk_complete_error(call);
  wk_scope_close(scope, NULL);
  return ok;
}

void *wk_api_give(wk_scope scope, void *object, const char *call) {
  wk_api_leave(scope, wk_retain(object), call);
  return object;
}

bool wk_api_check_dtype(wk_dtype dtype) {
  return (unsigned)dtype < WK_DTYPE_COUNT || wk_fail(WK_TYPE_ERROR, "Expected a wk_dtype but got %d", (int)dtype);
}

wk_error_info wk_get_error(void) {
  const wk_error *error = wk_last_error();
  if (!error->message[0])
    wk_fail(WK_VALUE_ERROR, "No error has been set" WK_HINT "a NULL tensor fails a call without setting one");
  return (wk_error_info){error->kind, wk_error_names[error->kind], error->message, error->hint};
}

void wk_set_error(wk_error_kind kind, const char *message, const char *hint) {
  wk_fail((unsigned)kind < WK_ERROR_KIND_COUNT ? kind : WK_RUNTIME_ERROR, "%.*s" WK_HINT "%s", WK_MESSAGE_SIZE,
          message ? message : "", hint ? hint : "");
}

bool wk_set_allocator(void *(*allocate)(size_t, void *), void (*free)(void *, void *), void *context) {
  if (!allocate || !free) return wk_fail(WK_VALUE_ERROR, "Expected two functions but got NULL in call to %s", __func__);
  return wk_use_heap((wk_heap){allocate, free, context}) ||
         wk_fail(WK_RUNTIME_ERROR, "wick has already allocated memory" WK_HINT "call wk_set_allocator before all else");
}

bool wk_set_memory_limit(size_t bytes) {
  wk_arg limit = bytes ? wk_arg_float((double)bytes) : wk_arg_none();
  return wk_eval_all("set_memory_limit", &limit, 1, NULL, 0) == 0;
}

bool wk_set_num_threads(int count) {
  return wk_eval_all("set_num_threads", (wk_arg[]){wk_arg_int(count)}, 1, NULL, 0) == 0;
}

bool wk_enable_grad(bool enabled) { return wk_set_grad_enabled(enabled); }
