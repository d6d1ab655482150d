/* Random generators, and the draws that random operators are built from. */
#ifndef WK_OPS_GENERATOR_H
#define WK_OPS_GENERATOR_H

#include "ops/operator.h"

/* The state is on the device and only launches read and advance it, so launches that are replayed draw afresh. */
typedef struct wk_generator {
  wk_object object;
  wk_tensor *state; /* int64 {seed, draws so far} */
  int64_t seed;
} wk_generator;

/* Runs an item launch whose first input, left as WK_NONE, becomes the generator's state; then advances that state.
   Here and below, a NULL generator means the default one. */
wk_tensor *wk_draw(wk_generator *generator, wk_launch launch);

/* Each fills `out`, which is dense, records nothing, and returns it. */
wk_tensor *wk_draw_uniform(wk_generator *generator, wk_tensor *out, double from, double to);
wk_tensor *wk_draw_normal(wk_generator *generator, wk_tensor *out, double mean, double std);
/* `value` with probability p, else 0. */
wk_tensor *wk_draw_coins(wk_generator *generator, wk_tensor *out, double p, double value);
/* Whole numbers from `least` to `most` inclusive, in any real dtype. */
wk_tensor *wk_draw_integers(wk_generator *generator, wk_tensor *out, int64_t least, int64_t most);
/* A new float32 tensor of like's shape, or float64 if like is, uniform between 0 and 1 and never either. */
wk_tensor *wk_draw_units(wk_generator *generator, const wk_tensor *like);

bool wk_check_probability(const char *parameter, double p);

#endif
