/* The control socket, and the commands that are connected to it. */
#pragma once

#include "supervisor/survey.h"

struct Client {
    TAILQ_ENTRY(Client) entry;
    Supervisor *supervisor;
    Link *link;
    uid_t uid;
    Identity identity;
    char *user;
    char *store_user;       /* whose saved state it has opened */
    int store_end;          /* a copy of its end of that link */
    char *version, *config; /* NULL before its hello */
    bool awaits_done, awaits_keys, awaits_exit, watching, has_store;
    bool only_approves; /* the link is in the console's hands */
    Session *session;
    Remote *login;
    Survey *survey;
};

bool clients_listen(Supervisor *supervisor, Error *error);
/* The workspace at `path`, if the client may use it. */
Workspace *client_workspace(const Client *client, const char *path, Error *error);
/* Answers its request. Accepts NULL for a client that has gone. */
void client_done(Client *client, bool ok, const char *text);
/* The supervisor's last act: takes the socket away, and answers those that wait for its exit. */
void clients_farewell(Supervisor *supervisor);
