/* How programs are laid out on disk. It goes by names and by which files exist. */
#pragma once

#include "protocol/base/text.h"

/* The two folders that are never part of a package. Either may be "". */
typedef struct Bounds {
    const char *workspace, *home;
} Bounds;

/* Whether a folder holds far more than a program: a bound, one above it, /tmp, ~/.config... */
bool folder_is_broad(const char *folder, Bounds bounds);

/* Adds what the programs in `folder` need with them. Some of it may not exist, or be a link. */
void package_around(const char *folder, Bounds bounds, Strings *parts);
/* Adds each node_modules and package.json from the script's folder upwards, outside the
 * workspace. */
void package_modules(const char *script, Bounds bounds, Strings *parts);
/* Adds the arguments that name code, made absolute. */
void package_scripts(List argv, const char *cwd, Strings *scripts);
bool program_is_shell(const char *program);
