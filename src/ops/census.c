#include "ops/census.h"

#include <string.h>

#include "core/hashing.h"
#include "ops/graph.h"

typedef struct item {
  const wk_object *object; /* NULL for a holder */
  wk_lister *list;
  int met;        /* how many of its references */
  int first_link; /* its own run from here to the next item's */
  int number;
  bool is_public;
} item;

struct wk_census {
  item *items;
  int *links; /* places in `items` */
  int *slots; /* an open hash table of 2 * room places in `items`, from 1 */
  int count, link_count, room;
  int listing; /* the item whose references are being counted */
  bool has_failed;
};

static int *slot_for(const wk_census *census, const void *object) {
  size_t mask = 2 * (size_t)census->room - 1, at = wk_first_slot((uintptr_t)object) & mask;
  while (census->slots[at] && census->items[census->slots[at] - 1].object != object) at = (at + 1) & mask;
  return &census->slots[at];
}

/* For one more item and one more link, and an item to end the last run of links. */
static bool make_room(wk_census *census) {
  if (census->count + 1 < census->room && census->link_count < census->room) return true;
  size_t room = census->room ? 2 * (size_t)census->room : 64;
  item *items = wk_try_malloc(room * (sizeof *items + 3 * sizeof(int)));
  if (!items) return false;
  int *links = (int *)(items + room);
  if (census->count) {
    memcpy(items, census->items, (size_t)census->count * sizeof *items);
    memcpy(links, census->links, (size_t)census->link_count * sizeof *links);
  }
  wk_free(census->items);
  census->items = items;
  census->links = links;
  census->room = (int)room;
  census->slots = memset(links + room, 0, 2 * room * sizeof(int));
  for (int i = 0; i < census->count; i++)
    if (items[i].object) *slot_for(census, items[i].object) = i + 1;
  return true;
}

void wk_census_count(wk_census *census, const void *object, wk_lister *list) {
  if (!object || (census->has_failed |= !make_room(census))) return;
  int *slot = slot_for(census, object);
  if (!*slot) {
    *slot = ++census->count;
    bool is_shared = atomic_load(&((const wk_object *)object)->references) > 1;
    census->items[*slot - 1] =
        (item){object, list, .number = is_shared ? *slot : census->items[census->listing].number};
  }
  census->items[*slot - 1].met++;
  census->links[census->link_count++] = *slot - 1;
}

static void list_hook(wk_census *census, const void *object) {
  const wk_hook *hook = object;
  wk_census_count(census, hook->next, list_hook);
  wk_census_count(census, hook->callback, NULL);
}

static void list_custom(wk_census *census, const void *custom) {
  wk_census_count(census, ((const wk_custom *)custom)->backward, NULL);
}

static void list_segment(wk_census *census, const void *object) {
  const wk_segment *segment = object;
  wk_census_count(census, segment->recompute, NULL);
  for (int i = 0; i < segment->count; i++) wk_census_count(census, segment->slots[i].tensor, wk_list_tensor);
}

static void list_node(wk_census *census, const void *object) {
  const wk_node *node = object;
  for (int i = 0; i < node->copy_count; i++) wk_census_count(census, node->copies[i], wk_list_tensor);
  wk_census_count(census, node->segment, list_segment);
  wk_census_count(census, node->custom, list_custom);
  wk_census_count(census, node->hooks, list_hook);
}

static void list_retainer(wk_census *census, const void *retainer) {
  wk_census_count(census, ((const wk_retainer *)retainer)->node, list_node);
}

void wk_list_tensor(wk_census *census, const void *object) {
  const wk_tensor *tensor = object;
  const wk_history *history = &tensor->history;
  wk_census_count(census, tensor->storage, NULL);
  wk_census_count(census, history->node, list_node);
  wk_census_count(census, history->leaf, wk_list_tensor);
  wk_census_count(census, history->grad, wk_list_tensor);
  wk_census_count(census, history->base, wk_list_tensor);
  wk_census_count(census, history->hooks, history->node ? list_retainer : list_hook);
}

static bool count_all(wk_census *census, const wk_holding *holders, int count) {
  while (make_room(census) && census->count < count) {
    census->items[census->count] = (item){.number = census->count + 1};
    census->count++;
  }
  if (!census->items || census->count < count) return false;
  for (int i = 0; i < census->count; i++) {
    item *each = &census->items[census->listing = i];
    each->first_link = census->link_count;
    if (i < count)
      wk_census_count(census, holders[i].object, holders[i].list);
    else if (each->list)
      each->list(census, each->object);
  }
  census->items[census->count].first_link = census->link_count;
  return !census->has_failed;
}

/* The hash table has done its work, and is the stack. */
static void mark_public(wk_census *census) {
  item *items = census->items;
  int *stack = census->slots, depth = 0;
  for (int i = 0; i < census->count; i++)
    if ((items[i].is_public = items[i].object && atomic_load(&items[i].object->references) != items[i].met))
      stack[depth++] = i;
  while (depth) {
    const item *from = &items[stack[--depth]];
    for (int link = from->first_link; link < from[1].first_link; link++) {
      int to = census->links[link];
      if (!items[to].is_public) stack[depth++] = to;
      items[to].is_public = true;
    }
  }
}

static bool gather_links(const wk_census *census, wk_ints *links) {
  int64_t *pairs = wk_scratch((size_t)census->link_count, 2 * sizeof *pairs);
  *links = (wk_ints){pairs, 0};
  for (const item *from = census->items; pairs && from < census->items + census->count; from++)
    for (int link = from->first_link; link < from[1].first_link; link++) {
      const item *to = &census->items[census->links[link]];
      if (to->is_public || to->number == from->number) continue;
      pairs[links->count++] = from->number;
      pairs[links->count++] = to->number;
    }
  return pairs;
}

bool wk_private_links(const wk_holding *holders, int count, wk_ints *links) {
  wk_census census = {0};
  bool ok = count_all(&census, holders, count);
  if (ok) mark_public(&census);
  ok = ok ? gather_links(&census, links) : wk_fail(WK_OUT_OF_MEMORY_ERROR, "Cannot allocate working memory") != NULL;
  wk_free(census.items);
  return ok;
}
