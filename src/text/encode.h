/* From text to ids: patterns split it into words, and byte-pair encoding or WordPiece splits each word into tokens. */
#ifndef WK_TEXT_ENCODE_H
#define WK_TEXT_ENCODE_H

#include "text/finder.h"
#include "text/pattern.h"
#include "text/vocabulary.h"

enum { WK_MAX_SPLITS = 32, WK_MAX_TEXT_BYTES = 1000000000 };

/* What becomes of the stretches that a pattern matches. */
typedef enum wk_split_behavior {
  WK_REMOVED,
  WK_ISOLATED,
  WK_MERGED_WITH_PREVIOUS,
  WK_MERGED_WITH_NEXT,
  WK_CONTIGUOUS
} wk_split_behavior;

typedef struct wk_split {
  wk_pattern *pattern;
  wk_split_behavior behavior;
  bool inverted; /* the gaps count as the matches */
} wk_split;

/* It borrows all that it points to. */
typedef struct wk_encoding {
  const wk_vocabulary *vocabulary;
  wk_split splits[WK_MAX_SPLITS];
  int split_count;
  bool spells_bytes; /* each byte of a word becomes a printable character */
  int32_t unknown;   /* or WK_NO_TOKEN, to drop what the vocabulary lacks */

  /* For WordPiece, or NULL. The second has the tokens that continue a word, without their prefix. */
  const wk_finder *first_pieces, *later_pieces;
  size_t longest_word; /* in characters; a longer one is unknown */

  bool prefers_whole_words, falls_back_on_bytes, fuses_unknown;
} wk_encoding;

/* A buffer of int32_t. The text must be UTF-8. */
wk_buffer *wk_encode(const wk_encoding *encoding, wk_string text);

#endif
