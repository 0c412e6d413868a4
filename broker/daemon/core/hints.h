/* Adds a diagnosis to the end of a command or a server that has failed in its sandbox. */
#pragma once

#include "protocol/base/text.h"
#include "protocol/ipc/message.h"

typedef struct HintSubject {
    const char *server;  /* NULL for a command */
    const char *command; /* NULL for a server */
    const char *cwd;     /* may be relative to the workspace, or NULL */
    List granted;
    Str out, err;
} HintSubject;

typedef struct Hints Hints;
typedef void HintsDone(void *context, const Message_process_ended *ended);

/* Calls `done` with `ended`, to whose `refusals` the notes are added. If the reviewer must first
 * look at files, that is within a second, and until then `*pending` is set. Otherwise it is at
 * once. Keeps none of its arguments but `pending` and `context`. */
void hints_add(Hints **pending, const HintSubject *subject, const Message_process_ended *ended,
               HintsDone *done, void *context);
/* Adds a stream's next bytes to `ends`, and drops those in the middle that no diagnosis reads. */
void hints_keep_ends(Buf *ends, Str bytes);
/* `done` will not be called. Takes a `*pending` of NULL. */
void hints_cancel(Hints **pending);
