#include "io/survey.h"

enum { MAX_INSTRUCTIONS = 10000000, MAX_VALUES = 5000000, MAX_FIELDS = 5000000 };
enum { MAX_ARRAY_NESTING = 8, MAX_MESSAGE_NESTING = 64, WINDOW_BYTES = 8192 };

typedef struct survey {
  const wk_source *source;
  int64_t at, end; /* it is over once `at` is past `end` */
  int64_t window_at, window_end;
  uint64_t items;
  bool is_too_deep;
  unsigned char window[WINDOW_BYTES];
} survey;

static bool goes_on(const survey *s) { return s->at <= s->end; }

static void stop(survey *s) { s->end = -1; }

static void skip(survey *s, uint64_t bytes) {
  if (bytes > (uint64_t)(s->source->size - s->at)) stop(s);
  if (goes_on(s)) s->at += (int64_t)bytes;
}

static bool move_window(survey *s) {
  int64_t bytes = s->source->size - s->at < WINDOW_BYTES ? s->source->size - s->at : WINDOW_BYTES;
  if (!bytes || wk_source_read(s->source, s->at, s->window, bytes) != 0) {
    stop(s);
    return false;
  }
  s->window_at = s->at;
  s->window_end = s->at + bytes;
  return true;
}

static inline unsigned take_byte(survey *s) {
  return s->at < s->window_end || move_window(s) ? s->window[s->at++ - s->window_at] : 0;
}

static uint64_t take_integer(survey *s, int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; i++) value |= (uint64_t)take_byte(s) << 8 * i;
  return value;
}

static bool check_bytes(const survey *s) {
  return goes_on(s) || s->end < 0 ||
         wk_source_fail(s->source, "its names and metadata are past the limit of %d bytes", WK_MAX_HEADER_BYTES);
}

static bool check_items(const survey *s, int most, const char *items) {
  return s->items <= (uint64_t)most || wk_source_fail(s->source, "it is past the limit of %d %s", most, items);
}

static bool check_nesting(const survey *s, int most, const char *levels) {
  return !s->is_too_deep || wk_source_fail(s->source, "it nests past the limit of %d %s", most, levels);
}

/* The bytes after each instruction. If negative, those bytes give the length of more. */
static const int8_t operand_bytes[256] = {
    [0x80] = 1, ['K'] = 1,  ['h'] = 1,  ['q'] = 1,   ['M'] = 2,   ['J'] = 4,  ['j'] = 4,  ['r'] = 4,  ['G'] = 8,
    [0x95] = 8, ['C'] = -1, ['U'] = -1, [0x8A] = -1, [0x8C] = -1, ['B'] = -4, ['T'] = -4, ['X'] = -4, [0x96] = -8};

bool wk_survey_pickle(const wk_source *source, int64_t offset) {
  survey s = {source, .at = offset, .end = offset + WK_MAX_HEADER_BYTES};
  for (unsigned code; goes_on(&s) && ++s.items <= MAX_INSTRUCTIONS && (code = take_byte(&s)) != '.';) {
    int bytes = operand_bytes[code]; // NOLINT(*-signed-char-misuse, cert-str34-c)
    skip(&s, bytes < 0 ? take_integer(&s, -bytes) : (uint64_t)bytes);
    /* A module's name and a function's, each on a line. They are rare, and each byte costs what an instruction does. */
    for (int lines = code == 'c' ? 2 : 0; lines && goes_on(&s) && ++s.items <= MAX_INSTRUCTIONS;)
      lines -= take_byte(&s) == '\n';
  }
  return check_bytes(&s) && check_items(&s, MAX_INSTRUCTIONS, "instructions in a pickle");
}

/* Counts values that the file says will follow. A count that the file has no room for is damage. */
static uint64_t expect_values(survey *s, uint64_t count) {
  if (count > (uint64_t)(s->source->size - s->at)) stop(s);
  if (goes_on(s)) s->items += count;
  if (s->items > MAX_VALUES) stop(s);
  return count;
}

static void skip_gguf_values(survey *s, uint64_t type, uint64_t count, int depth) {
  enum { STRING = 8, ARRAY = 9 };
  static const uint8_t bytes_of[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  if (count && type == ARRAY && depth > MAX_ARRAY_NESTING) s->is_too_deep = true;
  if (count && (type >= sizeof bytes_of || s->is_too_deep)) stop(s);
  if (!count || !goes_on(s)) return;
  skip(s, count * bytes_of[type]);
  for (uint64_t i = 0; type == STRING && i < count && goes_on(s); i++) skip(s, take_integer(s, 8));
  for (uint64_t i = 0; type == ARRAY && i < count && goes_on(s); i++) {
    uint64_t item_type = take_integer(s, 4);
    skip_gguf_values(s, item_type, expect_values(s, take_integer(s, 8)), depth + 1);
  }
}

bool wk_survey_gguf(const wk_source *source, int64_t offset) {
  enum { TYPE_AND_OFFSET_BYTES = 12 };
  survey s = {source, .at = offset, .end = WK_MAX_HEADER_BYTES};
  uint64_t tensors = expect_values(&s, take_integer(&s, 8));
  for (uint64_t keys = expect_values(&s, take_integer(&s, 8)); keys && goes_on(&s); keys--) {
    skip(&s, take_integer(&s, 8));
    skip_gguf_values(&s, take_integer(&s, 4), 1, 1);
  }
  for (; tensors && goes_on(&s); tensors--) {
    skip(&s, take_integer(&s, 8));
    skip(&s, take_integer(&s, 4) * sizeof(int64_t) + TYPE_AND_OFFSET_BYTES);
  }
  return check_bytes(&s) && check_items(&s, MAX_VALUES, "tensors, keys and items") &&
         check_nesting(&s, MAX_ARRAY_NESTING, "arrays");
}

static uint64_t take_varint(survey *s) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    unsigned byte = take_byte(s);
    value |= (uint64_t)(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  stop(s);
  return 0;
}

static bool has_field(survey *s, int64_t end) { return s->at < end && goes_on(s) && ++s->items <= MAX_FIELDS; }

static void skip_message(survey *s, wk_string schema, size_t row, int64_t end, int depth) {
  enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
  if (depth > MAX_MESSAGE_NESTING) s->is_too_deep = true;
  while (!s->is_too_deep && has_field(s, end)) {
    uint64_t tag = take_varint(s), wire = tag % 8, number = tag / 8;
    uint64_t bytes = wire == FIXED64 ? 8 : wire == FIXED32 ? 4 : take_varint(s);
    if (wire == VARINT) bytes = 0;
    if (!number || (wire > DELIMITED && wire != FIXED32) || s->at > end || bytes > (uint64_t)(end - s->at)) stop(s);
    if (!goes_on(s)) return;
    int64_t field_end = s->at + (int64_t)bytes;
    size_t place = row * WK_SCHEMA_FIELDS + number;
    bool is_listed = wire == DELIMITED && number < WK_SCHEMA_FIELDS && place < schema.length;
    size_t sort = is_listed ? (unsigned char)schema.at[place] : WK_OPAQUE_FIELD;
    if (sort >= WK_FIRST_MESSAGE) skip_message(s, schema, sort - WK_FIRST_MESSAGE, field_end, depth + 1);
    if (sort == WK_FLOATS_FIELD) s->items += bytes / sizeof(float);
    while (sort == WK_VARINTS_FIELD && has_field(s, field_end)) take_varint(s);
    if (s->at < field_end) s->at = field_end;
  }
}

bool wk_survey_protobuf(const wk_source *source, int64_t offset, wk_string schema) {
  survey s = {source, .at = offset, .end = source->size};
  skip_message(&s, schema, 0, source->size, 1);
  return check_items(&s, MAX_FIELDS, "fields") && check_nesting(&s, MAX_MESSAGE_NESTING, "messages");
}
