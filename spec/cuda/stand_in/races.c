/* Finds memory that one thread of a launch reads and another writes, with no barrier between them. Threads that only
   write to one place are let be, since a scatter with repeated positions may. */
#include "stand_in.h"

/* A launch is watched until it has touched half this many places. */
enum { SLOT_BITS = 18, SLOTS = 1 << SLOT_BITS, WORD = 4 };

typedef struct place {
  uintptr_t address;
  uint64_t launch;
  actor writer, first_reader, last_reader;
} place;

static place places[SLOTS];
static uint64_t launch;
static int places_used;

void watch_new_launch(void) {
  launch++;
  places_used = 0;
}

/* Each block has shared memory of its own, though at one address. */
static bool unordered(actor before, actor now, bool shared) {
  if (!before.block) return false;
  return before.block == now.block ? before.thread != now.thread && before.barriers == now.barriers : !shared;
}

static place *place_of(uintptr_t address) {
  uint64_t slot = address * 0x9E3779B97F4A7C15 >> (64 - SLOT_BITS);
  while (places[slot].launch == launch && places[slot].address != address) slot = (slot + 1) % SLOTS;
  if (places[slot].launch != launch) {
    places[slot] = (place){.address = address, .launch = launch};
    places_used++;
  }
  return &places[slot];
}

bool is_race(const void *address, size_t bytes, bool writes, actor now) {
  for (size_t offset = 0; offset < bytes && places_used < SLOTS / 2; offset += WORD) {
    bool shared = !is_device_memory(address);
    place *p = place_of((uintptr_t)address + offset);
    if (writes ? unordered(p->first_reader, now, shared) || unordered(p->last_reader, now, shared)
               : unordered(p->writer, now, shared))
      return true;
    if (!writes && !unordered(p->first_reader, now, shared)) p->first_reader = now;
    *(writes ? &p->writer : &p->last_reader) = now;
  }
  return false;
}
