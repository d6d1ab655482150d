/* Finds the objects that nothing reaches but a few known holders.

   It counts the references that it meets on the way from those holders. An object that has more is held from elsewhere,
   and so is all that it leads to. A reference that no lister reports thus errs on the side of keeping. */
#ifndef WK_OPS_CENSUS_H
#define WK_OPS_CENSUS_H

#include "core/tensor.h"

typedef struct wk_census wk_census;

/* Calls wk_census_count for the references that an object holds. */
typedef void wk_lister(wk_census *census, const void *object);

/* One reference. The object may be NULL, and so may its lister. */
void wk_census_count(wk_census *census, const void *object, wk_lister *list);

wk_lister wk_list_tensor;

typedef struct wk_holding {
  const void *object;
  wk_lister *list;
} wk_holding;

/* Gives pairs of numbers, {from, to, from, to...}, for the references to objects that only these holders reach. The
   holders count from 1, and objects come after them. An object that has one reference shares the number of what holds
   it. The scope owns the list. */
bool wk_private_links(const wk_holding *holders, int count, wk_ints *links);

#endif
