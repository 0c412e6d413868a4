/* The command line of `postern audit`. */
#pragma once

#include "auditd/format/format.h"
#include "auditd/search/query.h"

typedef enum AuditVerb {
    VERB_NONE,
    VERB_EXPORT,
    VERB_TAIL,
    VERB_SHOW,
    VERB_VERIFY,
    VERB_KEY,
    VERB_CHECKPOINT,
    VERB_STATS,
    VERB_SUGGEST,
    VERB_RESET_STATE,
    VERBS
} AuditVerb;

typedef struct AuditOptions {
    AuditVerb verb;
    const char *id; /* of a call or run, or for `verify` a bundle's path */
    const char *state_dir, *config, *attachment, *format_name, *by, *replay;
    const char *checkpoint; /* a file */
    Strings keys;           /* files */
    Strings feeds;          /* the files of --feed or --from */
    int64_t max_silence_ms;
    int64_t own_after, own_before; /* with --from: bounds on a record's seq in its own log */
    Query query;                   /* its workspace is a real path, where that still exists */
    Format format;
    int64_t lines; /* -1 if not given */
    bool bundle, json, follow, help, partial, rotate, read_only;
    bool copy; /* `--format copy`, for `postern console`: see feed/copy.h */
} AuditOptions;

extern const char options_usage[];

/* The words may start with "audit". A failure is wrong usage. */
bool audit_options_parse(AuditOptions *options, int argc, char **argv, Error *error);
void options_clear(AuditOptions *options);
DEFINE_SCOPED(AuditOptions, options_clear)
