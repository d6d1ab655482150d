/* Tells whether a function that backward has called again took the same constants, which shapes alone do not show. */
#include <string.h>

#include "autograd/engine.h"
#include "ops/signature.h"

static uint64_t mixed(uint64_t hash, const void *word, size_t bytes) {
  uint64_t bits = 0;
  memcpy(&bits, word, bytes);
  hash = (hash ^ bits) * 0x9E3779B97F4A7C15ULL;
  return hash ^ hash >> 32;
}

/* A view that is made once and then reused must not count, so settings count only where something is saved. */
static uint64_t of_node(const wk_node *node, bool with_settings) {
  uint64_t hash = 0;
  for (int i = 0; i < node->copy_count; i++) {
    const wk_tensor *copy = node->copies[i];
    if (wk_is_plain_number(copy) && copy->storage) hash = mixed(hash, wk_data(copy), (size_t)wk_element_size(copy));
  }
  for (int i = 0; with_settings && node->saved_count && i < wk_signature_of(node->op)->count; i++) {
    const wk_value *value = &node->arg[i];
    if (value->type != WK_NIL && value->type <= WK_REAL_VALUE) hash = mixed(hash + 1, &value->integer, sizeof(int64_t));
  }
  return hash;
}

uint64_t wk_fingerprint(wk_node *const *nodes, int count, bool with_settings) {
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) sum += of_node(nodes[i], with_settings);
  return sum;
}
