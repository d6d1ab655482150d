/* Everything that wick asks of the operating system, beyond C11 and POSIX threads. */
#ifndef WK_CORE_OS_H
#define WK_CORE_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "core/object.h"

/* Fresh pages, which take no physical memory until written. NULL, with no error set, if there are none. */
void *wk_os_map(size_t bytes);
void wk_os_unmap(void *pages, size_t bytes);

/* The processors that this process may run on. */
int wk_os_processor_count(void);
/* The lowest number among them, or 0 where the system does not say. */
int wk_os_first_processor(void);
/* Since some fixed moment. */
int64_t wk_os_nanoseconds(void);
/* That long from now, as pthread_cond_timedwait takes it. */
struct timespec wk_os_deadline(int64_t nanoseconds);
void wk_os_sleep(int64_t nanoseconds);
/* Unpredictable bits. Sets no error. */
bool wk_os_entropy(uint64_t *bits);

/* Sets an environment variable, unless it has a value already. */
void wk_os_default_variable(const char *name, const char *value);

/* Runs `before` ahead of each fork, and one of the others after it. Any may be NULL. */
void wk_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
/* Runs it as the process exits with status 0; or with any, where the system does not say which. */
void wk_os_at_success(void (*run)(void));
/* Starts a thread that is never joined and takes none of the host's signals. Sets no error. */
bool wk_os_start_thread(void *(*run)(void *), void *argument);

/* In columns, or -1 if the descriptor is not a terminal. One that does not know gives 0. */
int wk_os_terminal_width(int descriptor);
/* From now on Ctrl-C calls this, from a signal handler or another thread, and does not end the process. */
void wk_os_catch_interrupts(void (*handler)(void));
/* Stops the process, as Ctrl-Z does, and returns once it is continued. False where there is no such thing. */
bool wk_os_suspend(void);

/* NULL, with no error set, if it is missing; wk_os_library_error then says why. Libraries stay open. */
void *wk_os_open_library(const char *name);
/* The same, for a library that would start a thread for each processor as it loads: it is shown only one. */
void *wk_os_open_library_unthreaded(const char *name);
void *wk_os_library_symbol(void *library, const char *name);
const char *wk_os_library_error(void);

/* An open file, which closes with the scope that owns it. Failures are IOErrors that name the path. */
typedef struct wk_file {
  wk_object object;
  const char *path; /* borrowed */
  int64_t size;     /* when it was opened for reading */
  int descriptor;
  char *draft, *target; /* while a new file is written under one name, to take the other */
} wk_file;

/* A regular file, for reading. */
wk_file *wk_file_open(const char *path);
/* Reads exactly `bytes`, from any thread. Sets no error, but returns 0 or a fault for wk_file_fault_text. */
int wk_file_read(const wk_file *file, int64_t offset, void *to, int64_t bytes);
const char *wk_file_fault_text(int fault);

/* A new file that replaces what is at `path` in one step, when committed. If it never is, it leaves no trace. */
wk_file *wk_file_create(const char *path);
bool wk_file_write(wk_file *file, const void *data, size_t bytes);
bool wk_file_commit(wk_file *file);

/* A file that is written at its end, and made if it is missing. */
wk_file *wk_file_append(const char *path);
bool wk_file_empty(wk_file *file);
/* Takes the file's advisory lock until it is closed. If another has it, waits a tenth of a second and gives false. */
bool wk_file_try_lock(wk_file *file);

/* Whether anything is at the path, following links. Sets no error. */
bool wk_os_examine(const char *path, bool *is_folder, int64_t *size);
/* Renames a file once its data is on the disk. */
bool wk_os_move(const char *from, const char *to);
/* Makes a symbolic link at `path`, unless there is something there. */
bool wk_os_link(const char *target, const char *path);
/* Makes a folder and any above it that are missing; unless `shared`, for this user alone. Sets no error. */
bool wk_os_make_folders(const char *path, bool shared);

#endif
