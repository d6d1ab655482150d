/* Unicode's normal forms and lower case, by utf8proc. */
#ifndef WK_TEXT_UNICODE_H
#define WK_TEXT_UNICODE_H

#include "io/buffer.h"

typedef enum wk_text_form { WK_NFC, WK_NFD, WK_NFKC, WK_NFKD, WK_LOWER_CASE } wk_text_form;

/* The text must be UTF-8. */
wk_buffer *wk_text_in_form(wk_string text, wk_text_form form);

/* The bytes in the character that starts with this one. */
static inline size_t wk_character_length(char lead) {
  unsigned char byte = (unsigned char)lead;
  return 1U + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
}

#endif
