/*
 * Reading the thread that made a call. Each function returns a negated errno, as the call would.
 *
 * If the thread is killed meanwhile, its id may pass to another that the monitor can read, and so
 * to one of the same sandbox. What is read from that is checked like any other call.
 */
#pragma once

#include "protocol/base/text.h"

#include <limits.h>
#include <sys/types.h>

int caller_read(pid_t thread, uint64_t address, void *out, size_t size);
/* Reads a string that fits `size` with its NUL, or fails with ENAMETOOLONG. */
int caller_read_text(pid_t thread, uint64_t address, char *out, size_t size);
/* Reads an argument vector. */
int caller_read_list(pid_t thread, uint64_t address, Strings *out);
/* Reads a structure that may grow, as openat2() does: bytes past `known` must be zero. */
int caller_read_sized(pid_t thread, uint64_t address, uint64_t size, void *out, size_t known);

/* What the kernel calls a descriptor, or with AT_FDCWD the working folder. Returns its length. */
int caller_path(pid_t thread, int fd, char out[PATH_MAX]);
/* Opens the same: the very open file where the system allows that, and else with O_PATH. */
int caller_file(pid_t thread, int fd);
/* Whether the caller's descriptor, which caller_file() gave as `ours`, is only an O_PATH. */
bool caller_file_is_path(pid_t thread, int fd, int ours);

int caller_umask(pid_t thread);
/* Whether a signal that comes from elsewhere could run a handler of its own. */
bool caller_has_handlers(pid_t thread);
/* Whether it has a signal to take. `shared` is set if its process has one that it does not block.
 */
bool caller_is_signalled(pid_t thread, bool *shared);
