/* DLPack's managed tensor, whose layout is a fixed ABI. It is declared here so that building needs no header, and the
   specs hold it to DLPack's own. */
#include "ops/runtime/exchange.h"

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };

struct DLManagedTensor {
  void *data;
  int32_t device_type, device_index;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void *manager;
  void (*deleter)(struct DLManagedTensor *self);
};

static uint8_t code_of(wk_dtype dtype) {
  static const uint8_t codes[] = {
      [WK_BOOLEAN] = DL_BOOL, [WK_INTEGRAL] = DL_INT, [WK_FLOATING] = DL_FLOAT, [WK_COMPLEX] = DL_COMPLEX};
  return dtype == WK_UINT8 ? DL_UINT : dtype == WK_BFLOAT16 ? DL_BFLOAT : codes[wk_dtypes[dtype].category];
}

static void delete_export(struct DLManagedTensor *managed) {
  wk_release(managed->manager);
  wk_free(managed);
}

struct DLManagedTensor *wk_to_dlpack(wk_tensor *tensor) {
  void *data = wk_address_for_host(tensor, true);
  wk_tensor *alias = data ? wk_tensor_alias(tensor) : NULL;
  if (!alias) return NULL;
  /* The receiver names no stream to wait on, so the values are finished first. */
  bool on_gpu = alias->device.type == WK_CUDA;
  if (on_gpu && !wk_backends[WK_CUDA]->synchronize(alias->device)) return NULL;
  struct DLManagedTensor *managed = wk_malloc(sizeof *managed);
  if (!managed) return NULL;
  *managed = (struct DLManagedTensor){.data = alias->numel ? data : NULL,
                                      .device_type = on_gpu ? DL_CUDA : DL_CPU,
                                      .device_index = on_gpu ? alias->device.index : 0,
                                      .ndim = alias->ndim,
                                      .code = code_of(alias->dtype),
                                      .bits = (uint8_t)(8 * wk_element_size(alias)),
                                      .lanes = 1,
                                      .shape = alias->sizes,
                                      .strides = alias->strides,
                                      .manager = wk_retain(alias),
                                      .deleter = delete_export};
  return managed;
}

void wk_delete_dlpack(void *managed) {
  struct DLManagedTensor *self = managed;
  if (self && self->deleter) self->deleter(self);
}

static bool find_dtype(const struct DLManagedTensor *managed, wk_dtype *dtype) {
  for (*dtype = 0; *dtype < WK_DTYPE_COUNT; ++*dtype)
    if (managed->lanes == 1 && managed->code == code_of(*dtype) && managed->bits == 8 * wk_dtypes[*dtype].size)
      return true;
  return wk_fail(WK_TYPE_ERROR,
                 "wick has no dtype for DLPack's code %d with %d bits and %d lanes" WK_HINT
                 "convert it before exporting",
                 managed->code, managed->bits, managed->lanes);
}

static bool find_device(const struct DLManagedTensor *managed, wk_device *device) {
  *device = WK_CPU_DEVICE;
  if (managed->device_type == DL_CUDA) return wk_device_parse(wk_text("cuda:%d", managed->device_index), device);
  return managed->device_type == DL_CPU || managed->device_type == DL_CUDA_HOST ||
         wk_fail(WK_DEVICE_ERROR,
                 "wick has no device for DLPack's type %d" WK_HINT "move it to the cpu before exporting",
                 managed->device_type);
}

wk_tensor *wk_from_dlpack(struct DLManagedTensor *managed) {
  if (!managed || managed->ndim < 0 || (managed->ndim && !managed->shape))
    return wk_fail(WK_VALUE_ERROR, "Expected a DLPack tensor but got %s", managed ? "no shape" : "a null pointer");
  wk_foreign_memory memory = {.data = managed->data ? (char *)managed->data + managed->byte_offset : NULL,
                              .release = wk_delete_dlpack,
                              .owner = managed};
  wk_dtype dtype;
  if (!find_dtype(managed, &dtype) || !find_device(managed, &memory.device)) return NULL;
  return wk_view_foreign(memory, dtype, (wk_ints){managed->shape, managed->ndim},
                         (wk_ints){managed->strides, managed->ndim});
}
