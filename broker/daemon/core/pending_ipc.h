/* A request to the supervisor or the reviewer, whose answers come back under its id. */
#pragma once

#include "protocol/ipc/message.h"

typedef struct PendingIpc {
    uint64_t id; /* 0 while closed */
    Role peer;
    /* `answer` is NULL if the peer has gone, and the request is then closed. */
    void (*answered)(void *context, Message *answer);
    void *context;
    TAILQ_ENTRY(PendingIpc) entry;
} PendingIpc;

/* Returns the id to ask under. */
uint64_t pending_ipc_open(PendingIpc *ipc, Role peer, void (*answered)(void *, Message *),
                          void *context);
/* Closes `from`, and opens `to` under the same id. */
void pending_ipc_move(PendingIpc *to, PendingIpc *from, void (*answered)(void *, Message *),
                      void *context);
void pending_ipc_close(PendingIpc *ipc);

/* Always true: an answer that nobody waits for any more is no fault. */
bool pending_ipc_deliver(Role peer, uint64_t id, Message *answer);
/* The peer has gone. */
void pending_ipc_abandon(Role peer);
