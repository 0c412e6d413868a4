/* The config's "listen". The supervisor binds each socket and keeps it, so that callers queue up
 * while a broker restarts. It never accepts or reads. */
#pragma once

#include "protocol/config/listen.h"
#include "supervisor/daemon/workspace/workspace.h"

typedef struct Tls {
    Buf cert, key, client_ca;
    Strings names;   /* that the certificate is for */
    int inner;       /* the broker's socket, on loopback */
    char secret[33]; /* by which the broker knows the connector there */
    Service connector;
} Tls;

struct Listener {
    TAILQ_ENTRY(Listener) entry;
    Supervisor *supervisor;
    Listen listen;
    Buf settings; /* for its children */
    char *folder; /* the workspace's real path */
    uid_t uid;
    Identity identity; /* that user, with the groups that the account database lists */
    Place *place;      /* while it is being opened */
    int socket;
    Digest terms; /* a reload that changes any of these ends its sessions */

    uint64_t id;          /* new each time that a broker is given it */
    Workspace *workspace; /* NULL while it is down */
    Service service;
    Tls tls;
    Child *fetcher; /* of the JWKS */
};

/* The first half of a load: checks and binds all that `config` asks for, and changes nothing. */
bool listeners_prepare(Supervisor *supervisor, const Config *config, Error *error);
/* The second half. */
void listeners_settle(Supervisor *supervisor, bool take);
void listeners_stop(Supervisor *supervisor);
/* Whoever reads a TLS key can pose as the listener, and whoever writes a CA or a JWKS as anyone. */
void listeners_protect(const Supervisor *supervisor, WorkspaceContext *ctx);
/* For `postern status`. */
void listeners_report(const Supervisor *supervisor, Link *link);

bool listeners_use(const Workspace *workspace);
/* Its broker has gone. */
void listeners_lose(Workspace *workspace, Child *broker);
void listener_open_session(Workspace *workspace, const Message_session_ask *ask);
bool listener_opened(const Session *session);
void listener_renew_jwks(Workspace *workspace, uint64_t id);

/* ---- For listener_tls.c and listener_jwks.c ---- */

int listener_socket(const Address *address, Error *error);
unsigned listener_port(int socket);
/* A file that the listener's entry names. */
bool listener_read(const Listener *listener, const char *path, Buf *out, Error *error);

/* Reads and checks the files. */
bool tls_prepare(Listener *listener, Error *error);
/* Starts the connector, or gives it the files of `renewed`. */
void tls_start(Listener *listener, Listener *renewed);
void tls_clear(Tls *tls);

/* Checks that a file can be read. */
bool jwks_prepare(const Listener *listener, Error *error);
/* Has the issuer's keys sent to the broker, now or once a connector has fetched them. */
void jwks_send(Listener *listener);
