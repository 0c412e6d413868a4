#include "supervisor/daemon/control/multiuser.h"

#include "protocol/base/file.h"
#include "protocol/config/config_file.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/workspace/process.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_STORE_LINKS 4
#define MAX_HELD_BYTES (64 * MIB)

/* As after `unshare -r`: root is then an ordinary user by another name, and can become nobody else.
 */
static bool root_is_the_only_user(void) {
    SCOPED(Buf) map = {0};
    unsigned inside, outside, count;
    char more;
    return file_read("/proc/self/uid_map", 16 * KIB, &map, IGNORE_ERROR) &&
           sscanf(buf_text(&map), "%u %u %u %c", &inside, &outside, &count, &more) == 3 &&
           count == 1;
}

static bool choose_service_account(const Config *config, Account *service, Error *error) {
    const char *name = config->service_account;
    *service = (Account){geteuid(), getegid()};
    if (geteuid() != 0 || (!name && root_is_the_only_user()))
        return true;
    const struct passwd *account = getpwnam(name ? name : "nobody");
    if (!account && name)
        return error_set(error, "the config's service user \"%s\" does not exist", name);
    *service = account ? (Account){account->pw_uid, account->pw_gid} : (Account){NOBODY, NOBODY};
    return true;
}

/* A setting is a name or a number. Only the usual name may be missing from the machine. */
static bool read_account(const Json *setting, const char *usual, Account *account, Error *error) {
    AUTO_FREE char *name = json_cstring(setting);
    bool numeric = setting && !name;
    uid_t uid = (uid_t)json_double(setting, 0);
    const struct passwd *entry = numeric ? getpwuid(uid) : getpwnam(name ? name : usual);
    if (entry || numeric)
        *account = entry ? (Account){entry->pw_uid, entry->pw_gid} : (Account){uid, uid};
    return entry || !name || error_set(error, "service.accounts: no user is named \"%s\"", name);
}

static bool read_group(const Json *setting, const char *usual, gid_t *gid, Error *error) {
    AUTO_FREE char *name = json_cstring(setting);
    const struct group *entry = name ? getgrnam(name) : !setting && usual ? getgrnam(usual) : NULL;
    *gid = entry ? entry->gr_gid : (gid_t)json_double(setting, NO_GROUP);
    return entry || !name || error_set(error, "service: no group is named \"%s\"", name);
}

bool config_has_service(const ConfigFile *file) {
    return json_get(file->config.root, "service") != NULL;
}

static bool read_service(const Json *service, Multiuser *multiuser, Error *error) {
    const Json *accounts = json_get(service, "accounts"), *limits = json_get(service, "limits");
    multiuser->connections = (size_t)json_double(json_get(limits, "connections"), 128);
    multiuser->workspaces = (size_t)json_double(json_get(limits, "workspaces"), 32);
    multiuser->processes = (size_t)json_double(json_get(limits, "processes"), 256);
    return read_account(json_get(accounts, "broker"), "postern-broker", &multiuser->broker,
                        error) &&
           read_account(json_get(accounts, "connector"), "postern-connector", &multiuser->connector,
                        error) &&
           read_account(json_get(accounts, "auditd"), "postern-audit", &multiuser->auditd, error) &&
           read_group(json_get(service, "users"), NULL, &multiuser->users, error) &&
           read_group(json_get(service, "approvers"), "postern-approvers", &multiuser->approvers,
                      error) &&
           read_group(json_get(service, "auditors"), "postern-auditors", &multiuser->auditors,
                      error);
}

bool multiuser_read(const Supervisor *supervisor, const Config *config, Multiuser *multiuser,
                    Error *error) {
    const Multiuser *old = &supervisor->multiuser;
    Account shared;
    if (!choose_service_account(config, &shared, error))
        return false;
    *multiuser = (Multiuser){shared, shared, shared, NO_GROUP, NO_GROUP, NO_GROUP};
    if (supervisor->system && !read_service(config_top_key(config, "service"), multiuser, error))
        return false;
    if (!supervisor->config)
        return true;
    if (multiuser->broker.uid != old->broker.uid || multiuser->auditd.uid != old->auditd.uid ||
        multiuser->connector.uid != old->connector.uid)
        return error_set(error, "the service user changes only at a start; run `postern stop`");
    return multiuser->auditors == old->auditors ||
           error_set(error, "service.auditors changes only at a start; run `postern stop`");
}

void multiuser_note_losses(Supervisor *supervisor) {
    const Multiuser *multiuser = &supervisor->multiuser;
    uid_t broker = multiuser->broker.uid, connector = multiuser->connector.uid;
    uid_t auditd = multiuser->auditd.uid;
    if (!broker || !connector || !auditd)
        supervisor_note_loss(supervisor, "brokers, connectors and auditd stay at uid 0");
    if (supervisor->system && (broker == connector || broker == auditd || connector == auditd))
        supervisor_note_loss(supervisor, "roles share an account: run systemd-sysusers, or name "
                                         "one for each in service.accounts");
}

bool is_approver(const Supervisor *supervisor, const Identity *identity) {
    return !as_service_user(supervisor, identity) ||
           identity_in_group(identity, supervisor->multiuser.approvers);
}

typedef struct Load {
    size_t connections, store_links, held_bytes;
} Load;

static Load load_of(const Supervisor *supervisor, uid_t uid) {
    Load load = {0};
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry) {
        if (client->identity.uid != uid)
            continue;
        load.connections++;
        load.store_links += client->has_store;
        load.held_bytes += link_held(client->link);
    }
    return load;
}

static bool at_limit(Error *error, const char *what, size_t max) {
    return error_set(error,
                     "you have reached the system service's limit of %zu %s for one user; end "
                     "some, or ask the administrator to raise service.limits.%s",
                     max, what, what);
}

bool may_connect(const Client *client, Error *error) {
    const Supervisor *supervisor = client->supervisor;
    const Multiuser *multiuser = &supervisor->multiuser;
    if (!as_service_user(supervisor, &client->identity))
        return client->identity.uid == geteuid() || client->identity.uid == 0 ||
               error_set(error, "this supervisor serves only its own user and root");
    if (multiuser->users != NO_GROUP && !identity_in_group(&client->identity, multiuser->users) &&
        !identity_in_group(&client->identity, multiuser->auditors) &&
        !is_approver(supervisor, &client->identity))
        return error_set(error, "the system service serves only the group in service.users");
    return load_of(supervisor, client->identity.uid).connections <= multiuser->connections ||
           at_limit(error, "connections", multiuser->connections);
}

bool may_hold_more(const Client *client) {
    return !as_service_user(client->supervisor, &client->identity) ||
           load_of(client->supervisor, client->identity.uid).held_bytes <= MAX_HELD_BYTES;
}

bool may_request(const Client *client, MessageType request, Error *error) {
    const Supervisor *supervisor = client->supervisor;
    if (!as_service_user(supervisor, &client->identity))
        return true;
    const Load load = load_of(supervisor, client->identity.uid);
    if (load.held_bytes > MAX_HELD_BYTES)
        return error_set(error, "your other commands have left too many answers unread");
    switch (request) {
    case MESSAGE_attach:
    case MESSAGE_agent_start:
    case MESSAGE_login_open:
    case MESSAGE_port_connect:
    case MESSAGE_port_expose:
    case MESSAGE_job_stop:
    case MESSAGE_undo_limits_get:
    case MESSAGE_undo_report:
    case MESSAGE_tool_changed:
    case MESSAGE_status_get:
    case MESSAGE_flush_all:
    case MESSAGE_approvals_list:
    case MESSAGE_approval_decide:
    case MESSAGE_grant_revoked:
        return true;
    case MESSAGE_store_open:
        return load.store_links < MAX_STORE_LINKS ||
               error_set(error, "too many of your commands have the saved state open");
    case MESSAGE_become_approver:
    case MESSAGE_pin_accepted:
        return is_approver(supervisor, &client->identity) || error_set(error, ONLY_APPROVERS);
    default:
        return error_set(error, "only root may ask that of the system service");
    }
}

bool may_add_workspace(const Supervisor *supervisor, const Identity *identity, Error *error) {
    size_t count = 0, max = supervisor->multiuser.workspaces;
    const Workspace *workspace;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        count += workspace->identity.uid == identity->uid;
    return !as_service_user(supervisor, identity) || count < max ||
           at_limit(error, "workspaces", max);
}

bool may_add_process(const Workspace *workspace, Error *error) {
    size_t count = 0, max = workspace->supervisor->multiuser.processes;
    const Workspace *other;
    const Process *process;
    if (!workspace->service_user)
        return true;
    TAILQ_FOREACH (other, &workspace->supervisor->workspaces, entry)
        TAILQ_FOREACH (process, &other->processes, entry)
            count += other->identity.uid == workspace->identity.uid;
    return count <= max || at_limit(error, "processes", max);
}
