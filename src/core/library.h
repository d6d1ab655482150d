/* Optional libraries. Each is opened on first use, and building needs none of their headers.

     #define ZLIB(X) X(const char *, zlibVersion, (void))
     WK_LIBRARY(zlib, ZLIB, .title = "zlib", .files = {"libz.so.1"}, .package = "zlib1g")

     if (wk_library_open(&zlib_library, "Reading an archive")) zlib.zlibVersion(); */
#ifndef WK_CORE_LIBRARY_H
#define WK_CORE_LIBRARY_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct wk_library {
  const char *title;
  const char *files[3]; /* the first that opens is used */
  const char *package;  /* Debian's */
  void (*start)(void);  /* may be NULL; runs once, before any other thread can use the library */
  const char *const *names;
  void *functions;
  atomic_bool is_open;
  struct wk_library *next;
} wk_library;

extern wk_library *wk_libraries;

#define WK_LIBRARY_POINTER(Result, name, parameters) Result(*name) parameters;
#define WK_LIBRARY_NAME(Result, name, parameters) #name,
#define WK_LIBRARY(table, FUNCTIONS, ...)                                                                              \
  static struct { FUNCTIONS(WK_LIBRARY_POINTER) } table;                                                               \
  static const char *const table##_names[] = {FUNCTIONS(WK_LIBRARY_NAME) 0};                                           \
  static wk_library table##_library = {.names = table##_names, .functions = &table, __VA_ARGS__};                      \
  __attribute__((constructor)) static void table##_register(void) {                                                    \
    table##_library.next = wk_libraries;                                                                               \
    wk_libraries = &table##_library;                                                                                   \
  }

/* Fails with a NotImplementedError that says what the `purpose` needs, and which package has it. */
bool wk_library_open(wk_library *library, const char *purpose);

#endif
