/* The part of core/os.h that is the same everywhere. The rest is in os_posix.c and os_windows.c. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <limits.h>
#include <pthread.h> /* where mingw-w64 declares clock_gettime */
#include <string.h>
#include <unistd.h>

#include "core/error.h"
#include "core/os_files.h"

enum { NANOSECONDS = 1000000000, MAX_TRANSFER = 1 << 30 };

struct timespec wk_os_deadline(int64_t nanoseconds) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  nanoseconds += now.tv_nsec;
  return (struct timespec){now.tv_sec + nanoseconds / NANOSECONDS, (long)(nanoseconds % NANOSECONDS)};
}

void wk_os_sleep(int64_t nanoseconds) {
  nanosleep(&(struct timespec){nanoseconds / NANOSECONDS, (long)(nanoseconds % NANOSECONDS)}, NULL);
}

const char *wk_file_fault_text(int fault) {
  if (fault == WK_FILE_SHRANK) return "it was cut short while being read";
  if (fault == WK_NOT_A_FILE) return "it is not a regular file";
  if (fault == EISDIR) return "it is a folder" WK_HINT "name a file in it, such as model.safetensors";
  if (fault == ENOENT) return "no such file or folder" WK_HINT "a relative path starts from the working directory";
  return strerror(fault);
}

void *wk_file_fail(const wk_file *file, const char *verb, int fault) {
  return wk_fail(WK_IO_ERROR, "Cannot %s '%.400s': %s", verb, file->path, wk_file_fault_text(fault));
}

static void close_file(void *object) {
  wk_file *file = object;
  if (file->descriptor >= 0) close(file->descriptor);
  if (file->draft) wk_os_remove(file->draft);
}

wk_file *wk_file_new(const char *path, size_t name_bytes) {
  wk_file *file = wk_object_new(sizeof *file + name_bytes, close_file);
  if (!file) return NULL;
  file->path = path;
  file->descriptor = -1;
  file->draft = file->target = NULL;
  return file;
}

int wk_file_read(const wk_file *file, int64_t offset, void *to, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    size_t wanted = bytes - done < MAX_TRANSFER ? (size_t)(bytes - done) : MAX_TRANSFER;
    int64_t count = wk_os_read_at(file->descriptor, (char *)to + done, wanted, offset + done);
    if (count == 0) return WK_FILE_SHRANK;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += count;
  }
  return 0;
}

bool wk_file_write(wk_file *file, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    size_t wanted = bytes - done < MAX_TRANSFER ? bytes - done : MAX_TRANSFER;
    ssize_t count = write(file->descriptor, (const char *)data + done, wanted);
    if (count < 0 && errno != EINTR) return wk_file_fail(file, "write", errno);
    if (count > 0) done += (size_t)count;
  }
  return true;
}

bool wk_os_make_folders(const char *path, bool shared) {
  char prefix[PATH_MAX];
  size_t length = strlen(path);
  if (length >= sizeof prefix) return false;
  for (size_t end = 1; end < length; end++) {
    if (path[end] != '/') continue;
    memcpy(prefix, path, end);
    prefix[end] = 0;
    wk_os_make_folder(prefix, shared);
  }
  return wk_os_make_folder(path, shared);
}
