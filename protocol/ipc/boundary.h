/*
 * The boundary is where a program needs more than its sandbox has, and a person decides.
 *
 * The process that sees the need, such as an egress connector, holds the program there and sends
 * `boundary_ask`. It has checked the hard limits and the denies first: what those refuse is never
 * asked about. The supervisor sends one `boundary_answer`, by the first of these that applies:
 *
 *   - what a person already said about this launch, or a saved answer that covers every target;
 *   - a refusal, where nobody may be asked, as in mode "full" or in CI;
 *   - a refusal that names a request in the queue, if nobody is watching. Once a person has
 * approved that request, the same ask by the same command is allowed;
 *   - the person's decision. The command's clock stands still meanwhile.
 *
 * A folder cannot be added to a sandbox that runs. So an ask for one is refused even after a yes,
 * and the command's repeat starts with it.
 *
 * The supervisor records each answer, and tells the broker of refusals for the call's result. So
 * the asker keeps nothing, and asks again each time; that is why a revoked answer ends at once.
 */
#pragma once

#include "protocol/base/text.h"

typedef enum BoundaryKind {
    BOUNDARY_HOST,    /* a target is HOST:PORT */
    BOUNDARY_PATH,    /* a real path, to be written: a protected file, or with may_save a folder */
    BOUNDARY_PUSH,    /* a remote; the details are its refs */
    BOUNDARY_OUTSIDE, /* a command; only a ticket asks this */
    BOUNDARY_PROGRAM, /* a program and its arguments, which an ask rule matches */
    BOUNDARY_KINDS,
} BoundaryKind;

/* As results, records and saved answers spell it. */
const char *boundary_kind_name(BoundaryKind kind);
/* The key of its targets in a saved answer: see saved_answer.h. NULL if none can be saved. */
const char *boundary_saved_as(BoundaryKind kind);
/* The rule of such an answer. `server` is "" for commands. */
char *boundary_saved_rule(BoundaryKind kind, List targets, const char *server);

/* Adds " a, b and c", fit for a terminal. */
void boundary_put_targets(Buf *out, List targets);
/* As "connect to example.org:443". */
char *boundary_question(BoundaryKind kind, List targets);
/* A sentence. `reason` is an ask's. */
void boundary_put_refusal(Buf *out, BoundaryKind kind, List targets, const char *reason);
