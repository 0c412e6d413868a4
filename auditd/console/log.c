/* audit.db by way of three read-only descriptors, for a process that can open no file. */
#include "auditd/console/console.h"
#include "auditd/db/descriptors.h"
#include "auditd/db/schema.h"
#include "protocol/ipc/places.h"

Database *log_open(Message_console_start *start, Error *error) {
    Database *audit_log = NULL;
    descriptors_add(STORE_LOG, steal_fd(&start->log));
    descriptors_add(STORE_LOG "-wal", steal_fd(&start->wal));
    descriptors_add(STORE_LOG "-shm", steal_fd(&start->shm));
    if (database_open_to_read(&audit_log_schema, &audit_log, error) && !audit_log)
        error_set(error, "nothing has been recorded yet");
    return audit_log;
}
