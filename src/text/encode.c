#include "text/encode.h"

#include <stdio.h>

#include "core/error.h"
#include "text/unicode.h"

typedef struct job {
  const wk_encoding *encoding;
  wk_buffer *ids;
  wk_buffer *spelling, *symbols, *queue, *found; /* reused for each word */
} job;

static int32_t id_of(const job *j, wk_string token) {
  return wk_token_id(j->encoding->vocabulary, (wk_string){"", 0}, token);
}

static bool emit(job *j, int32_t id) { return id == WK_NO_TOKEN || wk_buffer_append(j->ids, &id, sizeof id); }

static bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/* The longest piece that starts there, or NULL. It drops those that start earlier. */
static const wk_found *piece_at(wk_buffer *found, size_t start) {
  for (; found->length; found->length -= sizeof(wk_found)) {
    const wk_found *piece = (const wk_found *)(found->at + found->length) - 1;
    if (piece->start >= start) return piece->start == start ? piece : NULL;
  }
  return NULL;
}

/* WordPiece: the longest token that fits, again and again. If none does, the whole word is unknown. */
static bool encode_pieces(job *j, wk_string word) {
  const wk_encoding *encoding = j->encoding;
  size_t characters = 0, before = j->ids->length;
  for (size_t i = 0; i < word.length; i++) characters += !is_continuation(word.at[i]);
  if (characters > encoding->longest_word) return emit(j, encoding->unknown);
  int32_t whole = id_of(j, word);
  if (whole != WK_NO_TOKEN) return emit(j, whole);
  if (!wk_find_words(encoding->first_pieces, word, j->found)) return false;
  for (size_t start = 0; start < word.length;) {
    const wk_found *piece = piece_at(j->found, start);
    if (!piece) {
      j->ids->length = before;
      return emit(j, encoding->unknown);
    }
    bool is_first = !start;
    start += piece->length;
    if (!emit(j, piece->id) || (is_first && !wk_find_words(encoding->later_pieces, word, j->found))) return false;
  }
  return true;
}

/* A word's tokens so far, as a linked list. One that has merged into its neighbour has WK_NO_TOKEN. */
typedef struct symbol {
  int32_t id, previous, next;
} symbol;

static int32_t byte_token(const job *j, char byte) {
  char name[8];
  return id_of(j, (wk_string){name, (size_t)snprintf(name, sizeof name, "<0x%02X>", (unsigned char)byte)});
}

static bool has_byte_tokens(const job *j, wk_string character) {
  for (size_t i = 0; i < character.length; i++)
    if (byte_token(j, character.at[i]) == WK_NO_TOKEN) return false;
  return true;
}

/* Gives how many symbols the word's characters make, which is at most its length. */
static int32_t first_symbols(const job *j, wk_string word, symbol *symbols) {
  const wk_encoding *encoding = j->encoding;
  int32_t count = 0, last_unknown = -2;
  for (wk_string character = {word.at, 0}; (character.at += character.length) < word.at + word.length;) {
    character.length = wk_character_length(*character.at);
    int32_t id = id_of(j, character);
    if (id != WK_NO_TOKEN) {
      symbols[count++].id = id;
    } else if (encoding->falls_back_on_bytes && has_byte_tokens(j, character)) {
      for (size_t i = 0; i < character.length; i++) symbols[count++].id = byte_token(j, character.at[i]);
    } else if (encoding->unknown != WK_NO_TOKEN && !(encoding->fuses_unknown && last_unknown == count - 1)) {
      last_unknown = count;
      symbols[count++].id = encoding->unknown;
    }
  }
  for (int32_t i = 0; i < count; i++) symbols[i] = (symbol){symbols[i].id, i - 1, i + 1 < count ? i + 1 : -1};
  return count;
}

/* A binary heap of possible merges, each a rank above a place, so a word of n characters takes n log n steps. */
typedef struct queue {
  uint64_t *at;
  size_t count;
} queue;

static void push(queue *q, uint64_t item) {
  size_t hole = q->count++;
  for (; hole > 0 && q->at[(hole - 1) / 2] > item; hole = (hole - 1) / 2) q->at[hole] = q->at[(hole - 1) / 2];
  q->at[hole] = item;
}

static uint64_t pop(queue *q) {
  uint64_t least = q->at[0], last = q->at[--q->count];
  size_t hole = 0;
  for (size_t child; (child = 2 * hole + 1) < q->count; hole = child) {
    child += child + 1 < q->count && q->at[child + 1] < q->at[child];
    if (last <= q->at[child]) break;
    q->at[hole] = q->at[child];
  }
  q->at[hole] = last;
  return least;
}

static const wk_merge *merge_at(const job *j, const symbol *symbols, int32_t place) {
  if (place < 0 || symbols[place].id == WK_NO_TOKEN || symbols[place].next < 0) return NULL;
  return wk_find_merge(j->encoding->vocabulary, symbols[place].id, symbols[symbols[place].next].id);
}

static void offer(const job *j, queue *q, const symbol *symbols, int32_t place) {
  const wk_merge *merge = merge_at(j, symbols, place);
  if (merge) push(q, (uint64_t)merge->rank << 32 | (uint32_t)place);
}

static bool encode_pairs(job *j, wk_string word) {
  int32_t whole = j->encoding->prefers_whole_words ? id_of(j, word) : WK_NO_TOKEN;
  if (whole != WK_NO_TOKEN) return emit(j, whole);
  j->symbols->length = j->queue->length = 0;
  symbol *symbols = wk_buffer_extend(j->symbols, word.length * sizeof *symbols);
  /* A merge takes one item and offers two. */
  queue q = {wk_buffer_extend(j->queue, 2 * word.length * sizeof *q.at), 0};
  if (!symbols || !q.at) return false;
  int32_t count = first_symbols(j, word, symbols);
  for (int32_t i = 0; i < count; i++) offer(j, &q, symbols, i);
  while (q.count) {
    uint64_t item = pop(&q);
    int32_t place = (int32_t)(item & UINT32_MAX);
    const wk_merge *merge = merge_at(j, symbols, place);
    if (!merge || merge->rank != item >> 32) continue;
    symbol *left = &symbols[place], *right = &symbols[left->next];
    left->id = merge->merged;
    left->next = right->next;
    right->id = WK_NO_TOKEN;
    if (left->next >= 0) symbols[left->next].previous = place;
    offer(j, &q, symbols, left->previous);
    offer(j, &q, symbols, place);
  }
  for (int32_t i = 0; i < count; i++)
    if (!emit(j, symbols[i].id)) return false;
  return true;
}

/* A printable byte is the character of that number, and the others are those from U+0100 on. */
static unsigned character_for(unsigned char byte) {
  return byte <= 0x20                   ? 0x100U + byte
         : byte >= 0x7F && byte <= 0xA0 ? 0x121U + byte - 0x7F
         : byte == 0xAD                 ? 0x143
                                        : byte;
}

static bool spell_bytes(job *j, wk_string *word) {
  j->spelling->length = 0;
  char *first = wk_buffer_extend(j->spelling, 2 * word->length), *out = first;
  if (!first) return false;
  for (size_t i = 0; i < word->length; i++) {
    unsigned code = character_for((unsigned char)word->at[i]);
    if (code >= 0x80) *out++ = (char)(0xC0 | code >> 6);
    *out++ = (char)(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
  }
  *word = (wk_string){first, (size_t)(out - first)};
  return true;
}

static bool split(job *j, int level, wk_string text);

/* One pattern's pass over some text. A piece is held back until the next stretch shows whether it goes on. */
typedef struct splitting {
  job *j;
  int level;
  wk_string held;
  bool held_match; /* whether the last stretch of it matched */
} splitting;

static bool take_stretch(void *context, wk_string stretch, bool is_match) {
  splitting *s = context;
  wk_split rule = s->j->encoding->splits[s->level];
  is_match = is_match != rule.inverted;
  bool joins = rule.behavior == WK_CONTIGUOUS ? is_match == s->held_match
               : rule.behavior == WK_MERGED_WITH_PREVIOUS
                   ? is_match && !s->held_match
                   : rule.behavior == WK_MERGED_WITH_NEXT && s->held_match && !is_match;
  if (!joins) {
    if (!split(s->j, s->level + 1, s->held)) return false;
    s->held = (wk_string){stretch.at, 0};
  }
  if (rule.behavior != WK_REMOVED || !is_match) s->held.length += stretch.length;
  s->held_match = is_match;
  return true;
}

static bool split(job *j, int level, wk_string text) {
  const wk_encoding *encoding = j->encoding;
  if (!text.length) return true;
  if (level < encoding->split_count) {
    splitting s = {j, level, {text.at, 0}, false};
    return wk_pattern_partition(encoding->splits[level].pattern, text, take_stretch, &s) && split(j, level + 1, s.held);
  }
  if (encoding->spells_bytes && !spell_bytes(j, &text)) return false;
  return encoding->first_pieces ? encode_pieces(j, text) : encode_pairs(j, text);
}

wk_buffer *wk_encode(const wk_encoding *encoding, wk_string text) {
  if (text.length > WK_MAX_TEXT_BYTES)
    return wk_fail(WK_VALUE_ERROR, "The text is over 1 GB once normalized" WK_HINT "encode it in parts");
  job j = {encoding, wk_buffer_new(), wk_buffer_new(), wk_buffer_new(), wk_buffer_new(), wk_buffer_new()};
  return j.ids && j.spelling && j.symbols && j.queue && j.found && split(&j, 0, text) ? j.ids : NULL;
}
