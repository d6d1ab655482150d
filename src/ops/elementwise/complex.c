#include "ops/elementwise/elementwise.h"
#include "ops/shape/shape.h"

WK_FAMILY(complex_numbers, "Complex numbers")

static bool check_pair(const wk_tensor *first, const wk_tensor *second) {
  if (first->dtype == WK_FLOAT32 || first->dtype == WK_FLOAT64) return wk_check_dtype(second, first->dtype);
  return wk_fail_tensor(first, WK_TYPE_ERROR,
                        "Expected float32 or float64 but got %s" WK_HINT "convert it with float()",
                        wk_dtypes[first->dtype].name);
}

/* inputs {real, imag}, packed, and ints {elements, those in an item}. */
WK_KERNEL(from_parts, FLOAT, {
  const int64_t first = item * k->ints[1], count = k->ints[0] - first < k->ints[1] ? k->ints[0] - first : k->ints[1];
  const T *re = (const T *)k->in[0].data + first, *im = (const T *)k->in[1].data + first;
  T *out = (T *)k->out[0].data + 2 * first;
  WK_EACH_VECTOR_LANE (i, count) {
    out[2 * i] = re[i];
    out[2 * i + 1] = im[i];
  }
})

static wk_tensor *from_parts(wk_call *call) {
  wk_tensor *real = call->arg[0].tensor, *imag = call->arg[1].tensor;
  wk_dims shape = wk_dims_of(wk_shape(real));
  if (!check_pair(real, imag) || !wk_broadcast_into(&shape, wk_shape(imag), imag)) return NULL;
  wk_device device = real->device.type == WK_CPU ? imag->device : real->device;
  wk_tensor *out = wk_new_result(call, wk_list(&shape), wk_complex_dtype(real->dtype), device);
  if (!out) return NULL;
  wk_tensor *parts[] = {real, imag};
  for (int i = 0; i < 2; i++) parts[i] = wk_packed(wk_expand(wk_on_device(parts[i], device), wk_list(&shape)));
  return WK_RUN_ITEMS(from_parts, .dtype = real->dtype, .outputs = WK_TENSORS(out), .inputs = {parts, 2},
                      .ints = WK_INTS(out->numel, WK_STRETCH), .items = wk_pieces(out->numel, WK_STRETCH),
                      .lanes = wk_clamped(out->numel, 1, WK_STRETCH));
}

WK_DERIVATIVE(from_parts, argument == 0 ? WK_CALL(real, grad) : WK_CALL(imag, grad))
WK_OPERATOR(complex, "Tensor real, Tensor imag", .run = from_parts, .derivative = from_parts_derivative,
            .doc = "Complex numbers from their real and imaginary parts.")

static wk_tensor *polar(wk_call *call) {
  wk_tensor *size = call->arg[0].tensor, *angle = call->arg[1].tensor;
  return check_pair(size, angle) ? WK_CALL(complex, wk_mul(size, wk_cos(angle)), wk_mul(size, wk_sin(angle))) : NULL;
}

WK_OPERATOR(polar, "Tensor abs, Tensor angle", .run = polar, .autocast = WK_FULL_ON_CPU,
            .doc = "Complex numbers from their sizes and angles.")

WK_MAP_COMPLEX_PAIRS(conj, wk_complex_conj(x))

static wk_tensor *conj_physical(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_is_complex(self->dtype)) return wk_clone(self);
  return wk_map(&conj_kernel, self->dtype, self->dtype, WK_TENSORS(self), WK_NO_CONSTANTS, call->destination);
}

WK_DERIVATIVE(conj_physical, wk_conj(grad))
WK_OPERATOR(conj_physical, "Tensor self", .run = conj_physical, .derivative = conj_physical_derivative,
            .flags = WK_INPLACE, .doc = "Complex conjugate of each element, in a new tensor.")

static wk_tensor *conjugate(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_is_complex(self->dtype) ? WK_CALL(conj_physical, self) : self;
}

WK_OPERATOR(conj, "Tensor self", .run = conjugate,
            .doc = "Complex conjugate of each element: a copy, never a view, unless the tensor is real.")

static wk_tensor *resolve(wk_call *call) { return call->arg[0].tensor; }
WK_OPERATOR(resolve_conj, "Tensor self", .run = resolve, .names = "resolve_conj resolve_neg",
            .doc = "The tensor itself, as wick never defers a conjugation or a negation.")

static wk_tensor *is_conj(wk_call *call) { return wk_return(call, (bool)false); }
WK_OPERATOR(is_conj, "Tensor self -> bool deferred", .run = is_conj, .names = "is_conj is_neg", .flags = WK_CONSTANT,
            .doc = "False, as wick never defers a conjugation or a negation.")

/* A change in z's angle moves it along i z. This gives that gradient for a real `turn`, and none at zero. */
static wk_tensor *through_angle(wk_tensor *turn, wk_tensor *self) {
  wk_tensor *size = wk_abs(self);
  size = wk_masked_fill(size, wk_eq(size, 0), 1);
  return wk_mul(WK_CALL(complex, wk_zeros_like(turn), wk_div(turn, size)), WK_CALL(sgn, self));
}

WK_MAP(angle_complex, COMPLEX, wk_complex_of(atan2(x.im, x.re), 0))
WK_DERIVATIVE(angle, wk_is_complex(self->dtype) ? through_angle(grad, self) : wk_zeros_like(grad))
WK_POINTWISE(angle, "Tensor self", FLOAT,
             (x < 0    ? (T)WK_PI
              : x == x ? 0
                       : x),
             .complex = &angle_complex_kernel, .derivative = angle_derivative, .saves = "self", .flags = WK_REAL_RESULT,
             .doc = "Angle of each element from the positive real axis, in radians.")

extern WK_KERNEL_CALLED(sign);

WK_MAP(sgn_complex, COMPLEX, wk_complex_sgn(x))
WK_DERIVATIVE(sgn, wk_is_complex(self->dtype) ? through_angle(WK_CALL(imag, wk_mul(grad, wk_conj(result))), self)
                                              : wk_zeros_like(grad))
WK_OPERATOR(sgn, "Tensor self", .run = wk_run_pointwise, .map = &sign_kernel, .complex = &sgn_complex_kernel,
            .derivative = sgn_derivative, .saves = "self result", .flags = WK_INPLACE,
            .doc = "Each element divided by its absolute value, or 0 for 0.")
