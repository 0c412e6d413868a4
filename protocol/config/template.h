/* One string of the config, with its ${...} and ~ filled in. */
#pragma once

#include "protocol/config/expand.h"

/* All that one server's strings may come to, and the most read from one file. */
#define MAX_EXPANDED_BYTES MIB
#define MAX_VALUE_FILE_BYTES (64 * KIB)

typedef struct Filler {
    const Variables *variables;
    bool global;          /* there is no workspace to refer to */
    Strings *secrets;     /* gets those that came from variables and files */
    size_t bytes;         /* made so far */
    Strings *credentials; /* optional: gets those that no agent may see */
} Filler;

/* Each returns a new string. `value` is a JSON string, or a number or boolean for its spelling. */
char *template_fill(Filler *filler, const Json *value, Error *error);
char *template_text(Filler *filler, const char *text, Error *error);
/* A path: absolute, and real as far as it exists. A relative one starts at the workspace. */
char *template_path(Filler *filler, const char *text, Error *error);
/* The text of the regular file at such a path. One that this process has seen with text may not be
 * empty. */
char *template_file(Filler *filler, const char *text, Error *error);
char *template_large_file(Filler *filler, const char *text, size_t max, Error *error);
/* The same for `spelt`, an absolute path that `text` was filled in to. */
bool template_read(const Variables *variables, const char *spelt, const char *text, size_t max,
                   Buf *out, Error *error);
/* A file is empty for a moment while it is saved. A server that started then would lack settings
 * that may be what restricts it. So the process remembers each file in which it has found text. */
Strings *template_files_with_text(void);
