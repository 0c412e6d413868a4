/*
 * What a plan rests on: each path that was looked at while it was made, and what was there. While
 * all of them are as they were, a new plan would be the same, and no protected file has appeared.
 * Telling that reads no file. It takes one statx() for each folder and each plain file, since the
 * other names in a folder that has not changed are as they were.
 */
#pragma once

#include "protocol/base/text.h"

#include <sys/stat.h>

/* From here on this process notes witnesses, until it takes them. */
void witnesses_collect(void);
void witnesses_take(Buf *out);
/* Notes `path` as witness_path() does. True if that shows it to be missing, with no link on the
 * way.
 */
bool witness_missing(const char *path);
/* Notes `path` and the folders above it. `seen` is what the caller found there, or NULL for
 * nothing. No folder above `path` is a link. */
void witness_path(const char *path, const struct stat *seen);
/* Notes the names in a folder. Call it before they are read. */
void witness_listing(const char *folder);
/* Notes that what lies at `path` cannot be vouched for. */
void witness_doubt(const char *path);
/* With `folders`, only those at or below one of them are looked at. */
bool witnesses_hold(Str witnesses, List folders);
/* Adds what tells the file at `path` from any that replaces it. */
void witness_put_identity(Buf *out, const char *path);
