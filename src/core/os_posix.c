/* core/os.h on POSIX systems. */
#define _GNU_SOURCE
#include "core/os_files.h"

#ifndef _WIN32
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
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

int wk_os_first_processor(void) {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    for (int processor = 0; processor < CPU_SETSIZE; processor++)
      if (CPU_ISSET(processor, &allowed)) return processor;
#endif
  return 0;
}

int64_t wk_os_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * NANOSECONDS + now.tv_nsec;
}

bool wk_os_entropy(uint64_t *bits) { return getentropy(bits, sizeof *bits) == 0; }

void wk_os_default_variable(const char *name, const char *value) { setenv(name, value, 0); }

void wk_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  pthread_atfork(before, in_parent, in_child);
}

#ifdef __GLIBC__
static void run_if_success(int status, void *run) {
  if (status == 0) ((void (*)(void))run)();
}

void wk_os_at_success(void (*run)(void)) { on_exit(run_if_success, (void *)run); }
#else
void wk_os_at_success(void (*run)(void)) { atexit(run); }
#endif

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

int wk_os_terminal_width(int descriptor) {
  struct winsize size;
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : -1;
}

static void (*interrupt_handler)(void);

static void on_interrupt(int signal) {
  (void)signal;
  interrupt_handler();
}

void wk_os_catch_interrupts(void (*handler)(void)) {
  interrupt_handler = handler;
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
}

bool wk_os_suspend(void) { return raise(SIGTSTP) == 0; }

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

enum { DRAFT_BYTES = PATH_MAX + 64 };

static int regular_file_fault(const struct stat *status) {
  return S_ISREG(status->st_mode) ? 0 : S_ISDIR(status->st_mode) ? EISDIR : WK_NOT_A_FILE;
}

wk_file *wk_file_open(const char *path) {
  wk_file *file = wk_file_new(path, 0);
  if (!file) return NULL;
  /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
  file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  struct stat status;
  if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) return wk_file_fail(file, "read", errno);
  file->size = status.st_size;
  return regular_file_fault(&status) ? wk_file_fail(file, "read", regular_file_fault(&status)) : file;
}

/* A path in the target's folder, as a rename cannot cross file systems. It lasts until the next. */
static char *beside_target(const wk_file *file, const char *name) {
  const char *slash = strrchr(file->target, '/');
  char *path = file->target + PATH_MAX;
  size_t folder_length = slash ? (size_t)(slash - file->target) + 1 : 0;
  memcpy(path, file->target, folder_length);
  snprintf(path + folder_length, DRAFT_BYTES - folder_length, "%s", name);
  return path;
}

/* Its writer may be on another machine, so only its age can show that a draft was abandoned. */
static void remove_abandoned_drafts(const char *path) {
  enum { DAY = 24 * 60 * 60 };
  DIR *folder = opendir(path);
  if (!folder) return;
  struct stat status;
  for (const struct dirent *entry; (entry = readdir(folder));)
    if (fnmatch(".wick-*-*.tmp", entry->d_name, 0) == 0 &&
        fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_mtime < time(NULL) - DAY)
      unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
}

/* Links the open file to a free name, or if none is open, creates one there. */
static bool name_draft(wk_file *file, mode_t mode) {
  static atomic_uint drafts;
  char name[64], open_file[64];
  snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", file->descriptor);
  do {
    unsigned number = drafts++;
    /* Ever more rarely, as a folder that is being filled would otherwise be listed for each file. */
    if (!(number & (number - 1))) remove_abandoned_drafts(beside_target(file, "."));
    snprintf(name, sizeof name, ".wick-%ld-%u.tmp", (long)getpid(), number);
    char *path = beside_target(file, name);
    if (file->descriptor < 0) {
      file->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      if (file->descriptor >= 0) file->draft = path;
    } else if (linkat(AT_FDCWD, open_file, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0) {
      file->draft = path;
    }
  } while (!file->draft && errno == EEXIST);
  return file->draft;
}

/* Where the file system allows, a draft has no name until it is whole, and so dies with a process that is killed. */
static bool open_draft(wk_file *file, mode_t mode) {
#if defined O_TMPFILE && !defined __ANDROID__ /* which lets no app make a link */
  if (access("/proc/self/fd", F_OK) == 0)
    file->descriptor = open(beside_target(file, "."), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
#endif
  return file->descriptor >= 0 || name_draft(file, mode);
}

wk_file *wk_file_create(const char *path) {
  wk_file *file = wk_file_new(path, PATH_MAX + DRAFT_BYTES);
  if (!file) return NULL;
  file->target = (char *)(file + 1);
  struct stat status;
  if (stat(path, &status) != 0) {
    if (errno != ENOENT || !*path) return wk_file_fail(file, "write", errno);
    snprintf(file->target, PATH_MAX, "%s", path);
    return open_draft(file, 0666) ? file : wk_file_fail(file, "write", errno);
  }
  if (regular_file_fault(&status)) return wk_file_fail(file, "write", regular_file_fault(&status));
  /* The outcome is that of writing in place: links are followed, and permissions are obeyed and kept. */
  if (access(path, W_OK) != 0 || !realpath(path, file->target) || !open_draft(file, 0600))
    return wk_file_fail(file, "write", errno);
  fchmod(file->descriptor, status.st_mode & 0777);
  return file;
}

bool wk_file_commit(wk_file *file) {
  /* The data reaches the disk before the name does, or a power cut could leave the name on an empty file. */
  if (fsync(file->descriptor) != 0 || !(file->draft || name_draft(file, 0)) || rename(file->draft, file->target) != 0)
    return wk_file_fail(file, "write", errno);
  file->draft = NULL;
  return true;
}

wk_file *wk_file_append(const char *path) {
  wk_file *file = wk_file_new(path, 0);
  if (!file) return NULL;
  file->descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  struct stat status;
  if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) return wk_file_fail(file, "write", errno);
  file->size = status.st_size;
  return file;
}

bool wk_file_empty(wk_file *file) { return ftruncate(file->descriptor, 0) == 0 || wk_file_fail(file, "write", errno); }

bool wk_file_try_lock(wk_file *file) {
  /* A file system that has no locks leaves nothing to wait for. */
  if (flock(file->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
  wk_os_sleep(NANOSECONDS / 10);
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
  return !fault || wk_file_fail(&(wk_file){.path = to}, "write", fault);
}

bool wk_os_link(const char *target, const char *path) {
  return symlink(target, path) == 0 || errno == EEXIST || wk_file_fail(&(wk_file){.path = path}, "write", errno);
}

int64_t wk_os_read_at(int descriptor, void *to, size_t bytes, int64_t offset) {
  return pread(descriptor, to, bytes, offset);
}

void wk_os_remove(const char *path) { unlink(path); }

bool wk_os_make_folder(const char *path, bool shared) {
  return mkdir(path, shared ? 0777 : S_IRWXU) == 0 || errno == EEXIST;
}

#endif
