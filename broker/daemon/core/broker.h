/*
 * What the whole process shares: its links, its config, and the wake-up.
 *
 * A callback frees nothing but its own object. Whatever waits for another object (a call for a
 * server, a listing for a run) looks again after broker_wake().
 */
#pragma once

#include "broker/daemon/core/pending_ipc.h"
#include "protocol/base/clock.h"
#include "protocol/ipc/link.h"
#include "protocol/policy/policy.h"
#include "protocol/redact/mask.h"
#include "protocol/redact/redact.h"

/* How long a call waits for another of our processes. */
#define PEER_WAIT_MS 5000

typedef struct Broker {
    Link *supervisor, *reviewer;
    Store *store;
    Redactor *redactor; /* for records and logs */
    Masker *masker;     /* for agents */
    /* A reload replaces these, so keep no pointer into them across a wait. */
    Config *config;
    WorkspaceContext ctx;
    Policy *policy;
    uint64_t generation; /* counts configs and saved grants: a call that waits is decided again */
    Timer *wake;         /* behind broker_wake() */
} Broker;

extern Broker broker;

/* Whom a record is about. `caller` and `intent` may be NULL. See run_origin(). */
typedef struct RecordOrigin {
    const char *run, *caller, *intent;
} RecordOrigin;

/* Has every session, shared proxy and endpoint polled once, from the loop. */
void broker_wake(void);
/* Writes an event that is no call's own record. `call_id` may be NULL. */
void broker_record(const char *event, RecordOrigin origin, const char *call_id, const Buf *fields);
/* In place of a record that is over its message's cap. */
void broker_record_gap(const char *event, const char *run);
