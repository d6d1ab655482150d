/* Two hash tables with open addressing, each at most half full. */
#include "text/vocabulary.h"

#include <string.h>

#include "core/error.h"
#include "core/hashing.h"

typedef struct entry {
  uint32_t start, length; /* in the text; an empty slot has no start */
  int32_t id;
} entry;

struct wk_vocabulary {
  wk_object object;
  wk_buffer *text, *entries, *entries_by_id, *merges;
  size_t entry_mask, merge_mask;
  uint32_t merge_count;
};

static void free_vocabulary(void *object) {
  wk_vocabulary *vocabulary = object;
  wk_release(vocabulary->text);
  wk_release(vocabulary->entries);
  wk_release(vocabulary->entries_by_id);
  wk_release(vocabulary->merges);
}

static bool add_zeros(wk_buffer *buffer, size_t bytes) {
  void *added = wk_buffer_extend(buffer, bytes);
  return added && memset(added, 0, bytes);
}

wk_vocabulary *wk_vocabulary_new(size_t tokens, size_t merges) {
  wk_vocabulary *made = wk_object_new(sizeof *made, free_vocabulary);
  if (!made) return NULL;
  made->text = wk_retain(wk_buffer_new());
  made->entries = wk_retain(wk_buffer_new());
  made->entries_by_id = wk_retain(wk_buffer_new());
  made->merges = wk_retain(wk_buffer_new());
  made->entry_mask = wk_mask_for(tokens);
  made->merge_mask = wk_mask_for(merges);
  made->merge_count = 0;
  bool ok = made->entries_by_id && add_zeros(made->text, 1) &&
            add_zeros(made->entries, (made->entry_mask + 1) * sizeof(entry)) &&
            add_zeros(made->merges, (made->merge_mask + 1) * sizeof(wk_merge));
  return ok ? made : NULL;
}

/* Fowler, Noll and Vo's, which can go on from one string to the next. */
static uint64_t hash(uint64_t so_far, wk_string string) {
  for (size_t i = 0; i < string.length; i++) so_far = (so_far ^ (unsigned char)string.at[i]) * 0x100000001B3U;
  return so_far;
}

static entry *entry_slot(const wk_vocabulary *vocabulary, wk_string start, wk_string rest) {
  for (size_t place = wk_first_slot(hash(hash(0xCBF29CE484222325U, start), rest));; place++) {
    entry *slot = (entry *)vocabulary->entries->at + (place & vocabulary->entry_mask);
    const char *text = vocabulary->text->at + slot->start;
    if (!slot->start || (slot->length == start.length + rest.length && memcmp(text, start.at, start.length) == 0 &&
                         memcmp(text + start.length, rest.at, rest.length) == 0))
      return slot;
  }
}

static wk_merge *merge_slot(const wk_vocabulary *vocabulary, int32_t left, int32_t right) {
  for (size_t place = wk_first_slot((uint64_t)left * WK_MAX_TOKENS + (uint64_t)right);; place++) {
    wk_merge *slot = (wk_merge *)vocabulary->merges->at + (place & vocabulary->merge_mask);
    if (!slot->rank || (slot->left == left && slot->right == right)) return slot;
  }
}

static const wk_string nothing = {"", 0};

bool wk_vocabulary_add(wk_vocabulary *vocabulary, wk_string token, double id) {
  if (!(id >= 0 && id < WK_MAX_TOKENS && id == (int32_t)id))
    return wk_fail(WK_VALUE_ERROR, "The id of '%.100s' is not a whole number from 0 to %d", token.at,
                   WK_MAX_TOKENS - 1);
  if (token.length > WK_MAX_TOKEN_BYTES || vocabulary->text->length > INT32_MAX)
    return wk_fail(WK_VALUE_ERROR, "The token '%.40s...' is over %d bytes", token.at, WK_MAX_TOKEN_BYTES);
  entry added = {(uint32_t)vocabulary->text->length, (uint32_t)token.length, (int32_t)id};
  wk_buffer *by_id = vocabulary->entries_by_id;
  size_t needed = (size_t)(added.id + 1) * sizeof added;
  if (needed > by_id->length && !add_zeros(by_id, needed - by_id->length)) return false;
  if (!wk_buffer_append(vocabulary->text, token.at, token.length)) return false;
  *entry_slot(vocabulary, token, nothing) = ((entry *)by_id->at)[added.id] = added;
  return true;
}

bool wk_vocabulary_add_merge(wk_vocabulary *vocabulary, wk_string left, wk_string right) {
  wk_merge merge = {wk_token_id(vocabulary, left, nothing), wk_token_id(vocabulary, right, nothing),
                    wk_token_id(vocabulary, left, right), ++vocabulary->merge_count};
  if (merge.left == WK_NO_TOKEN || merge.right == WK_NO_TOKEN || merge.merged == WK_NO_TOKEN)
    return wk_fail(WK_VALUE_ERROR, "Merge %u has a token that is not in the vocabulary", merge.rank);
  *merge_slot(vocabulary, merge.left, merge.right) = merge;
  return true;
}

int32_t wk_token_id(const wk_vocabulary *vocabulary, wk_string start, wk_string rest) {
  const entry *slot = entry_slot(vocabulary, start, rest);
  return slot->start ? slot->id : WK_NO_TOKEN;
}

wk_string wk_token_text(const wk_vocabulary *vocabulary, int64_t id) {
  const wk_buffer *by_id = vocabulary->entries_by_id;
  if (id < 0 || (uint64_t)id >= by_id->length / sizeof(entry)) return (wk_string){NULL, 0};
  entry found = ((const entry *)by_id->at)[id];
  return (wk_string){found.start ? vocabulary->text->at + found.start : NULL, found.length};
}

const wk_merge *wk_find_merge(const wk_vocabulary *vocabulary, int32_t left, int32_t right) {
  const wk_merge *slot = merge_slot(vocabulary, left, right);
  return slot->rank ? slot : NULL;
}
