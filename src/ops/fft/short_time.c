#include "ops/shape/shape.h"

WK_FAMILY(short_time, "Short-time Fourier transforms")

enum { SELF, N_FFT, HOP_LENGTH, WIN_LENGTH, WINDOW, CENTER };
#define FRAMING                                                                                                        \
  "Tensor self, int n_fft, int hop_length=None, int win_length=None, Tensor window=None, bool center=true, "

typedef struct framing {
  int64_t n, hop, width;
  wk_tensor *window; /* of n points; NULL if a check failed */
} framing;

static framing framing_of(const wk_value *arg) {
  framing f = {.n = arg[N_FFT].integer};
  f.hop = wk_given(arg[HOP_LENGTH]) ? arg[HOP_LENGTH].integer : f.n / 4;
  f.width = wk_given(arg[WIN_LENGTH]) ? arg[WIN_LENGTH].integer : f.n;
  wk_tensor *self = arg[SELF].tensor, *window = arg[WINDOW].tensor;
  if (!wk_check_at_least("n_fft", f.n, 1) || !wk_check_at_least("hop_length", f.hop, 1) ||
      !wk_check_at_least("win_length", f.width, 1) || !wk_check_at_least("n_fft", f.n, f.width) ||
      !wk_check_shape(window, WK_INTS(f.width)))
    return f;
  if (window == WK_NONE) window = wk_ones(WK_INTS(f.width), wk_real_dtype(self->dtype), self->device);
  int64_t left = (f.n - f.width) / 2;
  f.window = f.n == f.width ? window : WK_CALL(constant_pad_nd, window, WK_INTS(left, f.n - f.width - left));
  return f;
}

static wk_tensor *stft(wk_call *call) {
  enum { PAD_MODE = CENTER + 1, NORMALIZED, ONESIDED, RETURN_COMPLEX, ALIGN_TO_WINDOW };
  const wk_value *arg = call->arg;
  wk_tensor *x = arg[SELF].tensor;
  if (!wk_check_ndim(x, 1, 2) || !wk_check_inexact(x)) return NULL;
  framing f = framing_of(arg);
  if (!f.window) return NULL;
  bool is_complex = wk_is_complex(x->dtype) || wk_is_complex(f.window->dtype);
  bool onesided = wk_given(arg[ONESIDED]) ? arg[ONESIDED].integer : !is_complex;
  if (onesided && is_complex)
    return wk_fail_parameter("onesided", WK_VALUE_ERROR, "A complex signal or window has no one-sided spectrum");
  if (arg[CENTER].integer && wk_given(arg[ALIGN_TO_WINDOW]))
    return wk_fail_parameter("align_to_window", WK_VALUE_ERROR, "This is only for frames that are not centred");
  int64_t margin = arg[CENTER].integer ? f.n / 2 : arg[ALIGN_TO_WINDOW].integer ? (f.n - f.width) / 2 : 0;
  if (margin)
    x = wk_select(
        WK_CALL(pad, wk_unsqueeze(x, 0), WK_INTS(margin, margin), arg[CENTER].integer ? arg[PAD_MODE].integer : 0), 0,
        0);
  if (!x) return NULL;
  if (f.n > wk_size(x, -1))
    return wk_fail_parameter("n_fft", WK_SHAPE_ERROR,
                             "Expected at most the signal's %" PRId64 " points but got %" PRId64, wk_size(x, -1), f.n);
  wk_tensor *frames = wk_mul(WK_CALL(unfold, x, -1, f.n, f.hop), f.window);
  const char *norm = arg[NORMALIZED].integer ? "ortho" : "backward";
  wk_tensor *spectra = WK_CALL(mT, wk_invoke(onesided ? WK_OP(rfft) : WK_OP(fft), WK_VALUES(frames, f.n, -1, norm)));
  return arg[RETURN_COMPLEX].integer ? spectra : WK_CALL(view_as_real, spectra);
}
WK_OPERATOR(stft,
            FRAMING
            "{constant|reflect|replicate|circular} pad_mode=reflect, bool normalized=false, bool onesided=None, "
            "bool return_complex=true, bool align_to_window=None",
            .run = stft, .autocast = WK_FULL_ON_CPU,
            .doc = "The spectra of overlapping frames of a signal, with a row for each frequency.")

/* Adds up frames[..., count, n] that start `hop` apart. Cut to pieces of that length, piece p of each frame falls p
   places after the frame's own. */
static wk_tensor *overlap_added(wk_tensor *frames, int64_t hop) {
  if (!frames) return NULL;
  int64_t count = wk_size(frames, -2), n = wk_size(frames, -1), pieces = wk_pieces(n, hop);
  wk_dims shape = wk_dims_of(wk_shape(frames));
  shape.at[shape.count - 2] = count + pieces - 1;
  shape.at[shape.count - 1] = hop;
  wk_tensor *sum = wk_new_zeroed(wk_list(&shape), frames->dtype, frames->device);
  for (int64_t p = 0; sum && p < pieces; p++) {
    int64_t length = wk_clamped(n - p * hop, 0, hop);
    if (!wk_add_(wk_narrow(wk_narrow(sum, -2, p, count), -1, 0, length), wk_narrow(frames, -1, p * hop, length)))
      return NULL;
  }
  return wk_narrow(wk_flatten(sum, -2), -1, 0, n + (count - 1) * hop);
}
static wk_tensor *overlap_add(wk_call *call) {
  return wk_tensor_alias(overlap_added(call->arg[0].tensor, call->arg[1].integer));
}
static wk_tensor *overlap_add_back(wk_backward *b, int argument) {
  return WK_CALL(unfold, b->grad[argument], -1, wk_size(b->arg[0].tensor, -1), b->arg[1]);
}
WK_OPERATOR(overlap_add, "Tensor frames, int hop", .names = "", .run = overlap_add, .derivative = overlap_add_back,
            .doc = "The adjoint of unfold along the last dimension.")

static bool check_spectra(const wk_tensor *spectra) {
  if (!wk_is_complex(spectra->dtype))
    return wk_fail_tensor(spectra, WK_TYPE_ERROR,
                          "Expected complex spectra but got %s" WK_HINT
                          "pairs of reals convert with wick.view_as_complex",
                          wk_dtypes[spectra->dtype].name);
  return wk_check_ndim(spectra, 2, 3) &&
         (spectra->numel || wk_fail_tensor(spectra, WK_SHAPE_ERROR, "Expected spectra that are not empty"));
}

static wk_tensor *istft(wk_call *call) {
  enum { NORMALIZED = CENTER + 1, ONESIDED, LENGTH, RETURN_COMPLEX };
  const wk_value *arg = call->arg;
  wk_tensor *spectra = arg[SELF].tensor;
  if (!check_spectra(spectra)) return NULL;
  framing f = framing_of(arg);
  if (!f.window || !wk_check_at_least("win_length", f.width, f.hop) ||
      !wk_check_at_least("length", arg[LENGTH].integer, 0))
    return NULL;
  int64_t bins = wk_size(spectra, -2), count = wk_size(spectra, -1);
  bool onesided = wk_given(arg[ONESIDED]) ? arg[ONESIDED].integer : bins != f.n,
       is_complex = arg[RETURN_COMPLEX].integer;
  if (bins != (onesided ? f.n / 2 + 1 : f.n))
    return wk_fail_tensor(spectra, WK_SHAPE_ERROR,
                          "Expected %" PRId64 " frequencies for an n_fft of %" PRId64 " but got shape %s",
                          onesided ? f.n / 2 + 1 : f.n, f.n, wk_shape_text(spectra));
  if (is_complex ? onesided : wk_is_complex(f.window->dtype))
    return wk_fail_parameter("return_complex", WK_VALUE_ERROR, "%s",
                             is_complex ? "One-sided spectra give a real signal"
                                        : "A complex window gives a complex signal");
  const char *norm = arg[NORMALIZED].integer ? "ortho" : "backward";
  wk_tensor *frames =
      wk_invoke(is_complex ? WK_OP(ifft) : WK_OP(irfft), WK_VALUES(WK_CALL(mT, spectra), f.n, -1, norm));
  wk_tensor *signal = WK_CALL(overlap_add, wk_mul(frames, f.window), f.hop);
  wk_tensor *weights = WK_CALL(overlap_add, wk_expand(wk_square(f.window), WK_INTS(count, f.n)), f.hop);
  if (!signal) return NULL;
  int64_t start = arg[CENTER].integer ? f.n / 2 : 0, rest = wk_size(signal, -1) - start;
  int64_t length = wk_given(arg[LENGTH]) ? arg[LENGTH].integer : rest - start, kept = wk_clamped(length, 0, rest);
  weights = wk_narrow(weights, -1, start, kept);
  if (!wk_require_all(wk_ge(wk_abs(weights), 1e-11), WK_RUNTIME_ERROR,
                      "The windows leave a gap in the signal" WK_HINT "shorten hop_length, or centre the frames"))
    return NULL;
  signal = wk_div(wk_narrow(signal, -1, start, kept), weights);
  return kept < length ? WK_CALL(constant_pad_nd, signal, WK_INTS(0, length - kept)) : signal;
}
WK_OPERATOR(istft, FRAMING "bool normalized=false, bool onesided=None, int length=None, bool return_complex=false",
            .run = istft, .doc = "The signal whose stft, with the same framing, is nearest to these spectra.")
