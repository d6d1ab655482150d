#include "text/pattern.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/library.h"
#include "text/unicode.h"

/* The start of pcre2_callout_block. */
typedef struct callout {
  uint32_t version, number, capture_top, capture_last;
  const void *offsets, *mark, *text;
  size_t length, attempt_start, position;
} callout;

#define PCRE2(X)                                                                                                       \
  X(void *, pcre2_compile_8, (const char *source, size_t length, uint32_t options, int *error, size_t *at, void *))    \
  X(int, pcre2_jit_compile_8, (void *code, uint32_t options))                                                          \
  X(void, pcre2_code_free_8, (void *code))                                                                             \
  X(void *, pcre2_match_data_create_8, (uint32_t pairs, void *context))                                                \
  X(void, pcre2_match_data_free_8, (void *match))                                                                      \
  X(void *, pcre2_match_context_create_8, (void *memory))                                                              \
  X(void, pcre2_match_context_free_8, (void *context))                                                                 \
  X(int, pcre2_set_callout_8, (void *context, int (*call)(callout *, void *data), void *data))                         \
  X(int, pcre2_set_match_limit_8, (void *context, uint32_t limit))                                                     \
  X(size_t *, pcre2_get_ovector_pointer_8, (void *match))                                                              \
  X(int, pcre2_match_8, (void *code, const char *text, size_t length, size_t from, uint32_t, void *match, void *))     \
  X(int, pcre2_get_error_message_8, (int error, char *text, size_t room))
WK_LIBRARY(pcre, PCRE2, .title = "PCRE2", .files = {"libpcre2-8.so.0"}, .package = "libpcre2-8-0")

enum {
  PCRE2_AUTO_CALLOUT = 0x4,
  PCRE2_MULTILINE = 0x400,
  PCRE2_UCP = 0x20000,
  PCRE2_UTF = 0x80000,
  PCRE2_NEVER_BACKSLASH_C = 0x100000,
  PCRE2_NO_JIT = 0x2000,
  PCRE2_NO_UTF_CHECK = 0x40000000,
  PCRE2_JIT_COMPLETE = 1,
  PCRE2_ERROR_NOMATCH = -1,
  PCRE2_ERROR_JIT_STACKLIMIT = -46,
  PCRE2_ERROR_MATCHLIMIT = -47,
};

/* A step is an item of the pattern tried, or a byte passed in either direction. Each byte of the text earns some, but
   only so many can be saved up, which stops a slow pattern early in a long text. */
enum { STEPS_PER_BYTE = 1000, SAVED_STEPS = 4000000, SAVED_STEPS_PER_BYTE = 16 };

typedef struct meter {
  int64_t steps_left, most_saved, attempt_start, position;
} meter;

static int take_step(callout *now, void *data) {
  meter *m = data;
  int64_t start = (int64_t)now->attempt_start, position = (int64_t)now->position;
  if (start > m->attempt_start) m->steps_left += STEPS_PER_BYTE * (start - m->attempt_start);
  if (start > m->attempt_start) m->attempt_start = start;
  if (m->steps_left > m->most_saved) m->steps_left = m->most_saved;
  m->steps_left -= 1 + llabs(position - m->position);
  m->position = position;
  return m->steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

struct wk_pattern {
  wk_object object;
  void *code, *match, *context;
  meter meter;
};

static void free_pattern(void *object) {
  wk_pattern *pattern = object;
  pcre.pcre2_match_data_free_8(pattern->match);
  pcre.pcre2_match_context_free_8(pattern->context);
  pcre.pcre2_code_free_8(pattern->code);
}

static const char *error_text(int error) {
  char text[256] = "";
  pcre.pcre2_get_error_message_8(error, text, sizeof text);
  return wk_text("%s", text);
}

wk_pattern *wk_pattern_new(wk_string source, bool is_metered) {
  if (!wk_library_open(&pcre_library, "A tokenizer")) return NULL;
  wk_pattern *pattern = wk_object_new(sizeof *pattern, free_pattern);
  if (!pattern) return NULL;
  int error;
  size_t place;
  uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  if (is_metered) options |= PCRE2_AUTO_CALLOUT;
  pattern->code = pcre.pcre2_compile_8(source.at, source.length, options, &error, &place, NULL);
  pattern->match = pcre.pcre2_match_data_create_8(1, NULL);
  pattern->context = pcre.pcre2_match_context_create_8(NULL);
  if (!pattern->code) return wk_fail(WK_VALUE_ERROR, "Bad pattern '%.200s': %s", source.at, error_text(error));
  if (!pattern->match || !pattern->context) return wk_fail(WK_OUT_OF_MEMORY_ERROR, "Out of memory for a pattern");
  pcre.pcre2_set_callout_8(pattern->context, take_step, &pattern->meter);
  /* PCRE2's own limit is blind to the length of the text. */
  pcre.pcre2_set_match_limit_8(pattern->context, UINT32_MAX);
  /* Where a process may not make code, this fails and PCRE2 interprets the pattern. */
  pcre.pcre2_jit_compile_8(pattern->code, PCRE2_JIT_COMPLETE);
  return pattern;
}

static int search(wk_pattern *pattern, wk_string text, size_t from, uint32_t options) {
  int status = pcre.pcre2_match_8(pattern->code, text.at, text.length, from, options | PCRE2_NO_UTF_CHECK,
                                  pattern->match, pattern->context);
  /* A group that repeats many times overflows the small stack of compiled code. The interpreter uses the heap. */
  return status == PCRE2_ERROR_JIT_STACKLIMIT ? search(pattern, text, from, PCRE2_NO_JIT) : status;
}

static bool fail_search(int status) {
  const char *cause = status == PCRE2_ERROR_MATCHLIMIT
                          ? wk_text("it is past the limit of %d steps for each byte", STEPS_PER_BYTE)
                      : status < 0 ? error_text(status)
                                   : "it goes backwards";
  return wk_fail(WK_VALUE_ERROR,
                 "Cannot split the text by the tokenizer's pattern: %s" WK_HINT
                 "look for a very long run of one sort of character",
                 cause);
}

bool wk_pattern_partition(wk_pattern *pattern, wk_string text, wk_stretch_visitor *visit, void *context) {
  const size_t *found = pcre.pcre2_get_ovector_pointer_8(pattern->match);
  int64_t length = (int64_t)text.length;
  pattern->meter = (meter){STEPS_PER_BYTE * (length + 1), .most_saved = SAVED_STEPS + SAVED_STEPS_PER_BYTE * length};
  size_t done = 0;
  bool has_matched = false;
  for (size_t from = 0; text.length && !(has_matched && done == text.length);) {
    int status = search(pattern, text, from, 0);
    if (status == PCRE2_ERROR_NOMATCH) return visit(context, (wk_string){text.at + done, text.length - done}, false);
    size_t first = found[0], end = found[1];
    if (status < 0 || first < from || end < first) return fail_search(status);
    /* As in the tokenizers package, an empty match does not count straight after another match. */
    if (has_matched && end == done) {
      from += wk_character_length(text.at[from]);
      continue;
    }
    if (first > done && !visit(context, (wk_string){text.at + done, first - done}, false)) return false;
    if (!visit(context, (wk_string){text.at + first, end - first}, true)) return false;
    from = done = end;
    has_matched = true;
  }
  return true;
}
