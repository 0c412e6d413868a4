/* audit.db by way of three read-only descriptors, for a process that can open no file. */
#include "auditd/console/log.h"

#include "auditd/console/console.h"
#include "auditd/db/descriptors.h"
#include "auditd/db/schema.h"
#include "protocol/ipc/places.h"

LogSource log_source;

Database *log_open(Message_console_start *start, Error *error) {
    Database *audit_log = NULL;
    log_source.restriction = xstrdup(start->restriction);
    log_source.name = xstrdup(start->source);
    log_source.is_copy = streq(start->restriction, "--from");
    descriptors_add(STORE_LOG, steal_fd(&start->log));
    descriptors_add(STORE_LOG "-wal", steal_fd(&start->wal));
    descriptors_add(STORE_LOG "-shm", steal_fd(&start->shm));
    if (database_open_to_read(&audit_log_schema, &audit_log, error) && !audit_log)
        error_set(error, STORE_LOG " holds no record. If it is a copy, its " STORE_LOG "-wal may");
    log_source.damage = (Damage){.may_salvage = true, .renumbered = log_source.is_copy};
    return audit_log;
}
