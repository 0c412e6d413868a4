#include "supervisor/daemon/connectors/remote.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/binder.h"
#include "supervisor/daemon/workspace/session.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_LOGIN_BYTES (128 * KIB)

struct Remote {
    TAILQ_ENTRY(Remote) entry;
    Child *child;
    char *server, *file;
    bool wants, holds; /* its saved login */
    Error problem;
    SessionEnded *ended;
    void *context;
};

static Buf read_login(const Remote *remote) {
    Buf login = {0};
    if (!file_read(remote->file, MAX_LOGIN_BYTES, &login, IGNORE_ERROR))
        buf_clear(&login);
    return login;
}

static bool save_login(const Remote *remote, Str login, Error *error) {
    AUTO_FREE char *folder = xprintf("%s/" STATE_LOGINS, remote->child->supervisor->state_dir);
    AUTO_FREE char *fresh = xprintf("%s.new", remote->file);
    if (!folder_make(folder, error))
        return false;
    AUTO_CLOSE int fd = open(fresh, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && !fd_write_all(fd, login, error))
        return false;
    if (fd < 0 || fsync(fd) < 0 || rename(fresh, remote->file) < 0)
        return error_errno(error, "cannot write %s", remote->file);
    /* The issuer may have revoked the refresh token that the old file holds. */
    return folder_sync(folder, error);
}

static void lend_login(const Supervisor *supervisor, const char *file) {
    Remote *remote, *next = NULL;
    TAILQ_FOREACH (remote, &supervisor->remotes, entry) {
        if (!streq(remote->file, file))
            continue;
        if (remote->holds)
            return;
        if (remote->wants && !next)
            next = remote;
    }
    if (!next)
        return;
    SCOPED(Buf) login = read_login(next);
    next->wants = false;
    next->holds = true;
    link_send(next->child->link, login_lent, .login = buf_str(&login));
}

static bool on_message(void *context, Message *message) {
    Remote *remote = context;
    if (message->type == MESSAGE_login_take && !remote->wants && !remote->holds) {
        remote->wants = true;
    } else if (message->type == MESSAGE_login_give && remote->holds) {
        remote->holds = false;
        Str login = message->login_give.login;
        if (login.len && !save_login(remote, login, &remote->problem))
            log_line("%s: its login is not saved: %s", remote->server, remote->problem.text);
    } else if (message->type == MESSAGE_process_ended) {
        error_set(&remote->problem, "%s", message->process_ended.problem);
    } else {
        return false;
    }
    lend_login(remote->child->supervisor, remote->file);
    return true;
}

static void on_ended(void *context, Child *child) {
    Remote *remote = context;
    AUTO_FREE char *fate = child->status || child->fault ? child_fate(child) : NULL;
    TAILQ_REMOVE(&child->supervisor->remotes, remote, entry);
    lend_login(child->supervisor, remote->file);
    if (remote->ended)
        remote->ended(remote->context, fate ? fate : remote->problem.text);
    free(remote->server);
    free(remote->file);
    free(remote);
}

/* A login is one user's, for one address and client, in every workspace. */
static Remote *remote_new(const Workspace *workspace, const Launch *launch, Error *error) {
    Supervisor *supervisor = workspace->supervisor;
    List settings = strings_list(&launch->remote);
    Remote *remote = NEW(Remote);
    ChildSpec spec = {
        .role = ROLE_CONNECTOR, .ctx = &workspace->ctx, .handler = {on_message, on_ended, remote}};
    remote->child = child_start(supervisor, &spec, error);
    if (!remote->child) {
        free(remote);
        return NULL;
    }
    Digest name =
        DIGEST_OF(str(launch->server), str(list_value(settings, "url")),
                  str(list_value(settings, "oauth")), str(list_value(settings, "clientId")));
    remote->server = xstrdup(launch->server);
    remote->file = xprintf("%s/" STATE_LOGINS "/%u-%.32s", supervisor->state_dir,
                           workspace->identity.uid, name.hex);
    TAILQ_INSERT_TAIL(&supervisor->remotes, remote, entry);
    return remote;
}

static uint64_t connect_ms(const Workspace *workspace, const Launch *launch) {
    const ServerConfig *server = config_server(workspace->config, launch->server);
    return server ? server->timeouts.connect : workspace->config->timeouts.connect;
}

Remote *remote_start(const Workspace *workspace, const Launch *launch, int in, int out,
                     SessionEnded *ended, void *context, Error *error) {
    Remote *remote = remote_new(workspace, launch, error);
    if (!remote) {
        close_fd(&in);
        close_fd(&out);
        return NULL;
    }
    SCOPED(Buf) login = read_login(remote);
    remote->ended = ended;
    remote->context = context;
    if (!link_send(remote->child->link, remote_open, .server = launch->server,
                   .settings = strings_list(&launch->remote), .env = strings_list(&launch->env),
                   .login = buf_str(&login), .connect_ms = connect_ms(workspace, launch),
                   .message_bytes = workspace->config->limits.message_bytes, .in = in, .out = out))
        child_kill(remote->child, "it could not be told where to connect");
    return remote;
}

void remote_release(Remote *remote) {
    if (!remote)
        return;
    remote->ended = NULL;
    child_expect_exit(remote->child);
}

static void on_login_ended(void *context, const char *problem) {
    Client *client = context;
    client->login = NULL;
    client->session = NULL;
    client_done(client, !problem[0], problem);
}

static bool start_login(Client *client, const Workspace *workspace, const Launch *launch,
                        Error *error) {
    List settings = strings_list(&launch->remote);
    int ends[2];
    if (launch->problem)
        return error_set(error, "the server %s is off: %s", launch->server, launch->problem);
    if (!list_value(settings, "oauth"))
        return error_set(error, "the server %s takes no login: %s", launch->server,
                         launch->remote.count
                             ? "it has an Authorization header, or \"oauth\": false"
                             : "it has no \"url\"");
    if (!link_pair(ends, error))
        return false;
    AUTO_CLOSE int connector_end = ends[0];
    AUTO_CLOSE int client_end = ends[1];
    Remote *remote = client->login = remote_new(workspace, launch, error);
    if (!remote)
        return false;
    SCOPED(Buf) login = read_login(remote);
    remote->ended = on_login_ended;
    remote->context = client;
    link_send(remote->child->link, remote_login, .server = launch->server, .settings = settings,
              .env = strings_list(&launch->env), .login = buf_str(&login),
              .connect_ms = connect_ms(workspace, launch), .link = steal_fd(&connector_end));
    link_send(client->link, login_opened, .redirect = list_value(settings, "redirectUri"),
              .link = steal_fd(&client_end));
    return true;
}

static void on_login_bound(void *context, const Binder *binder) {
    Client *client = context;
    Error error;
    bool started = binder->launches.count
                       ? start_login(client, binder->workspace, binder->launches.data[0], &error)
                       : error_set(&error, "no server named \"%s\" is enabled in %s",
                                   binder->query.only, client->supervisor->config_path);
    session_close(steal(&client->session));
    if (!started)
        client_done(client, false, error.text);
}

bool remote_login(Client *client, const Message_login_open *request, Error *error) {
    Supervisor *supervisor = client->supervisor;
    Workspace *workspace = workspace_get(supervisor, &client->identity, client->place, error);
    if (workspace)
        client->session = session_open(
            workspace,
            &(SessionSpec){.run = "",
                           .environment = supervisor->on_demand ? request->env : (List)environ,
                           .only = request->server,
                           .bound = on_login_bound,
                           .ended = on_login_ended,
                           .context = client});
    return workspace;
}

void remote_logins_stop(const Supervisor *supervisor) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->login)
            child_kill(client->login->child, "the supervisor was stopped");
}
