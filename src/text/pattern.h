/* Regular expressions over UTF-8, by PCRE2. A pattern is for one thread at a time. */
#ifndef WK_TEXT_PATTERN_H
#define WK_TEXT_PATTERN_H

#include "io/buffer.h"

typedef struct wk_pattern wk_pattern; /* a wk_object */

/* A pattern that is not known to take linear time must be metered. It is then slower, and fails rather than take
 * longer. */
wk_pattern *wk_pattern_new(wk_string source, bool is_metered);

/* Returning false stops the search, and passes on an error. */
typedef bool wk_stretch_visitor(void *context, wk_string stretch, bool is_match);

/* Visits the matches and the gaps between them, in order. Only a match can be empty. The text must be UTF-8. */
bool wk_pattern_partition(wk_pattern *pattern, wk_string text, wk_stretch_visitor *visit, void *context);

#endif
