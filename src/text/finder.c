/* Aho and Corasick's automaton, run from the end of the text to its start. A state is the end of some word: the longest
   such that the text has at the present place. State 0 is the empty one. */
#include "text/finder.h"

#include <string.h>

#include "core/error.h"
#include "core/hashing.h"

enum { MAX_BYTES = 1 << 28 };

typedef struct state {
  uint32_t rest;     /* the state that this is without its first byte */
  uint32_t fallback; /* the longest state that this starts with, other than itself */
  uint32_t length;   /* of the longest word that this starts with, or 0 */
  int32_t id;
  unsigned char first;
} state;

struct wk_finder {
  wk_object object;
  state *states;
  uint32_t *slots; /* a hash table of states, by `rest` and `first`, at most half full */
  size_t mask;
  bool ends_a_word[256];
};

static void free_finder(void *object) {
  wk_finder *finder = object;
  wk_free(finder->states);
  wk_free(finder->slots);
}

static uint32_t *slot_for(const wk_finder *finder, unsigned char first, uint32_t rest) {
  for (size_t place = wk_first_slot((uint64_t)rest << 8 | first);; place++) {
    uint32_t *slot = &finder->slots[place & finder->mask];
    if (!*slot || (finder->states[*slot].rest == rest && finder->states[*slot].first == first)) return slot;
  }
}

static uint32_t step_back(const wk_finder *finder, unsigned char byte, uint32_t from) {
  for (; from; from = finder->states[from].fallback) {
    uint32_t to = *slot_for(finder, byte, from);
    if (to) return to;
  }
  return finder->ends_a_word[byte] ? *slot_for(finder, byte, 0) : 0;
}

/* All the words grow by a byte at a time, so that a new state's fallback, which is shorter, is already complete. */
static void add_states(wk_finder *finder, wk_word *words, uint32_t *reached, size_t count) {
  state *states = finder->states;
  uint32_t made = 0;
  states[0] = (state){0};
  for (uint32_t length = 1; count; length++) {
    size_t unfinished = 0;
    for (size_t i = 0; i < count; i++) {
      wk_word word = words[i];
      if (!word.text.length) continue;
      unsigned char first = (unsigned char)word.text.at[--word.text.length];
      uint32_t rest = length > 1 ? reached[i] : 0, *slot = slot_for(finder, first, rest);
      if (!*slot) {
        uint32_t fallback = rest ? step_back(finder, first, states[rest].fallback) : 0;
        states[ *slot = ++made] = (state){rest, fallback, states[fallback].length, states[fallback].id, first};
      }
      finder->ends_a_word[first] |= !rest;
      if (!word.text.length) {
        states[*slot].length = length;
        states[*slot].id = word.id;
      }
      reached[unfinished] = *slot;
      words[unfinished++] = word;
    }
    count = unfinished;
  }
}

wk_finder *wk_finder_new(wk_word *words, size_t count) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += words[i].text.length;
  if (bytes > MAX_BYTES) return wk_fail(WK_VALUE_ERROR, "The tokens come to over 256 MB");
  uint32_t *reached = wk_scratch(count, sizeof *reached);
  wk_finder *finder = reached ? wk_object_new(sizeof *finder, free_finder) : NULL;
  if (!finder) return NULL;
  finder->mask = wk_mask_for(bytes);
  finder->states = wk_malloc((bytes + 1) * sizeof *finder->states);
  finder->slots = wk_malloc((finder->mask + 1) * sizeof *finder->slots);
  if (!finder->states || !finder->slots) return NULL;
  memset(finder->slots, 0, (finder->mask + 1) * sizeof *finder->slots);
  memset(finder->ends_a_word, 0, sizeof finder->ends_a_word);
  add_states(finder, words, reached, count);
  return finder;
}

bool wk_find_words(const wk_finder *finder, wk_string text, wk_buffer *found) {
  if (!found) return false;
  if (text.length > INT32_MAX) return wk_fail(WK_VALUE_ERROR, "The text is over 2 GB");
  found->length = 0;
  for (uint32_t start = (uint32_t)text.length, at = 0; start--;) {
    at = step_back(finder, (unsigned char)text.at[start], at);
    wk_found word = {start, finder->states[at].length, finder->states[at].id};
    if (word.length && !wk_buffer_append(found, &word, sizeof word)) return false;
  }
  return true;
}
