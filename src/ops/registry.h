/* Start-up, and finding operators by name. */
#ifndef WK_OPS_REGISTRY_H
#define WK_OPS_REGISTRY_H

#include "ops/operator.h"

/* Installs the back ends and indexes the operators. Any thread may call it, any number of times. */
bool wk_start(void);

enum { WK_MAX_OVERLOADS = 6, WK_NAME_SIZE = 64 };

/* One name that users can call. */
typedef struct wk_function {
  char path[WK_NAME_SIZE]; /* "add", "add_", "nn.functional.relu", "Tensor.view" */
  const char *name;        /* its last part */
  bool inplace;
  bool is_method;
  int count;
  const wk_operator *overloads[WK_MAX_OVERLOADS];
} wk_function;

extern wk_family *const wk_families[]; /* ends with NULL */

const wk_function *wk_functions(int *count);
/* NULL, with no error, if there is none. */
const wk_function *wk_function_named(const char *path);
/* Adds an operator of the host's, under its id. No other thread may be using wick. */
bool wk_add_function(const wk_operator *op);

typedef struct wk_keyword {
  const char *name;
  wk_value value;
} wk_keyword;

/* A call as a user writes it, with positions from 1. */
typedef struct wk_request {
  wk_values arguments;
  const wk_keyword *keywords;
  int keyword_count;
  bool counts_from_zero; /* for the C API */
} wk_request;

/* Picks the overload that fits and runs it, leaving the results in `call`. */
bool wk_dispatch(const wk_function *function, const wk_request *request, wk_call *call);

#endif
