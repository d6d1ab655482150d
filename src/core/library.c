#include "core/library.h"

#include <pthread.h>
#include <string.h>

#include "core/error.h"
#include "core/os.h"

wk_library *wk_libraries;

static bool load(wk_library *library, const char *purpose) {
#ifdef WK_SLIM
  return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "%s needs %s, which this build leaves out" WK_HINT "build it without SLIM=1",
                 purpose, library->title);
#endif
  void *handle = NULL;
  for (size_t i = 0; !handle && i < sizeof library->files / sizeof *library->files && library->files[i]; i++)
    handle = wk_os_open_library(library->files[i]);
  for (size_t i = 0; handle && library->names[i]; i++) {
    void *function = wk_os_library_symbol(handle, library->names[i]);
    memcpy((char *)library->functions + i * sizeof function, (const void *)&function, sizeof function);
    if (!function) handle = NULL;
  }
  if (!handle)
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR,
                   "%s needs %s, which did not load (%s)" WK_HINT "install it; Debian's package is %s", purpose,
                   library->title, wk_os_library_error(), library->package);
  if (library->start) library->start();
  return true;
}

bool wk_library_open(wk_library *library, const char *purpose) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (library->is_open) return true;
  pthread_mutex_lock(&lock);
  if (!library->is_open) library->is_open = load(library, purpose);
  pthread_mutex_unlock(&lock);
  return library->is_open;
}
