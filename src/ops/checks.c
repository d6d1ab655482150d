/* The checks of ops/support.h. */
#include "cpu/kernel.h"
#include "ops/support.h"

enum { CHECKED_PER_ITEM = 1024 };

WK_KERNEL(require_all, BITS, {
  const T *conditions = (const T *)k->in[0].data + item * k->ints[0];
  int64_t rest = k->ints[1] - item * k->ints[0];
  WK_EACH_LANE (i, rest < k->ints[0] ? rest : k->ints[0]) {
    if (!*(const uint8_t *)(conditions + i)) wk_report(k, WK_FAULT_REQUIREMENT, k->ints[2], k->ints[3]);
  }
})

WK_KERNEL(require_positions, INTEGER, {
  const T *positions = (const T *)k->in[0].data + item * k->ints[0];
  int64_t rest = k->ints[1] - item * k->ints[0];
  WK_EACH_LANE (i, rest < k->ints[0] ? rest : k->ints[0]) wk_position(k, positions[i], k->ints[2], k->ints[3] != 0);
})

/* A launch needs an output, though these kernels write nothing. They go in order, to report the first fault. */
static bool inspect(const wk_kernel *kernel, wk_tensor *values, int64_t first, int64_t second) {
  if (values && !wk_is_dense(values)) values = wk_packed(values);
  if (!values || values->numel == 0) return values;
  return wk_run_items((wk_launch){.kernel = kernel,
                                  .dtype = values->dtype,
                                  .outputs = WK_TENSORS(wk_tensor_new(WK_NO_INTS, WK_BOOL, values->device)),
                                  .inputs = WK_TENSORS(values),
                                  .ints = WK_INTS(CHECKED_PER_ITEM, values->numel, first, second),
                                  .items = (values->numel - 1) / CHECKED_PER_ITEM + 1,
                                  .lanes = values->numel < CHECKED_PER_ITEM ? values->numel : CHECKED_PER_ITEM,
                                  .ordered = true});
}

bool wk_require_all(wk_tensor *condition, wk_error_kind kind, const char *message) {
  return inspect(&require_all_kernel, wk_cast(condition, WK_BOOL), kind, (intptr_t)message);
}

bool wk_require_positions(wk_tensor *positions, int64_t size, bool from_end) {
  if (!positions) return false;
  if (inspect(&require_positions_kernel, wk_cast(positions, WK_INT64), size, from_end)) return true;
  wk_last_error()->culprit = positions;
  return false;
}

void *wk_fail_no_data(void) { return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "Cannot copy out of meta tensor; no data!"); }

/* Whether a check has its answer before it looks: NULL has failed, and WK_NONE passes. */
static bool is_present(const wk_tensor *tensor) { return tensor && tensor != WK_NONE; }

bool wk_check_ndim(const wk_tensor *tensor, int least, int most) {
  if (!is_present(tensor) || (tensor->ndim >= least && tensor->ndim <= most)) return tensor;
  const char *wanted = least == most         ? wk_text("%d", least)
                       : most >= WK_MAX_DIMS ? wk_text("at least %d", least)
                                             : wk_text(most == least + 1 ? "%d or %d" : "%d to %d", least, most);
  return wk_fail_tensor(tensor, WK_SHAPE_ERROR, "Expected a tensor with %s dimension%s but got shape %s", wanted,
                        least == 1 && (most == 1 || most >= WK_MAX_DIMS) ? "" : "s", wk_shape_text(tensor));
}

bool wk_check_shape(const wk_tensor *tensor, wk_ints shape) {
  if (!is_present(tensor) || wk_ints_equal(wk_shape(tensor), shape)) return tensor;
  return wk_fail_tensor(tensor, WK_SHAPE_ERROR, "Expected shape %s but got %s", wk_ints_text(shape),
                        wk_shape_text(tensor));
}

bool wk_check_dtype(const wk_tensor *tensor, wk_dtype dtype) {
  if (!is_present(tensor) || tensor->dtype == dtype) return tensor;
  return wk_fail_tensor(tensor, WK_TYPE_ERROR,
                        "Expected object of scalar type %s but got scalar type %s" WK_HINT "convert it with " WK_CULPRIT
                        ":to(wick.%s)",
                        wk_dtypes[dtype].title, wk_dtypes[tensor->dtype].title, wk_dtypes[dtype].name);
}

static bool wrong_sort(const wk_tensor *tensor, const char *wanted, const char *hint) {
  return wk_fail_tensor(tensor, WK_TYPE_ERROR, "Expected a %s tensor but got dtype %s" WK_HINT "%s", wanted,
                        wk_dtypes[tensor->dtype].name, hint);
}

bool wk_check_floating(const wk_tensor *tensor) {
  if (!is_present(tensor) || wk_is_floating(tensor->dtype)) return tensor;
  return wrong_sort(tensor, "floating", "convert it with " WK_CULPRIT ":float()");
}

bool wk_check_inexact(const wk_tensor *tensor) {
  if (!is_present(tensor) || wk_is_inexact(tensor->dtype)) return tensor;
  return wrong_sort(tensor, "floating or complex", "convert it with " WK_CULPRIT ":float()");
}

bool wk_check_real(const wk_tensor *tensor) {
  if (!is_present(tensor) || !wk_is_complex(tensor->dtype)) return tensor;
  return wrong_sort(tensor, "real", "take " WK_CULPRIT ".real or " WK_CULPRIT ":abs() first");
}

bool wk_check_device(const wk_tensor *tensor, wk_device device) {
  if (!is_present(tensor) || wk_same_device(tensor->device, device)) return tensor;
  bool meets_meta = device.type == WK_META || tensor->device.type == WK_META;
  return wk_fail_tensor(tensor, WK_DEVICE_ERROR, "Expected a tensor on %s but got one on %s" WK_HINT "%s",
                        wk_device_text(device), wk_device_text(tensor->device),
                        meets_meta ? "meta tensors have no data: give a module memory with to_empty(device) and load "
                                     "its weights, or make every tensor on meta"
                                   : wk_text("move it with " WK_CULPRIT ":to(\"%s\")", wk_device_text(device)));
}

bool wk_check_rank(int64_t ndim) {
  return ndim <= WK_MAX_DIMS ||
         wk_fail(WK_VALUE_ERROR, "A tensor has at most %d dimensions, but this needs %" PRId64, WK_MAX_DIMS, ndim);
}

bool wk_check_at_least(const char *parameter, int64_t value, int64_t least) {
  return value >= least ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected at least %" PRId64 " but got %" PRId64, least, value);
}

static bool wrap(int64_t *position, int64_t size) {
  if (*position < -size || *position >= size) return false;
  if (*position < 0) *position += size;
  return true;
}

bool wk_wrap_dim(const char *parameter, int64_t *dim, int ndim) {
  int count = ndim ? ndim : 1;
  return wrap(dim, count) || wk_fail_parameter(parameter, WK_INDEX_ERROR,
                                               "Dimension %" PRId64 " is out of range" WK_HINT
                                               "the dimensions here are 1 to %d, or -%d to -1",
                                               *dim + (*dim >= 0), count, count);
}

bool wk_wrap_position(const char *parameter, int64_t *position, int64_t size) {
  return wrap(position, size) ||
         wk_fail_parameter(parameter, WK_INDEX_ERROR, "Position %" PRId64 " is out of range for a size of %" PRId64,
                           *position + (*position >= 0), size);
}
