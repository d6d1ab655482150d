/* core/os.h on Windows, with mingw-w64's POSIX threads. Paths are UTF-8. */
#include "core/os_files.h"

#ifdef _WIN32
#include <windows.h>

#include <bcrypt.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/error.h"

enum { NANOSECONDS = 1000000000, LONGEST_PATH = 4096, DRAFT_BYTES = LONGEST_PATH + 64 };

void *wk_os_map(size_t bytes) { return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void wk_os_unmap(void *pages, size_t bytes) {
  (void)bytes;
  VirtualFree(pages, 0, MEM_RELEASE);
}

int wk_os_processor_count(void) { return pthread_num_processors_np(); }

int wk_os_first_processor(void) { return 0; }

int64_t wk_os_nanoseconds(void) {
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * NANOSECONDS + ticks.QuadPart % rate.QuadPart * NANOSECONDS / rate.QuadPart;
}

bool wk_os_entropy(uint64_t *bits) {
  return BCRYPT_SUCCESS(BCryptGenRandom(NULL, (UCHAR *)bits, sizeof *bits, BCRYPT_USE_SYSTEM_PREFERRED_RNG));
}

void wk_os_default_variable(const char *name, const char *value) {
  if (!getenv(name)) _putenv_s(name, value);
}

void wk_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  (void)before, (void)in_parent, (void)in_child;
}

void wk_os_at_success(void (*run)(void)) { atexit(run); }

/* The pool's threads and the allocator outlive any one Lua state, so the library must stay loaded. */
__attribute__((constructor)) static void stay_loaded(void) {
  static const char inside = 0;
  HMODULE self;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, &inside, &self);
}

bool wk_os_start_thread(void *(*run)(void *), void *argument) {
  pthread_t thread;
  return pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0;
}

static HANDLE handle_of(int descriptor) { return (HANDLE)_get_osfhandle(descriptor); }

int wk_os_terminal_width(int descriptor) {
  CONSOLE_SCREEN_BUFFER_INFO screen;
  DWORD mode;
  if (GetConsoleScreenBufferInfo(handle_of(descriptor), &screen)) return screen.dwSize.X;
  return GetConsoleMode(handle_of(descriptor), &mode) ? 0 : -1; /* a console's input has no size */
}

static void (*interrupt_handler)(void);

static BOOL WINAPI on_console_event(DWORD event) {
  if (event == CTRL_C_EVENT) interrupt_handler();
  return event == CTRL_C_EVENT;
}

void wk_os_catch_interrupts(void (*handler)(void)) {
  interrupt_handler = handler;
  SetConsoleCtrlHandler(on_console_event, TRUE);
}

bool wk_os_suspend(void) { return false; }

void *wk_os_open_library(const char *name) { return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS); }

void *wk_os_open_library_unthreaded(const char *name) { return wk_os_open_library(name); }

void *wk_os_library_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }

const char *wk_os_library_error(void) { return wk_text("Windows error %lu", GetLastError()); }

typedef struct wide_path {
  wchar_t text[DRAFT_BYTES];
} wide_path;

/* One that is too long, or is not UTF-8, becomes empty, which names no file. */
static const wchar_t *widen(const char *path, wide_path *wide) {
  if (strlen(path) >= DRAFT_BYTES ||
      !MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide->text, DRAFT_BYTES))
    wide->text[0] = 0;
  return wide->text;
}

#define WIDE(path) widen(path, &(wide_path){0})

static bool is_a_folder(const char *path) {
  bool is_folder;
  return wk_os_examine(path, &is_folder, &(int64_t){0}) && is_folder;
}

void wk_os_remove(const char *path) { DeleteFileW(WIDE(path)); }

wk_file *wk_file_open(const char *path) {
  wk_file *file = wk_file_new(path, 0);
  if (!file) return NULL;
  if (is_a_folder(path)) return wk_file_fail(file, "read", EISDIR);
  file->descriptor = _wopen(WIDE(path), O_RDONLY | O_BINARY | O_NOINHERIT);
  struct _stat64 status;
  if (file->descriptor < 0 || _fstat64(file->descriptor, &status) != 0) return wk_file_fail(file, "read", errno);
  file->size = status.st_size;
  return S_ISREG(status.st_mode) ? file : wk_file_fail(file, "read", WK_NOT_A_FILE);
}

int64_t wk_os_read_at(int descriptor, void *to, size_t bytes, int64_t offset) {
  OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
  DWORD count;
  if (ReadFile(handle_of(descriptor), to, (DWORD)bytes, &count, &place)) return count;
  errno = EIO;
  return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

/* The system deletes a doomed file when it is closed, as it is if the process is killed. */
static bool set_doomed(const wk_file *file, bool is_doomed) {
  FILE_DISPOSITION_INFO fate = {is_doomed};
  return SetFileInformationByHandle(handle_of(file->descriptor), FileDispositionInfo, &fate, sizeof fate);
}

/* Leaves the descriptor negative, and sets errno, if it fails. */
static void open_descriptor(wk_file *file, const char *path, DWORD access, DWORD creation, int flags) {
  HANDLE handle = CreateFileW(WIDE(path), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              creation, FILE_ATTRIBUTE_NORMAL, NULL);
  if (handle == INVALID_HANDLE_VALUE) {
    DWORD error = GetLastError();
    errno = error == ERROR_FILE_EXISTS      ? EEXIST
            : error == ERROR_PATH_NOT_FOUND ? ENOENT
            : error == ERROR_DISK_FULL      ? ENOSPC
                                            : EACCES;
    return;
  }
  file->descriptor = _open_osfhandle((intptr_t)handle, flags | O_NOINHERIT);
  if (file->descriptor < 0) CloseHandle(handle);
}

wk_file *wk_file_create(const char *path) {
  static atomic_uint drafts;
  wk_file *file = wk_file_new(path, LONGEST_PATH + DRAFT_BYTES);
  if (!file) return NULL;
  if (is_a_folder(path)) return wk_file_fail(file, "write", EISDIR);
  if (!*path || strlen(path) >= LONGEST_PATH) return wk_file_fail(file, "write", *path ? ENAMETOOLONG : ENOENT);
  file->target = (char *)(file + 1);
  snprintf(file->target, LONGEST_PATH, "%s", path);
  char *draft = file->target + LONGEST_PATH;
  do {
    snprintf(draft, DRAFT_BYTES, "%s.wick-%lu-%u.tmp", path, GetCurrentProcessId(), drafts++);
    open_descriptor(file, draft, GENERIC_WRITE | DELETE, CREATE_NEW, 0);
  } while (file->descriptor < 0 && errno == EEXIST);
  if (file->descriptor < 0) return wk_file_fail(file, "write", errno);
  file->draft = draft;
  set_doomed(file, true);
  return file;
}

static bool replace(const char *from, const char *to) {
  return MoveFileExW(WIDE(from), WIDE(to), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
}

bool wk_file_commit(wk_file *file) {
  if (_commit(file->descriptor) != 0) return wk_file_fail(file, "write", errno);
  set_doomed(file, false);
  _close(file->descriptor);
  file->descriptor = -1;
  if (!replace(file->draft, file->target)) return wk_file_fail(file, "write", EACCES);
  file->draft = NULL;
  return true;
}

/* Others may rename it meanwhile, as they can on POSIX. */
wk_file *wk_file_append(const char *path) {
  wk_file *file = wk_file_new(path, 0);
  if (!file) return NULL;
  open_descriptor(file, path, GENERIC_WRITE, OPEN_ALWAYS, O_APPEND);
  file->size = file->descriptor < 0 ? -1 : _filelengthi64(file->descriptor);
  return file->size < 0 ? wk_file_fail(file, "write", errno) : file;
}

bool wk_file_empty(wk_file *file) { return _chsize(file->descriptor, 0) == 0 || wk_file_fail(file, "write", errno); }

/* Windows enforces its locks, so this one is on a byte far past the end. */
bool wk_file_try_lock(wk_file *file) {
  OVERLAPPED place = {.OffsetHigh = 1 << 30};
  DWORD manner = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  if (LockFileEx(handle_of(file->descriptor), manner, 0, 1, 0, &place) || GetLastError() != ERROR_LOCK_VIOLATION)
    return true;
  Sleep(100);
  return false;
}

bool wk_os_examine(const char *path, bool *is_folder, int64_t *size) {
  WIN32_FILE_ATTRIBUTE_DATA facts;
  if (!GetFileAttributesExW(WIDE(path), GetFileExInfoStandard, &facts)) return false;
  *is_folder = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
  *size = (int64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
  return true;
}

bool wk_os_move(const char *from, const char *to) {
  return replace(from, to) || wk_file_fail(&(wk_file){.path = to}, "write", EACCES);
}

/* A symbolic link needs a privilege, so this is a hard one. The target is relative to the link's folder. */
bool wk_os_link(const char *target, const char *path) {
  char existing[DRAFT_BYTES];
  snprintf(existing, sizeof existing, "%s/../%s", path, target);
  return CreateHardLinkW(WIDE(path), WIDE(existing), NULL) || GetLastError() == ERROR_ALREADY_EXISTS ||
         wk_file_fail(&(wk_file){.path = path}, "write", EACCES);
}

bool wk_os_make_folder(const char *path, bool shared) {
  (void)shared; /* a folder takes its parent's permissions */
  return CreateDirectoryW(WIDE(path), NULL) || is_a_folder(path);
}

#endif
