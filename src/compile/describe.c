/* A plan in words. */
#include <stdio.h>

#include "compile/plan.h"
#include "core/routines.h"

static const char *bytes_text(int64_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
  int unit = 0;
  for (; bytes >= 10240 && unit < 3; unit++) bytes = (bytes + 512) / 1024;
  return wk_text("%" PRId64 " %s", bytes, units[unit]);
}

static const char *stages_text(const wk_chain *chain) {
  char text[WK_CHAIN_STAGES * 32] = "";
  int length = 0;
  for (int s = 0; s < chain->count; s++)
    if (chain->stages[s].kernel != &wk_literal_kernel)
      length += snprintf(text + length, sizeof text - (size_t)length, "%s%.28s", length ? " + " : "",
                         chain->stages[s].kernel->name);
  return wk_text("%s", text);
}

static const char *with_epilogue(const char *name, const wk_tensor *addend, int64_t activation) {
  static const char *const names[] = {[WK_NO_ACTIVATION] = "",    [WK_RELU] = " + relu", [WK_GELU] = " + gelu",
                                      [WK_GELU_TANH] = " + gelu", [WK_SILU] = " + silu", [WK_TANH] = " + tanh"};
  return wk_text("%s%s%s", name, addend == WK_NONE ? "" : " + add", names[activation]);
}

static const char *work_text(const wk_launch *launch) {
  switch (launch->routine) {
    case WK_MATMUL: return with_epilogue("matmul", launch->inputs.at[2], launch->ints.at[0]);
    case WK_CONVOLUTION: return with_epilogue("convolution", launch->inputs.at[3], launch->ints.at[WK_CONV_ACTIVATION]);
    case WK_QUANTIZED_PRODUCT: return with_epilogue("quantized matmul", launch->inputs.at[2], launch->ints.at[0]);
    case WK_QUANTIZED_CONVOLUTION:
      return with_epilogue("quantized convolution", launch->inputs.at[3], launch->ints.at[WK_CONV_ACTIVATION]);
    case WK_REDUCE: return wk_text("reduce by %s", launch->kernel->name);
    case WK_MAP_ELEMENTS:
    case WK_EACH_ITEM:
      return !launch->kernel->cpu ? stages_text((const wk_chain *)launch->kernel) : launch->kernel->name;
    default: return wk_routine_name(launch->routine);
  }
}

const char *wk_plan_line(const wk_plan *plan, int line) {
  int steps = plan->step_count - plan->setup_count;
  if (line == 0)
    return wk_text("%d step%s from %d traced, arena %s, derived from weights %s%s", steps, steps == 1 ? "" : "s",
                   plan->traced_steps, bytes_text(plan->arena_bytes), bytes_text(plan->derived_bytes),
                   plan->recording ? ", one graph launch" : "");
  if (line > steps) return NULL;
  const wk_launch *launch = &plan->steps[plan->setup_count + line - 1].launch;
  const wk_tensor *out = launch->outputs.at[0];
  return wk_text("%s -> %s %s", work_text(launch), wk_dtypes[out->dtype].name, wk_shape_text(out));
}
