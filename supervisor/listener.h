/* The config's "listen". The supervisor binds each socket and keeps it, so that callers queue up
 * while a broker restarts. It never accepts or reads. */
#pragma once

#include "protocol/config/listen.h"
#include "supervisor/workspace.h"

struct Listener {
    TAILQ_ENTRY(Listener) entry;
    Supervisor *supervisor;
    Listen listen;
    Buf settings; /* for the broker */
    char *folder; /* the workspace's real path */
    uid_t uid;
    int socket;

    uint64_t id;          /* new each time that a broker is given it */
    Workspace *workspace; /* NULL while it is down */
    Service service;
};

/* The first half of a load: checks and binds all that `config` asks for, and changes nothing. */
bool listeners_prepare(Supervisor *supervisor, const Config *config, Error *error);
/* The second half. Listeners whose settings are the same as before keep their callers. */
void listeners_settle(Supervisor *supervisor, bool take);
void listeners_stop(Supervisor *supervisor);

bool listeners_use(const Workspace *workspace);
/* Its broker has gone. */
void listeners_lose(Workspace *workspace, Child *broker);
/* False for a fault. */
bool listener_take(Workspace *workspace, const Message *message);
