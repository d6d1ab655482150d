#include "core/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/locker.h"

const char *const wk_error_names[WK_ERROR_KIND_COUNT] = {
    [WK_TYPE_ERROR] = "TypeError",
    [WK_VALUE_ERROR] = "ValueError",
    [WK_INDEX_ERROR] = "IndexError",
    [WK_SHAPE_ERROR] = "ShapeError",
    [WK_DEVICE_ERROR] = "DeviceError",
    [WK_NOT_IMPLEMENTED_ERROR] = "NotImplementedError",
    [WK_OUT_OF_MEMORY_ERROR] = "OutOfMemoryError",
    [WK_IO_ERROR] = "IOError",
    [WK_RUNTIME_ERROR] = "RuntimeError",
};

wk_error *wk_last_error(void) { return &wk_this_locker()->error; }

/* The text is formatted apart from the error, because an argument may be the previous error's message. */
static void record(const void *culprit, const char *parameter, wk_error_kind kind, const char *format, va_list list) {
  char text[2 * WK_MESSAGE_SIZE];
  vsnprintf(text, sizeof text, format, list);
  char *hint = strstr(text, WK_HINT);
  if (hint) *hint = '\0';
  wk_error *error = wk_last_error();
  snprintf(error->message, sizeof error->message, "%.*s", (int)sizeof error->message - 1, text);
  snprintf(error->hint, sizeof error->hint, "%s", hint ? hint + strlen(WK_HINT) : "");
  error->kind = kind;
  error->culprit = culprit;
  error->parameter = parameter;
  error->position = 0;
}

#define RECORD(culprit, parameter)                                                                                     \
  va_list list;                                                                                                        \
  va_start(list, format);                                                                                              \
  record(culprit, parameter, kind, format, list);                                                                      \
  va_end(list)

void *(wk_fail)(wk_error_kind kind, const char *format, ...) {
  RECORD(NULL, NULL);
  return NULL;
}

void *(wk_fail_tensor)(const void *culprit, wk_error_kind kind, const char *format, ...) {
  RECORD(culprit, NULL);
  return NULL;
}

void *(wk_fail_parameter)(const char *name, wk_error_kind kind, const char *format, ...) {
  RECORD(NULL, name);
  return NULL;
}

void wk_complete_error(const char *call) {
  wk_error *error = wk_last_error();
  bool blames = error->position > 0 && error->parameter;
  size_t length = strlen(error->message);
  bool is_sentence = length && error->message[length - 1] == '!';
  char hint[WK_MESSAGE_SIZE] = "";
  size_t used = 0;
  for (const char *at = error->hint; *at && used < sizeof error->hint; at++) {
    if (*at == *WK_CULPRIT)
      used += (size_t)snprintf(hint + used, sizeof hint - used, "%.64s", blames ? error->parameter : "x");
    else
      hint[used++] = *at;
  }
  wk_fail(error->kind, "%s%s%s" WK_HINT "%s", error->message,
          blames ? wk_text(" for argument #%d '%s'", error->position, error->parameter) : "",
          call && !is_sentence ? wk_text(" in call to %s", call) : "", hint);
}

static char *next_text(void) {
  wk_locker *locker = wk_this_locker();
  return locker->texts[locker->texts_used++ % WK_TEXT_COUNT];
}

const char *wk_text(const char *format, ...) {
  char *text = next_text();
  va_list list;
  va_start(list, format);
  vsnprintf(text, WK_TEXT_SIZE, format, list);
  va_end(list);
  return text;
}

/* Only the decimal point depends on the locale, and it may be several bytes. */
const char *wk_number_text(double value) {
  char *text = next_text(), *to = text;
  snprintf(text, WK_TEXT_SIZE, "%.14g", value);
  for (const char *from = text; *from; from++) {
    bool plain = (*from > 0 && isalnum(*from)) || *from == '-' || *from == '+';
    if (plain || to[-1] != '.') *to++ = (char)(plain ? *from : '.');
  }
  *to = '\0';
  return text;
}
