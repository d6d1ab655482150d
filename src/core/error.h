/* Errors. A function that fails records why for its thread, then returns NULL or false. */
#ifndef WK_CORE_ERROR_H
#define WK_CORE_ERROR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wick/types.h"

extern const char *const wk_error_names[WK_ERROR_KIND_COUNT];

enum { WK_MESSAGE_SIZE = 1024 };

typedef struct wk_error {
  wk_error_kind kind;
  char message[WK_MESSAGE_SIZE];
  char hint[WK_MESSAGE_SIZE / 2];
  /* Who is to blame. An operator built from others finds these among its own arguments as the error passes up. */
  const void *culprit;   /* a tensor, or NULL */
  const char *parameter; /* a parameter's name, or NULL */
  int position;          /* the argument's position from 1 in the outermost call so far; 0 if it has none */
} wk_error;

#ifdef __MINGW32__
#define WK_PRINTF(format_at) __attribute__((format(gnu_printf, format_at, (format_at) + 1)))
#else
#define WK_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#endif
/* Starts the next step that a message suggests: wk_fail(kind, "What is wrong" WK_HINT "what to do"). */
#define WK_HINT "\nhint: "
/* In a hint, stands for the name of the argument that is blamed. */
#define WK_CULPRIT "\x01"

/* Each records the error and returns NULL. Messages have no full stop, as the argument and the call are appended:
   "... for argument #2 'other' in call to lt". They count positions from 1 and print int64_t with "%" PRId64. */
void *wk_fail(wk_error_kind kind, const char *format, ...) WK_PRINTF(2) __attribute__((cold));
void *wk_fail_tensor(const void *culprit, wk_error_kind kind, const char *format, ...) WK_PRINTF(3)
    __attribute__((cold));
void *wk_fail_parameter(const char *name, wk_error_kind kind, const char *format, ...) WK_PRINTF(3)
    __attribute__((cold));

/* The latest error on this thread. */
wk_error *wk_last_error(void);
/* Words it for the user: writes the blamed argument and `call`, which may be NULL, into the message and the hint. */
void wk_complete_error(const char *call);

/* Text for a message. It stays valid for the next few calls on this thread. */
const char *wk_text(const char *format, ...) WK_PRINTF(1);
/* A number as text, whatever the host's locale. */
const char *wk_number_text(double value);

/* The static analyser does not follow variadic calls, so it is told what these return. */
#ifdef __clang_analyzer__
#define wk_fail(...) ((wk_fail)(__VA_ARGS__), NULL)
#define wk_fail_tensor(...) ((wk_fail_tensor)(__VA_ARGS__), NULL)
#define wk_fail_parameter(...) ((wk_fail_parameter)(__VA_ARGS__), NULL)
#endif

#endif
