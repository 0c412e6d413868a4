/* A remote server's connector, and the logins that are saved for it, unread. */
#pragma once

#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/workspace/session.h"

/* Owns both descriptors. `ended` is called once, unless the Remote was released before. */
Remote *remote_start(const Workspace *workspace, const Launch *launch, int in, int out,
                     SessionEnded *ended, void *context, Error *error);
/* It has a moment left to end its session and save a new token. Accepts NULL. */
void remote_release(Remote *remote);

/* Starts a connector for `postern login`. The client's `done` comes when it has ended. */
bool remote_login(Client *client, const Message_login_open *request, Error *error);
void remote_logins_stop(const Supervisor *supervisor);
