/* A reviewer's connectors: one for each distinct review endpoint and key that its sessions have. */
#pragma once

#include "supervisor/daemon/workspace/session.h"

/* Starts and wires the one for this session, unless it runs. Gives the reviewer's name for it. */
bool review_connector_get(const Session *session, Digest *name, Error *error);
/* Their reviewer has gone, or is about to. */
void review_connectors_release(Workspace *workspace);
