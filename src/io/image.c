/* The libraries' simple interfaces report errors with no long jump and print nothing. But libpng's garbles interlaced
   pictures of 16 bits and applies gamma, which the readers that models are trained with do not, so it only writes. */
#include "io/image.h"

#include <setjmp.h>
#include <string.h>

#include "core/library.h"
#include "ops/support.h"

typedef struct png_image {
  void *opaque;
  uint32_t version, width, height, format, flags, colormap_entries, warning_or_error;
  char message[64];
} png_image;

typedef void png_complaint(void *decoder, const char *message);

#define LIBPNG(X)                                                                                                      \
  X(void *, png_create_read_struct, (const char *version, void *data, png_complaint *error, png_complaint *warning))   \
  X(void *, png_create_info_struct, (void *))                                                                          \
  X(void, png_destroy_read_struct, (void **, void **info, void **end_info))                                            \
  X(void *, png_get_error_ptr, (void *))                                                                               \
  X(void, png_set_read_fn, (void *, void *data, void (*read)(void *decoder, char *to, size_t bytes)))                  \
  X(void, png_read_info, (void *, void *info))                                                                         \
  X(uint32_t, png_get_image_width, (void *, void *info))                                                               \
  X(uint32_t, png_get_image_height, (void *, void *info))                                                              \
  X(void, png_set_expand, (void *))                                                                                    \
  X(void, png_set_scale_16, (void *))                                                                                  \
  X(void, png_set_gray_to_rgb, (void *))                                                                               \
  X(void, png_set_add_alpha, (void *, uint32_t alpha, int place))                                                      \
  X(int, png_set_interlace_handling, (void *))                                                                         \
  X(void, png_read_row, (void *, void *row, void *display_row))                                                        \
  X(int, png_image_write_to_memory, (png_image *, void *, size_t *length, int, const void *pixels, int32_t, void *))
WK_LIBRARY(png, LIBPNG, .title = "libpng", .files = {"libpng16.so.16"}, .package = "libpng16-16")

enum { PNG_IMAGE_VERSION = 1, PNG_FILLER_AFTER = 1, PNG_LONGEST_SIDE = 1000000 };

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

typedef struct png_reading {
  wk_string unread;
  const char *name;
  void *decoder, *info;
  jmp_buf on_error;
} png_reading;

/* libpng aborts if this returns. The jump leaves only its frames and read_png's, which own nothing. */
static void leave_png(void *decoder, const char *message) {
  png_reading *reading = png.png_get_error_ptr(decoder);
  fail_image(reading->name, message);
  longjmp(reading->on_error, 1);
}

static void ignore_warning(void *decoder, const char *message) { (void)decoder, (void)message; }

static void feed_png(void *decoder, char *to, size_t bytes) {
  wk_string *unread = &((png_reading *)png.png_get_error_ptr(decoder))->unread;
  if (bytes > unread->length) leave_png(decoder, "it ends early");
  memcpy(to, unread->at, bytes);
  *unread = (wk_string){unread->at + bytes, unread->length - bytes};
}

static wk_tensor *read_png(png_reading *reading) {
  if (setjmp(reading->on_error)) return NULL;
  void *decoder = reading->decoder = png.png_create_read_struct("1.6.0", reading, leave_png, ignore_warning);
  void *info = reading->info = png.png_create_info_struct(decoder);
  if (!info) return wk_fail(WK_OUT_OF_MEMORY_ERROR, "Out of memory for a PNG decoder");
  png.png_set_read_fn(decoder, NULL, feed_png);
  png.png_read_info(decoder, info);
  int64_t height = png.png_get_image_height(decoder, info), width = png.png_get_image_width(decoder, info);
  wk_tensor *pixels = new_pixels(height, width, 4, reading->name);
  png.png_set_expand(decoder);
  png.png_set_scale_16(decoder);
  png.png_set_gray_to_rgb(decoder);
  png.png_set_add_alpha(decoder, UINT16_MAX, PNG_FILLER_AFTER);
  for (int passes = png.png_set_interlace_handling(decoder); pixels && passes > 0; passes--)
    for (int64_t row = 0; row < height; row++)
      png.png_read_row(decoder, (char *)wk_data(pixels) + row * width * 4, NULL);
  return pixels;
}

wk_tensor *wk_decode_png(wk_string bytes, const char *name) {
  if (!wk_library_open(&png_library, "Reading a PNG")) return NULL;
  png_reading reading = {.unread = bytes, .name = name};
  wk_tensor *pixels = read_png(&reading);
  png.png_destroy_read_struct(&reading.decoder, &reading.info, NULL);
  return pixels;
}

wk_buffer *wk_encode_png(wk_tensor *pixels) {
  if (!wk_library_open(&png_library, "Writing a PNG") || !wk_check_ndim(pixels, 3, 3)) return NULL;
  int64_t height = pixels->sizes[0], width = pixels->sizes[1], channels = pixels->sizes[2];
  if (!pixels->numel || channels > 4 || height * width > WK_MAX_PIXELS || height > PNG_LONGEST_SIDE ||
      width > PNG_LONGEST_SIDE)
    return wk_fail(WK_SHAPE_ERROR,
                   "Expected 1 to 4 channels and 1 to 2^28 pixels in an image, and at most 1,000,000 on a side");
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
