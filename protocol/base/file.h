/* Whole reads and writes, and where Postern's own files are. */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

/* Appends everything up to the end of the file. Fails if that is more than `max` bytes. */
bool fd_read_all(int fd, size_t max, Buf *out, Error *error);
bool file_read(const char *path, size_t max, Buf *out, Error *error);
/* Opens with no link followed. With O_PATH | O_NOFOLLOW the last part may be a link. */
int open_real(const char *path, int flags);
/* For blocking descriptors. */
bool fd_write_all(int fd, Str bytes, Error *error);
/* Reads a regular file of at most `max` bytes, and never blocks on anything else. */
bool read_regular(const char *real_path, size_t max, Buf *out);
/* Fails if `folder` already has that name. */
bool file_create(const char *folder, const char *name, Str text, mode_t mode, Error *error);
/* The process's own. Not for a process with threads. */
mode_t umask_get(void);
bool path_exists(const char *folder, const char *name);
/* Like `mkdir -p`; the folders that it makes are private (0700). */
bool folder_make(const char *path, Error *error);
/* Puts the names in it on disk, so that a rename outlasts a power cut. */
bool folder_sync(const char *path, Error *error);
/* The path of another of Postern's executables: they lie in one folder. */
char *executable_path(const char *name);
/* Like `rm -rf`. It follows no link, and stays on one file system. */
void folder_remove(const char *path);

/* Where the kernel has this open file now, or NULL. It asks no file system, so it cannot hang. */
char *fd_path(int fd);

/* Whether any process has the file open or mapped for writing. `fd` is open for reading alone.
 * WRITERS_UNKNOWN is for another user's file, or a file system that cannot tell. */
typedef enum Writers {
    WRITERS_NONE,
    WRITERS_SOME,
    WRITERS_UNKNOWN
} Writers;
Writers fd_writers(int fd);
