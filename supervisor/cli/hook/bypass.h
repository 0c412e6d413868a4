/*
 * Finds what would keep an agent from calling Postern's hook, or from obeying it.
 *
 * An agent merges its settings from the system, the user, the project, its variables and its
 * command line, and any of them can switch hooks off. A scan reads those sources as the agent
 * would. `postern check` and `postern status` print what it finds. `postern run` scans inside the
 * sandbox, where it sees the same files as the agent, and starts nothing if it finds anything.
 *
 * The scan does not work out which source wins: a switch counts wherever it is, and so does a file
 * that cannot be read. The exception is what `postern run` overrides on the agent's command line.
 */
#pragma once

#include "protocol/json/json.h"

typedef struct BypassScan {
    const char *agent, *home;
    bool under_run;
    bool pinned;      /* the run's arguments override the files' switches */
    bool trust_hooks; /* other hooks on the shell tool may stay */
    Strings found;    /* a sentence each, with the source first */

    bool installed, covers_shell; /* what was seen of Postern's own hook */
    bool trusted;                 /* by Codex, which skips it otherwise */
    bool skill_shell_off;
    Strings if_installed; /* what matters only to someone who uses it */
} BypassScan;

void bypass_scan_clear(BypassScan *scan);
DEFINE_SCOPED(BypassScan, bypass_scan_clear)

/* The variables, and the files that the agent would read if started in `folder`. */
void bypass_scan_files(BypassScan *scan, const char *folder);
/* Settings from the agent's command line, which `source` names. */
void bypass_scan_settings(BypassScan *scan, const char *source, const Json *settings);
/* Notes that `source` has `what`, which switches the hook off. */
void bypass_add(BypassScan *scan, const char *source, const char *what);
/* Notes that `source` has a hook that could replace the command which Postern's hook returns. */
void bypass_add_rival(BypassScan *scan, const char *source);

/* Variables through which Claude Code's settings could change what the hook's command line runs.
 * For each of them, empty means unset. */
extern const char *const bypass_pinned_variables[];

/* Adds what a scan finds for each agent that someone might start in `folder`, with no repeats. */
void bypass_warnings(Strings *warnings, const char *folder);
