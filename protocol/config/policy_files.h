/*
 * Reading the config and the guardrails while somebody may be saving them.
 *
 * An editor empties a file, or removes it, before it writes the new text. Such a file is a valid
 * config with no rules, so it must never be taken for the successor of one that had settings. A
 * running supervisor knows which files had some. For the next supervisor, the state folder has a
 * marker for each of them: a small file that names it, and holds none of its text.
 *
 * `{}` is how a person says "no settings". No editor leaves that behind by accident.
 */
#pragma once

#include "protocol/config/config.h"

typedef struct PolicyPlace {
    const char *config_path, *state_dir;
    bool is_default;      /* nobody named the config, so it may never have existed */
    bool only_guardrails; /* the config stays as it is in force */
} PolicyPlace;

/* As config_file_read(), but it also refuses a file that has lost its settings, or that changes
 * while it is read. `in_force` is what the result would replace, or NULL. */
ConfigFile *policy_files_load(const PolicyPlace *place, const ConfigFile *in_force, Error *error);
/* The same for a start, where no policy is in force: it blocks, for at most two seconds, while a
 * save seems to be under way. */
ConfigFile *policy_files_await(const PolicyPlace *place, Error *error);
/* Brings the markers up to date with `file`, which is about to take effect. */
bool policy_files_mark(const PolicyPlace *place, const ConfigFile *file, Error *error);
