/* The draws that run at the generator's full speed. Other distributions are functions of them. */
#include "core/scalar/math.h"
#include "core/scalar/philox.h"
#include "cpu/kernel.h"
#include "ops/random/generator.h"
#include "ops/support.h"

/* In these kernels only double needs the second turn of words, and the compiler drops it for float. */
WK_KERNEL(draw_uniform, VECTOR, {
  const wk_random_state state = *(const wk_random_state *)k->in[0].data;
  const T from = (T)k->reals[0], width = (T)k->reals[1], top = (T)k->reals[2], p = (T)k->reals[3];
  const int count = wk_block_count(k->out[0].sizes[0], item);
  T *block = (T *)k->out[0].data + item * WK_RANDOM_BLOCK;
  WK_EACH_VECTOR_LANE (lane, WK_RANDOM_LANES) {
    const int64_t place = item * WK_RANDOM_LANES + lane;
    const wk_words x = wk_philox(state, place, 0), y = wk_philox(state, place, 1);
    WK_STORE_COLUMN(block, count, lane, WK_SPREAD(WK_UNIT(T, x.a, y.a), from, width, top, p),
                    WK_SPREAD(WK_UNIT(T, x.b, y.b), from, width, top, p),
                    WK_SPREAD(WK_UNIT(T, x.c, y.c), from, width, top, p),
                    WK_SPREAD(WK_UNIT(T, x.d, y.d), from, width, top, p));
  }
})

/* Box and Muller's transform, of two pairs. */
WK_KERNEL(draw_normal, VECTOR, {
  const wk_random_state state = *(const wk_random_state *)k->in[0].data;
  const T mean = (T)k->reals[0], std = (T)k->reals[1];
  const int count = wk_block_count(k->out[0].sizes[0], item);
  T *block = (T *)k->out[0].data + item * WK_RANDOM_BLOCK;
  WK_EACH_VECTOR_LANE (lane, WK_RANDOM_LANES) {
    const int64_t place = item * WK_RANDOM_LANES + lane;
    const wk_words x = wk_philox(state, place, 0), y = wk_philox(state, place, 1);
    const T r = std * sqrt(-2 * wk_math_log(1 - WK_UNIT(T, x.a, y.a))), u = (T)(2 * WK_PI) * WK_UNIT(T, x.b, y.b);
    const T s = std * sqrt(-2 * wk_math_log(1 - WK_UNIT(T, x.c, y.c))), v = (T)(2 * WK_PI) * WK_UNIT(T, x.d, y.d);
    WK_STORE_COLUMN(block, count, lane, mean + r * wk_math_cos(u), mean + r * wk_math_sin(u), mean + s * wk_math_cos(v),
                    mean + s * wk_math_sin(v));
  }
})

/* It writes int64 and has no use for T: it is launched as float, which is compiled for each instruction set. */
WK_KERNEL(draw_integers, VECTOR, {
  const wk_random_state state = *(const wk_random_state *)k->in[0].data;
  const uint64_t least = (uint64_t)k->ints[0], range = (uint64_t)k->ints[1] - least + 1;
  const int count = wk_block_count(k->out[0].sizes[0], item);
  uint64_t *block = (uint64_t *)k->out[0].data + item * WK_RANDOM_BLOCK;
  WK_EACH_VECTOR_LANE (lane, WK_RANDOM_LANES) {
    const int64_t place = item * WK_RANDOM_LANES + lane;
    const wk_words x = wk_philox(state, place, 0), y = wk_philox(state, place, 1);
    WK_STORE_COLUMN(block, count, lane, least + wk_below(range, x.a, y.a), least + wk_below(range, x.b, y.b),
                    least + wk_below(range, x.c, y.c), least + wk_below(range, x.d, y.d));
  }
})

static bool draw_row(wk_generator *generator, wk_tensor *numbers, wk_launch launch) {
  if (!numbers) return false;
  launch.outputs = WK_TENSORS(numbers);
  launch.dtype = numbers->dtype == WK_FLOAT64 ? WK_FLOAT64 : WK_FLOAT32;
  launch.items = (numbers->numel - 1) / WK_RANDOM_BLOCK + 1;
  launch.lanes = WK_RANDOM_LANES;
  launch.cost = (int64_t)2 * WK_RANDOM_BLOCK;
  return wk_draw(generator, launch);
}

/* Fills `out` as one row of real numbers. They are drawn in `drawn`, and converted a piece at a time if out holds
   another type. */
static wk_tensor *fill(wk_generator *generator, wk_tensor *out, wk_dtype drawn, wk_launch launch) {
  enum { PIECE = 1 << 22 };
  int parts = wk_is_complex(out->dtype) ? 2 : 1;
  int64_t count = out->numel * parts;
  if (!count) return out;
  wk_tensor *row =
      wk_tensor_over(out->storage, wk_real_dtype(out->dtype), WK_INTS(count), WK_INTS(1), out->offset * parts);
  if (!row) return NULL;
  if (row->dtype == drawn || row->device.type == WK_META) return draw_row(generator, row, launch) ? out : NULL;
  bool ok = true;
  for (int64_t first = 0; ok && first < count; first += PIECE) {
    wk_scope scope = wk_scope_open();
    wk_ints size = WK_INTS(count - first < PIECE ? count - first : PIECE);
    wk_tensor *numbers = wk_tensor_new(size, drawn, row->device);
    ok = draw_row(generator, numbers, launch) &&
         wk_assign(wk_tensor_over(row->storage, row->dtype, size, WK_INTS(1), row->offset + first), numbers);
    wk_scope_close(scope, NULL);
  }
  return ok ? out : NULL;
}

static wk_dtype drawn_dtype(const wk_tensor *out) { return wk_dtypes[wk_real_dtype(out->dtype)].compute; }

/* The dtype's last number below `limit`. */
static double just_below(double limit, wk_dtype dtype) {
  const wk_dtype_traits *traits = &wk_dtypes[dtype];
  double below = nextafter(limit, -INFINITY);
  if (dtype == WK_FLOAT64) return below;
  double gap = ldexp(traits->epsilon, ilogb(fmax(fabs(below), traits->tiny)));
  return (ceil(limit / gap) - 1) * gap;
}

wk_tensor *wk_draw_uniform(wk_generator *generator, wk_tensor *out, double from, double to) {
  if (!out) return NULL;
  double top = fmax(from, just_below(to, wk_real_dtype(out->dtype)));
  return fill(generator, out, drawn_dtype(out),
              (wk_launch){.kernel = &draw_uniform_kernel, .reals = WK_REALS(from, to - from, top, 1)});
}

wk_tensor *wk_draw_coins(wk_generator *generator, wk_tensor *out, double p, double value) {
  if (!out) return NULL;
  return fill(generator, out, out->dtype == WK_FLOAT64 ? WK_FLOAT64 : WK_FLOAT32,
              (wk_launch){.kernel = &draw_uniform_kernel, .reals = WK_REALS(value, 0, value, p)});
}

wk_tensor *wk_draw_normal(wk_generator *generator, wk_tensor *out, double mean, double std) {
  if (!out) return NULL;
  if (wk_is_complex(out->dtype)) std *= WK_SQRT_HALF;
  return fill(generator, out, drawn_dtype(out),
              (wk_launch){.kernel = &draw_normal_kernel, .reals = WK_REALS(mean, std)});
}

wk_tensor *wk_draw_integers(wk_generator *generator, wk_tensor *out, int64_t least, int64_t most) {
  if (!out) return NULL;
  return fill(generator, out, WK_INT64, (wk_launch){.kernel = &draw_integers_kernel, .ints = WK_INTS(least, most)});
}

wk_tensor *wk_draw_units(wk_generator *generator, const wk_tensor *like) {
  if (!like) return NULL;
  wk_dtype dtype = like->dtype == WK_FLOAT64 ? WK_FLOAT64 : WK_FLOAT32;
  return wk_draw_uniform(generator, wk_tensor_new_like(like, dtype, WK_PRESERVE_FORMAT), wk_dtypes[dtype].epsilon / 4,
                         1);
}

bool wk_check_probability(const char *parameter, double p) {
  return (p >= 0 && p <= 1) || wk_fail_parameter(parameter, WK_VALUE_ERROR,
                                                 "Expected a probability from 0 to 1 but got %s", wk_number_text(p));
}
