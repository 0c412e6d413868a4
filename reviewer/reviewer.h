/* What all of the reviewer's work shares. A reload replaces `config`, `ctx` and `protections`, so
 * nothing keeps a pointer into them across a turn of the loop. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/ipc/store.h"
#include "reviewer/connectors.h"
#include "reviewer/secrets.h"

typedef struct Reviewer {
    Link *supervisor, *broker;
    Store *store;
    Connectors *connectors;
    Config *config;
    WorkspaceContext ctx;
    Protections *protections;
    Secrets *secrets;
    TAILQ_HEAD(, Judgement) judgements;
    uint64_t no_folders_at; /* the `grants_saved` at which no grant was found to name a folder */
    size_t reviews;         /* that are going on */
} Reviewer;
