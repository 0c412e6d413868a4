/* The command line of `postern audit`. */
#pragma once

#include "auditd/format.h"
#include "auditd/query.h"

typedef struct Options {
    const char *verb, *id;
    const char *state_dir, *config, *attachment, *format_name, *by, *replay;
    const char *key, *checkpoint; /* files */
    Query query;                  /* its workspace is a real path, where that still exists */
    Format format;
    int64_t lines; /* -1 if not given */
    bool bundle, json, follow, help;
} Options;

extern const char options_usage[];

/* `arguments` follow the program's name, and may start with "audit". A failure is wrong usage. */
bool options_parse(Options *options, char **arguments, Error *error);
void options_clear(Options *options);
DEFINE_SCOPED(Options, options_clear)
