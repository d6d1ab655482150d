/* PNG and JPEG, by libpng and libjpeg-turbo. Pixels are uint8 tensors of {height, width, channels}. */
#ifndef WK_IO_IMAGE_H
#define WK_IO_IMAGE_H

#include "core/tensor.h"
#include "io/buffer.h"

enum { WK_MAX_PIXELS = 1 << 28 };

/* Always RGBA. `name` stands for the image in an error. */
wk_tensor *wk_decode_png(wk_string bytes, const char *name);
/* RGB, or CMYK with 255 for no ink if that is what the file has. */
wk_tensor *wk_decode_jpeg(wk_string bytes, const char *name);
/* From grey, grey and alpha, RGB or RGBA. */
wk_buffer *wk_encode_png(wk_tensor *pixels);

#endif
