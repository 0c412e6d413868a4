/* How the writer gets at the store when a person's command started it, and no supervisor. */
#pragma once

#include "protocol/config/audit.h"

#include <sys/stat.h>

/* The config's signing key, if it has one that can be read. `config_flag` may be NULL. */
void offline_find_key(AuditSettings *audit, const char *config_flag);
/* Confines this process to the store's folder, whose status is `owner`, as the daemon is. */
bool offline_confine(const char *folder, const struct stat *owner, Error *error);
