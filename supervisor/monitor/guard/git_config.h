/*
 * Which changes to a repository's config are *plain*: those that make git run no program, read no
 * other file, and talk to no other host under a name that it already has. It opens no file.
 */
#pragma once

#include "protocol/base/text.h"

typedef struct GitConfigContext {
    bool is_for_worktree; /* it is laid over another config, so no remote in it is new */
    /* Whether that remote may be changed or removed. */
    bool (*is_own_remote)(const void *context, const char *name);
    /* Whether core.worktree may have that value. */
    bool (*is_work_tree)(const void *context, const char *value);
    const void *context;
} GitConfigContext;

/* NULL if only plain settings differ. Otherwise words such as `set core.fsmonitor to "x"`. */
char *git_config_compare(Str old, Str text, const GitConfigContext *context);
/* Adds the name of each remote that has an address in `text`, and none in `old`. */
void git_config_new_remotes(Str old, Str text, Strings *names);
