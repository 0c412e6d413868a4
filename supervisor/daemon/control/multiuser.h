/*
 * The system service: who may ask for what, and how much.
 *
 * A service user is any user of the service but root. All that is done for a service user is done
 * with the user and groups that the kernel noted when they connected. Other supervisors have no
 * service users.
 */
#pragma once

#include "supervisor/daemon/core/state.h"

/* Reads the config's "service" and "serviceUser". After the start, accounts may not change. */
bool multiuser_read(const Supervisor *supervisor, const Config *config, Multiuser *multiuser,
                    Error *error);
void multiuser_note_losses(Supervisor *supervisor);
bool config_has_service(const ConfigFile *file);

bool is_approver(const Supervisor *supervisor, const Identity *identity);

/* For a client that is on the supervisor's list. */
bool may_connect(const Client *client, Error *error);
bool may_hold_more(const Client *client);
/* A service user is refused every request that this does not list. */
bool may_request(const Client *client, MessageType request, Error *error);
bool may_add_workspace(const Supervisor *supervisor, const Identity *identity, Error *error);
/* For a process that is on the workspace's list. */
bool may_add_process(const Workspace *workspace, Error *error);
