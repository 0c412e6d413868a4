/* Where a path leads. Nothing is opened for that: links are read, one part at a time. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/policy/paths.h"

/* Makes the workspace the current folder. Root may give its owner a workspace below a folder that
 * the owner cannot search, so this comes before the change of user. `workspace` is borrowed. */
bool resolve_enter(const char *workspace, Error *error);
/* What to give the kernel for an absolute path: one in that workspace starts from there. */
const char *resolve_reach(const char *path);

/* For a replay of the audit log, which judges no call: from now on every path exists, and none is
 * a link. */
void resolve_without_files(void);
bool resolve_is_missing(const char *path);
/* For a word that is a path only if such a file exists, as a branch's name. In a replay none is. */
bool resolve_may_be_there(const char *path);
/* As env_file_holds_secret(). In a replay each one does. */
bool resolve_holds_secret(const char *path);

/* Appends the PATH_FORMS readings of a tool's path argument: a file: URI, a path that starts with
 * "~", or one relative to the workspace. */
void resolve_argument(const WorkspaceContext *ctx, const char *argument, Strings *forms);
/* The same for an absolute path, taken literally. */
void resolve_forms(const char *path, Strings *forms);

/* Each takes an absolute path, and returns NULL for one that loops, is too long, cannot be searched
 * or passes a link in /proc, which leads elsewhere for each process. */
char *resolve_links(const char *path);
/* Only removes ".", ".." and doubled slashes. */
char *resolve_dots(const char *path);
