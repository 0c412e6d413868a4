#include "supervisor/audit.h"

#include "protocol/runtime/file.h"
#include "protocol/runtime/log.h"
#include "supervisor/child.h"

#include <fcntl.h>
#include <sys/socket.h>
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
    if (supervisor->phase != PHASE_ENDING_AUDITD)
        store_record(supervisor->store, record);
}

int audit_link(Supervisor *supervisor, Role role, uint64_t origin, const char *user,
               const char *workspace) {
    int ends[2];
    if (!link_pair(ends, &(Error){0}))
        return -1;
    if (!link_send(child_link(supervisor->auditd.child), store_link, .role = role, .origin = origin,
                   .user = user, .workspace = workspace, .link = ends[0]))
        close_fd(&ends[1]);
    return ends[1];
}

void audit_wire(Child *child) {
    int fd =
        audit_link(child->supervisor, child->role, child->origin, child->user, child->workspace);
    if (fd >= 0)
        link_send(child->link, wire, .role = ROLE_AUDITD, .link = fd);
}

static bool writes_records(const Child *child) {
    return child->role == ROLE_BROKER || child->role == ROLE_REVIEWER;
}

static bool on_message(void *context, Message *message) {
    Supervisor *supervisor = context;
    if (message->type != MESSAGE_peer_fault)
        return false;
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (writes_records(child) && child->origin == message->peer_fault.origin)
            break;
    if (child)
        child_kill(child, message->peer_fault.fault);
    else
        log_line("auditd reports that %s", message->peer_fault.fault);
    return true;
}

static void on_ended(void *context, Child *child UNUSED) {
    Supervisor *supervisor = context;
    service_restart_later(&supervisor->auditd);
}

static bool prepare_folder(const char *path, Account owner, Error *error) {
    if (!folder_make(path, error))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0700) < 0)
        return error_errno(error, "cannot use the folder %s", path);
    return geteuid() != 0 || fchown(fd, owner.uid, owner.gid) == 0 ||
           error_errno(error, "cannot give %s to the service user (uid %u)", path, owner.uid);
}

void audit_configure(Supervisor *supervisor) {
    const AuditSettings *audit = &supervisor->audit;
    link_send(child_link(supervisor->auditd.child), store_configure, audit->keep_ms,
              audit->most_bytes,
              {(const char *)audit->key, audit->has_key ? sizeof(audit->key) : 0});
}

static bool start_auditd(Supervisor *supervisor, Error *error) {
    AUTO_FREE char *folder = xprintf("%s/" STATE_STORE, supervisor->state_dir);
    ChildSpec spec = {.role = ROLE_AUDITD,
                      .account = supervisor->service,
                      .folder = folder,
                      .handler = {on_message, on_ended, supervisor}};
    if (!prepare_folder(folder, supervisor->service, error) ||
        !(supervisor->auditd.child = child_start(supervisor, &spec, error)))
        return false;

    audit_configure(supervisor);
    int own = audit_link(supervisor, ROLE_SUPERVISOR, supervisor->origin, supervisor->user, "");
    if (own >= 0)
        store_attach(supervisor->store, own);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (writes_records(child) && child->link)
            audit_wire(child);
    link_send_message(supervisor->auditd.child->link, &(Message){.type = MESSAGE_store_recover});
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
    Link *link = child_link(supervisor->auditd.child);
    timer_stop(supervisor->auditd.restart);
    if (link)
        shutdown(link_fd(link), SHUT_WR);
    child_release(&supervisor->auditd.child);
}
