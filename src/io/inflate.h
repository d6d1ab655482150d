/* Deflated data, as zip archives hold it, by zlib. */
#ifndef WK_IO_INFLATE_H
#define WK_IO_INFLATE_H

#include "io/header.h"

typedef struct wk_deflated {
  int64_t offset, packed_size; /* in the source */
  int64_t size;                /* once inflated */
  uint32_t checksum;
} wk_deflated;

/* Fills a new cpu tensor with what follows the first `skip` bytes. A read that reaches the end checks the checksum. */
bool wk_inflate(const wk_source *source, wk_deflated data, int64_t skip, wk_tensor *to);

#endif
