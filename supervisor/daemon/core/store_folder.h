/* auditd's folder, and who may read what in it. */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* Makes it and, under root, gives it to auditd's account and the auditors' group. */
bool store_folder_prepare(const char *path, const Multiuser *multiuser, Error *error);
/* 0 if it is missing. */
ino_t store_folder_inode(const char *state_dir);
/* Notes, outside the store, that this state folder has had a log. */
void store_folder_remember(const char *state_dir);
/* Whether it has had one, and has none now. */
bool store_folder_lost_log(const char *state_dir);
