/* The safetensors format: the header's length in 8 bytes, a JSON header that lists the tensors, then their data. */
#ifndef WK_IO_SAFETENSORS_H
#define WK_IO_SAFETENSORS_H

#include "core/tensor.h"
#include "io/json.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "data is copied as it is, and the format is little-endian");

/* The limit is that of the format's reference implementation, so what wick writes can be read there. */
enum { WK_HEADER_LENGTH_BYTES = 8, WK_MAX_HEADER_BYTES = 100000000 };
#define WK_METADATA_KEY "__metadata__"

/* The format's name for each dtype, or NULL where it has none. */
extern const char *const wk_safetensors_dtypes[WK_DTYPE_COUNT];

typedef struct wk_named_tensor {
  wk_string name;
  wk_tensor *tensor;
} wk_named_tensor;

typedef struct wk_note {
  wk_string key, value;
} wk_note;

typedef struct wk_checkpoint {
  wk_named_tensor *tensors;
  wk_note *metadata;
  size_t tensor_count, metadata_count;
} wk_checkpoint;

typedef struct wk_load_options {
  wk_device device; /* on meta only the header is read */
  bool casts;
  wk_dtype dtype;   /* if `casts`, for the floating tensors */
  wk_string *names; /* if not NULL, no other tensors are read. It is sorted in place */
  size_t name_count;
} wk_load_options;

/* All that these put in the checkpoint belongs to the scope. Each tensor has a storage of its own. */
bool wk_load(const char *path, wk_load_options options, wk_checkpoint *checkpoint);
bool wk_deserialize(wk_string bytes, wk_load_options options, wk_checkpoint *checkpoint);

/* Both sort the checkpoint's arrays, so equal checkpoints give equal bytes. Names must be distinct.
   A save that fails leaves what was at `path` as it was. The serialized bytes belong to the scope. */
bool wk_save(wk_checkpoint checkpoint, const char *path);
bool wk_serialize(wk_checkpoint checkpoint, wk_string *bytes);

#endif
