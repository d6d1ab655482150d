#include "core/routines.h"
#include "cpu/kernel.h"
#include "ops/shape/shape.h"

WK_FAMILY(fourier, "Fourier transforms")

/* A transform is FORWARD or INVERSE, and at most one of its ends is real. The other then has only the first half of
   its terms, as the rest mirror those. */
enum { FORWARD = 0, INVERSE = 1, FROM_REAL = 2, TO_REAL = 4 };

/* Cut short, or padded with zeros. */
static wk_tensor *resized(wk_tensor *x, int64_t dim, int64_t length) {
  if (!x || x->sizes[dim] == length) return x;
  if (x->sizes[dim] > length) return wk_narrow(x, dim, 0, length);
  int64_t padding[2 * WK_MAX_DIMS] = {0}, count = 2 * (x->ndim - dim);
  padding[count - 1] = length - x->sizes[dim];
  return WK_CALL(constant_pad_nd, x, ((wk_ints){padding, (int)count}));
}

enum { SELF, DIM, LENGTH, KIND, SCALE };

static wk_tensor *transform(wk_call *call) {
  wk_tensor *x = call->arg[SELF].tensor;
  int64_t dim = call->arg[DIM].integer, n = call->arg[LENGTH].integer;
  int kind = (int)call->arg[KIND].integer;
  wk_dtype real = wk_real_dtype(x->dtype);
  wk_dims shape = wk_dims_of(wk_shape(x));
  shape.at[dim] = kind & FROM_REAL ? n / 2 + 1 : n;
  wk_tensor *y = wk_tensor_new(wk_list(&shape), kind & TO_REAL ? real : wk_complex_dtype(real), x->device);
  if (!y || y->numel == 0) return y;
  int64_t outer = wk_product(wk_shape(x), 0, dim), inner = wk_product(wk_shape(x), dim + 1, x->ndim);
  wk_tensor *in = wk_reshape(x, WK_INTS(outer, x->sizes[dim], inner));
  wk_tensor *out = wk_restrided(y, WK_INTS(outer, shape.at[dim], inner), WK_INTS(shape.at[dim] * inner, inner, 1), 0);
  bool done = WK_RUN(WK_FFT, .dtype = real, .outputs = WK_TENSORS(out), .inputs = WK_TENSORS(in),
                     .ints = WK_INTS(kind & INVERSE));
  if (done && call->arg[SCALE].real != 1)
    done = wk_mul_(kind & TO_REAL ? out : WK_CALL(view_as_real, out), call->arg[SCALE]);
  return done ? y : NULL;
}

/* The adjoint goes the other way. Of half a spectrum, each term but the ends stands for two. */
static wk_tensor *transform_back(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[argument];
  int64_t dim = b->arg[DIM].integer, n = b->arg[LENGTH].integer, kind = b->arg[KIND].integer;
  if (!(kind & (FROM_REAL | TO_REAL))) return WK_CALL(transform, grad, dim, n, kind ^ INVERSE, b->arg[SCALE]);
  wk_dims shape = {.count = grad->ndim - (int)dim};
  for (int d = 0; d < shape.count; d++) shape.at[d] = d ? 1 : n / 2 + 1;
  wk_tensor *counts = wk_ones(wk_list(&shape), wk_real_dtype(grad->dtype), grad->device);
  if (!wk_fill_(wk_narrow(counts, 0, n > 1, (n - 1) / 2), 2)) return NULL;
  if (kind & FROM_REAL) return WK_CALL(transform, wk_div(grad, counts), dim, n, TO_REAL | INVERSE, b->arg[SCALE]);
  return wk_mul(WK_CALL(transform, grad, dim, n, FROM_REAL, b->arg[SCALE]), counts);
}

WK_OPERATOR(transform, "Tensor self, dim dim, int n, int kind, float scale", .names = "", .run = transform,
            .derivative = transform_back, .doc = "WK_FFT along one dimension that already has the right length.")

/* In the order of NORM's choices. */
enum { SCALES_INVERSE, SCALES_FORWARD, SCALES_BOTH };
#define NORM "{backward|forward|ortho} norm=backward"

static bool check_signal(const wk_tensor *x, int kind) {
  if (wk_is_half(x->dtype))
    return wk_fail_tensor(x, WK_TYPE_ERROR,
                          "Expected at least single precision but got %s" WK_HINT "convert it with " WK_CULPRIT
                          ":float()",
                          wk_dtypes[x->dtype].name);
  return wk_check_ndim(x, 1, WK_MAX_DIMS) && (!(kind & FROM_REAL) || wk_check_real(x));
}

/* The last of `dims` is the one that is halved. A real end has a routine in one direction only, and the other is the
   same with the complex end conjugated. */
static wk_tensor *transform_each(wk_tensor *x, const wk_dims *dims, const wk_dims *lengths, int kind, double scale) {
  bool conjugates = kind == (FROM_REAL | INVERSE) || kind == (TO_REAL | FORWARD);
  if (conjugates) kind ^= INVERSE;
  wk_dtype dtype = wk_inexact_dtype(x->dtype);
  x = wk_cast(x, kind & FROM_REAL ? dtype : wk_complex_dtype(dtype));
  if (conjugates && kind & TO_REAL) x = wk_conj(x);
  for (int step = 0, last = dims->count - 1; step <= last; step++) {
    int i = kind & TO_REAL ? step : last - step, own = i == last ? kind : kind & INVERSE;
    x = resized(x, dims->at[i], own & TO_REAL ? lengths->at[i] / 2 + 1 : lengths->at[i]);
    x = WK_CALL(transform, x, dims->at[i], lengths->at[i], own, step == last ? scale : 1);
  }
  if (dims->count == 0) return wk_clone(x);
  return conjugates && kind & FROM_REAL ? wk_conj(x) : x;
}

/* Completes the spectrum of a real signal from in[0], which has the first half of each row: a term is the conjugate of
   the one at minus its frequencies. An item is a packed row. ints {a bit for each transformed dimension}, reals {what
   multiplies the real parts, and the imaginary ones} */
WK_KERNEL(mirror_spectrum, VECTOR, {
  const wk_array *in = &k->in[0];
  const int64_t last = in->ndim - 1, half = in->sizes[last], n = k->out[0].sizes[last], others = n - half;
  const T *own = (const T *)in->data + 2 * item * half, *opposite = (const T *)in->data + 2 * others;
  for (int64_t d = last - 1, rest = item; d >= 0; rest /= in->sizes[d--]) {
    const int64_t at = rest % in->sizes[d];
    opposite += 2 * (k->ints[0] >> d & 1 && at ? in->sizes[d] - at : at) * in->strides[d];
  }
  const T re = (T)k->reals[0], im = (T)k->reals[1];
  T *out = (T *)k->out[0].data + 2 * item * n;
  WK_EACH_VECTOR_LANE (i, half) {
    out[2 * i] = own[2 * i] * re;
    out[2 * i + 1] = own[2 * i + 1] * im;
  }
  WK_EACH_LANE (i, others) {
    out[2 * (half + i)] = opposite[-2 * i] * re;
    out[2 * (half + i) + 1] = opposite[1 - 2 * i] * -im;
  }
})

static wk_dims sizes_along(const wk_tensor *x, wk_ints dims) {
  wk_dims sizes = {.count = dims.count};
  for (int i = 0; i < dims.count; i++) sizes.at[i] = x->sizes[dims.at[i]];
  return sizes;
}

static wk_tensor *whole_spectrum(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor;
  wk_dims dims = wk_dims_of(call->arg[1].ints), lengths = sizes_along(x, call->arg[1].ints);
  wk_tensor *half = wk_packed(transform_each(x, &dims, &lengths, FROM_REAL, 1));
  if (!half) return NULL;
  int64_t mask = 0, n = wk_size(x, -1);
  for (int i = 0; i < dims.count; i++) mask |= 1 << dims.at[i];
  double scale = call->arg[3].real;
  return WK_RUN_ITEMS(mirror_spectrum, .dtype = wk_real_dtype(half->dtype),
                      .outputs = WK_TENSORS(wk_tensor_new(wk_shape(x), half->dtype, x->device)),
                      .inputs = WK_TENSORS(half), .ints = WK_INTS(mask),
                      .reals = WK_REALS(scale, call->arg[2].integer == INVERSE ? -scale : scale), .items = x->numel / n,
                      .lanes = n / 2 + 1, .cost = 2 * n);
}

static wk_tensor *whole_spectrum_back(wk_backward *b, int argument) {
  wk_dims dims = wk_dims_of(b->arg[1].ints), lengths = sizes_along(b->grad[argument], b->arg[1].ints);
  return WK_CALL(real,
                 transform_each(b->grad[argument], &dims, &lengths, (int)b->arg[2].integer ^ INVERSE, b->arg[3].real));
}

WK_OPERATOR(whole_spectrum, "Tensor self, dims dims, int kind, float scale", .names = "", .run = whole_spectrum,
            .derivative = whole_spectrum_back,
            .doc = "The full transform of a real signal, over dimensions that end with its last.")

static wk_tensor *transform_all(wk_tensor *x, const wk_dims *dims, const wk_dims *lengths, int kind, int64_t norm) {
  double points = 1;
  for (int i = 0; i < dims->count; i++) points *= (double)lengths->at[i];
  double scale = norm == SCALES_BOTH ? 1 / sqrt(points) : (norm == SCALES_INVERSE) == (kind & INVERSE) ? 1 / points : 1;
  if (kind & (FROM_REAL | TO_REAL) || wk_is_complex(x->dtype) || dims->count == 0 ||
      dims->at[dims->count - 1] != x->ndim - 1)
    return transform_each(x, dims, lengths, kind, scale);
  for (int i = 0; i < dims->count; i++) x = resized(x, dims->at[i], lengths->at[i]);
  return WK_CALL(whole_spectrum, x, wk_list(dims), kind, scale);
}

static int64_t usual_length(const wk_tensor *x, int64_t dim, bool is_halved) {
  return is_halved ? 2 * (x->sizes[dim] - 1) : x->sizes[dim];
}

static bool check_length(const char *parameter, int64_t length) {
  return length >= 1 ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected a signal of at least 1 point but got %" PRId64, length);
}

static wk_tensor *along_one(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor;
  int kind = call->op->variant;
  int64_t dim = call->arg[2].integer;
  if (!check_signal(x, kind)) return NULL;
  int64_t n = wk_given(call->arg[1]) ? call->arg[1].integer : usual_length(x, dim, kind & TO_REAL);
  if (!check_length("n", n)) return NULL;
  return transform_all(x, &(wk_dims){{dim}, 1}, &(wk_dims){{n}, 1}, kind, call->arg[3].integer);
}

/* Without dims, the last `usual` dimensions are transformed, or as many as there are sizes. */
static wk_tensor *along_several(wk_call *call, int usual) {
  wk_tensor *x = call->arg[0].tensor;
  wk_ints sizes = call->arg[1].ints;
  int kind = call->op->variant;
  bool has_sizes = wk_given(call->arg[1]), has_dims = wk_given(call->arg[2]);
  if (!check_signal(x, kind) || (!has_dims && !wk_check_ndim(x, usual, WK_MAX_DIMS))) return NULL;
  wk_dims dims = has_dims ? wk_dims_of(call->arg[2].ints) : (wk_dims){.count = usual};
  if (has_sizes && sizes.count != dims.count)
    return wk_fail_parameter("s", WK_VALUE_ERROR, "Expected %d sizes, one for each dimension, but got %d", dims.count,
                             sizes.count);
  if (dims.count == 0 && kind & (FROM_REAL | TO_REAL))
    return wk_fail_parameter("dim", WK_VALUE_ERROR, "Expected at least one dimension");
  wk_dims lengths = {.count = dims.count};
  for (int i = 0; i < dims.count; i++) {
    if (!has_dims) dims.at[i] = x->ndim - usual + i;
    bool is_halved = kind & TO_REAL && i == dims.count - 1;
    lengths.at[i] = has_sizes && sizes.at[i] != -1 ? sizes.at[i] : usual_length(x, dims.at[i], is_halved);
    if (!check_length("s", lengths.at[i])) return NULL;
  }
  return transform_all(x, &dims, &lengths, kind, call->arg[3].integer);
}

static wk_tensor *along_two(wk_call *call) { return along_several(call, 2); }
static wk_tensor *along_any(wk_call *call) {
  return along_several(call, wk_given(call->arg[1]) ? call->arg[1].ints.count : call->arg[0].tensor->ndim);
}

#define SEVERAL "Tensor input, ints s=None, dims dim=None, " NORM
#define TRANSFORMS(name, kind, what)                                                                                   \
  WK_OPERATOR(name, "Tensor input, int n=None, dim dim=-1, " NORM, .names = "fft." #name, .run = along_one,            \
              .variant = (kind), .autocast = WK_FULL_ON_CPU, .doc = what ", along one dimension.")                     \
  WK_OPERATOR(name##2, SEVERAL, .names = "fft." #name "2", .run = along_two, .variant = (kind),                        \
              .autocast = WK_FULL_ON_CPU, .doc = what ", over two dimensions.")                                        \
  WK_OPERATOR(name##n, SEVERAL, .names = "fft." #name "n", .run = along_any, .variant = (kind),                        \
              .autocast = WK_FULL_ON_CPU, .doc = what ", over any number of dimensions.")

TRANSFORMS(fft, FORWARD, "The discrete Fourier transform")
TRANSFORMS(ifft, INVERSE, "The inverse Fourier transform")
TRANSFORMS(rfft, FROM_REAL | FORWARD, "The first half of the Fourier transform of a real signal")
TRANSFORMS(irfft, TO_REAL | INVERSE, "The real signal of which this is half the spectrum")
TRANSFORMS(hfft, TO_REAL | FORWARD, "The real spectrum of a Hermitian signal, given half of it")
TRANSFORMS(ihfft, FROM_REAL | INVERSE, "Half of the Hermitian signal that has this real spectrum")

static wk_tensor *shift(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor;
  wk_dims dims = wk_given(call->arg[1]) ? wk_dims_of(call->arg[1].ints) : (wk_dims){.count = x->ndim}, shifts = dims;
  for (int i = 0; i < dims.count; i++) {
    if (!wk_given(call->arg[1])) dims.at[i] = i;
    shifts.at[i] = (x->sizes[dims.at[i]] + call->op->variant) / 2;
  }
  return dims.count && x->ndim ? WK_CALL(roll, x, wk_list(&shifts), wk_list(&dims)) : wk_clone(x);
}
WK_OPERATOR(fftshift, "Tensor input, dims dim=None", .names = "fft.fftshift", .run = shift,
            .doc = "Puts a spectrum in order of frequency, with 0 in the middle.")
WK_OPERATOR(ifftshift, "Tensor input, dims dim=None", .names = "fft.ifftshift", .run = shift, .variant = INVERSE,
            .doc = "Undoes fftshift.")

WK_MAP(frequency, WIDE, (x > a ? x - b : x) / c)

static wk_tensor *frequencies(wk_call *call) {
  int64_t n = call->arg[0].integer;
  wk_options options = wk_merge_options(wk_default_options(wk_default_dtype()), &call->arg[2]);
  if (!wk_check_at_least("n", n, 0)) return NULL;
  if (!wk_is_inexact(options.dtype))
    return wk_fail_parameter("dtype", WK_TYPE_ERROR, "Expected a floating dtype but got %s",
                             wk_dtypes[options.dtype].name);
  int64_t count = call->op->variant ? n / 2 + 1 : n, highest = call->op->variant ? n : (n - 1) / 2;
  return WK_RUN(WK_MAP_ELEMENTS, &frequency_kernel, WK_FLOAT64, WK_TENSORS(wk_new(WK_INTS(count), options)),
                WK_TENSORS(wk_counting(0, 1, count, options.device)),
                .reals = WK_REALS((double)highest, (double)n, (double)n * call->arg[1].real));
}
WK_OPERATOR(fftfreq, "int n, float d=1, *, " WK_OPTIONS, .names = "fft.fftfreq", .run = frequencies,
            .doc = "The frequency of each term of fft, for n samples that are d apart.")
WK_OPERATOR(rfftfreq, "int n, float d=1, *, " WK_OPTIONS, .names = "fft.rfftfreq", .run = frequencies,
            .variant = FROM_REAL, .doc = "The frequency of each term of rfft, for n samples that are d apart.")
