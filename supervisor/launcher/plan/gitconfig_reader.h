/* Reads one file in the syntax of git-config(1), a setting at a time. It follows no include. */
#pragma once

#include "protocol/base/text.h"

#define GITCONFIG_MAX_BYTES MIB

typedef struct GitConfigReader {
    Buf text;
    const char *at;
    /* The current setting. `key` is "section.name" in lower case, without the subsection. */
    Buf section, subsection, key, value;
    bool has_subsection, has_value;
    bool broken; /* git would refuse the file */
} GitConfigReader;

bool gitconfig_open(GitConfigReader *reader, const char *real_path);
void gitconfig_open_text(GitConfigReader *reader, Str text);
/* False at the end of the file, or where it is broken. */
bool gitconfig_next(GitConfigReader *reader);
void gitconfig_close(GitConfigReader *reader);
DEFINE_SCOPED(GitConfigReader, gitconfig_close)

/* Whether a repository's config says only what `git init`, `clone` and `remote add` put there.
 * `module` is its name if it is a submodule's, or NULL. */
bool gitconfig_is_inert(const char *path, const char *module);
