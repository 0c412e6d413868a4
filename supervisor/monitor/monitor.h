/*
 * postern-monitor makes the changes that its sandbox asks for.
 *
 * Landlock leaves the sandbox no right to write in the workspace or a write grant, and a seccomp
 * listener hands over each call that could change a file. The monitor reads the arguments once,
 * resolves the path as the caller would, and then:
 *
 * - In a watched place, it checks the change, saves what that replaces, makes it and reports it.
 * - In a served place, it only makes it.
 * - Anywhere else, it lets the call go on.
 *
 * A call that goes on reads its arguments again, and the caller may have swapped them. That gains
 * it nothing, since Landlock decides. So a call that Landlock does not cover never goes on.
 *
 * Each sandbox has one monitor, with the same account and mounts. Calls are served one at a time.
 */
#pragma once

#include "protocol/ipc/link.h"
#include "supervisor/monitor/change.h"

typedef struct Monitor {
    Link *link; /* to the launcher, which passes messages on to the supervisor */
    /* What the sandbox was built for, without streams. Of a shared one, what its commands share. */
    Message_launch launch;
    bool namespaces;
    int journal; /* its folder, or -1 */
    int proc;    /* /proc */
} Monitor;

extern Monitor monitor;

/* ---- In authors.c ---- */

void authors_begin(const Message_monitor_begin *begin);
/* NULL for a launch that is not known yet, or no longer. */
Author *author_find(uint64_t id);
Author *author_of(pid_t thread);
/* Adds a sentence for the agent to the `refusals` of the launch's end. */
void author_note(const Author *author, const char *sentence);
/* Settles the launch of a `process_ended` or a `leftovers_ended`, and sends that back. */
void authors_take_end(Message *message);
/* Settles and ends them all. */
void authors_close(void);

/* ---- In requests.c ---- */

/* A call that is left unanswered, while others are served. Only a fatal signal interrupts it. */
typedef struct Parked Parked;

/* For a step that returns STANCE_ASK: parks the call that it is checking. */
Parked *request_park(void);
/* Examines the call afresh, since the files may have changed. Not from within a step. */
void parked_retry(Parked *parked);
void parked_refuse(Parked *parked, int number);
