/*
 * The process's one AgeClock, as state.db keeps it, and by that clock the age of the log's records.
 *
 * A record's own time is the machine's clock's word, so its age comes from milestones instead: each
 * says that the log had reached some seq by some time.
 */
#pragma once

#include "auditd/db/database.h"
#include "auditd/store/age_clock.h"

/* A store that has no clock yet takes it, and its milestones, from the log's kept checkpoints. */
bool timeline_load(Database *state, Database *audit_log, Error *error);
/* Brings the clock up to date, and tells the health state if the machine's has jumped. */
const AgeClock *timeline_clock(void);
/* Saves the clock in the open transaction, so that a kill loses little running time. */
bool timeline_save_if_due(Database *state, Error *error);
/* Commits the clock, and a milestone if the log has grown. It does nothing within `pause_ms` of
 * the last time. */
bool timeline_commit(Database *state, Database *audit_log, uint64_t pause_ms, Error *error);
/* The last record that is certainly `age_ms` old, or 0. */
bool timeline_last_aged(Database *state, Database *audit_log, uint64_t age_ms, int64_t *seq,
                        Error *error);
