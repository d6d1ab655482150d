/* Writes safetensors. Every name gets its own packed copy of the data, so views and ties need nothing special. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/os.h"
#include "io/safetensors.h"
#include "ops/support.h"

/* Text being written, or only measured while `at` is NULL. */
typedef struct writer {
  char *at;
  size_t length;
} writer;

static void put(writer *out, const char *text) {
  size_t length = strlen(text);
  if (out->at) memcpy(out->at + out->length, text, length);
  out->length += length;
}

static void put_quoted(writer *out, const char *before, wk_string string) {
  put(out, before);
  out->length += wk_json_quote(string, out->at ? out->at + out->length : NULL);
}

static void put_counts(writer *out, const char *before, wk_ints counts) {
  put(out, before);
  put(out, "[");
  for (int i = 0; i < counts.count; i++) {
    char text[24];
    snprintf(text, sizeof text, "%s%" PRId64, i ? "," : "", counts.at[i]);
    put(out, text);
  }
  put(out, "]");
}

static int64_t data_bytes(const wk_tensor *tensor) { return tensor->numel * wk_element_size(tensor); }

static void put_header(writer *out, wk_checkpoint checkpoint) {
  put(out, "{");
  for (size_t i = 0; i < checkpoint.metadata_count; i++) {
    put_quoted(out, i ? "," : "\"" WK_METADATA_KEY "\":{", checkpoint.metadata[i].key);
    put_quoted(out, ":", checkpoint.metadata[i].value);
  }
  if (checkpoint.metadata_count) put(out, "}");
  int64_t offset = 0;
  for (size_t i = 0; i < checkpoint.tensor_count; i++) {
    const wk_tensor *tensor = checkpoint.tensors[i].tensor;
    put_quoted(out, i || checkpoint.metadata_count ? "," : "", checkpoint.tensors[i].name);
    put(out, ":{\"dtype\":\"");
    put(out, wk_safetensors_dtypes[tensor->dtype]);
    put_counts(out, "\",\"shape\":", wk_shape(tensor));
    put_counts(out, ",\"data_offsets\":", WK_INTS(offset, offset + data_bytes(tensor)));
    put(out, "}");
    offset += data_bytes(tensor);
  }
  put(out, "}");
  while (out->length % sizeof(int64_t)) put(out, " ");
}

static bool check_text(wk_string text, const char *role) {
  return wk_is_utf8(text) ||
         wk_fail(WK_VALUE_ERROR, "The %s '%.200s' is not UTF-8" WK_HINT "safetensors holds only text", role, text.at);
}

static bool check_tensor(wk_named_tensor named) {
  if (!check_text(named.name, "name")) return false;
  if (wk_string_is(named.name, WK_METADATA_KEY))
    return wk_fail(WK_VALUE_ERROR, "No tensor can be named '" WK_METADATA_KEY "'" WK_HINT "rename it");
  if (named.tensor->device.type == WK_META)
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR,
                   "Cannot copy out of meta tensor; no data! Tensor '%.200s' is on meta" WK_HINT
                   "give its module memory with to_empty, and values, before saving",
                   named.name.at);
  if (!wk_safetensors_dtypes[named.tensor->dtype])
    return wk_fail(WK_TYPE_ERROR,
                   "Tensor '%.200s' is %s, which safetensors lacks" WK_HINT
                   "save wick.view_as_real(x), or x:to(wick.complex64)",
                   named.name.at, wk_dtypes[named.tensor->dtype].name);
  return true;
}

/* The widest elements go first, which leaves every tensor aligned for readers that map the file. */
static int by_width_then_name(const void *left, const void *right) {
  const wk_named_tensor *a = left, *b = right;
  int wider = wk_element_size(b->tensor) - wk_element_size(a->tensor);
  return wider ? wider : wk_string_compare(a->name, b->name);
}

static int by_key(const void *left, const void *right) {
  const wk_note *a = left, *b = right;
  return wk_string_compare(a->key, b->key);
}

/* Makes every check and sorts the checkpoint. Gives all that comes before the data, and the size of the whole. */
static bool plan(wk_checkpoint checkpoint, wk_string *header, int64_t *size) {
  *size = 0;
  for (size_t i = 0; i < checkpoint.tensor_count; i++) {
    const wk_tensor *tensor = checkpoint.tensors[i].tensor;
    if (!check_tensor(checkpoint.tensors[i])) return false;
    if (tensor->numel > (INT64_MAX / 2 - *size) / wk_element_size(tensor))
      return wk_fail(WK_VALUE_ERROR, "The tensors come to more than 2^62 bytes");
    *size += data_bytes(tensor);
  }
  for (size_t i = 0; i < checkpoint.metadata_count; i++) {
    wk_note note = checkpoint.metadata[i];
    if (!check_text(note.key, "metadata key") || !check_text(note.value, "metadata value")) return false;
  }
  if (checkpoint.tensor_count)
    qsort(checkpoint.tensors, checkpoint.tensor_count, sizeof *checkpoint.tensors, by_width_then_name);
  if (checkpoint.metadata_count)
    qsort(checkpoint.metadata, checkpoint.metadata_count, sizeof *checkpoint.metadata, by_key);

  writer out = {0};
  put_header(&out, checkpoint);
  uint64_t length = out.length;
  if (length > WK_MAX_HEADER_BYTES)
    return wk_fail(WK_VALUE_ERROR,
                   "The names and metadata need a header of %" PRIu64 " bytes, past the limit of %d" WK_HINT
                   "split them among several files",
                   length, WK_MAX_HEADER_BYTES);
  out = (writer){wk_scratch(WK_HEADER_LENGTH_BYTES + length, 1), WK_HEADER_LENGTH_BYTES};
  if (!out.at) return false;
  memcpy(out.at, &length, sizeof length);
  put_header(&out, checkpoint);
  *header = (wk_string){out.at, out.length};
  *size += (int64_t)out.length;
  return true;
}

typedef bool sink(void *context, const void *data, size_t bytes);

static bool emit(wk_checkpoint checkpoint, wk_string header, sink *write, void *context) {
  bool ok = write(context, header.at, header.length);
  for (size_t i = 0; ok && i < checkpoint.tensor_count; i++) {
    wk_tensor *tensor = checkpoint.tensors[i].tensor;
    if (!tensor->numel) continue;
    wk_scope scope = wk_scope_open();
    wk_tensor *packed = wk_to_host(tensor, tensor->dtype);
    ok = packed && write(context, wk_data(packed), (size_t)data_bytes(packed));
    wk_scope_close(scope, NULL);
  }
  return ok;
}

static bool to_file(void *file, const void *data, size_t bytes) { return wk_file_write(file, data, bytes); }

static bool to_memory(void *context, const void *data, size_t bytes) {
  char **cursor = context;
  memcpy(*cursor, data, bytes);
  *cursor += bytes;
  return true;
}

bool wk_save(wk_checkpoint checkpoint, const char *path) {
  wk_string header;
  int64_t size;
  wk_file *file = plan(checkpoint, &header, &size) ? wk_file_create(path) : NULL;
  return file && emit(checkpoint, header, to_file, file) && wk_file_commit(file);
}

bool wk_serialize(wk_checkpoint checkpoint, wk_string *bytes) {
  wk_string header;
  int64_t size;
  wk_storage *storage = plan(checkpoint, &header, &size) ? wk_storage_new(WK_CPU_DEVICE, size) : NULL;
  if (!storage) return false;
  char *cursor = storage->data;
  *bytes = (wk_string){storage->data, (size_t)size};
  return emit(checkpoint, header, to_memory, &cursor);
}
