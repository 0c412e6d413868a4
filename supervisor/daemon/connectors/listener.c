#include "supervisor/daemon/connectors/listener.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/daemon/control/api_keys.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/place.h"
#include "supervisor/daemon/workspace/session.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SESSIONS 4096

static void listener_detach(Listener *listener) {
    if (listener->workspace)
        link_send(workspace_link(listener->workspace), listener_close, .listener = listener->id);
    listener->workspace = NULL;
}

static void listener_free(Listener *listener) {
    listener_detach(listener);
    place_free(listener->place);
    child_dismiss(&listener->fetcher);
    tls_clear(&listener->tls);
    timer_free(listener->service.restart);
    close_fd(&listener->socket);
    listen_clear(&listener->listen);
    buf_clear(&listener->settings);
    free(listener->folder);
    free(listener);
}

static void listeners_clear(Listeners *listeners) {
    TAILQ_EACH_SAFE (listener, listeners, entry)
        listener_free(listener);
    TAILQ_INIT(listeners);
}

static void on_placed(void *context) {
    Listener *listener = context;
    AUTO(Place) *place = steal(&listener->place);
    Supervisor *supervisor = listener->supervisor;
    Error error;
    AUTO_CLOSE int socket =
        fcntl(listener->listen.tls ? listener->tls.inner : listener->socket, F_DUPFD_CLOEXEC, 0);
    if (socket < 0)
        error_errno(&error, "cannot hand the socket on");
    else
        listener->workspace = workspace_get(supervisor, &listener->identity, place, &error);
    if (!listener->workspace) {
        log_line("cannot serve %s: %s", listener->listen.address, error.text);
        service_restart_later(&listener->service);
        return;
    }
    listener->id = ++supervisor->serial;
    workspace_configure(listener->workspace);
    link_send(workspace_link(listener->workspace), listener_open, .listener = listener->id,
              .settings = buf_str(&listener->settings), .secret = listener->tls.secret,
              .names = strings_list(&listener->tls.names), .socket = steal_fd(&socket));
    api_keys_publish(supervisor);
    jwks_send(listener);
}

static void listener_attach(void *context) {
    Listener *listener = context;
    identity_of_account(&listener->identity, listener->uid, NOBODY);
    listener->place = place_find(listener->supervisor, &listener->identity, listener->folder, NULL,
                                 on_placed, listener);
}

int listener_socket(const Address *address, Error *error) {
    const int on = 1;
    AUTO_CLOSE int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Accepted sockets inherit TCP_NODELAY, so that the broker needs no setsockopt. */
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
        bind(fd, &address->any, sizeof(*address)) == 0 && listen(fd, SOMAXCONN) == 0)
        return steal_fd(&fd);
    error_errno(error, "cannot bind");
    return -1;
}

unsigned listener_port(int socket) {
    Address bound = {0};
    getsockname(socket, &bound.any, &(socklen_t){sizeof(bound)});
    return ntohs(bound.v4.sin_port);
}

/* Both a link and what it leads to. */
static void add_file(Strings *paths, const Supervisor *supervisor, const char *spelt) {
    if (!spelt || url_authority(spelt).len)
        return;
    AUTO_FREE char *full = path_with_home(spelt, supervisor->home), *real = realpath(full, NULL);
    LIST_EACH (path, LIST(full, real))
        strings_add_once(paths, path);
}

void listeners_protect(const Supervisor *supervisor, WorkspaceContext *ctx) {
    JSON_EACH (entry, config_top_key(supervisor->config, "listen")) {
        SCOPED(Listen) listen = {0};
        listen_init(&listen, entry);
        add_file(&ctx->own, supervisor, listen.key);
        add_file(&ctx->programs, supervisor, listen.cert);
        add_file(&ctx->programs, supervisor, listen.client_ca);
        add_file(&ctx->programs, supervisor, listen.jwks);
    }
}

bool listener_read(const Listener *listener, const char *path, Buf *out, Error *error) {
    AUTO_FREE char *full = path_with_home(path, listener->supervisor->home);
    return file_read(full, MIB, out, error);
}

static Listener *find_same_address(const Listeners *listeners, const Listener *like) {
    Listener *listener;
    TAILQ_FOREACH (listener, listeners, entry)
        if (memcmp(&listener->listen.bind_to.v6, &like->listen.bind_to.v6, sizeof(Address)) == 0)
            break;
    return listener;
}

static bool listener_bind(Listener *listener, Error *error) {
    const Supervisor *supervisor = listener->supervisor;
    const Listener *earlier = find_same_address(&supervisor->listeners, listener);
    if (find_same_address(&supervisor->next_listeners, listener) != listener)
        return error_set(error, "another listener has the same address");
    if (!earlier)
        return (listener->socket = listener_socket(&listener->listen.bind_to, error)) >= 0;
    listener->socket = fcntl(earlier->socket, F_DUPFD_CLOEXEC, 0);
    return listener->socket >= 0 || error_errno(error, "cannot keep the socket");
}

static bool listener_find_place(Listener *listener, Error *error) {
    const char *user = listener->listen.user;
    const struct passwd *account = user ? getpwnam(user) : NULL;
    struct stat status;
    if (user && !account)
        return error_set(error, "the user \"%s\" does not exist", user);
    listener->uid = account ? account->pw_uid : geteuid();
    if (listener->uid != geteuid() && geteuid() != 0)
        return error_set(error, "only root can serve as the user \"%s\"", user);
    AUTO_FREE char *path = path_with_home(listener->listen.workspace, listener->supervisor->home);
    if (!(listener->folder = realpath(path, NULL)) || stat(listener->folder, &status) < 0)
        return error_errno(error, "cannot use %s as a workspace", path);
    return S_ISDIR(status.st_mode) || error_set(error, "the workspace %s is no folder", path);
}

static bool listener_prepare(Listener *listener, const Json *entry, Error *error) {
    const Listen *listen = &listener->listen;
    listen_init(&listener->listen, entry);
    if (!listener_find_place(listener, error) || (listen->tls && !tls_prepare(listener, error)) ||
        (listen->jwks && !jwks_prepare(listener, error)) || !listener_bind(listener, error))
        return error_prefix(error, "cannot listen on %s", listen->address);
    const Digest names = digest_of_list(strings_list(&listener->tls.names));
    listener->terms =
        DIGEST_OF(buf_str(&listener->settings), str(listener->folder), str(listen->jwks),
                  buf_str(&listener->tls.client_ca), str(names.hex));
    return true;
}

bool listeners_prepare(Supervisor *supervisor, const Config *config, Error *error) {
    List shared = strings_list(&config->shared_listeners);
    /* One that started on demand comes and goes with its agents, so nobody could count on it. */
    JSON_EACH (entry, supervisor->on_demand ? NULL : config_top_key(config, "listen")) {
        Listener *listener = NEW(Listener);
        *listener = (Listener){.supervisor = supervisor, .socket = -1, .tls.inner = -1};
        listener->service.restart = timer_new(listener_attach, listener);
        TAILQ_INSERT_TAIL(&supervisor->next_listeners, listener, entry);
        buf_puts(&listener->settings, shared && *shared ? *shared++ : "");
        if (!listener_prepare(listener, entry, error))
            return false;
    }
    return true;
}

static char *listener_url(const Listener *listener) {
    AUTO_FREE char *host = authority_host(str(listener->listen.address));
    return xprintf("%s://%s:%u" LISTEN_PATH, listener->listen.tls ? "https" : "http", host,
                   listener_port(listener->socket));
}

void listeners_report(const Supervisor *supervisor, Link *link) {
    const Listener *listener;
    TAILQ_FOREACH (listener, &supervisor->listeners, entry) {
        AUTO_FREE char *url = listener_url(listener);
        link_send(link, status_listener, .url = url, .workspace = listener->folder);
    }
}

static void listener_start(Listener *listener) {
    AUTO_FREE char *url = listener_url(listener);
    log_line("listening on %s for %s", url, listener->folder);
    timer_start(listener->service.restart, 0);
    if (listener->listen.tls)
        tls_start(listener, NULL);
}

/* It stays as it is, in the place of `next`, but for what its files now hold. */
static void listener_keep(Listener *listener, Listener *next) {
    Supervisor *supervisor = listener->supervisor;
    TAILQ_REMOVE(&supervisor->listeners, listener, entry);
    TAILQ_INSERT_BEFORE(next, listener, entry);
    TAILQ_REMOVE(&supervisor->next_listeners, next, entry);
    if (listener->listen.tls)
        tls_start(listener, next);
    api_keys_publish(supervisor);
    jwks_send(listener);
    listener_free(next);
}

void listeners_settle(Supervisor *supervisor, bool take) {
    if (take) {
        TAILQ_EACH_SAFE (next, &supervisor->next_listeners, entry) {
            Listener *earlier = find_same_address(&supervisor->listeners, next);
            if (earlier && earlier->uid == next->uid && streq(earlier->terms.hex, next->terms.hex))
                listener_keep(earlier, next);
            else
                listener_start(next);
        }
        listeners_clear(&supervisor->listeners);
        TAILQ_CONCAT(&supervisor->listeners, &supervisor->next_listeners, entry);
    }
    listeners_clear(&supervisor->next_listeners);
}

void listeners_stop(Supervisor *supervisor) {
    listeners_clear(&supervisor->listeners);
}

bool listeners_use(const Workspace *workspace) {
    const Listener *listener;
    TAILQ_FOREACH (listener, &workspace->supervisor->listeners, entry)
        if (listener->workspace == workspace)
            return true;
    return false;
}

void listeners_lose(Workspace *workspace, Child *broker) {
    TAILQ_EACH_SAFE (listener, &workspace->supervisor->listeners, entry) {
        if (listener->workspace != workspace)
            continue;
        listener->workspace = NULL;
        listener->service.child = broker; /* its age sets the backoff */
        service_restart_later(&listener->service);
    }
}

static Listener *listener_find(const Workspace *workspace, uint64_t id) {
    Listener *listener;
    TAILQ_FOREACH (listener, &workspace->supervisor->listeners, entry)
        if (listener->workspace == workspace && listener->id == id)
            break;
    return listener;
}

static void on_session_ended(void *context, const char *problem UNUSED) {
    Workspace *workspace = context;
    workspace->caller_sessions--;
}

void listener_open_session(Workspace *workspace, const Message_session_ask *ask) {
    const char *problem = NULL;
    if (!listener_find(workspace, ask->listener) || workspace->ending)
        problem = "the listener was closed";
    else if (store_full(workspace->supervisor->store))
        problem = AUDIT_BACKLOG;
    else if (workspace->caller_sessions == MAX_SESSIONS)
        problem = SPELL(MAX_SESSIONS) " sessions are open in this workspace, which is the limit";
    if (problem) {
        link_send(workspace_link(workspace), session_refused, .id = ask->id, .problem = problem);
        return;
    }
    workspace->caller_sessions++;
    session_open(workspace, &(SessionSpec){.verb = SESSION_VERB_HTTP,
                                           .run = "",
                                           .environment = (List)environ,
                                           .umask = umask_get(),
                                           .asked = ask,
                                           .ended = on_session_ended,
                                           .context = workspace});
}

bool listener_opened(const Session *session) {
    return session->ended == on_session_ended;
}

void listener_renew_jwks(Workspace *workspace, uint64_t id) {
    Listener *listener = listener_find(workspace, id);
    if (listener)
        jwks_send(listener);
}
