/*
 * The record that tells a collector that this machine is alive, and under which policy. It is in
 * the log like any other, so it is signed, and none can be forged or replayed at the collector.
 */
#pragma once

#include "auditd/store/audit_log.h"

/* Commits one, with a kept checkpoint that proves it at once. The next is due in `every_ms`. */
bool heartbeat_record(AuditLog *audit_log, const char *store_folder, uint64_t every_ms,
                      Error *error);
