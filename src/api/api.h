/* What the files of the public C API share. Each public function opens a scope, and leaves through one of these. */
#ifndef WK_API_API_H
#define WK_API_API_H

#include "ops/registry.h"
#include "wick/wick.h"

/* Closes the scope. If not `ok`, words the error for the host, naming `call`. Returns ok. */
bool wk_api_leave(wk_scope scope, bool ok, const char *call);
/* The same, giving the host a reference to an object that is NULL on failure. */
void *wk_api_give(wk_scope scope, void *object, const char *call);

/* Fails if a pointer that the host passed is NULL. */
static inline bool wk_api_check_given(const void *pointer, const char *parameter) {
  return pointer || wk_fail(WK_VALUE_ERROR, "Expected '%s' but got NULL", parameter);
}

bool wk_api_check_dtype(wk_dtype dtype);

/* A value as the host sees it. It borrows from the value. */
wk_arg wk_api_arg_of(wk_value value);

#endif
