#define _GNU_SOURCE
#include "core/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core/error.h"

enum { HUGE_PAGE = 2 << 20, NANOSECONDS = 1000000000 };

void *wk_os_map(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
  if (bytes >= HUGE_PAGE) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

void wk_os_unmap(void *pages, size_t bytes) { munmap(pages, bytes); }

int wk_os_processor_count(void) {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

int64_t wk_os_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * NANOSECONDS + now.tv_nsec;
}

struct timespec wk_os_deadline(int64_t nanoseconds) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  nanoseconds += now.tv_nsec;
  return (struct timespec){now.tv_sec + nanoseconds / NANOSECONDS, (long)(nanoseconds % NANOSECONDS)};
}

bool wk_os_entropy(uint64_t *bits) { return getentropy(bits, sizeof *bits) == 0; }

void wk_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  pthread_atfork(before, in_parent, in_child);
}

bool wk_os_start_thread(void *(*run)(void *), void *argument) {
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  bool started = pthread_create(&thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (started) pthread_detach(thread);
  return started;
}

void *wk_os_open_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

/* Affinity belongs to the calling thread, whereas a variable in the environment would race with the host's threads. */
void *wk_os_open_library_unthreaded(const char *name) {
#ifdef __linux__
  cpu_set_t allowed, one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && sched_setaffinity(0, sizeof one, &one) == 0) {
    void *library = wk_os_open_library(name);
    sched_setaffinity(0, sizeof allowed, &allowed);
    return library;
  }
#endif
  return wk_os_open_library(name);
}

void *wk_os_library_symbol(void *library, const char *name) { return dlsym(library, name); }

const char *wk_os_library_error(void) {
  const char *reason = dlerror();
  return reason ? reason : "no reason given";
}

enum { FILE_SHRANK = -1, NOT_A_FILE = -2, MAX_TRANSFER = 1 << 30, DRAFT_BYTES = PATH_MAX + 64 };

const char *wk_file_fault_text(int fault) {
  if (fault == FILE_SHRANK) return "it was cut short while being read";
  if (fault == NOT_A_FILE) return "it is not a regular file";
  if (fault == EISDIR) return "it is a folder" WK_HINT "name a file in it, such as model.safetensors";
  if (fault == ENOENT) return "no such file or folder" WK_HINT "a relative path starts from the working directory";
  return strerror(fault);
}

static void *fail_file(const wk_file *file, const char *verb, int fault) {
  return wk_fail(WK_IO_ERROR, "Cannot %s '%.400s': %s", verb, file->path, wk_file_fault_text(fault));
}

static void close_file(void *object) {
  wk_file *file = object;
  if (file->descriptor >= 0) close(file->descriptor);
  if (file->draft) unlink(file->draft);
}

/* A file that is written keeps its two names just after itself, so that they last until it is closed. */
static wk_file *new_file(const char *path, size_t name_bytes) {
  wk_file *file = wk_object_new(sizeof *file + name_bytes, close_file);
  if (!file) return NULL;
  file->path = path;
  file->descriptor = -1;
  file->draft = file->target = NULL;
  return file;
}

static int regular_file_fault(const struct stat *status) {
  return S_ISREG(status->st_mode) ? 0 : S_ISDIR(status->st_mode) ? EISDIR : NOT_A_FILE;
}

wk_file *wk_file_open(const char *path) {
  wk_file *file = new_file(path, 0);
  if (!file) return NULL;
  /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
  file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  struct stat status;
  if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) return fail_file(file, "read", errno);
  file->size = status.st_size;
  return regular_file_fault(&status) ? fail_file(file, "read", regular_file_fault(&status)) : file;
}

int wk_file_read(const wk_file *file, int64_t offset, void *to, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    size_t wanted = bytes - done < MAX_TRANSFER ? (size_t)(bytes - done) : MAX_TRANSFER;
    ssize_t count = pread(file->descriptor, (char *)to + done, wanted, offset + done);
    if (count == 0) return FILE_SHRANK;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += count;
  }
  return 0;
}

/* Creates the draft in the target's folder, as a rename cannot cross file systems. */
static bool open_draft(wk_file *file, char *name, mode_t mode) {
  static atomic_uint drafts;
  const char *slash = strrchr(file->target, '/');
  int folder_length = slash ? (int)(slash - file->target) + 1 : 0;
  do {
    snprintf(name, DRAFT_BYTES, "%.*s.wick-%ld-%u.tmp", folder_length, file->target, (long)getpid(), drafts++);
    file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (file->descriptor < 0 && errno == EEXIST);
  if (file->descriptor >= 0) file->draft = name;
  return file->draft;
}

wk_file *wk_file_create(const char *path) {
  wk_file *file = new_file(path, PATH_MAX + DRAFT_BYTES);
  if (!file) return NULL;
  file->target = (char *)(file + 1);
  char *draft = file->target + PATH_MAX;
  struct stat status;
  if (stat(path, &status) != 0) {
    if (errno != ENOENT || !*path) return fail_file(file, "write", errno);
    snprintf(file->target, PATH_MAX, "%s", path);
    return open_draft(file, draft, 0666) ? file : fail_file(file, "write", errno);
  }
  if (regular_file_fault(&status)) return fail_file(file, "write", regular_file_fault(&status));
  /* The outcome is that of writing in place: links are followed, and permissions are obeyed and kept. */
  if (access(path, W_OK) != 0 || !realpath(path, file->target) || !open_draft(file, draft, 0600))
    return fail_file(file, "write", errno);
  fchmod(file->descriptor, status.st_mode & 0777);
  return file;
}

bool wk_file_write(wk_file *file, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    size_t wanted = bytes - done < MAX_TRANSFER ? bytes - done : MAX_TRANSFER;
    ssize_t count = write(file->descriptor, (const char *)data + done, wanted);
    if (count < 0 && errno != EINTR) return fail_file(file, "write", errno);
    if (count > 0) done += (size_t)count;
  }
  return true;
}

bool wk_file_commit(wk_file *file) {
  /* The data reaches the disk before the name does, or a power cut could leave the name on an empty file. */
  if (fsync(file->descriptor) != 0 || rename(file->draft, file->target) != 0) return fail_file(file, "write", errno);
  file->draft = NULL;
  return true;
}

wk_file *wk_file_append(const char *path) {
  wk_file *file = new_file(path, 0);
  if (!file) return NULL;
  file->descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  struct stat status;
  if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) return fail_file(file, "write", errno);
  file->size = status.st_size;
  return file;
}

bool wk_file_empty(wk_file *file) { return ftruncate(file->descriptor, 0) == 0 || fail_file(file, "write", errno); }

bool wk_file_try_lock(wk_file *file) {
  /* A file system that has no locks leaves nothing to wait for. */
  if (flock(file->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
  nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
  return false;
}

bool wk_os_examine(const char *path, bool *is_folder, int64_t *size) {
  struct stat status;
  if (stat(path, &status) != 0) return false;
  *is_folder = S_ISDIR(status.st_mode);
  *size = status.st_size;
  return true;
}

bool wk_os_move(const char *from, const char *to) {
  int descriptor = open(from, O_RDONLY | O_CLOEXEC);
  int fault = descriptor >= 0 && fsync(descriptor) == 0 && rename(from, to) == 0 ? 0 : errno;
  if (descriptor >= 0) close(descriptor);
  return !fault || fail_file(&(wk_file){.path = to}, "write", fault);
}

bool wk_os_link(const char *target, const char *path) {
  return symlink(target, path) == 0 || errno == EEXIST || fail_file(&(wk_file){.path = path}, "write", errno);
}

bool wk_os_make_folders(const char *path, bool shared) {
  mode_t mode = shared ? 0777 : S_IRWXU;
  char prefix[PATH_MAX];
  size_t length = strlen(path);
  if (length >= sizeof prefix) return false;
  for (size_t end = 1; end < length; end++) {
    if (path[end] != '/') continue;
    memcpy(prefix, path, end);
    prefix[end] = 0;
    mkdir(prefix, mode);
  }
  return mkdir(path, mode) == 0 || errno == EEXIST;
}
