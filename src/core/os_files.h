/* What core/os.c, which is the same everywhere, shares with the file for each system. */
#ifndef WK_CORE_OS_FILES_H
#define WK_CORE_OS_FILES_H

#include "core/os.h"

/* Faults are these, or values of errno. */
enum { WK_FILE_SHRANK = -1, WK_NOT_A_FILE = -2 };

/* Not yet open. A file that is written keeps its two names just after itself, so that they last until it is closed. */
wk_file *wk_file_new(const char *path, size_t name_bytes);
void *wk_file_fail(const wk_file *file, const char *verb, int fault);

/* As pread. */
int64_t wk_os_read_at(int descriptor, void *to, size_t bytes, int64_t offset);
void wk_os_remove(const char *path);
/* True too if it is there already. */
bool wk_os_make_folder(const char *path, bool shared);

#endif
