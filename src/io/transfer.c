#include "io/transfer.h"

#include <string.h>

#include "core/error.h"
#include "core/library.h"
#include "core/os.h"

typedef struct curl_message {
  int kind;
  void *easy;
  union {
    void *other;
    int result;
  } data;
} curl_message;

static void start_curl(void);

#define LIBCURL(X)                                                                                                     \
  X(int, curl_global_init, (long flags))                                                                               \
  X(void *, curl_easy_init, (void))                                                                                    \
  X(int, curl_easy_setopt, (void *easy, int option, ...))                                                              \
  X(int, curl_easy_getinfo, (void *easy, int what, ...))                                                               \
  X(const char *, curl_easy_strerror, (int result))                                                                    \
  X(void, curl_easy_cleanup, (void *easy))                                                                             \
  X(void *, curl_multi_init, (void))                                                                                   \
  X(int, curl_multi_add_handle, (void *multi, void *easy))                                                             \
  X(int, curl_multi_remove_handle, (void *multi, void *easy))                                                          \
  X(int, curl_multi_perform, (void *multi, int *running))                                                              \
  X(int, curl_multi_poll, (void *multi, void *others, unsigned other_count, int milliseconds, int *ready))             \
  X(curl_message *, curl_multi_info_read, (void *multi, int *left))                                                    \
  X(int, curl_multi_cleanup, (void *multi))
WK_LIBRARY(curl, LIBCURL, .title = "libcurl", .files = {"libcurl.so.4", "libcurl-gnutls.so.4"}, .package = "libcurl4",
           .start = start_curl)

enum {
  CURLOPT_LOW_SPEED_LIMIT = 19,
  CURLOPT_LOW_SPEED_TIME = 20,
  CURLOPT_NOBODY = 44,
  CURLOPT_FAILONERROR = 45,
  CURLOPT_FOLLOWLOCATION = 52,
  CURLOPT_MAXREDIRS = 68,
  CURLOPT_CONNECTTIMEOUT = 78,
  CURLOPT_BUFFERSIZE = 98,
  CURLOPT_NOSIGNAL = 99,
  CURLOPT_HTTPAUTH = 107,
  CURLOPT_PROTOCOLS = 181,
  CURLOPT_REDIR_PROTOCOLS = 182,
  CURLOPT_WRITEDATA = 10001,
  CURLOPT_URL = 10002,
  CURLOPT_RANGE = 10007,
  CURLOPT_ERRORBUFFER = 10010,
  CURLOPT_USERAGENT = 10018,
  CURLOPT_HEADERDATA = 10029,
  CURLOPT_CAINFO = 10065,
  CURLOPT_XOAUTH2_BEARER = 10220,
  CURLOPT_WRITEFUNCTION = 20011,
  CURLOPT_HEADERFUNCTION = 20079,
};
enum { CURL_GLOBAL_DEFAULT = 3, CURLPROTO_HTTP = 1, CURLPROTO_HTTPS = 2, CURLAUTH_BEARER = 1 << 6 };
enum { CURLINFO_RESPONSE_CODE = 0x200002, CURLE_HTTP_RETURNED_ERROR = 22, CURL_ERROR_SIZE = 256 };
enum { WHOLE_CONTENT = 200, PARTIAL_CONTENT = 206, MOST_HEADER_BYTES = 1 << 20, POLL_MILLISECONDS = 100 };

/* Unless this is 0, libcurl must not be used. */
static int start_result;

static void start_curl(void) { start_result = curl.curl_global_init(CURL_GLOBAL_DEFAULT); }

struct wk_transfer {
  wk_object object;
  void *easy, *multi;
  wk_file *file;
  wk_buffer *headers;
  wk_transfer_state state;
  bool has_body, is_broken, is_refusal;
  char failure[CURL_ERROR_SIZE];
};

static void end_transfer(void *object) {
  wk_transfer *t = object;
  if (t->multi && t->easy) curl.curl_multi_remove_handle(t->multi, t->easy);
  if (t->multi) curl.curl_multi_cleanup(t->multi);
  if (t->easy) curl.curl_easy_cleanup(t->easy);
  wk_release(t->file);
  wk_release(t->headers);
}

static size_t take_header(const char *data, size_t size, size_t count, void *context) {
  wk_transfer *t = context;
  /* Each redirect, and a proxy, has an answer of its own. */
  if (size * count >= 5 && memcmp(data, "HTTP/", 5) == 0) t->headers->length = 0;
  if (t->headers->length > MOST_HEADER_BYTES) return 0;
  t->is_broken = !wk_buffer_append(t->headers, data, size * count);
  return t->is_broken ? 0 : size * count;
}

static size_t take_body(const char *data, size_t size, size_t count, void *context) {
  wk_transfer *t = context;
  curl.curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &t->state.status);
  /* CURLOPT_FAILONERROR lets through redirects that lead nowhere, and some demands for a password. */
  t->is_refusal = t->state.status != WHOLE_CONTENT && t->state.status != PARTIAL_CONTENT;
  if (t->is_refusal) return 0;
  /* A server may answer a request for the rest with the whole. */
  bool starts_again = !t->has_body && t->state.status == WHOLE_CONTENT;
  if (starts_again) t->state.bytes = 0;
  t->has_body = true;
  t->is_broken = (starts_again && !wk_file_empty(t->file)) || !wk_file_write(t->file, data, size * count);
  t->state.bytes += (int64_t)(size * count);
  return t->is_broken ? 0 : size * count;
}

/* Gives 0, or the first fault. */
static int set_options(wk_transfer *t, wk_request request) {
  int fault = 0;
#define SET(option, value) fault = fault ? fault : curl.curl_easy_setopt(t->easy, CURLOPT_##option, value)
  SET(URL, request.url);
  SET(PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
  SET(USERAGENT, "wick");
  SET(NOSIGNAL, 1L);
  SET(ERRORBUFFER, t->failure);
  SET(CONNECTTIMEOUT, request.patience);
  SET(LOW_SPEED_LIMIT, 1L);
  SET(LOW_SPEED_TIME, request.patience);
  SET(HEADERFUNCTION, take_header);
  SET(HEADERDATA, t);
  SET(NOBODY, (long)!t->file);
  if (request.certificates) SET(CAINFO, request.certificates);
  if (request.token) SET(HTTPAUTH, (long)CURLAUTH_BEARER);
  if (request.token) SET(XOAUTH2_BEARER, request.token);
  if (!t->file) return fault;
  SET(FOLLOWLOCATION, 1L);
  /* Nothing else vouches for the bytes. */
  if (strncmp(request.url, "https:", 6) == 0) SET(REDIR_PROTOCOLS, (long)CURLPROTO_HTTPS);
  SET(MAXREDIRS, 10L);
  SET(FAILONERROR, 1L);
  SET(BUFFERSIZE, 512L << 10);
  SET(WRITEFUNCTION, take_body);
  SET(WRITEDATA, t);
  t->state.bytes = t->file->size;
  if (t->state.bytes) SET(RANGE, wk_text("%lld-", (long long)t->state.bytes));
#undef SET
  return fault;
}

static void *fail_to_start(int result) {
  return wk_fail(WK_IO_ERROR, "libcurl could not start a download: %s", curl.curl_easy_strerror(result));
}

wk_transfer *wk_transfer_start(wk_request request) {
  if (!wk_library_open(&curl_library, "Downloading")) return NULL;
  if (start_result) return fail_to_start(start_result);
  wk_transfer *t = wk_object_new(sizeof *t, end_transfer);
  if (!t) return NULL;
  t->easy = curl.curl_easy_init();
  t->multi = curl.curl_multi_init();
  t->headers = wk_retain(wk_buffer_new());
  t->file = request.path ? wk_retain(wk_file_append(request.path)) : NULL;
  t->state = (wk_transfer_state){0};
  t->has_body = t->is_broken = t->is_refusal = false;
  t->failure[0] = 0;
  if (!t->headers || (request.path && !t->file)) return NULL;
  int fault = t->easy ? set_options(t, request) : 0;
  if (fault) return fail_to_start(fault);
  if (t->easy && t->multi && curl.curl_multi_add_handle(t->multi, t->easy) == 0) return t;
  return wk_fail(WK_OUT_OF_MEMORY_ERROR, "Out of memory for a download");
}

bool wk_transfer_advance(wk_transfer *t, wk_transfer_state *state) {
  int running, left;
  if (!t->state.is_over && (curl.curl_multi_poll(t->multi, NULL, 0, POLL_MILLISECONDS, NULL) != 0 ||
                            curl.curl_multi_perform(t->multi, &running) != 0))
    return wk_fail(WK_IO_ERROR, "libcurl could not go on with a download");
  const curl_message *end = curl.curl_multi_info_read(t->multi, &left);
  if (end) {
    t->state.is_over = true;
    curl.curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &t->state.status);
    if (end->data.result != 0 && end->data.result != CURLE_HTTP_RETURNED_ERROR && !t->is_refusal)
      t->state.failure = t->failure[0] ? t->failure : curl.curl_easy_strerror(end->data.result);
  }
  t->state.headers = wk_buffer_string(t->headers);
  *state = t->state;
  return !t->is_broken;
}
