/*
 * How a policy takes effect. Brokers, reviewers, workspaces and listeners are only ever configured
 * from `supervisor->file`, also when they restart, and nothing but this file replaces that.
 *
 * A change is read whole, checked against every workspace and listener, and recorded. Only once
 * that record is on disk is it put in force, for all agents at once. One change waits at a time.
 * Requests that depend on it are held meanwhile: see clients_resume().
 */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

typedef enum ReloadTrigger {
    RELOAD_BY_SESSION, /* the only one that leaves unchanged files at that */
    RELOAD_BY_COMMAND,
    RELOAD_BY_SIGNAL,
    RELOAD_BY_GUARDRAILS,
} ReloadTrigger;

typedef enum GuardrailsFate {
    GUARDRAILS_TAKEN,   /* they are those in force */
    GUARDRAILS_WAITING, /* for their record, as `supervisor->reload` */
    GUARDRAILS_BROKEN,  /* the old ones stay */
    GUARDRAILS_UNMET,   /* they are valid, and this supervisor or its config is not, under them */
} GuardrailsFate;

/* At the start: puts `supervisor->file` in force. Call reload_record_first() once there is a log.
 */
bool reload_first(Supervisor *supervisor, Error *error);
void reload_record_first(Supervisor *supervisor);

/* Only while `supervisor->reload` is NULL, which it stays if nothing has changed. On an error the
 * old policy stays. Before any session, `path` may be another one than before. */
bool reload_begin(Supervisor *supervisor, const char *path, ReloadTrigger trigger, Error *error);
/* The same for the guardrails alone, so that a mistake in the config cannot keep them out. */
GuardrailsFate reload_guardrails(Supervisor *supervisor, Error *error);
/* The real path that the config's name leads to now. */
char *reload_path(const Supervisor *supervisor);
/* For SIGHUP, at any time. */
void reload_on_signal(Supervisor *supervisor);
/* Why nobody should wait for the change that is under way, or NULL. */
const char *reload_delay(const Supervisor *supervisor);
/* At a stop: drops the change that is under way. */
void reload_cancel(Supervisor *supervisor);
