/* The one list of protected files. Policy holds paths against it, and sandboxes are built from it.
 */
#pragma once

#include "protocol/config/config.h"

/* Matching keeps one bit for each part of a pattern. */
#define PROTECT_MAX_PARTS 60
#define PROTECT_ANY_DEPTH "**"

/* Whether this can be an entry of permissions.protect. */
bool protect_pattern_check(const char *pattern, Error *error);
/* Adds the entry that means, in any workspace, what `pattern` means in `folder`. */
bool protect_pattern_anchor(const char *pattern, const char *folder, Strings *patterns,
                            Error *error);

/* Whether the variable of this NAME=VALUE moves protected files out of the home, as CODEX_HOME
 * does. */
bool protect_is_moved_by(const char *assignment);
/* Where in the home those files lie while it is not set. NULL if it moves none. */
const char *protect_usual_place(const char *assignment);
/* Whether the entry means that name at any depth. */
bool protect_is_bare_name(const char *pattern);

typedef struct Protections Protections;

/* Opens no file, and keeps neither argument. */
Protections *protections_new(const Config *config, const WorkspaceContext *ctx);
void protections_free(Protections *protections);
DEFINE_AUTO(Protections, protections_free)

/* NULL if the absolute, normal `path` may be used. Otherwise the limit that forbids it, such as
 * "credentials (~/.ssh)". `whole_tree` is for moving or deleting: a folder above a protected file
 * of fixed place is then refused too. */
const char *protections_check(const Protections *protections, const char *path, bool writing,
                              bool whole_tree);

/* From the weakest to the strongest. */
typedef enum ProtectedKind {
    PROTECTED_NOT,
    PROTECTED_ENV_FILE, /* a secret once it exists, but projects are set up by making one */
    PROTECTED_SETTINGS, /* a shell, git, an agent or an editor acts on it: a person may allow a
                           write */
    PROTECTED_HARD,     /* nobody may */
} ProtectedKind;

typedef struct Protection {
    ProtectedKind kind;
    const char *label; /* as from protections_check() */
} Protection;

/* For the monitor: the strongest limit on writing `path`. It leaves out what lies in a repository's
 * own folder, which the monitor judges by content, and without `by_name` the entries that match at
 * any depth. */
Protection protections_find(const Protections *protections, const char *path, bool by_name);
/* The same for what could lie at or below `path`, by an entry that names a part of `path` too. */
Protection protections_find_below(const Protections *protections, const char *path, bool by_name);

/* Adds a glob for the last name of each hidden entry that could match below `top`. */
void protections_hidden_names(const Protections *protections, const char *top, Strings *globs);

/* The entries of fixed place, for the launcher: absolute paths, as glob(3) patterns. They need not
 * exist. One that starts with "!" is an exception to the patterns before it. */
void protections_mounts(const Protections *protections, Strings *hidden, Strings *readonly);
