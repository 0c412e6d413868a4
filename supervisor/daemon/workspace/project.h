/*
 * A workspace's PROJECT_FILE, and a person's trust in it.
 *
 * A resolver reads the file as each session opens. Its text counts only if it is the one that was
 * trusted for that folder (trusted.h). While it is another, or gone, the restrictions of the
 * trusted one hold (restrictions.h). The supervisor compares texts, and leaves their reading to a
 * resolver.
 */
#pragma once

#include "supervisor/daemon/core/state.h"

/* Takes the file as it has just been read; empty if there is none. A workspace that has a config
 * already gets a new one if the file has changed. */
void project_take(Workspace *workspace, Str text);
/* The workspace's settings under `file`. Of a project that is not valid there, they have only
 * the restrictions. */
ConfigSettings *project_settings(Workspace *workspace, const ConfigFile *file, Error *error);
/* A person's word on a folder. It holds at once. */
bool project_trust(Client *client, const Message_project_trust *request, Error *error);
