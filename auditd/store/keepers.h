/*
 * Which configs keep this log, and within what limits. Any config can start a supervisor on a state
 * folder, so state.db remembers their limits, and the widest holds until its own config lowers it.
 */
#pragma once

#include "auditd/store/retention.h"
#include "protocol/ipc/message.h"

/* Notes this config's limits, and gives those that hold. What cannot be read is no limit. */
Retention keepers_settle(Database *state, const Message_store_configure *config);
