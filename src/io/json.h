/* JSON, read one value at a time with no tree and no allocation, and the quoting that writing it needs.

   The first fault stops a reader: later calls return false or nothing, so check `problem` once, at the end. Beyond
   RFC 8259 it takes what Python and Windows write: NaN, Infinity, -Infinity and a byte order mark. */
#ifndef WK_IO_JSON_H
#define WK_IO_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WK_JSON_MAX_DEPTH = 128, WK_JSON_MAX_NUMBER_LENGTH = 1000 };

/* Borrowed text, which may hold zero bytes. */
typedef struct wk_string {
  const char *at;
  size_t length;
} wk_string;

typedef enum wk_json_type {
  WK_JSON_INVALID,
  WK_JSON_NULL,
  WK_JSON_BOOLEAN,
  WK_JSON_NUMBER,
  WK_JSON_STRING,
  WK_JSON_ARRAY,
  WK_JSON_OBJECT
} wk_json_type;

typedef struct wk_json_number {
  double real;
  int64_t integer;
  bool is_integer; /* written with no fraction or exponent, and within int64 */
} wk_json_number;

typedef struct wk_json {
  char *at;
  const char *end, *line_start;
  int64_t line;
  int depth;
  bool just_opened;    /* so no comma comes before the next item */
  const char *problem; /* NULL while all is well */
} wk_json;

/* Strings are unescaped where they lie, so the text is overwritten, and must outlive what is read from it. */
wk_json wk_json_start(char *text, size_t length);
wk_json_type wk_json_peek(wk_json *json);

bool wk_json_read_boolean(wk_json *json);
wk_json_number wk_json_read_number(wk_json *json);
/* Valid UTF-8, followed by a zero byte. */
wk_string wk_json_read_string(wk_json *json);
void wk_json_skip(wk_json *json);

/* After wk_json_enter, call the one for that type before each value, until it returns false. */
void wk_json_enter(wk_json *json, wk_json_type container);
bool wk_json_next_item(wk_json *json);
bool wk_json_next_key(wk_json *json, wk_string *key);

/* Whether the whole text was read with no problem. */
bool wk_json_finish(wk_json *json);
/* The problem and its place, for a message. */
const char *wk_json_problem_text(const wk_json *json);

bool wk_string_is(wk_string string, const char *text);
/* Orders by bytes, as strcmp does. */
int wk_string_compare(wk_string a, wk_string b);
bool wk_is_utf8(wk_string string);
/* Writes the string as a JSON literal to `out`, unless that is NULL, and returns the literal's length. */
size_t wk_json_quote(wk_string string, char *out);

#endif
