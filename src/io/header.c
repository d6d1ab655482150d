#include "io/header.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUT_OFF_HINT WK_HINT "it was cut off, as an interrupted download or copy is; fetch it again"

const char *const wk_safetensors_dtypes[WK_DTYPE_COUNT] = {
    [WK_BOOL] = "BOOL",   [WK_UINT8] = "U8",    [WK_INT8] = "I8",      [WK_INT16] = "I16",
    [WK_INT32] = "I32",   [WK_INT64] = "I64",   [WK_FLOAT16] = "F16",  [WK_BFLOAT16] = "BF16",
    [WK_FLOAT32] = "F32", [WK_FLOAT64] = "F64", [WK_COMPLEX64] = "C64"};

/* What people take for weights, by its first bytes. */
static const struct {
  const char *start, *cause;
} other_formats[] = {
    {"version https://git-lfs", "it is a git-lfs pointer, not the weights" WK_HINT
                                "run `git lfs install && git lfs pull` in its repository, or download the file itself"},
    {"\x80", "it looks like a pickle, but not one from torch.save" WK_HINT "save the tensors with torch.save"},
    {"\x08", "it may be an ONNX model" WK_HINT "open one with wick.onnx.load"},
    {"\x89HDF", "it is an HDF5 file" WK_HINT "use the model's .safetensors file"},
    {"\x1F\x8B", "it is compressed with gzip" WK_HINT "decompress it first"},
    {"<", "it looks like a web page" WK_HINT "download the file itself, not the page that shows it"},
    {"{", "it looks like JSON" WK_HINT "if it is the index of a sharded model, load each .safetensors file it names"},
    {"", "it is not in the safetensors format, nor in PyTorch's, NumPy's or GGUF"},
};

int wk_source_read(const wk_source *source, int64_t offset, void *to, int64_t bytes) {
  if (source->file) return wk_file_read(source->file, offset, to, bytes);
  memcpy(to, source->bytes + offset, (size_t)bytes);
  return 0;
}

bool wk_source_fail(const wk_source *source, const char *format, ...) {
  char cause[WK_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  if (source->file) return wk_fail(WK_IO_ERROR, "Cannot read '%.400s': %s", source->file->path, cause);
  return wk_fail(WK_IO_ERROR, "Cannot read the string: %s", cause);
}

static bool read_bytes(const wk_source *source, int64_t offset, void *to, int64_t bytes) {
  int fault = wk_source_read(source, offset, to, bytes);
  return !fault || wk_source_fail(source, "%s", wk_file_fault_text(fault));
}

static bool read_header_length(const wk_source *source, int64_t *length) {
  char start[32] = {0};
  if (!source->size) return wk_source_fail(source, "it is empty" CUT_OFF_HINT);
  if (!read_bytes(source, 0, start, source->size < (int64_t)sizeof start ? source->size : (int64_t)sizeof start))
    return false;
  if (source->size <= WK_HEADER_LENGTH_BYTES)
    return wk_source_fail(source, "it has only %" PRId64 " bytes" CUT_OFF_HINT, source->size);

  uint64_t claimed;
  memcpy(&claimed, start, sizeof claimed);
  /* A length can start with any bytes, so other formats are looked for only once this one is ruled out. */
  if (!claimed || claimed > UINT32_MAX || !memchr("{ \t\r\n", start[WK_HEADER_LENGTH_BYTES], 5)) {
    size_t i = 0;
    while (strncmp(start, other_formats[i].start, strlen(other_formats[i].start)) != 0) i++;
    return wk_source_fail(source, "%s", other_formats[i].cause);
  }
  *length = (int64_t)claimed;
  if (*length > WK_MAX_HEADER_BYTES)
    return wk_source_fail(source, "its header of %" PRId64 " bytes is past the limit of %d", *length,
                          WK_MAX_HEADER_BYTES);
  if (*length > source->size - WK_HEADER_LENGTH_BYTES)
    return wk_source_fail(source, "it ends after %" PRId64 " bytes, inside a header of %" PRId64 CUT_OFF_HINT,
                          source->size, *length);
  return true;
}

typedef struct parser {
  const wk_source *source;
  wk_json json;
  wk_header *header;
} parser;

/* A scratch array with room for one more item. It doubles whenever its count is a power of two. */
static void *with_room(void *items, size_t count, size_t size) {
  if (count & (count - 1)) return items;
  void *larger = wk_scratch(count ? 2 * count : 1, size);
  return larger && count ? memcpy(larger, items, count * size) : larger;
}

static bool fail_json(parser *p) {
  return wk_source_fail(p->source, "its header is malformed: %s", wk_json_problem_text(&p->json));
}

/* Broken JSON makes anything look wrong, so it is reported first. */
static bool fail_tensor(parser *p, const wk_stored_tensor *tensor, const char *cause) {
  return p->json.problem ? fail_json(p) : wk_source_fail(p->source, "tensor '%.200s' %s", tensor->name.at, cause);
}

/* Whether the next value is a list of at most WK_MAX_DIMS counts. */
static bool read_counts(wk_json *json, wk_dims *counts) {
  counts->count = 0;
  wk_json_enter(json, WK_JSON_ARRAY);
  while (wk_json_next_item(json)) {
    wk_json_number number = wk_json_read_number(json);
    if (!number.is_integer || number.integer < 0 || counts->count == WK_MAX_DIMS) return false;
    counts->at[counts->count++] = number.integer;
  }
  return true;
}

static bool find_dtype(wk_string name, wk_dtype *dtype) {
  for (*dtype = 0; *dtype < WK_DTYPE_COUNT; ++*dtype)
    if (wk_safetensors_dtypes[*dtype] && wk_string_is(name, wk_safetensors_dtypes[*dtype])) return true;
  return false;
}

/* -1 if the sizes overflow, even beside a zero, as strides would then. */
static int64_t bytes_of(wk_ints shape, wk_dtype dtype) {
  int64_t bytes = wk_dtypes[dtype].size;
  for (int i = 0; i < shape.count; i++)
    if (shape.at[i] && __builtin_mul_overflow(bytes, shape.at[i], &bytes)) return -1;
  return wk_product(shape, 0, shape.count) ? bytes : 0;
}

static bool read_tensor(parser *p, wk_stored_tensor *tensor) {
  wk_string dtype = {0};
  wk_dims shape = {.count = -1}, offsets = {.count = -1};
  wk_json_enter(&p->json, WK_JSON_OBJECT);
  for (wk_string key; wk_json_next_key(&p->json, &key);) {
    if (wk_string_is(key, "dtype")) {
      dtype = wk_json_read_string(&p->json);
    } else if (wk_string_is(key, "shape")) {
      if (!read_counts(&p->json, &shape))
        return fail_tensor(p, tensor, wk_text("needs a shape of at most %d sizes from 0 to 2^63 - 1", WK_MAX_DIMS));
    } else if (wk_string_is(key, "data_offsets")) {
      if (!read_counts(&p->json, &offsets) || offsets.count != 2 || offsets.at[0] > offsets.at[1])
        return fail_tensor(p, tensor, "needs two data_offsets, in order and from 0 to 2^63 - 1");
    } else {
      wk_json_skip(&p->json);
    }
  }
  if (p->json.problem) return fail_json(p);
  if (!dtype.at) return fail_tensor(p, tensor, "has no dtype");
  if (shape.count < 0) return fail_tensor(p, tensor, "has no shape");
  if (offsets.count < 0) return fail_tensor(p, tensor, "has no data_offsets");
  if (!find_dtype(dtype, &tensor->dtype))
    return wk_source_fail(p->source,
                          "tensor '%.200s' has dtype %.20s, which wick lacks" WK_HINT
                          "convert it where it was saved, to BF16, F32 or I64 for example",
                          tensor->name.at, dtype.at);

  tensor->begin = offsets.at[0];
  tensor->end = offsets.at[1];
  if (bytes_of(wk_list(&shape), tensor->dtype) != tensor->end - tensor->begin)
    return wk_source_fail(p->source, "tensor '%.200s' has %" PRId64 " bytes, which do not fit its shape %s of %s",
                          tensor->name.at, tensor->end - tensor->begin, wk_ints_text(wk_list(&shape)), dtype.at);
  int64_t *sizes = wk_scratch((size_t)shape.count, sizeof *sizes);
  if (!sizes) return false;
  tensor->shape = (wk_ints){memcpy(sizes, shape.at, (size_t)shape.count * sizeof *sizes), shape.count};
  return true;
}

static bool read_metadata(parser *p) {
  wk_header *header = p->header;
  if (wk_json_peek(&p->json) == WK_JSON_NULL) {
    wk_json_skip(&p->json);
    return true;
  }
  wk_json_enter(&p->json, WK_JSON_OBJECT);
  for (wk_string key; wk_json_next_key(&p->json, &key);) {
    header->metadata = with_room(header->metadata, header->metadata_count, sizeof *header->metadata);
    if (!header->metadata) return false;
    header->metadata[header->metadata_count++] = (wk_note){key, wk_json_read_string(&p->json)};
  }
  return true;
}

static bool read_entries(parser *p) {
  wk_header *header = p->header;
  wk_json_enter(&p->json, WK_JSON_OBJECT);
  for (wk_string name; wk_json_next_key(&p->json, &name);) {
    if (wk_string_is(name, WK_METADATA_KEY)) {
      if (!read_metadata(p)) return false;
      continue;
    }
    header->tensors = with_room(header->tensors, header->tensor_count, sizeof *header->tensors);
    if (!header->tensors) return false;
    wk_stored_tensor *tensor = &header->tensors[header->tensor_count++];
    tensor->name = name;
    if (!read_tensor(p, tensor)) return false;
  }
  return wk_json_finish(&p->json) || fail_json(p);
}

static int by_name(const void *left, const void *right) {
  const wk_stored_tensor *a = left, *b = right;
  return wk_string_compare(a->name, b->name);
}

static int by_place(const void *left, const void *right) {
  const wk_stored_tensor *a = left, *b = right;
  if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
  return (a->end > b->end) - (a->end < b->end);
}

static bool check_names(const wk_source *source, wk_header *header) {
  wk_stored_tensor *tensors = header->tensors;
  if (header->tensor_count) qsort(tensors, header->tensor_count, sizeof *tensors, by_name);
  for (size_t i = 1; i < header->tensor_count; i++)
    if (by_name(&tensors[i - 1], &tensors[i]) == 0)
      return wk_source_fail(source, "two tensors are named '%.200s'", tensors[i].name.at);
  return true;
}

/* As no two tensors share bytes, loading never takes more memory than the file's size suggests. */
static bool check_layout(const wk_source *source, wk_header *header) {
  int64_t covered = 0, present = source->size - header->data_start;
  if (header->tensor_count) qsort(header->tensors, header->tensor_count, sizeof *header->tensors, by_place);
  for (size_t i = 0; i < header->tensor_count; i++) {
    const wk_stored_tensor *tensor = &header->tensors[i];
    if (tensor->begin != covered)
      return wk_source_fail(source, "the data of tensor '%.200s' %s", tensor->name.at,
                            tensor->begin < covered ? "overlaps another's" : "comes after a gap");
    covered = tensor->end;
  }
  if (covered > present)
    return wk_source_fail(source, "it has only %" PRId64 " of its %" PRId64 " bytes of data" CUT_OFF_HINT, present,
                          covered);
  if (covered < present)
    return wk_source_fail(source,
                          "%" PRId64 " bytes follow its last tensor" WK_HINT
                          "a repeated download or a copy in text mode does that; fetch it again",
                          present - covered);
  return true;
}

bool wk_read_header(const wk_source *source, wk_header *header) {
  int64_t length = 0;
  if (!read_header_length(source, &length)) return false;
  char *text = wk_scratch((size_t)length, 1);
  if (!text || !read_bytes(source, WK_HEADER_LENGTH_BYTES, text, length)) return false;
  *header = (wk_header){.data_start = WK_HEADER_LENGTH_BYTES + length};
  parser p = {source, wk_json_start(text, (size_t)length), header};
  return read_entries(&p) && check_names(source, header) && check_layout(source, header);
}
