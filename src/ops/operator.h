/* Declaring and calling operators. docs/architecture.md walks through adding one.

     WK_FAMILY(products, "Matrix products")
     WK_OPERATOR(outer, "Tensor self, Tensor vec2", .run = outer, .doc = "Outer product of two vectors.")

   A signature lists `type name` or `type name=default`, separated by commas. After a lone `*` come those that can only
   be named. Names, order and defaults are PyTorch's. A default of None makes the parameter optional (wk_given). Any
   results other than one tensor follow an arrow: "Tensor self, dim dim -> Tensor values, Positions indices".

     type          arrives as   accepts
     Tensor        .tensor      a tensor
     Operand       .tensor      a tensor, a number or a boolean. Also PyTorch's Scalar, where it may be int64 or complex
     Positions     .tensor      an integer tensor of positions from 1, as int64 on the device of the other tensors
     Data          .tensor      as Operand, and nested Lua arrays of numbers too
     Tensors       .tensors     a list of tensors; `Tensors1` also takes one alone
     bool, int     .integer
     float         .real
     ints, floats  .ints .reals a list, or one number as a list of one; `ints2` repeats one number twice, and so on
     dim           .integer     a dimension of the first tensor, checked, and counted from 0 and from the front
     newdim        .integer     the same, for a result with one more dimension
     dims          .ints        distinct dimensions of the first tensor, or one
     position(s)   .integer/.ints  shifted to count from 0, or negative, and not checked: see wk_wrap_dim
     string        .string
     {a|b|c}       .integer     one of these strings, as its index
     dtype, device, format, generator   .dtype .device .format .generator
     List          .list        a list of anything, untouched

   `ints...`, `dims...`, `positions...` and `Tensors...` also gather the remaining arguments. A default is written as
   Lua users see it: `dim dim=1` is the first. These parameters work with no code in the operator: `bool inplace`,
   `bool requires_grad`, and `out`, which is never declared. */
#ifndef WK_OPS_OPERATOR_H
#define WK_OPS_OPERATOR_H

#include "core/launch.h"
#include "core/thread.h"
#include "ops/value.h"

enum { WK_MAX_PARAMETERS = 16, WK_MAX_RESULTS = 5 };

typedef struct wk_operator wk_operator;

typedef struct wk_call {
  const wk_operator *op;
  /* Where the first result is wanted, by an in-place or `out` call that is not recorded; else NULL. It may overlap the
     arguments. An operator may write there and return it, or ignore it and have its result copied. */
  wk_tensor *destination;
  bool records; /* gradients are on and an argument requires one */
  int results;
  wk_value arg[WK_MAX_PARAMETERS]; /* tensors are not NULL, and are on one device but for 0-dim cpu operands */
  wk_value result[WK_MAX_RESULTS];
} wk_call;

/* What a derivative is given. Tensors that `saves` does not name keep their shape, dtype and device but have no data.
 */
typedef struct wk_backward {
  const wk_operator *op;
  const wk_value *arg;
  wk_tensor *result[WK_MAX_RESULTS];
  wk_tensor *grad[WK_MAX_RESULTS]; /* with several results, WK_NONE for one that had no gradient */
  unsigned wanted;                 /* a bit for each argument that will be asked about, in order */
  int item;                        /* which tensor of a list is asked about */
  wk_tensor *memo[4];              /* NULL at first; for work that the arguments' gradients share */
} wk_backward;

/* Gives the gradient of one argument, or WK_NONE for zero. The engine sums it back to the argument's shape and casts
   it to its dtype. Written in operators, it runs on every device and can be differentiated again; a fused kernel may
   stand in while !wk_grad_enabled(). */
typedef wk_tensor *wk_derivative(wk_backward *b, int argument);

enum wk_operator_flags {
  WK_INPLACE = 1 << 0,      /* also has the form name_, which stores the result in the first argument */
  WK_INPLACE_ONLY = 1 << 1, /* has that form alone */
  WK_VIEW = 1 << 2,         /* returns a new alias of its first argument's memory */
  WK_CONSTANT = 1 << 3,     /* its result has no gradient, whatever its arguments */
  WK_HOLOMORPHIC = 1 << 4,  /* its derivative is written for real numbers, and the engine conjugates for complex */
  WK_ANY_DEVICE = 1 << 5,   /* its tensors need not share a device */
  /* For element-wise operators: */
  WK_FLOATING_ONLY = 1 << 6, /* refuses integers, where it would otherwise promote them */
  WK_NO_BOOL = 1 << 7,       /* refuses a bool result */
  WK_COMPARES = 1 << 8,      /* gives bool, and keeps the rules of comparison */
  WK_REAL_RESULT = 1 << 9,   /* gives real numbers for complex ones */
};

/* What autocast does to the floating arguments of a user's call, float64 aside. */
typedef enum wk_autocast_rule {
  WK_AS_GIVEN,
  WK_LOWERED, /* to autocast's dtype */
  WK_WIDEST,  /* to float32 if they differ */
  WK_FULL,    /* to float32 */
  WK_FULL_ON_CPU,
  WK_FULL_ON_CUDA,
} wk_autocast_rule;

struct wk_operator {
  const char *id; /* in C; overloads differ here */
  const char *signature;
  /* In Lua, separated by spaces: "sigmoid special.expit nn.functional.sigmoid". The id if left out; "" if internal.
     A name with no dot is also a method if the first parameter is `self`; "Tensor.view" is only a method. Operators
     that share a name are tried in the order they are written. */
  const char *names;
  const char *doc;
  unsigned flags;
  wk_autocast_rule autocast;
  /* Checks the arguments and returns the result, or wk_return(call, ...) for anything but one tensor. */
  wk_tensor *(*run)(wk_call *call);
  /* With a derivative, run is not recorded, and makes a tensor of its own even if it has nothing to do. Without one,
     the operator is a composite: what it calls is recorded. */
  wk_derivative *derivative;
  /* The tensors whose data the derivative reads: "self other result". `result` is every result, and `extras` all but
     the first. A clause may be for one argument's gradient alone: "self: other; other: self". */
  const char *saves;
  int variant;                              /* for operators that share their functions */
  const wk_kernel *map, *integer, *complex; /* see ops/pointwise.h */

  /* 1 or 2 if that many float32 tensors, given alone, make it just `map`; see wk_is_plain_map. */
  int plain_operands;

  /* Filled in by wick. */
  unsigned implied_flags; /* by the macro that declared it; merged into flags */
  int order;              /* in its file; one macro may declare several on a line */
  struct wk_family *family;
  wk_operator *next;
  _Atomic(const struct wk_signature *) parsed;
};

typedef struct wk_family {
  const char *title;
  wk_operator *first;
} wk_family;

/* Opens a file of operators. ops/families.inc names it, so that static linking keeps the file and its constructors. */
#define WK_FAMILY(name, heading)                                                                                       \
  wk_family wk_family_##name = {heading, NULL};                                                                        \
  static wk_family *const this_family = &wk_family_##name;

void wk_family_add(wk_family *family, wk_operator *op);

#define WK_OPERATOR(name, text, ...)                                                                                   \
  wk_operator wk_op_##name = {.id = #name, .signature = text, .order = __COUNTER__, __VA_ARGS__};                      \
  __attribute__((constructor)) static void name##_register(void) { wk_family_add(this_family, &wk_op_##name); }

/* Sets all of a call's results. Fails if a tensor among them is NULL. Lists must come from wk_scratch. */
wk_tensor *wk_return_values(wk_call *call, wk_values values);
#define wk_return(call, ...) wk_return_values(call, WK_VALUES(__VA_ARGS__))

/* Calling from C. Arguments are positional, keyword-only ones too, and those left out take their defaults. They are
   checked and converted as Lua's are, except that dimensions and positions count from 0, any integer will do for a
   bool, a dtype, a format or an enumerated string, and WK_NONE is None. ops/functions.h has the short spellings. */
typedef struct wk_results {
  bool ok; /* if not, every tensor is NULL and every list empty */
  wk_value at[WK_MAX_RESULTS];
} wk_results;

wk_tensor *wk_invoke(const wk_operator *op, wk_values arguments);
wk_tensor *wk_invoke_inplace(const wk_operator *op, wk_values arguments);
wk_results wk_invoke_all(const wk_operator *op, wk_values arguments);

#define WK_OP(name)                                                                                                    \
  __extension__({                                                                                                      \
    extern wk_operator wk_op_##name;                                                                                   \
    &wk_op_##name;                                                                                                     \
  })
#define WK_CALL(name, ...) wk_invoke(WK_OP(name), WK_VALUES(__VA_ARGS__))
#define WK_CALL_INPLACE(name, ...) wk_invoke_inplace(WK_OP(name), WK_VALUES(__VA_ARGS__))
#define WK_CALL_ALL(name, ...) wk_invoke_all(WK_OP(name), WK_VALUES(__VA_ARGS__))

/* In a derivative, calls the same operator with another first argument. */
wk_tensor *wk_invoke_again(const wk_backward *b, wk_tensor *first);

#endif
