/* The heavy parts of a tokenizer, for wick/tokenizer.lua, which reads the file and explains wrong arguments. */
#include <string.h>

#include "lua/holder.h"
#include "text/encode.h"
#include "text/unicode.h"

#define FINDER "wick.finder"
#define PATTERN "wick.pattern"
#define VOCABULARY "wick.vocabulary"

static wk_string check_text(lua_State *L, int index) {
  wk_string text = wk_lua_check_string(L, index);
  luaL_argcheck(L, wk_is_utf8(text), index, "not UTF-8");
  return text;
}

static int is_utf8(lua_State *L) {
  lua_pushboolean(L, wk_is_utf8(wk_lua_check_string(L, 1)));
  return 1;
}

/* (text, form) */
static int text_in_form(lua_State *L) {
  static const char *const forms[] = {
      [WK_NFC] = "NFC", [WK_NFD] = "NFD", [WK_NFKC] = "NFKC", [WK_NFKD] = "NFKD", [WK_LOWER_CASE] = "Lowercase", NULL};
  wk_string text = check_text(L, 1);
  wk_text_form form = (wk_text_form)luaL_checkoption(L, 2, NULL, forms);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_BUFFER);
  return wk_lua_leave_string(&frame, holder, wk_text_in_form(text, form));
}

/* (source, is_metered) */
static int new_pattern(lua_State *L) {
  wk_string source = wk_lua_check_string(L, 1);
  bool is_metered = lua_toboolean(L, 2);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, PATTERN);
  return wk_lua_leave_object(&frame, holder, wk_pattern_new(source, is_metered));
}

typedef struct replacing {
  wk_string before, after;
  bool keeps_match;
  lua_Number most_bytes;
  wk_buffer *out;
} replacing;

static bool replace_stretch(void *context, wk_string stretch, bool is_match) {
  const replacing *r = context;
  if ((lua_Number)r->out->length > r->most_bytes) return false;
  if (!is_match) return wk_buffer_append(r->out, stretch.at, stretch.length);
  return wk_buffer_append(r->out, r->before.at, r->before.length) &&
         wk_buffer_append(r->out, stretch.at, r->keeps_match ? stretch.length : 0) &&
         wk_buffer_append(r->out, r->after.at, r->after.length);
}

/* (text, most bytes, pattern, replacement), or with `before, after` last, to surround each match instead. Once the
   result is over the most bytes it is left unfinished. */
static int replace_matches(lua_State *L) {
  wk_string text = check_text(L, 1);
  wk_pattern *pattern = wk_lua_check_held(L, 3, PATTERN);
  replacing r = {
      .before = wk_lua_check_string(L, 4), .keeps_match = !lua_isnoneornil(L, 5), .most_bytes = luaL_checknumber(L, 2)};
  r.after.at = luaL_optlstring(L, 5, "", &r.after.length);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_BUFFER);
  r.out = wk_buffer_new();
  bool ok =
      r.out && (wk_pattern_partition(pattern, text, replace_stretch, &r) || (lua_Number)r.out->length > r.most_bytes);
  return wk_lua_leave_string(&frame, holder, ok ? r.out : NULL);
}

/* `at` is NULL unless the value is a string. */
static wk_string string_at(lua_State *L, int index) {
  wk_string string = {NULL, 0};
  if (lua_type(L, index) == LUA_TSTRING) string.at = lua_tolstring(L, index, &string.length);
  return string;
}

/* The merge is on top of the stack, as "left right" or {"left", "right"}. */
static bool add_merge(lua_State *L, wk_vocabulary *vocabulary) {
  wk_string left = string_at(L, -1), right = {NULL, 0};
  const char *space = left.at ? memchr(left.at, ' ', left.length) : NULL;
  if (space) {
    right = (wk_string){space + 1, left.length - (size_t)(space + 1 - left.at)};
    left.length = (size_t)(space - left.at);
  } else if (lua_istable(L, -1)) {
    lua_rawgeti(L, -1, 1);
    lua_rawgeti(L, -2, 2);
    left = string_at(L, -2);
    right = string_at(L, -1);
    lua_pop(L, 2);
  }
  if (!left.at || !right.at) return wk_fail(WK_VALUE_ERROR, "A merge is not a pair of tokens");
  return wk_vocabulary_add_merge(vocabulary, left, right);
}

static wk_vocabulary *read_vocabulary(lua_State *L) {
  size_t tokens = 0, merges = lua_rawlen(L, 2);
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) tokens++;
  wk_vocabulary *vocabulary = wk_vocabulary_new(tokens, merges);
  if (!vocabulary) return NULL;
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
    wk_string token = string_at(L, -2);
    if (!token.at) return wk_fail(WK_VALUE_ERROR, "The vocabulary does not map tokens to ids");
    if (!wk_vocabulary_add(vocabulary, token, lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : -1)) return NULL;
  }
  for (size_t i = 1; i <= merges; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, 2, (int)i);
    if (!add_merge(L, vocabulary)) return NULL;
  }
  return vocabulary;
}

/* (ids by token, merges) */
static int new_vocabulary(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 2, LUA_TTABLE);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, VOCABULARY);
  return wk_lua_leave_object(&frame, holder, read_vocabulary(L));
}

/* (vocabulary, token) gives an id or nil. */
static int token_id(lua_State *L) {
  int32_t id = wk_token_id(wk_lua_check_held(L, 1, VOCABULARY), wk_lua_check_string(L, 2), (wk_string){"", 0});
  id == WK_NO_TOKEN ? lua_pushnil(L) : lua_pushinteger(L, id);
  return 1;
}

/* (vocabulary, id) gives a token or nil. */
static int token_text(lua_State *L) {
  lua_Number id = luaL_checknumber(L, 2);
  bool is_id = id >= 0 && id < WK_MAX_TOKENS && id == (int32_t)id;
  wk_string token = wk_token_text(wk_lua_check_held(L, 1, VOCABULARY), is_id ? (int32_t)id : WK_NO_TOKEN);
  token.at ? (void)lua_pushlstring(L, token.at, token.length) : lua_pushnil(L);
  return 1;
}

static wk_finder *read_finder(lua_State *L, wk_string prefix) {
  wk_buffer *words = wk_buffer_new();
  for (lua_pushnil(L); words && lua_next(L, 1); lua_pop(L, 1)) {
    wk_string text = string_at(L, -2);
    if (!text.at || text.length < prefix.length || memcmp(text.at, prefix.at, prefix.length) != 0) continue;
    wk_word word = {{text.at + prefix.length, text.length - prefix.length}, (int32_t)lua_tointeger(L, -1)};
    if (!wk_buffer_append(words, &word, sizeof word)) return NULL;
  }
  return words ? wk_finder_new((wk_word *)words->at, words->length / sizeof(wk_word)) : NULL;
}

/* (ids by word, prefix) gives a finder of what follows the prefix, in the words that have it. */
static int new_finder(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  wk_string prefix = wk_lua_check_string(L, 2);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, FINDER);
  return wk_lua_leave_object(&frame, holder, read_finder(L, prefix));
}

/* (finder, text) gives an array, with a position and an id for each place where a word starts, in order. */
static int find_words(lua_State *L) {
  const wk_finder *finder = wk_lua_check_held(L, 1, FINDER);
  wk_string text = wk_lua_check_string(L, 2);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_BUFFER);
  wk_buffer *found = wk_buffer_new();
  wk_lua_leave_object(&frame, holder, wk_find_words(finder, text, found) ? found : NULL);
  lua_newtable(L);
  int position = 0;
  for (size_t i = found ? found->length / sizeof(wk_found) : 0; i--;) {
    const wk_found *word = (const wk_found *)found->at + i;
    lua_pushinteger(L, (lua_Integer)word->start + 1);
    lua_rawseti(L, -2, ++position);
    lua_pushinteger(L, word->id);
    lua_rawseti(L, -2, ++position);
  }
  WK_HOLD(holder->object, NULL);
  return 1;
}

/* Leaves the field on the stack, and gives its index. */
static int field(lua_State *L, int table, const char *name) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_getfield(L, table, name);
  return lua_gettop(L);
}

static wk_split read_split(lua_State *L, int table) {
  static const char *const behaviors[] = {[WK_REMOVED] = "Removed",
                                          [WK_ISOLATED] = "Isolated",
                                          [WK_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
                                          [WK_MERGED_WITH_NEXT] = "MergedWithNext",
                                          [WK_CONTIGUOUS] = "Contiguous",
                                          NULL};
  wk_split split = {.pattern = wk_lua_check_held(L, field(L, table, "pattern"), PATTERN)};
  split.behavior = (wk_split_behavior)luaL_checkoption(L, field(L, table, "behavior"), NULL, behaviors);
  split.inverted = lua_toboolean(L, field(L, table, "inverted"));
  return split;
}

/* A table with the fields of a wk_encoding, whose splits are its items. */
static void read_encoding(lua_State *L, int table, wk_encoding *encoding) {
  luaL_checktype(L, table, LUA_TTABLE);
  luaL_argcheck(L, lua_rawlen(L, table) <= WK_MAX_SPLITS, table, "too many splits");
  encoding->split_count = (int)lua_rawlen(L, table);
  for (int i = 0; i < encoding->split_count; i++) {
    lua_rawgeti(L, table, i + 1);
    encoding->splits[i] = read_split(L, lua_gettop(L));
  }
  encoding->vocabulary = wk_lua_check_held(L, field(L, table, "vocabulary"), VOCABULARY);
  encoding->spells_bytes = lua_toboolean(L, field(L, table, "spells_bytes"));
  encoding->unknown = (int32_t)luaL_optinteger(L, field(L, table, "unknown"), WK_NO_TOKEN);
  bool is_word_piece = lua_toboolean(L, field(L, table, "first_pieces"));
  encoding->first_pieces = is_word_piece ? wk_lua_check_held(L, lua_gettop(L), FINDER) : NULL;
  encoding->later_pieces = is_word_piece ? wk_lua_check_held(L, field(L, table, "later_pieces"), FINDER) : NULL;
  encoding->longest_word = (size_t)luaL_optinteger(L, field(L, table, "longest_word"), 0);
  encoding->prefers_whole_words = lua_toboolean(L, field(L, table, "prefers_whole_words"));
  encoding->falls_back_on_bytes = lua_toboolean(L, field(L, table, "falls_back_on_bytes"));
  encoding->fuses_unknown = lua_toboolean(L, field(L, table, "fuses_unknown"));
}

/* (encoding, text, ids) appends to the array of ids. */
static int encode_text(lua_State *L) {
  wk_string text = check_text(L, 2);
  luaL_checktype(L, 3, LUA_TTABLE);
  wk_encoding encoding;
  read_encoding(L, 1, &encoding);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_BUFFER);
  wk_buffer *ids = wk_encode(&encoding, text);
  wk_lua_leave_object(&frame, holder, ids);
  int position = (int)lua_rawlen(L, 3);
  for (size_t i = 0; ids && i < ids->length / sizeof(int32_t); i++) {
    lua_pushinteger(L, ((const int32_t *)ids->at)[i]);
    lua_rawseti(L, 3, ++position);
  }
  WK_HOLD(holder->object, NULL);
  return 0;
}

const luaL_Reg wk_lua_text_functions[] = {
    {"is_utf8", is_utf8},
    {"text_in_form", text_in_form},
    {"new_pattern", new_pattern},
    {"replace_matches", replace_matches},
    {"new_vocabulary", new_vocabulary},
    {"new_finder", new_finder},
    {"find_words", find_words},
    {"token_id", token_id},
    {"token_text", token_text},
    {"encode_text", encode_text},
    {NULL, NULL},
};
