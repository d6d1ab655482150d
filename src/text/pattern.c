#include "text/pattern.h"

#include "core/error.h"
#include "core/library.h"

#define PCRE2(X)                                                                                                       \
  X(void *, pcre2_compile_8, (const char *source, size_t length, uint32_t options, int *error, size_t *at, void *))    \
  X(int, pcre2_jit_compile_8, (void *code, uint32_t options))                                                          \
  X(void, pcre2_code_free_8, (void *code))                                                                             \
  X(void *, pcre2_match_data_create_8, (uint32_t pairs, void *context))                                                \
  X(void, pcre2_match_data_free_8, (void *match))                                                                      \
  X(size_t *, pcre2_get_ovector_pointer_8, (void *match))                                                              \
  X(int, pcre2_match_8, (void *code, const char *text, size_t length, size_t from, uint32_t, void *match, void *))     \
  X(int, pcre2_get_error_message_8, (int error, char *text, size_t room))
WK_LIBRARY(pcre, PCRE2, .title = "PCRE2", .files = {"libpcre2-8.so.0"}, .package = "libpcre2-8-0")

enum {
  PCRE2_MULTILINE = 0x400,
  PCRE2_UCP = 0x20000,
  PCRE2_UTF = 0x80000,
  PCRE2_NEVER_BACKSLASH_C = 0x100000,
  PCRE2_NOTEMPTY = 0x4,
  PCRE2_NO_UTF_CHECK = 0x40000000,
  PCRE2_JIT_COMPLETE = 1,
  PCRE2_ERROR_NOMATCH = -1,
};

struct wk_pattern {
  wk_object object;
  void *code, *match;
};

static void free_pattern(void *object) {
  wk_pattern *pattern = object;
  pcre.pcre2_match_data_free_8(pattern->match);
  pcre.pcre2_code_free_8(pattern->code);
}

static const char *error_text(int error) {
  char text[256] = "";
  pcre.pcre2_get_error_message_8(error, text, sizeof text);
  return wk_text("%s", text);
}

wk_pattern *wk_pattern_new(wk_string source) {
  if (!wk_library_open(&pcre_library, "A tokenizer")) return NULL;
  wk_pattern *pattern = wk_object_new(sizeof *pattern, free_pattern);
  if (!pattern) return NULL;
  int error;
  size_t place;
  uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  pattern->code = pcre.pcre2_compile_8(source.at, source.length, options, &error, &place, NULL);
  pattern->match = pcre.pcre2_match_data_create_8(1, NULL);
  if (!pattern->code) return wk_fail(WK_VALUE_ERROR, "Bad pattern '%.200s': %s", source.at, error_text(error));
  if (!pattern->match) return wk_fail(WK_OUT_OF_MEMORY_ERROR, "Out of memory for a pattern");
  /* Where a process may not make code, this fails and PCRE2 interprets the pattern. */
  pcre.pcre2_jit_compile_8(pattern->code, PCRE2_JIT_COMPLETE);
  return pattern;
}

bool wk_pattern_partition(wk_pattern *pattern, wk_string text, wk_stretch_visitor *visit, void *context) {
  const size_t *found = pcre.pcre2_get_ovector_pointer_8(pattern->match);
  size_t done = 0;
  while (done < text.length) {
    int status = pcre.pcre2_match_8(pattern->code, text.at, text.length, done, PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK,
                                    pattern->match, NULL);
    if (status == PCRE2_ERROR_NOMATCH) return visit(context, (wk_string){text.at + done, text.length - done}, false);
    size_t first = found[0], end = found[1];
    if (status < 0 || first < done || end <= first)
      return wk_fail(WK_VALUE_ERROR, "Cannot split the text by the tokenizer's pattern: %s" WK_HINT "pass less at once",
                     status < 0 ? error_text(status) : "it goes backwards");
    if (first > done && !visit(context, (wk_string){text.at + done, first - done}, false)) return false;
    if (!visit(context, (wk_string){text.at + first, end - first}, true)) return false;
    done = end;
  }
  return true;
}
