/* Signatures, parsed on an operator's first call, and the binding of arguments to them. ops/operator.h has the syntax.
 */
#ifndef WK_OPS_SIGNATURE_H
#define WK_OPS_SIGNATURE_H

#include "ops/registry.h"

typedef enum wk_parameter_type {
  WK_TAKES_TENSOR,
  WK_TAKES_OPERAND,
  WK_TAKES_DATA,
  WK_TAKES_POSITION_TENSOR,
  WK_TAKES_TENSORS,
  WK_TAKES_DIM,
  WK_TAKES_NEW_DIM,
  WK_TAKES_POSITION,
  WK_TAKES_DIMS,
  WK_TAKES_POSITIONS,
  WK_TAKES_INTS,
  WK_TAKES_BOOL,
  WK_TAKES_INT,
  WK_TAKES_FLOAT,
  WK_TAKES_FLOATS,
  WK_TAKES_STRING,
  WK_TAKES_CHOICE,
  WK_TAKES_DTYPE,
  WK_TAKES_DEVICE,
  WK_TAKES_FORMAT,
  WK_TAKES_GENERATOR,
  WK_TAKES_LIST,
  WK_PARAMETER_TYPE_COUNT
} wk_parameter_type;

static inline bool wk_takes_tensor(wk_parameter_type type) { return type <= WK_TAKES_POSITION_TENSOR; }
static inline bool wk_takes_position(wk_parameter_type type) {
  return type >= WK_TAKES_DIM && type <= WK_TAKES_POSITIONS;
}

typedef struct wk_parameter_type_traits {
  const char *spelling;    /* in a signature */
  const char *description; /* in an error */
  wk_value_type ready_type;
} wk_parameter_type_traits;
extern const wk_parameter_type_traits wk_parameter_types[WK_PARAMETER_TYPE_COUNT];

enum { WK_DEFAULT_ITEMS = 6, WK_RESULT_BIT = WK_MAX_PARAMETERS, WK_EXTRAS_BIT };

typedef struct wk_parameter {
  const char *name;
  wk_parameter_type type;
  wk_value_type ready_type; /* of a value that needs no conversion; WK_NIL if there is none */
  bool required;
  bool gathers;        /* the remaining arguments */
  int repeat;          /* how many copies one item stands for in a list; 0 if the signature does not say */
  const char *choices; /* "a|b|c" */
  wk_value fallback;   /* ready to use, with positions from 0 */
  int64_t fallback_items[WK_DEFAULT_ITEMS];
  unsigned saves; /* a bit for each argument that its gradient reads, and WK_RESULT_BIT and WK_EXTRAS_BIT */
} wk_parameter;

typedef struct wk_signature {
  int count, positional;
  unsigned tensors, positions;               /* a bit for each parameter of that sort, lists of them included */
  int inplace_at, requires_grad_at, data_at; /* -1 if there is none */
  unsigned position_tensors;
  int results;
  bool gives_tensor; /* one, and nothing else */
  wk_parameter parameters[];
} wk_signature;

const wk_signature *wk_signature_parse(const wk_operator *op);

static inline const wk_signature *wk_signature_of(const wk_operator *op) {
  const wk_signature *known = atomic_load_explicit(&op->parsed, memory_order_acquire);
  return known ? known : wk_signature_parse(op);
}

#define WK_EACH_BIT(i, mask)                                                                                           \
  for (int i, rest_##i = (int)(mask); rest_##i && (i = __builtin_ctz((unsigned)rest_##i), 1); rest_##i &= rest_##i - 1)

/* The tensors in a value: none, itself or its items. */
static inline wk_tensors wk_tensors_in(const wk_value *value) {
  if (value->type == WK_TENSORS_VALUE) return value->tensors;
  return (wk_tensors){&value->tensor, value->type == WK_TENSOR_VALUE && value->tensor != WK_NONE};
}

/* -1 if it has none of that name. */
int wk_parameter_named(const wk_signature *signature, const char *name);
/* Where `word` is in "a|b|c"; -1 if it is not. */
int wk_choice_index(const char *choices, const char *word);

/* Why a request does not fit a signature. Overloads are tried in turn, so this is put into words only at the end. */
typedef struct wk_misfit {
  enum { WK_WRONG_TYPE, WK_MISSING, WK_TOO_MANY, WK_UNKNOWN_KEYWORD, WK_GIVEN_TWICE, WK_BAD_OUT, WK_FAILED } reason;
  int progress; /* the overload that got furthest explains */
  int parameter;
  wk_value value;
} wk_misfit;

typedef struct wk_binding {
  const wk_signature *signature;
  bool from_user; /* rather than from another operator, whose integers stand for more */
  bool from_one;  /* whether its positions count from 1 */
  bool lenient;   /* a last try, which reads 0-dim tensors as numbers and takes false for None */
  unsigned given; /* a bit for each argument that is not a default */
  wk_value out;   /* nil, a tensor or a list */
  wk_misfit misfit;
  int items_used;
  int64_t items[3 * WK_MAX_DIMS]; /* holds short lists */
} wk_binding;

/* Fills call->arg from a request, or says in binding->misfit why not. The error is set only for WK_FAILED. */
bool wk_bind(wk_binding *binding, const wk_request *request, wk_call *call);
/* The rest, once the overload is settled: positions, numbers as operands, devices, and whether the call is recorded. */
bool wk_bind_finish(wk_binding *binding, wk_call *call);
/* Casts the bound arguments as the operator's autocast rule says. */
bool wk_autocast_arguments(const wk_signature *signature, wk_call *call);
/* Sets the error for a misfit. */
void wk_explain_misfit(const wk_signature *signature, const wk_misfit *misfit, const wk_request *request);

/* How a host names, as a WK_FOREIGN_VALUE, a table that is not a list. */
#define WK_NAMED_FIELDS "table with named fields"
#define WK_CALLABLE_TABLE "module or class"
/* How a host names a handle whose tensor has been freed, as a WK_FOREIGN_VALUE, and the way out. */
#define WK_FREED_TENSOR "freed tensor"
#define WK_FREED_HINT "x:free() or the end of a wick.scope freed it; return it from the scope, or pass it to wick.keep"

/* Packed float32 operands of one shape, which nothing records, leave an operator that has `plain_operands` nothing to
   bind, promote or broadcast. That is the commonest call of all, and these are its short way. */
bool wk_is_plain_map(const wk_operator *op, wk_values arguments);
wk_tensor *wk_run_plain_map(const wk_operator *op, wk_values arguments);

/* "a string", "a float32 tensor of shape {2}". */
const char *wk_describe(wk_value value);
/* How many edits turn one word into the other, for suggestions. */
int wk_edit_distance(const char *a, const char *b);

#endif
