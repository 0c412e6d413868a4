/*
 * Finding all that one command started, in a sandbox that other commands share.
 *
 * Sessions, groups and parents can be left, and an ordinary user may have no cgroup. So a command
 * is marked with a random value of a resource limit that Linux no longer enforces. Every descendant
 * inherits the mark, a filter keeps it from being changed, and /proc shows it. That takes no
 * process beside the command, so there is none that the command could kill to get away.
 */
#pragma once

#include "protocol/base/base.h"

#include <sys/types.h>

typedef struct TreeMark {
    size_t limit; /* which of the unused ones */
    unsigned long value;
    pid_t member; /* the last process that was seen to have it */
} TreeMark;

/* It holds the low half of the launch's id. */
bool tree_mark_new(TreeMark *mark, uint64_t id, Error *error);
/* Reads that from a thread of the sandbox, for a process that is itself unmarked. */
bool tree_mark_read(pid_t thread, uint32_t *id);
/* In the command's first process. It is `locked` only under a filter that admits one architecture.
 */
bool tree_mark_take(const TreeMark *mark, bool locked, Error *error);
/* Sends a signal, or with 0 none, to each process of the tree. False if it has none. The caller
 * inherits the tree's orphans, so one that keeps forking is still seen: as the caller's zombie. */
bool tree_signal(TreeMark *mark, int number);

/* Whether the caller has a child other than this one. */
bool has_child_besides(pid_t spared);
/* For a subreaper: kills and reaps its children and theirs, but for the children in `spared`. */
void descendants_end(const pid_t *spared, size_t count);
