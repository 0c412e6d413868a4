/* Having postern-auditd do what this program may not. */
#pragma once

#include "auditd/db/repair.h"
#include "protocol/base/base.h"

/* Runs it, and waits. `words` gets its sentence. `config_flag` and `key_file` may be NULL. */
RepairResult writer_ask(const char *request, const char *state_dir, const char *config_flag,
                        const char *key_file, Error *words);
