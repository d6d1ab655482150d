#include "text/unicode.h"

#include <stdlib.h>

#include "core/library.h"

/* The start of utf8proc_property_t. */
typedef struct properties {
  int16_t category, combining_class;
} properties;

#define UTF8PROC(X)                                                                                                    \
  X(ptrdiff_t, utf8proc_iterate, (const char *text, ptrdiff_t length, int32_t *code))                                  \
  X(int32_t, utf8proc_tolower, (int32_t code))                                                                         \
  X(const properties *, utf8proc_get_property, (int32_t code))                                                         \
  X(ptrdiff_t, utf8proc_decompose_char, (int32_t code, int32_t * codes, ptrdiff_t room, int options, int *state))      \
  X(ptrdiff_t, utf8proc_reencode, (int32_t * codes, ptrdiff_t count, int options))
WK_LIBRARY(unicode, UTF8PROC, .title = "utf8proc", .files = {"libutf8proc.so.3", "libutf8proc.so.2"},
           .package = "libutf8proc-dev")

enum { UTF8PROC_STABLE = 1 << 1, UTF8PROC_COMPAT = 1 << 2, UTF8PROC_COMPOSE = 1 << 3, UTF8PROC_DECOMPOSE = 1 << 4 };

static const int options_of[] = {
    [WK_NFC] = UTF8PROC_STABLE | UTF8PROC_COMPOSE,
    [WK_NFD] = UTF8PROC_STABLE | UTF8PROC_DECOMPOSE,
    [WK_NFKC] = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
    [WK_NFKD] = UTF8PROC_STABLE | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
    [WK_LOWER_CASE] = 0,
};

enum { LONGEST_EXPANSION = 32, CAPITAL_I_WITH_DOT = 0x130, DOT_ABOVE = 0x307, CODE_BITS = 21, CLASS_SHIFT = 56 };

static size_t expand(int32_t code, wk_text_form form, int32_t *codes) {
  int state = 0;
  if (form != WK_LOWER_CASE)
    return (size_t)unicode.utf8proc_decompose_char(code, codes, LONGEST_EXPANSION, options_of[form], &state);
  codes[0] = unicode.utf8proc_tolower(code);
  codes[1] = DOT_ABOVE;
  return code == CAPITAL_I_WITH_DOT ? 2 : 1;
}

static uint64_t class_of(int32_t code) {
  return code < 0x80 ? 0 : (uint64_t)unicode.utf8proc_get_property(code)->combining_class;
}

static int by_value(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

/* Sorts each run of marks by class, stably. utf8proc's own way takes quadratic time over a long run. */
static bool order_marks(int32_t *codes, size_t count) {
  wk_buffer *run = wk_buffer_new();
  for (size_t first = 0, length; run && first < count; first += length + 1) {
    for (length = 0; first + length < count && class_of(codes[first + length]);) length++;
    if (length < 2) continue;
    run->length = 0;
    uint64_t *keys = wk_buffer_extend(run, length * sizeof *keys);
    if (!keys) return false;
    for (size_t i = 0; i < length; i++)
      keys[i] = class_of(codes[first + i]) << CLASS_SHIFT | (uint64_t)i << CODE_BITS | (uint64_t)codes[first + i];
    qsort(keys, length, sizeof *keys, by_value);
    for (size_t i = 0; i < length; i++) codes[first + i] = (int32_t)(keys[i] & ((1 << CODE_BITS) - 1));
  }
  return run;
}

static bool is_ascii(wk_string text) {
  char any = 0;
  for (size_t i = 0; i < text.length; i++) any |= text.at[i];
  return !(any & 0x80);
}

wk_buffer *wk_text_in_form(wk_string text, wk_text_form form) {
  wk_buffer *out = wk_library_open(&unicode_library, "This tokenizer") ? wk_buffer_new() : NULL;
  if (!out) return NULL;
  if (is_ascii(text)) {
    if (!wk_buffer_append(out, text.at, text.length)) return NULL;
    for (size_t i = 0; form == WK_LOWER_CASE && i < text.length; i++)
      out->at[i] = (char)(out->at[i] >= 'A' && out->at[i] <= 'Z' ? out->at[i] - 'A' + 'a' : out->at[i]);
    return out;
  }
  for (size_t i = 0; i < text.length; i += wk_character_length(text.at[i])) {
    int32_t code, codes[LONGEST_EXPANSION];
    unicode.utf8proc_iterate(text.at + i, (ptrdiff_t)(text.length - i), &code);
    if (!wk_buffer_append(out, codes, expand(code, form, codes) * sizeof code)) return NULL;
  }
  size_t count = out->length / sizeof(int32_t);
  /* The UTF-8 is written over the code points, and ends with a zero byte. */
  if (!wk_buffer_extend(out, 1) || (form != WK_LOWER_CASE && !order_marks((int32_t *)out->at, count))) return NULL;
  out->length = (size_t)unicode.utf8proc_reencode((int32_t *)out->at, (ptrdiff_t)count, options_of[form]);
  return out;
}
