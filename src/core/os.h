/* Everything that wick asks of the operating system, beyond C11 and POSIX threads. */
#ifndef WK_CORE_OS_H
#define WK_CORE_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fresh pages, which take no physical memory until written. NULL, with no error set, if there are none. */
void *wk_os_map(size_t bytes);
void wk_os_unmap(void *pages, size_t bytes);

/* The processors that this process may run on. */
int wk_os_processor_count(void);
/* Since some fixed moment. */
int64_t wk_os_nanoseconds(void);

/* Runs `before` ahead of each fork, and one of the others after it. Any may be NULL. */
void wk_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
/* Starts a thread that is never joined and takes none of the host's signals. Sets no error. */
bool wk_os_start_thread(void *(*run)(void *), void *argument);

/* NULL, with no error set, if it is missing; wk_os_library_error then says why. Libraries stay open. */
void *wk_os_open_library(const char *name);
void *wk_os_library_symbol(void *library, const char *name);
const char *wk_os_library_error(void);

#endif
