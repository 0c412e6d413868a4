/*
 * What a plan rests on: each path that was looked at while it was made, and what was there. While
 * all of them are as they were, a new plan would be the same, and no protected file has appeared.
 * Telling that reads no file. It takes one statx() for each folder and each file that is read,
 * since the other names in a folder that has not changed are as they were.
 */
#pragma once

#include "protocol/base/text.h"

#include <sys/stat.h>

/* From here on this process notes witnesses, until it takes them. */
void witnesses_collect(void);
bool witnesses_are_collected(void);
/* While this is set, a plain file counts as unchanged until it is replaced. For steps that only
 * choose what to mount, and read no file. */
void witnesses_go_by_name(bool by_name);
/* `variables` gets the names that witness_variable() was given. */
void witnesses_take(Buf *out, Strings *variables);
/* Notes `path` as witness_path() does. True if that shows it to be missing, with no link on the
 * way.
 */
bool witness_missing(const char *path);
/* Notes `path` and the folders above it. `seen` is what the caller found there, or NULL for
 * nothing. No folder above `path` is a link. */
void witness_path(const char *path, const struct stat *seen);
/* Notes the names in a folder. Call it before they are read. */
void witness_listing(const char *folder);
/* Notes which file `path` leads to, and how many names that has. */
void witness_name_count(const char *path);
void witness_variable(const char *name);
/* Notes that what lies at `path` cannot be vouched for. */
void witness_doubt(const char *path);
/* With `folders`, only those at or below one of them are looked at. */
bool witnesses_hold(Str witnesses, List folders);
/* The same with a look at every folder, so that a new owner, mode or mount shows too. */
bool witnesses_hold_strictly(Str witnesses);
/* Adds what tells the file at `path` from any that replaces it. */
void witness_put_identity(Buf *out, const char *path);
