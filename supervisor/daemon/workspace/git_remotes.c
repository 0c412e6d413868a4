#include "supervisor/daemon/workspace/git_remotes.h"

#include "protocol/base/log.h"
#include "protocol/ipc/boundary.h"
#include "protocol/redact/redact.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/workspace/boundary.h"
#include "supervisor/journal/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

/* Further connections wait their turn. */
#define LISTEN_AGAIN_MS 100
#define MAX_COURIERS 16

typedef struct GitSocket {
    TAILQ_ENTRY(GitSocket) entry;
    GitRemotes *remotes;
    uint64_t sandbox_id;
    char *top, *git_folder;
    Strings writable;
    int listener;
    struct event *knock;
    Timer *listen_again;
    TAILQ_HEAD(, GitConnection) connections;
    size_t count;
} GitSocket;

typedef struct GitConnection {
    TAILQ_ENTRY(GitConnection) entry;
    GitSocket *socket;
    Child *courier;
    uint64_t launch_id;
    StoreWait *record_wait;
} GitConnection;

/* What a courier needs of the session that started a program, which a job outlives. */
typedef struct GitCaller {
    uint64_t launch_id;
    Strings environment, agent_rules, fingerprints;
    mode_t umask;
} GitCaller;

struct GitRemotes {
    RunSandbox *run;
    VEC(GitCaller) callers;
    TAILQ_HEAD(, GitSocket) sockets;
};

GitRemotes *git_remotes_new(RunSandbox *run) {
    GitRemotes *remotes = NEW(GitRemotes);
    remotes->run = run;
    TAILQ_INIT(&remotes->sockets);
    return remotes;
}

static void forget_caller(GitRemotes *remotes, size_t index) {
    GitCaller *caller = &remotes->callers.data[index];
    strings_clear(&caller->environment);
    strings_clear(&caller->agent_rules);
    strings_clear(&caller->fingerprints);
    vec_remove(&remotes->callers, index);
}

static bool is_running(const RunSandbox *run, uint64_t launch_id) {
    const Process *process;
    TAILQ_FOREACH (process, &run->workspace->processes, entry)
        if (process->run == run && process->launch_id == launch_id)
            return true;
    return false;
}

void git_remotes_follow(GitRemotes *remotes, uint64_t launch_id, const Session *session,
                        List agent_rules) {
    for (size_t i = remotes->callers.count; i-- > 0;)
        if (!is_running(remotes->run, remotes->callers.data[i].launch_id))
            forget_caller(remotes, i);
    GitCaller *caller =
        vec_push(&remotes->callers, (GitCaller){launch_id, .umask = session->server_umask});
    strings_add_all(&caller->environment, strings_list(&session->environment));
    strings_add_all(&caller->agent_rules, strings_list(&session->agent_rules));
    strings_add_all(&caller->agent_rules, agent_rules);
    strings_add_all(&caller->fingerprints, strings_list(&session->all_fingerprints));
}

/* Every process of the run has one. */
static const GitCaller *caller_of(const GitRemotes *remotes, const Process *process) {
    const GitCaller *caller = remotes->callers.data;
    while (caller->launch_id != process->launch_id)
        caller++;
    return caller;
}

static void connection_free(GitConnection *connection) {
    GitSocket *socket = connection->socket;
    TAILQ_REMOVE(&socket->connections, connection, entry);
    socket->count--;
    event_add(socket->knock, NULL);
    store_cancel(&connection->record_wait);
    child_dismiss(&connection->courier);
    free(connection);
}

/* The sandbox says which launch it is, so that only chooses among the programs that run in it. */
static Process *process_of(const GitConnection *connection) {
    const RunSandbox *run = connection->socket->remotes->run;
    Process *process, *found = NULL;
    TAILQ_FOREACH (process, &run->workspace->processes, entry)
        if (process->run == run &&
            (process->slot ? process->slot->id : 0) == connection->socket->sandbox_id &&
            (!found || found->launch_id != connection->launch_id))
            found = process;
    return found;
}

static void open_courier(GitConnection *connection) {
    const GitSocket *socket = connection->socket;
    const GitRemotes *remotes = socket->remotes;
    const Workspace *workspace = remotes->run->workspace;
    const Process *process = process_of(connection);
    AUTO_FREE char *path = journal_folder(workspace->supervisor->state_dir, workspace->account.uid);
    AUTO_CLOSE int journal = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    const char *problem = !process      ? "the command that started this git has ended"
                          : journal < 0 ? "Postern cannot open the journal"
                          : workspace->identity.uid != workspace->account.uid
                              ? "root's keys are not used for a folder that another user owns"
                              : NULL;
    if (problem) {
        link_send(connection->courier->link, git_refused, problem);
        return;
    }
    const GitCaller *caller = caller_of(remotes, process);
    link_send(connection->courier->link, git_open, .top = socket->top,
              .git_folder = socket->git_folder, .home = workspace->ctx.home,
              .writable = strings_list(&socket->writable),
              .env = strings_list(&caller->environment), .umask = caller->umask,
              .offline = process->launch->offline || workspace->config->commands_sandbox.offline,
              .config = buf_str(&workspace->config->shared),
              .agent_rules = strings_list(&caller->agent_rules), .journal = steal_fd(&journal));
}

static void on_recorded(void *context, const char *problem) {
    GitConnection *connection = context;
    connection->record_wait = NULL;
    link_send(child_link(connection->courier), git_recorded, problem);
}

static void put_redacted(Buf *fields, const Redactor *redactor, const char *text) {
    SCOPED(Buf) clean = {0};
    redact_text(redactor, &clean, str(text));
    json_put_string(fields, buf_str(&clean));
}

static void record(GitConnection *connection, const Message_git_record *about) {
    const GitRemotes *remotes = connection->socket->remotes;
    const Workspace *workspace = remotes->run->workspace;
    const Process *process = process_of(connection);
    Store *store = workspace->supervisor->store;
    if (store_full(store) || !process) {
        on_recorded(connection, process ? AUDIT_BACKLOG : "its command has ended");
        return;
    }
    AUTO(Redactor) *redactor = redactor_new(NULL);
    SCOPED(Buf) fields = audit_fields(!about->push ? "fetch" : about->refs[0] ? "push" : "list");
    redactor_add_fingerprints(redactor, strings_list(&caller_of(remotes, process)->fingerprints));
    json_add_bool(&fields, "allowed", !about->refusal[0]);
    const char *texts[][2] = {
        {"remote", about->name}, {"url", about->url}, {"reason", about->refusal}};
    for (size_t i = 0; i < COUNT(texts); i++) {
        if (!texts[i][1][0])
            continue;
        json_put_key(&fields, texts[i][0]);
        put_redacted(&fields, redactor, texts[i][1]);
    }
    json_open(&fields, "refs", '[');
    LIST_EACH (line, about->refs) {
        json_put_comma(&fields);
        put_redacted(&fields, redactor, line);
    }
    buf_putc(&fields, ']');
    audit_record(workspace->supervisor,
                 (Message_record){.event = "git",
                                  .user = workspace->ctx.user,
                                  .workspace = workspace->ctx.workspace,
                                  .caller = remotes->run->caller,
                                  .run = process->run_id,
                                  .call_id = process->call_id},
                 &fields);
    connection->record_wait = store_sync(store, on_recorded, connection);
}

static bool on_courier_message(void *context, Message *message) {
    GitConnection *connection = context;
    switch (message->type) {
    case MESSAGE_git_caller:
        connection->launch_id = message->git_caller.launch;
        open_courier(connection);
        return true;
    case MESSAGE_git_record:
        if (connection->record_wait)
            return false;
        record(connection, &message->git_record);
        return true;
    case MESSAGE_boundary_ask:
        return message->boundary_ask.kind == BOUNDARY_PUSH &&
               boundary_take(process_of(connection), connection->courier, &message->boundary_ask);
    default:
        return false;
    }
}

static void on_courier_ended(void *context, Child *child UNUSED) {
    GitConnection *connection = context;
    connection->courier = NULL;
    connection_free(connection);
}

static void listen_again(void *context) {
    GitSocket *socket = context;
    if (socket->count < MAX_COURIERS)
        event_add(socket->knock, NULL);
}

static void on_knock(evutil_socket_t listener, short what UNUSED, void *context) {
    GitSocket *socket = context;
    const Workspace *workspace = socket->remotes->run->workspace;
    AUTO_CLOSE int accepted = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    /* Out of descriptors, the socket stays readable; so then it is left alone for a moment. */
    if (accepted < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        event_del(socket->knock);
        timer_start(socket->listen_again, LISTEN_AGAIN_MS);
    }
    AUTO_FREE GitConnection *connection = NEW(GitConnection);
    const ChildSpec spec = {.role = ROLE_GIT,
                            .acts_for = workspace,
                            .ctx = &workspace->ctx,
                            .quiet = true,
                            .handler = {on_courier_message, on_courier_ended, connection}};
    Error error;
    if (accepted < 0)
        return;
    if (!(connection->courier = child_start(workspace->supervisor, &spec, &error))) {
        log_line("%s", error.text);
        return;
    }
    link_send(connection->courier->link, git_connection, steal_fd(&accepted));
    GitConnection *kept = steal(&connection);
    kept->socket = socket;
    TAILQ_INSERT_TAIL(&socket->connections, kept, entry);
    if (++socket->count == MAX_COURIERS)
        event_del(socket->knock);
}

static void socket_free(GitSocket *socket) {
    TAILQ_REMOVE(&socket->remotes->sockets, socket, entry);
    TAILQ_EACH_SAFE (connection, &socket->connections, entry)
        connection_free(connection);
    event_free(socket->knock);
    timer_free(socket->listen_again);
    close_fd(&socket->listener);
    strings_clear(&socket->writable);
    free(socket->top);
    free(socket->git_folder);
    free(socket);
}

void git_remotes_close(GitRemotes *remotes, uint64_t sandbox_id) {
    TAILQ_EACH_SAFE (socket, &remotes->sockets, entry)
        if (socket->sandbox_id == sandbox_id)
            socket_free(socket);
}

void git_remotes_listen(GitRemotes *remotes, Message_git_listener *message) {
    git_remotes_close(remotes, message->sandbox_id);
    GitSocket *socket = NEW(GitSocket);
    *socket = (GitSocket){.remotes = remotes,
                          .sandbox_id = message->sandbox_id,
                          .top = xstrdup(message->top),
                          .git_folder = xstrdup(message->git_folder),
                          .listener = steal_fd(&message->listener)};
    strings_add_all(&socket->writable, message->writable);
    TAILQ_INIT(&socket->connections);
    TAILQ_INSERT_TAIL(&remotes->sockets, socket, entry);
    socket->listen_again = timer_new(listen_again, socket);
    socket->knock =
        must(event_new(loop(), socket->listener, EV_READ | EV_PERSIST, on_knock, socket));
    event_add(socket->knock, NULL);
}

void git_remotes_free(GitRemotes *remotes) {
    TAILQ_EACH_SAFE (socket, &remotes->sockets, entry)
        socket_free(socket);
    while (remotes->callers.count)
        forget_caller(remotes, remotes->callers.count - 1);
    vec_clear(&remotes->callers);
    free(remotes);
}
