/* What a compiled kernel and the stand-in that runs it know of each other. */
#ifndef WK_SPEC_MACHINE_H
#define WK_SPEC_MACHINE_H

typedef struct stand_in_place {
  unsigned x, y;
} stand_in_place;

typedef struct stand_in_machine {
  stand_in_place thread, block, threads, blocks;
  void (*synchronize)(void);
  unsigned (*shuffle)(unsigned value, unsigned lane_mask);
  void (*access)(const void *address, unsigned long bytes, int writes);
} stand_in_machine;

typedef struct stand_in_entry {
  void (*run)(const void *arguments);
  unsigned argument_bytes, most_threads;
} stand_in_entry;

#endif
