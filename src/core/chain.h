/* Several maps fused into one kernel, so that their operands cross memory once. */
#ifndef WK_CORE_CHAIN_H
#define WK_CORE_CHAIN_H

#include "core/launch.h"

enum { WK_CHAIN_STAGES = 12 };

typedef struct wk_stage {
  const wk_kernel *kernel;
  /* Its x, y, z and w: one of the chain's inputs, or WK_MAP_INPUTS plus the number of an earlier stage. */
  uint8_t operands[WK_MAP_INPUTS];
  double constants[WK_MAP_CONSTANTS];
} wk_stage;

/* The last stage gives the result, and only it may yield a bool. */
typedef struct wk_chain {
  wk_kernel kernel; /* whose source is the stages', joined */
  int count;
  wk_stage stages[WK_CHAIN_STAGES];
} wk_chain;

/* A stage whose value is its first constant. */
extern WK_KERNEL_CALLED(wk_literal);

#endif
