#include "broker/daemon/core/pending_ipc.h"

static TAILQ_HEAD(, PendingIpc) pending = TAILQ_HEAD_INITIALIZER(pending);

uint64_t pending_ipc_open(PendingIpc *ipc, Role peer, void (*answered)(void *, Message *),
                          void *context) {
    static uint64_t last_id;
    pending_ipc_close(ipc);
    *ipc = (PendingIpc){++last_id, peer, answered, context};
    TAILQ_INSERT_TAIL(&pending, ipc, entry);
    return ipc->id;
}

void pending_ipc_move(PendingIpc *to, PendingIpc *from, void (*answered)(void *, Message *),
                      void *context) {
    *to = (PendingIpc){from->id, from->peer, answered, context};
    pending_ipc_close(from);
    TAILQ_INSERT_TAIL(&pending, to, entry);
}

void pending_ipc_close(PendingIpc *ipc) {
    if (ipc->id)
        TAILQ_REMOVE(&pending, ipc, entry);
    ipc->id = 0;
}

bool pending_ipc_deliver(Role peer, uint64_t id, Message *answer) {
    TAILQ_EACH_SAFE (ipc, &pending, entry) {
        if (ipc->id == id && ipc->peer == peer) {
            ipc->answered(ipc->context, answer);
            break;
        }
    }
    return true;
}

void pending_ipc_abandon(Role peer) {
    /* An answer may close other requests, so each search starts over. */
    for (;;) {
        PendingIpc *ipc = TAILQ_FIRST(&pending);
        while (ipc && ipc->peer != peer)
            ipc = TAILQ_NEXT(ipc, entry);
        if (!ipc)
            return;
        pending_ipc_close(ipc);
        ipc->answered(ipc->context, NULL);
    }
}
