/* Tokens and their ids, and the merges of byte-pair encoding. */
#ifndef WK_TEXT_VOCABULARY_H
#define WK_TEXT_VOCABULARY_H

#include "io/buffer.h"

enum { WK_NO_TOKEN = -1, WK_MAX_TOKENS = 1 << 22, WK_MAX_TOKEN_BYTES = 1 << 16 };

typedef struct wk_vocabulary wk_vocabulary; /* a wk_object */

typedef struct wk_merge {
  int32_t left, right, merged;
  uint32_t rank; /* from 1; the least is merged first */
} wk_merge;

/* No more than these may be added. */
wk_vocabulary *wk_vocabulary_new(size_t tokens, size_t merges);
bool wk_vocabulary_add(wk_vocabulary *vocabulary, wk_string token, double id);
/* In order of rank, after the tokens. */
bool wk_vocabulary_add_merge(wk_vocabulary *vocabulary, wk_string left, wk_string right);

/* The id of the two strings joined, or WK_NO_TOKEN. */
int32_t wk_token_id(const wk_vocabulary *vocabulary, wk_string start, wk_string rest);
/* `at` is NULL if no token has the id. */
wk_string wk_token_text(const wk_vocabulary *vocabulary, int64_t id);
/* NULL if the two do not merge. */
const wk_merge *wk_find_merge(const wk_vocabulary *vocabulary, int32_t left, int32_t right);

#endif
