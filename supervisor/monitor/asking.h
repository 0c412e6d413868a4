/*
 * A change that needs a person. It is parked, and put to the supervisor by way of the launcher: see
 * protocol/ipc/boundary.h. After a yes it is examined afresh, since the files may have changed.
 */
#pragma once

#include "protocol/ipc/boundary.h"
#include "supervisor/monitor/monitor.h"

typedef struct Question Question;
struct Question {
    const Author *author;
    pid_t thread;
    BoundaryKind kind;
    const char *target;
    const char *reason; /* the objection's */
    const char *shown;  /* a sentence, for the person */
    /* Before the call is examined again or refused, unless its author has ended. May be NULL. */
    void (*answered)(const Question *question, bool allowed);
    /* A line for the person, or NULL. An answer holds only for questions with the same one. */
    const char *detail;
    bool may_save;
};

/* From a step that then returns STANCE_ASK. It keeps no pointer into the question. */
void asking_put(const Question *question);
/* False unless it answers one of those. */
bool asking_message(const Message *message);
