/* auditd, everyone's links to it, and the supervisor's own records. */
#pragma once

#include "supervisor/daemon/core/record.h"

/* Why no new work starts while store_full(). */
#define AUDIT_BACKLOG "too many records are waiting for the audit log; see `postern status`"

/* Makes auditd's folder, and keeps it running from now on. */
bool audit_start(Supervisor *supervisor, Error *error);
/* Sends it the log's settings, if it runs. */
void audit_configure(Supervisor *supervisor);
/* Starts it anew if its folder was moved or replaced, which it cannot see from inside. */
void audit_check_folder(Supervisor *supervisor);
/* Lets it finish and exit. Nothing is recorded after this. */
void audit_stop(Supervisor *supervisor);

/* A command's end of a new link, or -1 while auditd is down. */
int audit_link_person(Supervisor *supervisor, const char *user, bool only_revokes);
/* Gives a broker or reviewer its link. One that misses it is wired when auditd is back. */
void audit_wire(Child *child);
