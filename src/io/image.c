/* Both libraries are used through their simple interfaces, which report errors with no long jump and print nothing. */
#include "io/image.h"

#include <string.h>

#include "core/library.h"
#include "ops/support.h"

typedef struct png_image {
  void *opaque;
  uint32_t version, width, height, format, flags, colormap_entries, warning_or_error;
  char message[64];
} png_image;

#define LIBPNG(X)                                                                                                      \
  X(int, png_image_begin_read_from_memory, (png_image *, const void *bytes, size_t length))                            \
  X(int, png_image_finish_read, (png_image *, const void *background, void *pixels, int32_t stride, void *colormap))   \
  X(int, png_image_write_to_memory, (png_image *, void *, size_t *length, int, const void *pixels, int32_t, void *))   \
  X(void, png_image_free, (png_image *))
WK_LIBRARY(png, LIBPNG, .title = "libpng", .files = {"libpng16.so.16"}, .package = "libpng16-16")

enum { PNG_IMAGE_VERSION = 1, PNG_FORMAT_RGBA = 3, PNG_IMAGE_FLAG_16BIT_sRGB = 4 };

#define TURBOJPEG(X)                                                                                                   \
  X(void *, tjInitDecompress, (void))                                                                                  \
  X(int, tjDecompressHeader3, (void *, const char *, unsigned long, int *width, int *height, int *, int *colorspace))  \
  X(int, tjDecompress2, (void *, const char *, unsigned long, void *pixels, int, int, int, int format, int flags))     \
  X(int, tjGetErrorCode, (void *))                                                                                     \
  X(char *, tjGetErrorStr2, (void *))                                                                                  \
  X(int, tjDestroy, (void *))
WK_LIBRARY(jpeg, TURBOJPEG, .title = "libjpeg-turbo", .files = {"libturbojpeg.so.0"}, .package = "libturbojpeg0")

enum { TJPF_RGB = 0, TJPF_CMYK = 11, TJCS_CMYK = 3, TJERR_WARNING = 0 };
enum { TJFLAG_ACCURATEDCT = 4096, TJFLAG_LIMITSCANS = 32768 };

static void *fail_image(const char *name, const char *cause) {
  return wk_fail(WK_IO_ERROR, "Cannot decode %.400s: it is damaged or cut short (%s)", name, cause);
}

static wk_tensor *new_pixels(int64_t height, int64_t width, int64_t channels, const char *name) {
  if (height * width > WK_MAX_PIXELS)
    return wk_fail(WK_IO_ERROR, "Cannot decode %.400s: %" PRId64 " by %" PRId64 " is over the limit of 2^28 pixels",
                   name, width, height);
  return wk_tensor_new(WK_INTS(height, width, channels), WK_UINT8, WK_CPU_DEVICE);
}

/* libpng would change the stored values to suit a stated gamma. The readers that models are trained with do not. */
static wk_buffer *without_gamma(wk_string bytes) {
  enum { SIGNATURE = 8, FRAMING = 12 };
  wk_buffer *copy = wk_buffer_new();
  size_t copied = 0;
  for (size_t at = SIGNATURE, size; at + FRAMING <= bytes.length; at += size) {
    const unsigned char *chunk = (const unsigned char *)bytes.at + at;
    size = FRAMING + ((size_t)chunk[0] << 24 | (size_t)chunk[1] << 16 | (size_t)chunk[2] << 8 | chunk[3]);
    if (size > bytes.length - at) break;
    if (memcmp(chunk + 4, "gAMA", 4) != 0) continue;
    if (!wk_buffer_append(copy, bytes.at + copied, at - copied)) return NULL;
    copied = at + size;
  }
  return wk_buffer_append(copy, bytes.at + copied, bytes.length - copied) ? copy : NULL;
}

wk_tensor *wk_decode_png(wk_string bytes, const char *name) {
  wk_buffer *plain = wk_library_open(&png_library, "Reading a PNG") ? without_gamma(bytes) : NULL;
  if (!plain) return NULL;
  png_image image = {.version = PNG_IMAGE_VERSION};
  if (!png.png_image_begin_read_from_memory(&image, plain->at, plain->length)) return fail_image(name, image.message);
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  wk_tensor *pixels = new_pixels(image.height, image.width, 4, name);
  if (pixels && !png.png_image_finish_read(&image, NULL, wk_data(pixels), 0, NULL))
    pixels = fail_image(name, image.message);
  png.png_image_free(&image);
  return pixels;
}

wk_buffer *wk_encode_png(wk_tensor *pixels) {
  if (!wk_library_open(&png_library, "Writing a PNG") || !wk_check_ndim(pixels, 3, 3)) return NULL;
  int64_t height = pixels->sizes[0], width = pixels->sizes[1], channels = pixels->sizes[2];
  if (!pixels->numel || channels > 4 || height * width > WK_MAX_PIXELS)
    return wk_fail(WK_SHAPE_ERROR, "Expected 1 to 4 channels and 1 to 2^28 pixels in an image");
  /* The formats of 1 to 4 channels are numbered in that order. */
  png_image image = {
      .version = PNG_IMAGE_VERSION, .width = (uint32_t)width, .height = (uint32_t)height, .format = channels - 1};
  size_t room = (size_t)(pixels->numel + height) * 5 / 4 + 1024;
  wk_buffer *out = wk_buffer_new();
  pixels = wk_to_host(pixels, WK_UINT8);
  if (!pixels || !wk_buffer_extend(out, room)) return NULL;
  if (png.png_image_write_to_memory(&image, out->at, &out->length, false, wk_data(pixels), 0, NULL)) return out;
  return wk_fail(WK_VALUE_ERROR, "Cannot encode the image: %s", image.message);
}

/* Cameras write files that draw these warnings and lose nothing. Any other means that pixels were made up. */
static bool jpeg_succeeded(void *decoder, int status) {
  const char *text = status ? jpeg.tjGetErrorStr2(decoder) : NULL;
  return !text || (jpeg.tjGetErrorCode(decoder) == TJERR_WARNING &&
                   (strstr(text, "extraneous bytes") || strstr(text, "Invalid SOS") || strstr(text, "unknown JFIF")));
}

static wk_tensor *decompress(void *decoder, wk_string bytes, const char *name) {
  int width = 0, height = 0, subsampling, colorspace = 0;
  /* This also fails over an unusual subsampling, which decodes well enough, so only the size is checked. */
  jpeg.tjDecompressHeader3(decoder, bytes.at, bytes.length, &width, &height, &subsampling, &colorspace);
  if (width < 1 || height < 1) return fail_image(name, jpeg.tjGetErrorStr2(decoder));
  bool is_ink = colorspace >= TJCS_CMYK;
  wk_tensor *pixels = new_pixels(height, width, is_ink ? 4 : 3, name);
  if (!pixels) return NULL;
  int status = jpeg.tjDecompress2(decoder, bytes.at, bytes.length, wk_data(pixels), width, 0, height,
                                  is_ink ? TJPF_CMYK : TJPF_RGB, TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS);
  return jpeg_succeeded(decoder, status) ? pixels : fail_image(name, jpeg.tjGetErrorStr2(decoder));
}

wk_tensor *wk_decode_jpeg(wk_string bytes, const char *name) {
  if (!wk_library_open(&jpeg_library, "Reading a JPEG")) return NULL;
  void *decoder = jpeg.tjInitDecompress();
  if (!decoder) return wk_fail(WK_OUT_OF_MEMORY_ERROR, "Out of memory for a JPEG decoder");
  wk_tensor *pixels = decompress(decoder, bytes, name);
  jpeg.tjDestroy(decoder);
  return pixels;
}
