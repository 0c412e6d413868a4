/* The command line of `postern audit`. */
#pragma once

#include "auditd/database.h"

/* One condition on the table of records. */
typedef struct Filter {
    const char *condition; /* SQL with one parameter */
    Value value;
} Filter;

typedef struct Options {
    const char *verb, *id;
    const char *state_dir, *attachment;
    char *workspace; /* a real path, where it still exists */
    bool json, help;
    VEC(Filter) filters;
} Options;

extern const char options_usage[];

/* `arguments` follow the program's name, and may start with "audit". A failure is wrong usage. */
bool options_parse(Options *options, char **arguments, Error *error);
void options_clear(Options *options);
DEFINE_SCOPED(Options, options_clear)
