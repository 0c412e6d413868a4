/*
 * A workspace's PROJECT_FILE, and a person's trust in it.
 *
 * A resolver reads the file as each session opens. Its text counts only if the state folder, which
 * no sandbox sees, says that exactly this text was trusted for exactly this folder. The supervisor
 * hashes that text, and leaves the reading of it to a resolver.
 */
#pragma once

#include "supervisor/daemon/core/state.h"

/* Takes the file as it has just been read; empty if there is none. A workspace that has a config
 * already gets a new one if that changes what is trusted. */
void project_take(Workspace *workspace, Str text);
/* The workspace's settings under `file`. They leave out a project that is not valid there. */
ConfigSettings *project_settings(Workspace *workspace, const ConfigFile *file, Error *error);
/* A person's word on a folder. It holds at once. */
bool project_trust(Client *client, const Message_project_trust *request, Error *error);
