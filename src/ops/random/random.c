/* Random tensors: factories, in-place fills and samplers. */
#include "core/scalar/math.h"
#include "core/scalar/philox.h"
#include "ops/pointwise.h"
#include "ops/random/generator.h"

WK_FAMILY(random, "Random numbers")

#define GENERATOR "*, generator generator=None"
#define NEW_OPTIONS GENERATOR ", " WK_OPTIONS
#define LIKE_OPTIONS NEW_OPTIONS ", format memory_format=None"

/* `given` points at the arguments of NEW_OPTIONS or LIKE_OPTIONS. */
static wk_tensor *new_sized(wk_ints size, wk_dtype dtype, const wk_value *given) {
  return wk_new(size, wk_merge_options(wk_default_options(dtype), given + 1));
}

static wk_tensor *new_like(wk_tensor *like, const wk_value *given) {
  return wk_empty_like(like, given[1], given[2], false, given[4], given[5]);
}

/* Where an in-place fill draws: straight into its target if it can. */
static wk_tensor *fill_target(const wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (call->destination == self && self->contiguous) return self;
  return wk_tensor_new(wk_shape(self), self->dtype, self->device);
}

static bool check_number(const char *parameter, double value, bool fits, const char *expected) {
  return fits ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected %s but got %s", expected, wk_number_text(value));
}

static bool check_std(double std) { return check_number("std", std, std >= 0, "a standard deviation of 0 or more"); }

static bool check_fractional(const wk_tensor *out) {
  return out && (wk_is_inexact(out->dtype) || wk_fail_tensor(out, WK_TYPE_ERROR,
                                                             "Expected a floating or complex dtype but got %s" WK_HINT
                                                             "wick.randint and x:random_() draw whole numbers",
                                                             wk_dtypes[out->dtype].name));
}

enum { UNIFORM, NORMAL };

static wk_tensor *standard(const wk_call *call, wk_tensor *out) {
  if (!check_fractional(out)) return NULL;
  return (call->op->variant == NORMAL ? wk_draw_normal : wk_draw_uniform)(call->arg[1].generator, out, 0, 1);
}

static wk_tensor *standard_sized(wk_call *call) {
  wk_dtype dtype = call->destination ? call->destination->dtype : wk_default_dtype();
  return standard(call, new_sized(call->arg[0].ints, dtype, call->arg + 1));
}
WK_OPERATOR(rand, "ints... size, " NEW_OPTIONS, .run = standard_sized, .variant = UNIFORM, .flags = WK_CONSTANT,
            .doc = "A tensor of numbers drawn uniformly from 0 up to, but not including, 1.")
WK_OPERATOR(randn, "ints... size, " NEW_OPTIONS, .run = standard_sized, .variant = NORMAL, .flags = WK_CONSTANT,
            .doc = "A tensor of numbers drawn from the standard normal distribution.")

static wk_tensor *standard_like(wk_call *call) { return standard(call, new_like(call->arg[0].tensor, call->arg + 1)); }
WK_OPERATOR(rand_like, "Tensor input, " LIKE_OPTIONS, .run = standard_like, .variant = UNIFORM, .flags = WK_CONSTANT,
            .doc = "As rand, with the shape and options of another tensor.")
WK_OPERATOR(randn_like, "Tensor input, " LIKE_OPTIONS, .run = standard_like, .variant = NORMAL, .flags = WK_CONSTANT,
            .doc = "As randn, with the shape and options of another tensor.")

static wk_tensor *uniform(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double from = call->arg[1].real, to = call->arg[2].real, highest = wk_dtypes[wk_real_dtype(self->dtype)].highest;
  if (!check_fractional(self) || !check_number("from", from, fabs(from) <= highest, "a number that the dtype holds") ||
      !check_number("to", to, to >= from, "an upper bound of at least the lower one") ||
      !check_number("to", to, to <= highest && to - from <= highest, "a range that the dtype holds"))
    return NULL;
  return wk_draw_uniform(call->arg[3].generator, fill_target(call), from, to);
}
WK_OPERATOR(uniform, "Tensor self, float from=0, float to=1, " GENERATOR, .names = "Tensor.uniform", .run = uniform,
            .flags = WK_INPLACE_ONLY | WK_CONSTANT,
            .doc = "Fills with numbers drawn uniformly from `from` up to, but not including, `to`.")

static wk_tensor *draw_normal(wk_generator *generator, wk_tensor *out, double mean, double std) {
  return check_fractional(out) && check_std(std) ? wk_draw_normal(generator, out, mean, std) : NULL;
}

static wk_tensor *normal_fill(wk_call *call) {
  return draw_normal(call->arg[3].generator, fill_target(call), call->arg[1].real, call->arg[2].real);
}
WK_OPERATOR(normal_fill, "Tensor self, float mean=0, float std=1, " GENERATOR, .names = "Tensor.normal",
            .run = normal_fill, .flags = WK_INPLACE_ONLY | WK_CONSTANT,
            .doc = "Fills with numbers drawn from a normal distribution.")

static wk_tensor *normal_sized(wk_call *call) {
  wk_tensor *out = new_sized(call->arg[2].ints, wk_default_dtype(), call->arg + 3);
  return draw_normal(call->arg[3].generator, out, call->arg[0].real, call->arg[1].real);
}
WK_OPERATOR(normal_sized, "float mean, float std, ints size, " NEW_OPTIONS, .names = "normal", .run = normal_sized,
            .flags = WK_CONSTANT, .doc = "A tensor of numbers drawn from one normal distribution.")

static wk_tensor *normal(wk_call *call) {
  wk_tensor *mean = call->arg[0].tensor, *std = call->arg[1].tensor, *leader = mean->is_number ? std : mean;
  wk_dims shape = wk_dims_of(wk_shape(mean));
  if (!wk_broadcast_into(&shape, wk_shape(std), std) || !wk_check_real(std) ||
      (!leader->is_number && !check_fractional(leader)) ||
      !wk_require_all(wk_ge(std, 0), WK_VALUE_ERROR, "Expected standard deviations of 0 or more"))
    return NULL;
  wk_options options = leader->is_number ? wk_default_options(wk_default_dtype()) : wk_options_of(leader);
  if (std->device.type != WK_CPU) options.device = std->device;
  wk_tensor *noise = wk_draw_normal(call->arg[2].generator, wk_new(wk_list(&shape), options), 0, 1);
  return wk_add_(wk_mul_(noise, std), mean);
}
WK_OPERATOR(normal, "Operand mean, Operand std=1, " GENERATOR, .run = normal, .flags = WK_CONSTANT,
            .doc = "Draws each element from a normal distribution with its own mean and standard deviation.")

/* Up to here a dtype holds every whole number. */
static int64_t last_whole(wk_dtype dtype) {
  if (dtype == WK_INT64) return INT64_MAX;
  return (int64_t)(wk_is_floating(dtype) ? 2 / wk_dtypes[dtype].epsilon : wk_dtypes[dtype].highest);
}

static wk_tensor *draw_whole(wk_generator *generator, wk_tensor *out, int64_t low, wk_value high) {
  if (!out || !wk_check_real(out)) return NULL;
  int64_t last = last_whole(out->dtype), most = wk_given(high) ? high.integer - 1 : last;
  int64_t first = wk_is_floating(out->dtype) ? -last : (int64_t)wk_dtypes[out->dtype].lowest;
  if (wk_given(high) && high.integer <= low)
    return wk_fail(WK_VALUE_ERROR,
                   "Expected an upper bound above %" PRId64 " but got %" PRId64 WK_HINT
                   "the upper bound is not included",
                   low, high.integer);
  if (low < first || low > last || most > last)
    return wk_fail(WK_VALUE_ERROR,
                   "Cannot draw from %" PRId64 " to %" PRId64 " in %s, which holds the whole numbers from %" PRId64
                   " to %" PRId64 WK_HINT "use a wider dtype",
                   low, most, wk_dtypes[out->dtype].name, first, last);
  return wk_draw_integers(generator, out, low, most);
}

/* In these, the variant is how many arguments give the lower bound. */
static wk_tensor *randint(wk_call *call) {
  const wk_value *rest = call->arg + call->op->variant;
  wk_tensor *out = new_sized(rest[1].ints, WK_INT64, rest + 2);
  return draw_whole(rest[2].generator, out, call->op->variant ? call->arg[0].integer : 0, rest[0]);
}
WK_OPERATOR(randint, "int low, int high, ints size, " NEW_OPTIONS, .run = randint, .variant = 1, .flags = WK_CONSTANT,
            .doc = "A tensor of whole numbers drawn uniformly from `low` up to, but not including, `high`.")
WK_OPERATOR(randint_below, "int high, ints size, " NEW_OPTIONS, .names = "randint", .run = randint,
            .flags = WK_CONSTANT, .doc = "The same from 0. These are values: for positions, give 1 and n + 1.")

static wk_tensor *randint_like(wk_call *call) {
  const wk_value *rest = call->arg + 1 + call->op->variant;
  wk_tensor *out = new_like(call->arg[0].tensor, rest + 1);
  return draw_whole(rest[1].generator, out, call->op->variant ? call->arg[1].integer : 0, rest[0]);
}
WK_OPERATOR(randint_like, "Tensor input, int low, int high, " LIKE_OPTIONS, .run = randint_like, .variant = 1,
            .flags = WK_CONSTANT, .doc = "As randint, with the shape and options of another tensor.")
WK_OPERATOR(randint_like_below, "Tensor input, int high, " LIKE_OPTIONS, .names = "randint_like", .run = randint_like,
            .flags = WK_CONSTANT, .doc = "The same from 0.")

static wk_tensor *random_fill(wk_call *call) {
  const wk_value *rest = call->arg + 1 + call->op->variant;
  return draw_whole(rest[1].generator, fill_target(call), call->op->variant ? call->arg[1].integer : 0, rest[0]);
}
WK_OPERATOR(random_below, "Tensor self, int to=None, " GENERATOR, .names = "Tensor.random", .run = random_fill,
            .flags = WK_INPLACE_ONLY | WK_CONSTANT,
            .doc = "Fills with whole numbers from 0 up to, but not including, `to`; or with any that the dtype holds.")
WK_OPERATOR(random, "Tensor self, int from, int to=None, " GENERATOR, .names = "Tensor.random", .run = random_fill,
            .variant = 1, .flags = WK_INPLACE_ONLY | WK_CONSTANT, .doc = "The same from `from`.")

/* Fisher and Yates's shuffle, inside out, over the words that `out` holds on entry. */
WK_KERNEL(shuffle, INTEGER, {
  T *order = (T *)k->out[0].data;
  for (int64_t i = 0; i < k->out[0].sizes[0]; i++) {
    const uint64_t bits = (uint64_t)order[i], j = wk_below((uint64_t)i + 1, (uint32_t)(bits >> 32), (uint32_t)bits);
    order[i] = order[j];
    order[j] = i + 1;
  }
})

static wk_tensor *randperm(wk_call *call) {
  int64_t n = call->arg[0].integer;
  wk_options options = wk_merge_options(wk_default_options(WK_INT64), call->arg + 2);
  if (!wk_check_at_least("n", n, 0)) return NULL;
  if (wk_is_complex(options.dtype) || n > last_whole(options.dtype))
    return wk_fail_parameter("dtype", WK_VALUE_ERROR, "Cannot hold the positions up to %" PRId64 " in %s", n,
                             wk_dtypes[options.dtype].name);
  wk_tensor *keys = wk_new(WK_INTS(n), (wk_options){WK_INT64, options.device, options.pinned});
  if (!wk_draw_integers(call->arg[1].generator, keys, INT64_MIN, INT64_MAX)) return NULL;
  /* A shuffle is one thread's work, which a GPU does slower than it sorts. */
  wk_tensor *order = keys->device.type == WK_CUDA
                         ? WK_CALL(argsort, keys)
                         : WK_RUN_ITEMS(shuffle, .dtype = WK_INT64, .outputs = WK_TENSORS(keys), .items = 1);
  return options.dtype == WK_INT64 ? order : wk_assign(wk_new(WK_INTS(n), options), order);
}
WK_OPERATOR(randperm, "int n, " NEW_OPTIONS, .run = randperm, .flags = WK_CONSTANT,
            .doc = "The positions from 1 to n in a random order.")

/* A function of uniform or normal noise, as a tensor like the call's first argument. */
static wk_tensor *transformed(const wk_call *call, const wk_kernel *kernel, wk_tensor *noise, wk_reals constants) {
  if (!noise) return NULL;
  return wk_map(kernel, noise->dtype, call->arg[0].tensor->dtype, WK_TENSORS(noise), constants, call->destination);
}

WK_MAP(exponential, FLOAT, a *wk_math_log(x))
static wk_tensor *exponential(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double rate = call->arg[1].real;
  if (!wk_check_floating(self) || !check_number("lambd", rate, rate > 0, "a rate above 0")) return NULL;
  return transformed(call, &exponential_kernel, wk_draw_units(call->arg[2].generator, self), WK_REALS(-1 / rate));
}
WK_OPERATOR(exponential, "Tensor self, float lambd=1, " GENERATOR, .names = "Tensor.exponential", .run = exponential,
            .flags = WK_INPLACE_ONLY | WK_CONSTANT, .doc = "Fills with waiting times for events at the rate `lambd`.")

WK_MAP(geometric, DOUBLE, ceil(log(x) / a))
static wk_tensor *geometric(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double p = call->arg[1].real;
  if (!wk_check_real(self) || !check_number("p", p, p > 0 && p < 1, "a probability strictly between 0 and 1"))
    return NULL;
  wk_tensor *units = wk_draw_units(call->arg[2].generator, wk_tensor_new(wk_shape(self), WK_FLOAT64, self->device));
  return transformed(call, &geometric_kernel, units, WK_REALS(log1p(-p)));
}
WK_OPERATOR(geometric, "Tensor self, float p, " GENERATOR, .names = "Tensor.geometric", .run = geometric,
            .flags = WK_INPLACE_ONLY | WK_CONSTANT,
            .doc = "Fills with counts of trials up to the first success, each of probability p.")

WK_MAP(cauchy, FLOAT, a + b * wk_math_cos((T)WK_PI * x) / wk_math_sin((T)WK_PI * x))
static wk_tensor *cauchy(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double sigma = call->arg[2].real;
  if (!wk_check_floating(self) || !check_number("sigma", sigma, sigma > 0, "a scale above 0")) return NULL;
  return transformed(call, &cauchy_kernel, wk_draw_units(call->arg[3].generator, self),
                     WK_REALS(call->arg[1].real, sigma));
}
WK_OPERATOR(cauchy, "Tensor self, float median=0, float sigma=1, " GENERATOR, .names = "Tensor.cauchy", .run = cauchy,
            .flags = WK_INPLACE_ONLY | WK_CONSTANT, .doc = "Fills with numbers drawn from a Cauchy distribution.")

static wk_tensor *log_normal(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double std = call->arg[2].real;
  if (!wk_check_floating(self) || !check_number("std", std, std > 0, "a standard deviation above 0")) return NULL;
  wk_tensor *noise = wk_tensor_new(wk_shape(self), wk_dtypes[self->dtype].compute, self->device);
  return wk_cast(wk_exp(wk_draw_normal(call->arg[3].generator, noise, call->arg[1].real, std)), self->dtype);
}
WK_OPERATOR(log_normal, "Tensor self, float mean=1, float std=2, " GENERATOR, .names = "Tensor.log_normal",
            .run = log_normal, .flags = WK_INPLACE_ONLY | WK_CONSTANT,
            .doc = "Fills with numbers whose logarithms have a normal distribution.")

WK_MAP(within, TEST, (x >= a) & (x <= b))
static bool require_within(wk_tensor *values, double most, const char *message) {
  wk_tensor *fits = wk_map(&within_kernel, values->dtype, WK_BOOL, WK_TENSORS(values), WK_REALS(0, most), NULL);
  return wk_require_all(fits, WK_VALUE_ERROR, message);
}

static wk_tensor *coins(wk_generator *generator, wk_tensor *like, wk_tensor *p) {
  if (!wk_check_real(like) || !wk_check_floating(p)) return NULL;
  if (!wk_broadcasts_to(wk_shape(p), wk_shape(like)))
    return wk_fail_tensor(p, WK_SHAPE_ERROR, "Cannot broadcast probabilities of shape %s to %s", wk_shape_text(p),
                          wk_shape_text(like));
  if (!require_within(p, 1, "Expected probabilities from 0 to 1")) return NULL;
  wk_tensor *units = wk_tensor_new_like(like, wk_dtypes[p->dtype].compute, WK_PRESERVE_FORMAT);
  if (!wk_draw_uniform(generator, units, 0, 1)) return NULL;
  return wk_cast(wk_lt(units, wk_widened(p)), like->dtype);
}

static wk_tensor *bernoulli(wk_call *call) {
  return coins(call->arg[1].generator, call->arg[0].tensor, call->arg[0].tensor);
}
WK_OPERATOR(bernoulli, "Tensor self, " GENERATOR, .run = bernoulli, .flags = WK_CONSTANT,
            .doc = "Draws 1 with each element's probability, and otherwise 0.")

static wk_tensor *bernoulli_fill(wk_call *call) {
  if (!wk_check_real(call->arg[0].tensor) || !wk_check_probability("p", call->arg[1].real)) return NULL;
  return wk_draw_coins(call->arg[2].generator, fill_target(call), call->arg[1].real, 1);
}
WK_OPERATOR(bernoulli_fill, "Tensor self, float p=0.5, " GENERATOR, .names = "bernoulli", .run = bernoulli_fill,
            .flags = WK_INPLACE | WK_CONSTANT, .doc = "Gives each element 1 with probability p, and otherwise 0.")

static wk_tensor *bernoulli_each(wk_call *call) {
  return coins(call->arg[2].generator, call->arg[0].tensor, call->arg[1].tensor);
}
WK_OPERATOR(bernoulli_each, "Tensor self, Tensor p, " GENERATOR, .names = "bernoulli", .run = bernoulli_each,
            .flags = WK_INPLACE | WK_CONSTANT, .doc = "The same with a probability for each element.")

WK_KERNEL(poisson, FLOAT, {
  const T rate = ((const T *)k->in[1].data)[item];
  ((T *)k->out[0].data)[item] = (T)wk_poisson(*(const wk_random_state *)k->in[0].data, item, rate);
})

static wk_tensor *poisson(wk_call *call) {
  wk_tensor *rates = call->arg[0].tensor;
  if (!wk_check_floating(rates) || !require_within(rates, INFINITY, "Expected rates of 0 or more")) return NULL;
  return wk_draw(call->arg[1].generator,
                 (wk_launch){.kernel = &poisson_kernel,
                             .dtype = rates->dtype,
                             .outputs = WK_TENSORS(wk_tensor_new(wk_shape(rates), rates->dtype, rates->device)),
                             .inputs = WK_TENSORS(WK_NONE, wk_packed(rates)),
                             .items = rates->numel,
                             .cost = 64});
}
WK_OPERATOR(poisson, "Tensor input, generator generator=None", .run = poisson, .flags = WK_CONSTANT,
            .doc = "Draws a count of events for each element's rate.")

/* The first category whose running total passes a random share of the last: never one of no weight. */
WK_KERNEL(pick_category, DOUBLE, {
  const int64_t categories = k->ints[0];
  const T *totals = (const T *)k->in[1].data + item / k->ints[1] * categories;
  const wk_words bits = wk_philox(*(const wk_random_state *)k->in[0].data, item, 0);
  const T share = (1 - wk_unit_double(bits.a, bits.b)) * totals[categories - 1];
  int64_t first = 0;
  for (int64_t left = categories; left > 1; left -= left / 2)
    first += totals[first + left / 2 - 1] < share ? left / 2 : 0;
  ((int64_t *)k->out[0].data)[item] = first + 1;
})

/* Each category waits an exponential time at the rate of its weight, and the first to arrive are drawn. */
WK_MAP(arrival, FLOAT, wk_math_log(x) - wk_math_log(-wk_math_log(y)))

static wk_tensor *multinomial(wk_call *call) {
  wk_tensor *weights = call->arg[0].tensor;
  int64_t samples = call->arg[1].integer;
  bool replacement = call->arg[2].integer;
  wk_generator *generator = call->arg[3].generator;
  if (!wk_check_floating(weights) || !wk_check_ndim(weights, 1, 2) || !wk_check_at_least("num_samples", samples, 1))
    return NULL;
  int64_t categories = wk_size(weights, -1);
  if (!categories) return wk_fail_tensor(weights, WK_SHAPE_ERROR, "Expected at least one category");
  if (!replacement && samples > categories)
    return wk_fail_parameter("num_samples", WK_VALUE_ERROR,
                             "Cannot draw %" PRId64 " different categories out of %" PRId64 WK_HINT
                             "pass replacement = true",
                             samples, categories);
  if (!require_within(weights, wk_dtypes[weights->dtype].highest,
                      "Expected weights that are finite and not negative" WK_HINT
                      "turn logits into weights with softmax"))
    return NULL;
  wk_tensor *totals = wk_packed(wk_cumsum(wk_cast(weights, WK_FLOAT64), -1));
  if (!wk_require_all(wk_gt(wk_select(totals, -1, -1), 0), WK_VALUE_ERROR, "Expected a weight above 0 in every row"))
    return NULL;
  if (!replacement && samples > 1) {
    wk_tensor *units = wk_draw_units(generator, weights);
    if (!units) return NULL;
    wk_tensor *earliness =
        wk_map(&arrival_kernel, units->dtype, units->dtype, WK_TENSORS(weights, units), WK_NO_CONSTANTS, NULL);
    return WK_CALL_ALL(topk, earliness, samples).at[1].tensor;
  }
  wk_dims shape = wk_dims_of(wk_shape(weights));
  shape.at[shape.count - 1] = samples;
  wk_tensor *out = wk_tensor_new(wk_list(&shape), WK_INT64, weights->device);
  if (!out) return NULL;
  return wk_draw(generator, (wk_launch){.kernel = &pick_category_kernel,
                                        .dtype = WK_FLOAT64,
                                        .outputs = WK_TENSORS(out),
                                        .inputs = WK_TENSORS(WK_NONE, totals),
                                        .ints = WK_INTS(categories, samples),
                                        .items = out->numel,
                                        .cost = 32});
}
WK_OPERATOR(multinomial, "Tensor self, int num_samples, bool replacement=false, " GENERATOR " -> Positions samples",
            .run = multinomial, .flags = WK_CONSTANT,
            .doc = "Draws positions from each row, with chances in proportion to its elements.")
