/* A doubly linked ring, whose links lie inside its members. A link that is in none points to itself. */
#ifndef WK_CORE_RING_H
#define WK_CORE_RING_H

#include <stdbool.h>
#include <stddef.h>

typedef struct wk_link {
  struct wk_link *next, *previous;
} wk_link;

#define WK_MEMBER_AT(link, Type, field) ((Type *)((char *)(link)-offsetof(Type, field)))

static inline void wk_link_alone(wk_link *link) { link->next = link->previous = link; }
static inline bool wk_is_alone(const wk_link *link) { return link->next == link; }

/* The newest member is the ring's next, and the oldest its previous. */
static inline void wk_link_into(wk_link *ring, wk_link *link) {
  *link = (wk_link){ring->next, ring};
  ring->next = ring->next->previous = link;
}

static inline void wk_unlink(wk_link *link) {
  link->next->previous = link->previous;
  link->previous->next = link->next;
  wk_link_alone(link);
}

#endif
