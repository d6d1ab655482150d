/* Named tensors, from and to safetensors. */
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "io/safetensors.h"

/* The entries are in order of name, and the names, as C strings, follow them. */
struct wk_weights {
  wk_object object;
  size_t count;
  wk_named_tensor entries[];
};

static int by_name(const void *a, const void *b) {
  return strcmp(((const wk_named_tensor *)a)->name.at, ((const wk_named_tensor *)b)->name.at);
}

static void destroy(void *object) {
  const wk_weights *weights = object;
  for (size_t i = 0; i < weights->count; i++) wk_release(weights->entries[i].tensor);
}

static wk_weights *weights_of(const wk_checkpoint *checkpoint) {
  size_t count = checkpoint->tensor_count, bytes = sizeof(wk_weights) + count * sizeof(wk_named_tensor);
  for (size_t i = 0; i < count; i++) bytes += checkpoint->tensors[i].name.length + 1;
  wk_weights *weights = wk_object_new(bytes, destroy);
  if (!weights) return NULL;
  weights->count = count;
  char *text = (char *)(weights->entries + count);
  for (size_t i = 0; i < count; i++) {
    wk_string name = checkpoint->tensors[i].name;
    weights->entries[i] =
        (wk_named_tensor){{memcpy(text, name.at, name.length), name.length}, wk_retain(checkpoint->tensors[i].tensor)};
    text += name.length;
    *text++ = '\0';
  }
  qsort(weights->entries, count, sizeof *weights->entries, by_name);
  return weights;
}

static const wk_load_options on_cpu = {.device = {WK_CPU, -1}};

wk_weights *wk_weights_load(const char *path) {
  wk_scope scope = wk_scope_open();
  wk_checkpoint checkpoint;
  bool ok = wk_start() && wk_api_check_given(path, "path") && wk_load(path, on_cpu, &checkpoint);
  return wk_api_give(scope, ok ? weights_of(&checkpoint) : NULL, __func__);
}

wk_weights *wk_weights_parse(const void *bytes, size_t size) {
  wk_scope scope = wk_scope_open();
  wk_checkpoint checkpoint;
  bool ok =
      wk_start() && wk_api_check_given(bytes, "bytes") && wk_deserialize((wk_string){bytes, size}, on_cpu, &checkpoint);
  return wk_api_give(scope, ok ? weights_of(&checkpoint) : NULL, __func__);
}

void wk_weights_release(wk_weights *weights) { wk_release(weights); }

const char *wk_weights_name(const wk_weights *weights, size_t index) {
  return weights && index < weights->count ? weights->entries[index].name.at : NULL;
}

wk_tensor *wk_weights_get(const wk_weights *weights, const char *name) {
  if (!weights || !wk_api_check_given(name, "name")) return NULL;
  const wk_named_tensor key = {.name.at = name};
  const wk_named_tensor *found = bsearch(&key, weights->entries, weights->count, sizeof key, by_name);
  return found ? wk_tensor_share(found->tensor)
               : wk_fail(WK_VALUE_ERROR, "The weights have no '%.200s'" WK_HINT "wk_weights_name lists them", name);
}

static bool save(const char *path, const char *const *names, wk_tensor *const *tensors, size_t count) {
  if (!wk_start() || !wk_api_check_given(path, "path")) return false;
  if (count && !(names && tensors)) return wk_fail(WK_VALUE_ERROR, "Expected names and tensors but got NULL");
  wk_named_tensor *entries = wk_scratch(count, sizeof *entries);
  wk_note *no_notes = wk_scratch(0, sizeof *no_notes);
  if (!entries || !no_notes) return false;
  for (size_t i = 0; i < count; i++) {
    if (!wk_api_check_given(names[i], "names")) return false;
    entries[i] = (wk_named_tensor){{names[i], strlen(names[i])}, tensors[i]};
  }
  qsort(entries, count, sizeof *entries, by_name);
  for (size_t i = 1; i < count; i++)
    if (by_name(&entries[i - 1], &entries[i]) == 0)
      return wk_fail(WK_VALUE_ERROR, "Two tensors are named '%.200s'", entries[i].name.at);
  return wk_save((wk_checkpoint){entries, no_notes, count, 0}, path);
}

bool wk_weights_save(const char *path, const char *const *names, wk_tensor *const *tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++)
    if (!tensors[i]) return false;
  wk_scope scope = wk_scope_open();
  return wk_api_leave(scope, save(path, names, tensors, count), __func__);
}
