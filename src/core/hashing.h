/* For hash tables with open addressing. */
#ifndef WK_CORE_HASHING_H
#define WK_CORE_HASHING_H

#include <stddef.h>
#include <stdint.h>

/* One less than a count of slots that leaves half of them empty. */
static inline size_t wk_mask_for(size_t count) {
  size_t slots = 2;
  while (slots < 2 * count) slots *= 2;
  return slots - 1;
}

/* Where the search for a key starts, once this is cut to the size of the table. */
static inline size_t wk_first_slot(uint64_t key) { return (size_t)(key * 0x9E3779B97F4A7C15U >> 32); }

#endif
