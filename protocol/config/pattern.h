/* Globs and the spelling of paths. No file is looked at. */
#pragma once

#include "protocol/base/text.h"

/* The one text that a glob matches, or NULL if it has a wildcard. */
char *glob_literal(const char *glob);
/* The glob that matches `text` alone. */
char *glob_escape(const char *text);
/* Matches part by part: `*` stays within a part, and a part `**` stands for any number of them.
 * With `or_above`, it is enough that a folder above `path` matches. */
bool glob_matches_path(const char *glob, const char *path, bool or_above);

/* Absolute, with "~" undone and without "." and "..". A relative one starts at `workspace`. */
char *path_as_spelt(const char *path, const char *workspace, const char *home);
/* What follows `folder` and a slash in `path`: "" for the folder itself, NULL outside it. */
const char *path_after(const char *path, const char *folder);
/* Whether ".." is one of the parts between its slashes. */
bool path_climbs(const char *text);
