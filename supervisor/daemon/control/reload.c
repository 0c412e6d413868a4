#include "supervisor/daemon/control/reload.h"

#include "protocol/base/log.h"
#include "protocol/config/config_file.h"
#include "protocol/config/policy_files.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/guardrails.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/workspace/project.h"
#include "supervisor/daemon/workspace/resolver.h"
#include "supervisor/daemon/workspace/settings.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <unistd.h>

#define RECORD_WAIT_MS 5000
#define SYNC_AGAIN_MS 250

/* A change that waits for its record to reach the disk. */
struct Reload {
    Supervisor *supervisor;
    ConfigFile *file;
    char *path;
    bool is_default;
    ReloadTrigger trigger;
    StoreWait *sync;
    Timer *sync_again, *deadline;
    bool same_config; /* the one in force, or where its link now leads */
    bool overdue;
    bool signalled; /* a SIGHUP came meanwhile */
};

static const char *const trigger_words[] = {[RELOAD_BY_SESSION] = "session",
                                            [RELOAD_BY_COMMAND] = "reload",
                                            [RELOAD_BY_SIGNAL] = "signal",
                                            [RELOAD_BY_GUARDRAILS] = "guardrails"};

static void reload_free(Reload *reload) {
    if (!reload)
        return;
    store_cancel(&reload->sync);
    timer_free(reload->sync_again);
    timer_free(reload->deadline);
    config_file_free(reload->file);
    free(reload->path);
    free(reload);
}
DEFINE_AUTO(Reload, reload_free)

static bool take_key(void *context, const Message *answer) {
    AuditSettings *audit = context;
    if (answer->type != MESSAGE_audit_resolved ||
        answer->audit_resolved.key.len != sizeof(audit->key))
        return false;
    memcpy(audit->key, answer->audit_resolved.key.data, sizeof(audit->key));
    return true;
}

/* One log has one key. */
static bool read_audit_settings(Supervisor *supervisor, const Config *config, AuditSettings *audit,
                                Error *error) {
    const Str setting = json_raw(audit_setting(config, "signingKey"));
    audit_settings_init(audit, config, (List)environ);
    return (!audit->has_key ||
            resolver_ask_audit(supervisor, MESSAGE_OF(resolve_audit, false, setting), take_key,
                               audit, error)) &&
           (!supervisor->config ||
            memcmp(audit->key, supervisor->audit.key, sizeof(audit->key)) == 0 ||
            error_set(error, "audit.signingKey changes only at a start; run `postern stop`"));
}

/* All or nothing: every workspace's config is made before any is put in place. Without `commit` it
 * only checks that it could be done. */
static bool take_config(Supervisor *supervisor, const ConfigFile *file, bool commit, Error *error) {
    AUTO(ConfigSettings) *top = settings_resolve(supervisor, file, NULL, error);
    AuditSettings audit;
    Multiuser multiuser;
    bool valid = top && guardrails_are_met(supervisor, top, error) &&
                 multiuser_read(supervisor, top, &multiuser, error) &&
                 read_audit_settings(supervisor, top, &audit, error);
    Workspace *workspace;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry) {
        workspace->next_config = valid ? project_settings(workspace, file, error) : NULL;
        valid = workspace->next_config != NULL;
    }
    valid = valid && listeners_prepare(supervisor, top, error);
    commit &= valid;
    listeners_settle(supervisor, commit);
    if (commit) {
        config_settings_free(supervisor->config);
        supervisor->config = steal(&top);
        supervisor->audit = audit;
        supervisor->multiuser = multiuser;
        audit_configure(supervisor);
    }
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry) {
        if (commit)
            workspace_reload(workspace, steal(&workspace->next_config));
        config_settings_free(steal(&workspace->next_config));
    }
    return valid;
}

/* A full disk must not keep a stricter policy out, so a failure here is only a loss. */
static void mark_files(Supervisor *supervisor) {
    const PolicyPlace place = {supervisor->config_path, supervisor->state_dir,
                               supervisor->config_optional};
    Error error;
    if (policy_files_mark(&place, supervisor->file, &error))
        return;
    error_prefix(&error, "the next start may not notice a config that has lost its settings");
    supervisor_note_loss(supervisor, error.text);
}

static void record_policy(Supervisor *supervisor, const char *action, const char *trigger,
                          const char *path, const ConfigFile *file) {
    SCOPED(Buf) fields = audit_fields(action);
    const Digest digest = config_file_digest(file);
    json_add_text(&fields, "path", path);
    json_add_text(&fields, "trigger", trigger);
    json_add_text(&fields, "policy_sha256", digest.hex);
    AUTO_FREE char *version = config_file_version(file);
    json_add_text(&fields, "policy_version", version);
    audit_record(supervisor, (Message_record){.event = "config"}, &fields);
}

/* A hook opens a session for each call, so what sessions keep finding is recorded once. */
static bool refuse(Supervisor *supervisor, const char *path, ReloadTrigger trigger, Error *error) {
    const Digest problem = digest_of(str(error->text));
    bool is_news = trigger == RELOAD_BY_COMMAND || trigger == RELOAD_BY_SIGNAL ||
                   !streq(problem.hex, supervisor->refusal.hex);
    supervisor->refusal = problem;
    if (is_news) {
        SCOPED(Buf) fields = audit_fields("refused");
        json_add_text(&fields, "path", path);
        json_add_text(&fields, "trigger", trigger_words[trigger]);
        json_add_text(&fields, "problem", error->text);
        audit_record(supervisor, (Message_record){.event = "config"}, &fields);
    }
    if (streq(path, supervisor->config_path))
        error_prefix(error, "the config was not reloaded, so the old policy stays");
    if (is_news)
        log_line("%s", error->text);
    return false;
}

/* It was checked before it was recorded, but a port or a certificate may have gone since. */
static bool put_in_force(Reload *reload, Error *error) {
    Supervisor *supervisor = reload->supervisor;
    if (supervisor->config_claimed && !reload->same_config)
        return error_set(error, "a session has begun with %s meanwhile", supervisor->config_path);
    /* Sandboxes are kept from the config by its path. */
    AUTO_FREE char *old_path = supervisor->config_path;
    supervisor->config_path = xstrdup(reload->path);
    if (!take_config(supervisor, reload->file, true, error)) {
        free(supervisor->config_path);
        supervisor->config_path = steal(&old_path);
        return false;
    }
    config_file_free(supervisor->file);
    supervisor->file = steal(&reload->file);
    supervisor->config_optional = reload->is_default;
    if (!reload->same_config)
        free(steal(&supervisor->config_name));
    mark_files(supervisor);
    guardrails_settle(supervisor);
    log_line("reloaded %s", supervisor->config_path);
    return true;
}

static void on_synced(void *context, const char *problem) {
    Reload *waiting = context;
    Supervisor *supervisor = waiting->supervisor;
    Error error;
    waiting->sync = NULL;
    if (problem) {
        timer_start(waiting->sync_again, SYNC_AGAIN_MS);
        return;
    }
    AUTO(Reload) *reload = steal(&supervisor->reload);
    bool done =
        put_in_force(reload, &error) || refuse(supervisor, reload->path, reload->trigger, &error);
    if (!done)
        guardrails_look_again(supervisor);
    clients_resume(supervisor, done ? NULL : error.text);
    if (reload->signalled)
        reload_on_signal(supervisor);
}

static void await_record(void *context) {
    Reload *reload = context;
    reload->sync = store_sync(reload->supervisor->store, on_synced, reload);
}

static void on_overdue(void *context) {
    Reload *reload = context;
    reload->overdue = true;
    log_line("%s", reload_delay(reload->supervisor));
    clients_resume(reload->supervisor, reload_delay(reload->supervisor));
}

const char *reload_delay(const Supervisor *supervisor) {
    return supervisor->reload && supervisor->reload->overdue
               ? "the old policy stays until the audit log has recorded the changed config; see "
                 "`postern status`"
               : NULL;
}

char *reload_path(const Supervisor *supervisor) {
    return supervisor->config_name ? config_path_choose(supervisor->config_name, IGNORE_ERROR)
                                   : xstrdup(supervisor->config_path);
}

/* A link's new target has no history of its own that would show a loss. */
static bool keeps_settings(const Supervisor *supervisor, const ConfigFile *file, Error *error) {
    const Source *before = config_file_source(supervisor->file, 0);
    const Source *after = config_file_source(file, 0);
    return after->root || !before->root || before->root->count == 0 ||
           error_set(error,
                     "the config now leads to %s, which is empty. To do without settings, "
                     "write {} in it",
                     after->path);
}

static void record_and_await(Reload change) {
    Reload *reload = change.supervisor->reload = NEW(Reload);
    *reload = change;
    record_policy(change.supervisor, "reload", trigger_words[change.trigger], change.path,
                  change.file);
    reload->sync_again = timer_new(await_record, reload);
    reload->deadline = timer_new(on_overdue, reload);
    timer_start(reload->deadline, RECORD_WAIT_MS);
    await_record(reload);
}

bool reload_begin(Supervisor *supervisor, const char *path, ReloadTrigger trigger, Error *error) {
    bool same_path = streq(path, supervisor->config_path);
    AUTO_FREE char *usual = config_path_named(NULL) ? NULL : config_path_choose(NULL, error);
    AUTO_FREE char *target = reload_path(supervisor);
    bool same_config = same_path || streq(path, target);
    bool is_default = same_config ? supervisor->config_optional : usual && streq(path, usual);
    const PolicyPlace place = {path, supervisor->state_dir, is_default};
    AUTO(ConfigFile) *file = policy_files_load(&place, supervisor->file, error);
    bool unchanged = file && same_path && trigger == RELOAD_BY_SESSION &&
                     config_file_same(file, supervisor->file);
    if (file && same_config && !keeps_settings(supervisor, file, error))
        return refuse(supervisor, path, trigger, error);
    if (!unchanged && (!file || !take_config(supervisor, file, false, error)))
        return refuse(supervisor, path, trigger, error);
    supervisor->refusal = (Digest){0};
    if (unchanged)
        return true;
    record_and_await((Reload){supervisor, steal(&file), xstrdup(path), is_default, trigger,
                              .same_config = same_config});
    return true;
}

static bool guardrails_are_valid(Supervisor *supervisor, const ConfigFile *file, Error *error) {
    ConfigFile alone = *file;
    alone.config = (Source){file->config.path};
    AUTO(ConfigSettings) *config = settings_resolve(supervisor, &alone, NULL, error);
    return config != NULL;
}

GuardrailsFate reload_guardrails(Supervisor *supervisor, Error *error) {
    const char *path = supervisor->config_path;
    const PolicyPlace place = {path, supervisor->state_dir, supervisor->config_optional, true};
    AUTO(ConfigFile) *file = policy_files_load(&place, supervisor->file, error);
    if (file && config_file_same(file, supervisor->file))
        return GUARDRAILS_TAKEN;
    if (!file || !guardrails_are_valid(supervisor, file, error)) {
        refuse(supervisor, path, RELOAD_BY_GUARDRAILS, error);
        return GUARDRAILS_BROKEN;
    }
    /* The config may have been changed along with them. */
    if (!take_config(supervisor, file, false, error))
        return reload_begin(supervisor, path, RELOAD_BY_GUARDRAILS, IGNORE_ERROR)
                   ? GUARDRAILS_WAITING
                   : GUARDRAILS_UNMET;
    record_and_await((Reload){supervisor, steal(&file), xstrdup(path), place.is_default,
                              RELOAD_BY_GUARDRAILS, .same_config = true});
    return GUARDRAILS_WAITING;
}

void reload_on_signal(Supervisor *supervisor) {
    AUTO_FREE char *path = reload_path(supervisor);
    if (supervisor->reload)
        supervisor->reload->signalled = true;
    else if (supervisor->phase == PHASE_SERVING)
        reload_begin(supervisor, path, RELOAD_BY_SIGNAL, IGNORE_ERROR);
}

void reload_cancel(Supervisor *supervisor) {
    reload_free(steal(&supervisor->reload));
}

bool reload_first(Supervisor *supervisor, Error *error) {
    if (!take_config(supervisor, supervisor->file, true, error))
        return false;
    mark_files(supervisor);
    return true;
}

static void on_first_synced(void *context UNUSED, const char *problem UNUSED) {
}

void reload_record_first(Supervisor *supervisor) {
    record_policy(supervisor, "load", "start", supervisor->config_path, supervisor->file);
    /* That sends it now, and not with the next batch, so it is ahead of any broker's record. */
    store_sync(supervisor->store, on_first_synced, NULL);
}
