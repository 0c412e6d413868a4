/*
 * What a plan rests on: each path that was looked at while it was made, and what was there. While
 * all of them are as they were, a new plan would be the same, and no protected file has appeared.
 * Telling that takes one statx() for each, and reads no file.
 */
#pragma once

#include "protocol/base/text.h"

#include <sys/stat.h>

/* From here on this process notes its witnesses in `out`. NULL ends that. */
void witnesses_collect(Buf *out);
/* Notes `path` and the folders above it. `seen` is what the caller found there, or NULL for
 * nothing. No folder above `path` is a link. */
void witness_path(const char *path, const struct stat *seen);
/* Notes the names in a folder. Call it before they are read. */
void witness_listing(const char *folder);
bool witnesses_hold(Str witnesses);
/* Adds what tells the file at `path` from any that replaces it. */
void witness_put_identity(Buf *out, const char *path);
