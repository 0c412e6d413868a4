/*
 * How a plan looks at files. Each of these is the call that it is named after, and notes the
 * witnesses that its answer rests on. A plan outlasts its run, so one look without a witness would
 * leave later sandboxes wrong: a file that includes this header cannot use the plain calls.
 *
 * Include it last.
 */
#pragma once

#include "supervisor/launcher/plan/trace.h"

#include <dirent.h>
#include <unistd.h>

bool look_stat(const char *path, struct stat *status);
bool look_exists(const char *folder, const char *name);
char *look_realpath(const char *path);
DIR *look_opendir(const char *path);
bool look_read(const char *real_path, size_t max, Buf *out);
/* stat(), where only the file's identity and its count of names matter. */
bool look_count_names(const char *path, struct stat *status);
const char *look_variable(List env, const char *name);

#ifndef LOOK_IMPLEMENTATION
#pragma GCC poison access path_exists realpath opendir read_regular list_value
#endif
