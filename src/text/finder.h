/* Finds the longest of some words that starts at each place in a text, in time that is linear whatever the words. */
#ifndef WK_TEXT_FINDER_H
#define WK_TEXT_FINDER_H

#include "io/buffer.h"

typedef struct wk_finder wk_finder; /* a wk_object */

typedef struct wk_word {
  wk_string text;
  int32_t id;
} wk_word;

typedef struct wk_found {
  uint32_t start, length;
  int32_t id;
} wk_found;

/* It overwrites the array, and keeps none of it. An empty word is never found. */
wk_finder *wk_finder_new(wk_word *words, size_t count);
/* Fills the buffer with a wk_found for each place where a word starts, the last first. */
bool wk_find_words(const wk_finder *finder, wk_string text, wk_buffer *found);

#endif
