/* Tensors of one repeated value, and of evenly spaced ones. */
#include "cpu/kernel.h"
#include "ops/shape/shape.h"

WK_FAMILY(creation, "Creating tensors")

/* A factory's variant: what it fills its tensor with. A given value is the argument before the options. */
enum { NOTHING, ZEROS, ONES, GIVEN };

static const wk_value *options_from(const wk_call *call, int at) {
  return &call->arg[at + (call->op->variant == GIVEN)];
}

static wk_tensor *filled(const wk_call *call, int value_at, wk_tensor *tensor) {
  int variant = call->op->variant;
  if (!tensor || variant == NOTHING) return tensor;
  if (variant != GIVEN) return wk_assign(tensor, wk_integer(variant == ONES));
  wk_tensor *value = call->arg[value_at].tensor;
  return wk_check_fill_value(value, tensor->dtype) ? wk_assign(tensor, value) : NULL;
}

static wk_tensor *pinned_if_asked(wk_tensor *tensor, wk_options options) {
  return options.pinned ? WK_CALL(pin_memory, tensor) : tensor;
}

/* Every plain number gives the default dtype, as LuaJIT cannot tell 1 from 1.0. */
static wk_dtype dtype_to_hold(const wk_tensor *value) {
  if (value->dtype == WK_BOOL) return WK_BOOL;
  if (wk_is_complex(value->dtype)) return wk_complex_dtype(wk_default_dtype());
  return wk_is_integral(value->dtype) && !value->is_number ? WK_INT64 : wk_default_dtype();
}

static wk_options options_for(const wk_call *call, wk_dtype dtype, const wk_value *given) {
  return wk_merge_options(call->destination ? wk_options_of(call->destination) : wk_default_options(dtype), given);
}

static wk_tensor *factory(wk_call *call) {
  wk_dtype dtype = call->op->variant == GIVEN ? dtype_to_hold(call->arg[1].tensor) : wk_default_dtype();
  return filled(call, 1, wk_new(call->arg[0].ints, options_for(call, dtype, options_from(call, 1))));
}

static wk_tensor *empty(wk_call *call) {
  wk_ints size = call->arg[0].ints;
  if (call->arg[5].format <= WK_CONTIGUOUS_FORMAT) return factory(call);
  wk_options options = options_for(call, wk_default_dtype(), &call->arg[1]);
  wk_dims strides;
  if (!wk_check_rank(size.count) || !wk_format_strides(size, call->arg[5].format, &strides)) return NULL;
  return pinned_if_asked(wk_tensor_new_strided(size, wk_list(&strides), options.dtype, options.device), options);
}

#define SIZED "ints... size, *, " WK_OPTIONS
WK_OPERATOR(empty, SIZED ", format memory_format=None", .run = empty, .variant = NOTHING, .flags = WK_CONSTANT,
            .doc = "A tensor whose values are not yet set.")
WK_OPERATOR(zeros, SIZED, .run = factory, .variant = ZEROS, .flags = WK_CONSTANT, .doc = "A tensor of zeros.")
WK_OPERATOR(ones, SIZED, .run = factory, .variant = ONES, .flags = WK_CONSTANT, .doc = "A tensor of ones.")
WK_OPERATOR(full, "ints size, Operand fill_value, *, " WK_OPTIONS, .run = factory, .variant = GIVEN,
            .flags = WK_CONSTANT, .doc = "A tensor of one value.")

static wk_tensor *like(wk_call *call) {
  const wk_value *given = options_from(call, 1);
  wk_options options = wk_merge_options(wk_options_of(call->arg[0].tensor), given);
  wk_tensor model = *call->arg[0].tensor;
  model.device = options.device;
  if (!wk_device_resolve(&model.device)) return NULL;
  return filled(call, 1, pinned_if_asked(wk_tensor_new_like(&model, options.dtype, given[4].format), options));
}

#define LIKE "*, " WK_OPTIONS ", format memory_format=None"
WK_OPERATOR(empty_like, "Tensor self, " LIKE, .run = like, .variant = NOTHING, .flags = WK_CONSTANT,
            .doc = "A tensor of the same shape, layout and options, whose values are not yet set.")
WK_OPERATOR(zeros_like, "Tensor self, " LIKE, .run = like, .variant = ZEROS, .flags = WK_CONSTANT,
            .doc = "Zeros of the same shape, layout and options.")
WK_OPERATOR(ones_like, "Tensor self, " LIKE, .run = like, .variant = ONES, .flags = WK_CONSTANT,
            .doc = "Ones of the same shape, layout and options.")
WK_OPERATOR(full_like, "Tensor self, Operand fill_value, " LIKE, .run = like, .variant = GIVEN,
            .flags = WK_CONSTANT | WK_ANY_DEVICE, .doc = "One value in the same shape, layout and options.")

static wk_tensor *sibling(wk_call *call) {
  wk_options options = wk_merge_options(wk_options_of(call->arg[0].tensor), options_from(call, 2));
  return filled(call, 2, wk_new(call->arg[1].ints, options));
}

WK_OPERATOR(new_empty, "Tensor self, " SIZED, .names = "Tensor.new_empty", .run = sibling, .variant = NOTHING,
            .flags = WK_CONSTANT, .doc = "A tensor with this one's dtype and device, whose values are not yet set.")
WK_OPERATOR(new_zeros, "Tensor self, " SIZED, .names = "Tensor.new_zeros", .run = sibling, .variant = ZEROS,
            .flags = WK_CONSTANT, .doc = "Zeros with this tensor's dtype and device.")
WK_OPERATOR(new_ones, "Tensor self, " SIZED, .names = "Tensor.new_ones", .run = sibling, .variant = ONES,
            .flags = WK_CONSTANT, .doc = "Ones with this tensor's dtype and device.")
WK_OPERATOR(new_full, "Tensor self, ints size, Operand fill_value, *, " WK_OPTIONS, .names = "Tensor.new_full",
            .run = sibling, .variant = GIVEN, .flags = WK_CONSTANT | WK_ANY_DEVICE,
            .doc = "One value, with this tensor's dtype and device.")

static wk_tensor *strided(wk_options own, const wk_value *arg) {
  wk_options options = wk_merge_options(own, &arg[2]);
  return pinned_if_asked(wk_tensor_new_strided(arg[0].ints, arg[1].ints, options.dtype, options.device), options);
}
static wk_tensor *empty_strided(wk_call *call) { return strided(wk_default_options(wk_default_dtype()), call->arg); }
static wk_tensor *new_empty_strided(wk_call *call) {
  return strided(wk_options_of(call->arg[0].tensor), &call->arg[1]);
}

WK_OPERATOR(empty_strided, "ints size, ints stride, *, " WK_OPTIONS, .run = empty_strided, .flags = WK_CONSTANT,
            .doc = "A tensor with the given strides, whose values are not yet set.")
WK_OPERATOR(new_empty_strided, "Tensor self, ints size, ints stride, *, " WK_OPTIONS,
            .names = "Tensor.new_empty_strided", .run = new_empty_strided, .flags = WK_CONSTANT,
            .doc = "As empty_strided, with this tensor's dtype and device.")

static wk_tensor *fill(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return filled(call, 1, call->destination == self ? self : wk_tensor_new_like(self, self->dtype, WK_PRESERVE_FORMAT));
}
static wk_tensor *fill_derivative(wk_backward *b, int argument) {
  return argument == 0 ? wk_zeros_shaped(b->grad[0]) : b->grad[0];
}

WK_OPERATOR(fill, "Tensor self, Operand value", .run = fill, .variant = GIVEN, .derivative = fill_derivative,
            .flags = WK_INPLACE, .doc = "Sets every element to one value.")
WK_OPERATOR(zero, "Tensor self", .run = fill, .variant = ZEROS, .derivative = fill_derivative, .flags = WK_INPLACE_ONLY,
            .doc = "Sets every element to zero.")

static wk_tensor *eye(wk_call *call) {
  int64_t rows = call->arg[0].integer, columns = wk_given(call->arg[1]) ? call->arg[1].integer : rows;
  if (!wk_check_at_least("n", rows, 0) || !wk_check_at_least("m", columns, 0)) return NULL;
  wk_tensor *result = wk_new(WK_INTS(rows, columns), options_for(call, wk_default_dtype(), &call->arg[2]));
  if (!wk_assign(result, wk_integer(0))) return NULL;
  return wk_assign(wk_diagonal(result), wk_integer(1)) ? result : NULL;
}
WK_OPERATOR(eye, "int n, int m=None, *, " WK_OPTIONS, .run = eye, .flags = WK_CONSTANT,
            .doc = "A matrix with ones on its diagonal and zeros elsewhere.")

/* ints {stretch, first, step} for integers; else reals {first, step, last}, where last is stored exactly. */
WK_KERNEL(ramp, REAL, {
  const int64_t start = item * k->ints[0], left = k->out[0].sizes[0] - start;
  const int64_t whole_first = k->ints[1], whole_step = k->ints[2];
  const double first = k->reals[0], step = k->reals[1], last = k->reals[2];
  T *out = (T *)k->out[0].data + start;
  const bool whole = (T)0.5 == 0, ends = !whole && left <= k->ints[0];
  const int64_t count = left < k->ints[0] ? left : k->ints[0], stepped = count - ends;
  WK_EACH_VECTOR_LANE (i, stepped)
    out[i] = whole ? (T)(whole_first + (start + i) * whole_step) : (T)(first + ((double)start + (int)i) * step);
  WK_EACH_LANE (lane, ends) out[stepped] = (T)last;
})

static wk_tensor *ramp(int64_t count, wk_dtype dtype, wk_device device, wk_ints ints, wk_reals reals) {
  return WK_RUN_ITEMS(ramp, .dtype = dtype, .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(count), dtype, device)),
                      .ints = ints, .reals = reals, .items = wk_pieces(count, WK_STRETCH), .lanes = WK_STRETCH);
}

wk_tensor *wk_counting(int64_t first, int64_t step, int64_t count, wk_device device) {
  return ramp(count, WK_INT64, device, WK_INTS(WK_STRETCH, first, step), WK_REALS(0, 0, 0));
}

static wk_tensor *spaced(double first, double step, double last, int64_t count, wk_options options) {
  wk_dtype dtype = options.dtype == WK_FLOAT32 ? WK_FLOAT32 : WK_FLOAT64;
  return ramp(count, dtype, options.device, WK_INTS(WK_STRETCH, 0, 0), WK_REALS(first, step, last));
}

static wk_tensor *finished(wk_tensor *values, wk_options options) {
  return pinned_if_asked(wk_cast(values, options.dtype), options);
}

typedef struct number {
  bool is_whole;
  int64_t whole;
  double real;
} number;

static bool read_number(wk_tensor *operand, number *value) {
  wk_value item;
  if (!wk_check_ndim(operand, 0, 0) || !wk_check_real(operand) || !wk_read_item(operand, &item)) return false;
  *value =
      item.type == WK_REAL_VALUE ? (number){false, 0, item.real} : (number){true, item.integer, (double)item.integer};
  return true;
}

/* Drops the fraction, as PyTorch does for a range of int64. False if what is left is no int64. */
static bool make_whole(number *value) {
  if (value->is_whole) return true;
  if (!(fabs(value->real) < 0x1p63)) return false;
  *value = (number){true, (int64_t)value->real, trunc(value->real)};
  return true;
}

/* In unsigned arithmetic, where the distance between any two int64s fits. */
static uint64_t whole_steps(int64_t start, int64_t end, int64_t step) {
  uint64_t distance = step > 0 ? (uint64_t)end - (uint64_t)start : (uint64_t)start - (uint64_t)end;
  uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
  return distance / stride + (distance % stride != 0);
}

static wk_tensor *arange(wk_call *call) {
  const wk_value *arg = call->arg;
  if (!wk_given(arg[0]) && !wk_given(arg[1])) return wk_fail_parameter("end_", WK_TYPE_ERROR, "Expected a number");
  number start = {true, 0, 0}, end, step;
  if (wk_given(arg[0]) && wk_given(arg[1]) && !read_number(arg[0].tensor, &start)) return NULL;
  if (!read_number(arg[wk_given(arg[1])].tensor, &end) || !read_number(arg[2].tensor, &step)) return NULL;
  bool whole = start.is_whole && end.is_whole && step.is_whole;
  wk_options options = options_for(call, whole ? WK_INT64 : wk_default_dtype(), &arg[3]);
  if (options.dtype == WK_INT64) whole = make_whole(&start) && make_whole(&end) && make_whole(&step);
  if (step.real == 0 || isnan(step.real))
    return wk_fail_parameter("step", WK_VALUE_ERROR, "Expected a step other than 0");
  if (!isfinite(start.real) || !isfinite(end.real)) return wk_fail(WK_VALUE_ERROR, "Expected a range with finite ends");

  int order =
      whole ? (end.whole > start.whole) - (end.whole < start.whole) : (end.real > start.real) - (end.real < start.real);
  if (order * step.real < 0)
    return wk_fail(WK_VALUE_ERROR, "The step leads away from the end" WK_HINT "count down with a negative step");
  double steps = ceil((end.real - start.real) / step.real);
  if (!(steps < 0x1p62)) return wk_fail(WK_VALUE_ERROR, "The range has too many elements");
  int64_t count = whole ? (int64_t)whole_steps(start.whole, end.whole, step.whole) : (int64_t)steps;

  if (options.dtype == WK_BOOL) return wk_fail_parameter("dtype", WK_TYPE_ERROR, "Expected a dtype of numbers");
  if (whole && !wk_is_inexact(options.dtype))
    return finished(wk_counting(start.whole, step.whole, count, options.device), options);
  return finished(spaced(start.real, step.real, start.real + (double)(count - 1) * step.real, count, options), options);
}
WK_OPERATOR(arange, "Operand start=None, Operand end_=None, Operand step=1, *, " WK_OPTIONS, .run = arange,
            .flags = WK_CONSTANT, .doc = "Values from start, or 0, up to but not including the end, a step apart.")

/* Ends that are tensors stay on their device, so they weigh a ramp from 0 to 1. */
static wk_tensor *between(wk_tensor *start, wk_tensor *end, int64_t steps, wk_options options) {
  double gaps = steps > 1 ? (double)(steps - 1) : 1;
  if (start->is_number && end->is_number) {
    number first, last;
    if (!read_number(start, &first) || !read_number(end, &last)) return NULL;
    return spaced(first.real, last.real / gaps - first.real / gaps, steps > 1 ? last.real : first.real, steps, options);
  }
  wk_tensor *taken = wk_cast(wk_counting(0, 1, steps, options.device), WK_FLOAT64);
  return wk_div(wk_add(wk_mul(wk_sub(gaps, taken), start), wk_mul(taken, end)), gaps);
}

/* The variant says whether these are exponents, of the base that follows `steps`. */
static wk_tensor *linspace(wk_call *call) {
  wk_tensor *start = call->arg[0].tensor, *end = call->arg[1].tensor;
  int64_t steps = call->arg[2].integer;
  if (!wk_check_ndim(start, 0, 0) || !wk_check_ndim(end, 0, 0) || !wk_check_at_least("steps", steps, 0)) return NULL;
  bool is_complex = wk_is_complex(start->dtype) || wk_is_complex(end->dtype);
  wk_dtype natural = is_complex ? wk_complex_dtype(wk_default_dtype()) : wk_default_dtype();
  wk_options options = options_for(call, natural, &call->arg[3 + call->op->variant]);
  if (is_complex && !wk_is_complex(options.dtype))
    return wk_fail_parameter("dtype", WK_TYPE_ERROR, "Expected a complex dtype, as an end is complex");
  if (call->op->variant) {
    wk_tensor *exponents = between(start, end, steps, (wk_options){WK_FLOAT64, options.device, false});
    return finished(wk_pow(call->arg[3].real, exponents), options);
  }
  if (wk_is_integral(options.dtype)) {
    start = wk_cast(start, WK_INT64);
    end = wk_cast(end, WK_INT64);
  }
  return start && end ? finished(between(start, end, steps, options), options) : NULL;
}
WK_OPERATOR(linspace, "Operand start, Operand end_, int steps, *, " WK_OPTIONS, .run = linspace, .flags = WK_CONSTANT,
            .doc = "Evenly spaced values from start to the end, both included.")
WK_OPERATOR(logspace, "Operand start, Operand end_, int steps, float base=10, *, " WK_OPTIONS, .run = linspace,
            .variant = true, .flags = WK_CONSTANT, .doc = "Powers of a base, with evenly spaced exponents.")
