/* The writer's side of db/repair.h. */
#pragma once

#include "auditd/db/repair.h"

/* `config_flag` and `key_file` may be NULL. */
RepairResult repair_main(const char *request, const char *state_dir, const char *config_flag,
                         const char *key_file);
