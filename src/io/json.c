#include "io/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

static const char hex_digits[] = "0123456789abcdef";

bool wk_string_is(wk_string string, const char *text) {
  return wk_string_compare(string, (wk_string){text, strlen(text)}) == 0;
}

int wk_string_compare(wk_string a, wk_string b) {
  int order = memcmp(a.at, b.at, a.length < b.length ? a.length : b.length);
  return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* The bytes in the character at `at`, or 0 if it is cut short, overlong, a surrogate or past U+10FFFF. */
static int character_length(const char *at, const char *end) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  unsigned char lead = (unsigned char)*at;
  if (lead < 0x80) return 1;
  int length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead > 0xF4 || end - at < length) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3F);
  }
  return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF) ? 0 : length;
}

bool wk_is_utf8(wk_string string) {
  for (const char *at = string.at, *end = at + string.length; at < end;) {
    int length = character_length(at, end);
    if (!length) return false;
    at += length;
  }
  return true;
}

size_t wk_json_quote(wk_string string, char *out) {
  size_t length = 1;
  for (size_t i = 0; i < string.length; i++) {
    unsigned char c = (unsigned char)string.at[i];
    char escape[] = {'\\', (char)(c < ' ' ? 'u' : c), '0', '0', hex_digits[c >> 4], hex_digits[c & 15]};
    size_t size = c < ' ' ? 6 : c == '"' || c == '\\' ? 2 : 1;
    if (out) memcpy(out + length, size == 1 ? string.at + i : escape, size);
    length += size;
  }
  if (out) out[0] = out[length] = '"';
  return length + 1;
}

static bool stop(wk_json *json, const char *problem) {
  if (!json->problem) json->problem = json->at == json->end ? "the text ends early" : problem;
  json->end = json->at;
  return false;
}

static int next_byte(const wk_json *json) { return json->at < json->end ? (unsigned char)*json->at : EOF; }

static bool take(wk_json *json, const char *word) {
  size_t length = strlen(word);
  if ((size_t)(json->end - json->at) < length || memcmp(json->at, word, length) != 0) return false;
  json->at += length;
  return true;
}

static void skip_space(wk_json *json) {
  for (int c; (c = next_byte(json)) == ' ' || c == '\n' || c == '\r' || c == '\t';) {
    json->at++;
    if (c != '\n') continue;
    json->line++;
    json->line_start = json->at;
  }
}

static bool take_token(wk_json *json, const char *token) {
  skip_space(json);
  return take(json, token);
}

wk_json wk_json_start(char *text, size_t length) {
  wk_json json = {.at = text, .end = text + length, .line_start = text, .line = 1};
  take(&json, "\xEF\xBB\xBF");
  return json;
}

static bool is_digit(int c) { return c >= '0' && c <= '9'; }

wk_json_type wk_json_peek(wk_json *json) {
  skip_space(json);
  int c = next_byte(json);
  if (c == '"') return WK_JSON_STRING;
  if (c == '[') return WK_JSON_ARRAY;
  if (c == '{') return WK_JSON_OBJECT;
  if (c == 'n') return WK_JSON_NULL;
  if (c == 't' || c == 'f') return WK_JSON_BOOLEAN;
  if (is_digit(c) || c == '-' || c == 'N' || c == 'I') return WK_JSON_NUMBER;
  stop(json, "expected a value");
  return WK_JSON_INVALID;
}

bool wk_json_read_boolean(wk_json *json) {
  if (take_token(json, "true")) return true;
  if (!take(json, "false")) stop(json, "expected true or false");
  return false;
}

static wk_string take_digits(wk_json *json) {
  const char *first = json->at;
  while (is_digit(next_byte(json))) json->at++;
  if (json->at == first) stop(json, "expected a digit");
  return (wk_string){first, (size_t)(json->at - first)};
}

/* UINT64_MAX stands for anything too large. */
static uint64_t value_of(wk_string digits) {
  uint64_t value = 0;
  for (size_t i = 0; i < digits.length; i++) {
    if (value >= UINT64_MAX / 10) return UINT64_MAX;
    value = value * 10 + (uint64_t)(digits.at[i] - '0');
  }
  return value;
}

static int take_exponent(wk_json *json) {
  enum { BEYOND_ANY_DOUBLE = 100000 };
  if (!take(json, "e") && !take(json, "E")) return 0;
  int sign = !take(json, "+") && take(json, "-") ? -1 : 1;
  uint64_t exponent = value_of(take_digits(json));
  return sign * (exponent < BEYOND_ANY_DOUBLE ? (int)exponent : BEYOND_ANY_DOUBLE);
}

wk_json_number wk_json_read_number(wk_json *json) {
  bool negative = take_token(json, "-");
  double sign = negative ? -1 : 1;
  if (take(json, "Infinity")) return (wk_json_number){.real = sign * INFINITY};
  if (take(json, "NaN")) return (wk_json_number){.real = NAN};

  wk_string whole = take_digits(json), fraction = {"", 0};
  if (whole.length > 1 && *whole.at == '0') stop(json, "a number starts with a needless zero");
  if (take(json, ".")) fraction = take_digits(json);
  int exponent = take_exponent(json);
  if (json->at - whole.at > WK_JSON_MAX_NUMBER_LENGTH) json->problem = "a number has more than 1000 characters";
  if (json->problem) {
    stop(json, json->problem);
    return (wk_json_number){0};
  }

  uint64_t magnitude = value_of(whole);
  if (json->at == whole.at + whole.length && magnitude <= (uint64_t)INT64_MAX + negative)
    return (wk_json_number){sign * (double)magnitude, (int64_t)(negative ? -magnitude : magnitude), true};
  /* With no decimal point in it, the text means the same to strtod in every locale. */
  char text[WK_JSON_MAX_NUMBER_LENGTH + 16];
  snprintf(text, sizeof text, "%.*s%.*se%d", (int)whole.length, whole.at, (int)fraction.length, fraction.at,
           exponent - (int)fraction.length);
  return (wk_json_number){.real = sign * strtod(text, NULL)};
}

static uint32_t take_code_unit(wk_json *json) {
  uint32_t unit = 0;
  for (int i = 0; i < 4; i++, json->at++) {
    int c = next_byte(json);
    const char *digit = memchr(hex_digits, c >= 'A' && c <= 'F' ? c - 'A' + 'a' : c, 16);
    if (!digit) return stop(json, "expected four hexadecimal digits after \\u");
    unit = unit << 4 | (uint32_t)(digit - hex_digits);
  }
  return unit;
}

/* What follows a backslash, as a code point. */
static uint32_t take_escape(wk_json *json) {
  static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *name = memchr(names, next_byte(json), sizeof names - 1);
  if (name) {
    json->at++;
    return (uint32_t)meanings[name - names];
  }
  if (!take(json, "u")) return stop(json, "a string has an unknown escape");
  uint32_t high = take_code_unit(json);
  if (high < 0xD800 || high > 0xDFFF) return high;
  uint32_t low = high < 0xDC00 && take(json, "\\u") ? take_code_unit(json) : 0;
  if (low < 0xDC00 || low > 0xDFFF) return stop(json, "a string has half of a surrogate pair");
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

static char *put_utf8(char *out, uint32_t code) {
  static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = (char)(leads[more] | code >> 6 * more);
  while (more--) *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
  return out;
}

wk_string wk_json_read_string(wk_json *json) {
  if (!take_token(json, "\"")) stop(json, "expected a string");
  /* No character is longer than its escape, so the output never overtakes the input. */
  char *first = json->at, *out = first;
  for (int c; !json->problem && (c = next_byte(json)) != '"';) {
    if (c < ' ') {
      stop(json, "a string has a raw control character");
    } else if (take(json, "\\")) {
      out = put_utf8(out, take_escape(json));
    } else {
      int length = character_length(json->at, json->end);
      if (!length) stop(json, "a string is not UTF-8");
      while (length--) *out++ = *json->at++;
    }
  }
  if (json->problem) return (wk_string){"", 0};
  json->at++;
  *out = '\0';
  return (wk_string){first, (size_t)(out - first)};
}

void wk_json_enter(wk_json *json, wk_json_type container) {
  bool is_array = container == WK_JSON_ARRAY;
  if (json->depth == WK_JSON_MAX_DEPTH) stop(json, "values are nested more than 128 deep");
  if (!take_token(json, is_array ? "[" : "{")) stop(json, is_array ? "expected an array" : "expected an object");
  json->depth++;
  json->just_opened = true;
}

static bool has_more(wk_json *json, const char *closer, const char *problem) {
  bool first = json->just_opened;
  json->just_opened = false;
  if (take_token(json, closer)) {
    json->depth--;
    return false;
  }
  if (!first && !take(json, ",")) stop(json, problem);
  return !json->problem;
}

bool wk_json_next_item(wk_json *json) { return has_more(json, "]", "expected ',' or ']'"); }

bool wk_json_next_key(wk_json *json, wk_string *key) {
  if (!has_more(json, "}", "expected ',' or '}'")) return false;
  *key = wk_json_read_string(json);
  return take_token(json, ":") || stop(json, "expected ':'");
}

void wk_json_skip(wk_json *json) {
  wk_json_type type = wk_json_peek(json);
  wk_string key;
  switch (type) {
    case WK_JSON_INVALID: break;
    case WK_JSON_NULL:
      if (!take(json, "null")) stop(json, "expected null");
      break;
    case WK_JSON_BOOLEAN: wk_json_read_boolean(json); break;
    case WK_JSON_NUMBER: wk_json_read_number(json); break;
    case WK_JSON_STRING: wk_json_read_string(json); break;
    case WK_JSON_ARRAY:
    case WK_JSON_OBJECT:
      wk_json_enter(json, type);
      while (type == WK_JSON_ARRAY ? wk_json_next_item(json) : wk_json_next_key(json, &key)) wk_json_skip(json);
  }
}

bool wk_json_finish(wk_json *json) {
  skip_space(json);
  if (json->at != json->end) stop(json, "more text follows the value");
  return !json->problem;
}

const char *wk_json_problem_text(const wk_json *json) {
  return wk_text("%s at line %" PRId64 ", column %" PRId64, json->problem, json->line,
                 (int64_t)(json->at - json->line_start) + 1);
}
