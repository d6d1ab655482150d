/* One HTTP request, by libcurl: the only place where wick touches the network. The caller drives it a little at a time,
   so that it can show progress or give up. */
#ifndef WK_IO_TRANSFER_H
#define WK_IO_TRANSFER_H

#include "io/buffer.h"

typedef struct wk_request {
  const char *url;
  const char *token;        /* or NULL. It is not passed on to another host */
  const char *certificates; /* a file of those to trust, or NULL for the system's */
  /* The file that the body goes to. Only what it lacks is asked for, and redirects are followed, though never from
     https to http. With NULL, only the headers are asked for, and a redirect is an answer. */
  const char *path;
  long patience; /* the seconds of silence that end it */
} wk_request;

typedef struct wk_transfer wk_transfer; /* a wk_object */

typedef struct wk_transfer_state {
  bool is_over;
  const char *failure; /* NULL if there has been none; an HTTP status is not one */
  long status;
  int64_t bytes;     /* in the file */
  wk_string headers; /* of the last answer */
} wk_transfer_state;

wk_transfer *wk_transfer_start(wk_request request);
/* Returns within about a tenth of a second. False means a fault on this machine, such as a full disk. */
bool wk_transfer_advance(wk_transfer *transfer, wk_transfer_state *state);

#endif
