/* A connector for each collector of audit.forward, wired to auditd. */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* Brings auditd and the connectors in line with the config. Does nothing while auditd is down. */
void forward_configure(Supervisor *supervisor);
/* Such a child stays for auditd's last words. */
bool forward_has_child(const Child *child);
/* Adds fingerprints of the collectors' credentials, to keep them out of records. */
void forward_add_fingerprints(const Supervisor *supervisor, Strings *fingerprints);
/* The connectors are to exit when auditd does. */
void forward_stop(const Supervisor *supervisor);
/* While stopping: gives up the last delivery, and leaves it to the next supervisor. */
void forward_cut_short(const Supervisor *supervisor);
