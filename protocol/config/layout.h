/*
 * Every key of the config and the guardrails.
 *
 * A block is the file's top level or one workspace's entry. A Config is built from a plan, which
 * is what applies to one workspace, and is also the form in which a child gets it:
 *
 *   {"blocks": [outermost first], "guardrails": [...], "guardrailFiles": [...],
 *    "rules": [{"origin", "guardrail", "rule"}], "audit": {...}}
 *
 * "audit" is the top level's, and no child gets it. Its "forward" has the guardrails' collectors
 * too, and its "required" has those alone.
 */
#pragma once

#include "protocol/config/config.h"
#include "protocol/config/keys.h"

#define MAX_SERVERS 1000

extern const Key config_layout, block_layout, project_layout, guardrails_layout, plan_layout;
extern const Key server_entry, project_file_layout;
/* Each in the order of its enum. */
extern const char *const mode_words[], *const exposure_words[], *const elicit_words[],
                                                                    *const unmatched_words[];
/* The keys of a block that hold servers. */
extern const char *const server_sections[];

bool entry_is_enabled(const Json *server);
/* NULL for a local server. */
const Json *entry_url(const Json *server);

/* Named entries in the order of first mention. A later one takes the place of its namesake. */
typedef struct NamedEntries {
    Strings names;
    Map latest;
} NamedEntries;

void named_entries_add(NamedEntries *entries, const Json *object);
void named_entries_clear(NamedEntries *entries);
DEFINE_SCOPED(NamedEntries, named_entries_clear)
