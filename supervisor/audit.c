#include "supervisor/audit.h"

#include "protocol/runtime/file.h"
#include "protocol/runtime/log.h"
#include "supervisor/agent.h"
#include "supervisor/child.h"
#include "supervisor/forward.h"
#include "supervisor/survey.h"
#include "supervisor/workspace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

Buf audit_fields(const char *action) {
    Buf fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", action);
    return fields;
}

void audit_record(Supervisor *supervisor, Message_record record, Buf *fields) {
    buf_putc(fields, '}');
    record.fields = buf_str(fields);
    record.user = record.user ? record.user : supervisor->user;
    record.intent = record.intent ? record.intent : run_intent(supervisor, &record);
    if (supervisor->phase != PHASE_ENDING_AUDITD)
        store_record(supervisor->store, record);
}

static int send_link(Supervisor *supervisor, Message_store_link request) {
    int ends[2];
    if (!link_pair(ends, &(Error){0}))
        return -1;
    request.link = ends[0];
    if (!link_send_message(child_link(supervisor->auditd.child),
                           &(Message){MESSAGE_store_link, .store_link = request}))
        close_fd(&ends[1]);
    return ends[1];
}

/* The sender's end of a new link, or -1 while auditd is down. */
static int audit_link(Supervisor *supervisor, Role role, uint64_t origin, const char *user,
                      const char *workspace) {
    return send_link(supervisor, (Message_store_link){role, origin, user, workspace});
}

int audit_link_person(Supervisor *supervisor, const char *user, bool only_revokes) {
    return send_link(supervisor, (Message_store_link){ROLE_CLI, origin_new(), user, "",
                                                      .only_revokes = only_revokes});
}

void audit_wire(Child *child) {
    int fd =
        audit_link(child->supervisor, child->role, child->origin, child->user, child->workspace);
    if (fd >= 0)
        link_send(child->link, wire, .role = ROLE_AUDITD, .link = fd);
}

const char *audit_problem(const Supervisor *supervisor) {
    const Child *auditd = supervisor->auditd.child;
    return auditd && auditd->ready ? NULL : supervisor->store_problem;
}

/* One failure may be chance. Sessions that never had the store would wait for it without end. */
static bool on_unusable(Supervisor *supervisor, const char *problem) {
    if (supervisor->auditd.failures == 0)
        return true;
    free(supervisor->store_problem);
    supervisor->store_problem =
        xprintf("cannot use %s/" STATE_STORE ": %s", supervisor->state_dir, problem);
    if (!supervisor->store_has_worked)
        TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
            workspace_end(workspace, supervisor->store_problem);
    return true;
}

static bool on_message(void *context, Message *message) {
    Supervisor *supervisor = context;
    if (message->type == MESSAGE_store_unusable)
        return on_unusable(supervisor, message->store_unusable.problem);
    if (message->type != MESSAGE_peer_fault)
        return survey_take(NULL, supervisor->auditd.child, message);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child_writes_records(child) && child->origin == message->peer_fault.origin)
            break;
    if (child)
        child_kill(child, message->peer_fault.fault);
    else
        log_line("auditd reports that %s", message->peer_fault.fault);
    return true;
}

static void on_ended(void *context, Child *child) {
    Supervisor *supervisor = context;
    supervisor->store_has_worked |= child->ready;
    if (child->ready)
        free(steal(&supervisor->store_problem));
    service_restart_later(&supervisor->auditd);
}

/* The old owner may have put anything in the folder, so only its own plain files change hands. */
static bool hand_over_file(int folder, const char *name, uid_t old, Account owner, bool shared) {
    struct stat status;
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1 ||
        (status.st_uid != old && status.st_uid != 0))
        return true;
    return fchown(fd, owner.uid, owner.gid) == 0 &&
           fchmod(fd, shared && starts_with(name, STORE_LOG) ? 0640 : 0600) == 0;
}

/* Auditors may read the log, but neither the key nor the saved state. SQLite gives its side files
 * the log's mode, and the folder gives them its group. */
static bool hand_over_store(DIR *entries, const Tenancy *tenancy) {
    const int folder = dirfd(entries);
    const bool shared = tenancy->auditors != NO_GROUP;
    const Account owner = {tenancy->auditd.uid, shared ? tenancy->auditors : tenancy->auditd.gid};
    struct stat before;
    bool ok = fstat(folder, &before) == 0 &&
              (!shared || mknodat(folder, STORE_LOG, S_IFREG | 0600, 0) == 0 || errno == EEXIST);
    rewinddir(entries);
    for (const struct dirent *entry; ok && (entry = readdir(entries));)
        ok = hand_over_file(folder, entry->d_name, before.st_uid, owner, shared);
    return ok && fchown(folder, owner.uid, owner.gid) == 0 &&
           fchmod(folder, shared ? 02750 : 0700) == 0;
}

static bool prepare_folder(const char *path, const Tenancy *tenancy, Error *error) {
    if (!folder_make(path, error))
        return false;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot use the folder %s", path);
    DIR *entries = must(fdopendir(fd));
    bool ok = (geteuid() == 0 ? hand_over_store(entries, tenancy) : fchmod(fd, 0700) == 0) ||
              error_errno(error, "cannot give %s to uid %u", path, tenancy->auditd.uid);
    closedir(entries);
    return ok;
}

void audit_configure(Supervisor *supervisor) {
    const AuditSettings *audit = &supervisor->audit;
    link_send(child_link(supervisor->auditd.child), store_configure, audit->keep_ms,
              audit->most_bytes,
              {(const char *)audit->key, audit->has_key ? sizeof(audit->key) : 0});
    forward_configure(supervisor);
}

static bool start_auditd(Supervisor *supervisor, Error *error) {
    AUTO_FREE char *folder = xprintf("%s/" STATE_STORE, supervisor->state_dir);
    ChildSpec spec = {
        .role = ROLE_AUDITD, .folder = folder, .handler = {on_message, on_ended, supervisor}};
    if (!prepare_folder(folder, &supervisor->tenancy, error) ||
        !(supervisor->auditd.child = child_start(supervisor, &spec, error)))
        return false;

    audit_configure(supervisor);
    int own = audit_link(supervisor, ROLE_SUPERVISOR, supervisor->origin, supervisor->user, "");
    if (own >= 0)
        store_attach(supervisor->store, own);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child_writes_records(child) && child->link)
            audit_wire(child);
    link_send(supervisor->auditd.child->link, store_recover);
    return true;
}

static void on_restart(void *context) {
    Supervisor *supervisor = context;
    Error error;
    if (start_auditd(supervisor, &error))
        return;
    log_line("%s", error.text);
    service_restart_later(&supervisor->auditd);
}

bool audit_start(Supervisor *supervisor, Error *error) {
    supervisor->store = store_new(ROLE_SUPERVISOR);
    supervisor->origin = origin_new();
    supervisor->auditd.restart = timer_new(on_restart, supervisor);
    return start_auditd(supervisor, error);
}

void audit_stop(Supervisor *supervisor) {
    timer_stop(supervisor->auditd.restart);
    child_dismiss(&supervisor->auditd.child);
    forward_stop(supervisor);
}
