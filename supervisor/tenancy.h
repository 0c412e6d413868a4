/*
 * The system service: who may ask for what, and how much.
 *
 * A guest is any user of the service but root. All that is done for a guest is done with the user
 * and groups that the kernel noted when they connected. Other supervisors have no guests.
 */
#pragma once

#include "supervisor/supervisor.h"

/* Reads the config's "service" and "serviceUser". After the start, accounts may not change. */
bool tenancy_read(const Supervisor *supervisor, const Config *config, Tenancy *tenancy,
                  Error *error);
void tenancy_note_losses(Supervisor *supervisor);
bool config_has_service(const ConfigFile *file);

/* `identity` if it is a guest's, else NULL. */
const Identity *as_guest(const Supervisor *supervisor, const Identity *identity);
bool is_approver(const Supervisor *supervisor, const Identity *identity);
/* Whether the client may learn of this user's processes. */
bool client_sees(const Client *client, const char *user);

/* For a client that is on the supervisor's list. */
bool may_connect(const Client *client, Error *error);
bool may_hold_more(const Client *client);
/* A guest is refused every request that this does not list. */
bool may_request(const Client *client, MessageType request, Error *error);
bool may_add_workspace(const Supervisor *supervisor, const Identity *identity, Error *error);
/* For a process that is on the workspace's list. */
bool may_add_process(const Workspace *workspace, Error *error);
