/* Settings and figures of the runtime as a whole. They are operators for the sake of their arguments' checks. */
#include "cpu/isa.h"
#include "cpu/pool.h"
#include "ops/support.h"

WK_FAMILY(runtime, "The runtime")

static wk_tensor *nothing(wk_call *call) { return wk_return_values(call, (wk_values){NULL, 0}); }

static wk_tensor *device(wk_call *call) {
  wk_device named = call->arg[0].device;
  if (wk_given(call->arg[1]) &&
      !wk_device_parse(wk_text("%s:%" PRId64, wk_device_text(named), call->arg[1].integer), &named))
    return NULL;
  return wk_return(call, named);
}

WK_OPERATOR(device, "device type, int index=None -> device", .run = device,
            .doc = "A device, from a name such as \"cuda:1\" or from a type and an index. It starts nothing.")

static wk_tensor *get_default_device(wk_call *call) { return wk_return(call, wk_default_device()); }

WK_OPERATOR(get_default_device, " -> device", .run = get_default_device, .doc = "Where new tensors are made.")

static wk_tensor *get_default_dtype(wk_call *call) { return wk_return(call, wk_box_dtype(wk_default_dtype())); }

WK_OPERATOR(get_default_dtype, " -> dtype", .run = get_default_dtype, .doc = "The dtype of new floating tensors.")

static wk_tensor *dtype_limits(wk_call *call) {
  const wk_dtype_traits *traits = &wk_dtypes[call->arg[0].dtype];
  return wk_return(call, call->arg[0], traits->lowest, traits->highest, traits->epsilon, traits->tiny);
}

WK_OPERATOR(dtype_limits, "dtype type -> dtype, float min, float max, float eps, float tiny",
            .names = "core.dtype_limits", .run = dtype_limits, .doc = "The figures behind finfo and iinfo.")

static wk_memory_account *account_for(wk_value given) {
  wk_device device = wk_given(given) ? given.device : WK_CPU_DEVICE;
  return wk_device_resolve(&device) ? wk_memory_account_of(device) : NULL;
}

static wk_tensor *memory_stats(wk_call *call) {
  const wk_memory_account *account = account_for(call->arg[0]);
  if (!account) return NULL;
  int64_t allocated = account->allocated_bytes, peak = account->peak_bytes, allocations = account->allocations;
  return wk_return(call, allocated, peak, allocated + account->cached_bytes, allocations);
}

WK_OPERATOR(memory_stats, "device device=None -> int allocated, int peak, int reserved, int allocations",
            .names = "core.memory_stats", .run = memory_stats, .doc = "The figures behind wick.memory_stats.")

static wk_tensor *reset_peak_memory_stats(wk_call *call) {
  wk_memory_account *account = account_for(call->arg[0]);
  if (!account) return NULL;
  account->peak_bytes = account->allocated_bytes;
  return nothing(call);
}

WK_OPERATOR(reset_peak_memory_stats, "device device=None -> nil", .run = reset_peak_memory_stats,
            .doc = "Starts peak_bytes afresh from what is allocated now.")

static wk_tensor *set_memory_limit(wk_call *call) {
  wk_memory_account *account = account_for(call->arg[1]);
  double bytes = call->arg[0].real;
  if (!account) return NULL;
  if (wk_given(call->arg[0]) && !(bytes >= 1))
    return wk_fail_parameter("bytes", WK_VALUE_ERROR,
                             "Expected a positive limit but got %s" WK_HINT "nil removes the limit",
                             wk_number_text(bytes));
  account->limit = bytes < 0x1p63 ? (int64_t)bytes : 0;
  return nothing(call);
}

WK_OPERATOR(set_memory_limit, "float bytes=None, device device=None -> nil", .run = set_memory_limit,
            .doc = "Caps the bytes of live tensors on a device, the cpu by default, for the whole process.")

static wk_tensor *empty_cache(wk_call *call) {
  wk_device device = wk_given(call->arg[0]) ? call->arg[0].device : WK_CPU_DEVICE;
  if (!wk_device_resolve(&device)) return NULL;
  if (wk_backends[device.type]) wk_backends[device.type]->trim(device);
  return nothing(call);
}

WK_OPERATOR(empty_cache, "device device=None -> nil", .run = empty_cache,
            .doc = "Hands the memory that is kept for reuse back to the system.")

static wk_tensor *get_num_threads(wk_call *call) { return wk_return(call, wk_thread_count()); }

WK_OPERATOR(get_num_threads, " -> int", .run = get_num_threads, .doc = "How many threads a large operator may use.")

static wk_tensor *set_num_threads(wk_call *call) {
  int64_t count = call->arg[0].integer;
  if (!wk_check_at_least("count", count, 1)) return NULL;
  wk_set_thread_count(count < WK_MAX_THREADS ? (int)count : WK_MAX_THREADS);
  return nothing(call);
}

WK_OPERATOR(set_num_threads, "int count -> nil", .run = set_num_threads,
            .doc = "Sets how many threads a large operator may use, the caller's included.")

static wk_tensor *instruction_set(wk_call *call) { return wk_return(call, wk_isa_names[wk_cpu_isa]); }

WK_OPERATOR(instruction_set, " -> string", .names = "core.instruction_set", .run = instruction_set,
            .doc = "The vector instructions that the cpu's kernels use.")
