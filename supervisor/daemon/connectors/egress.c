#include "supervisor/daemon/connectors/egress.h"

#include "protocol/base/log.h"
#include "protocol/config/egress.h"
#include "protocol/ipc/boundary.h"
#include "protocol/redact/redact.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/boundary.h"

#include <fcntl.h>

#define MAX_EGRESS_LISTENERS (4 + MAX_ROUTES + 2 * MAX_HOSTS)
#define MAX_REFUSALS 5
#define MAX_OPEN_CONNECTIONS 512

typedef struct EgressListener {
    char *target;
    bool shared;
    int listener;
    struct event *knock;
} EgressListener;

typedef struct OpenConnection {
    uint64_t number;
    Serving owner;
} OpenConnection;

struct Egress {
    Supervisor *supervisor;
    const WorkspaceContext *ctx; /* NULL once released */
    Launch *launch;
    char *run, *call_id, *intent;
    Strings owners;       /* in threes: an address of the proxy, a run and a call */
    ServingPage *serving; /* a server's */
    VEC(OpenConnection) open;
    char token[33];
    VEC(EgressListener) listeners;
    Service connector;
    Redactor *redactor;
    Strings logged, refusals; /* the first few reasons, and those of them that are for a result */
};

static void egress_free(Egress *egress) {
    timer_free(egress->connector.restart);
    launch_drop(egress->launch);
    redactor_free(egress->redactor);
    egress_forget_refusals(egress);
    strings_clear(&egress->owners);
    serving_page_free(egress->serving);
    vec_clear(&egress->open);
    free(egress->run);
    free(egress->intent);
    free(egress->call_id);
    free(egress);
}

/* A program can put its secrets in a host's name. */
static char *redacted(const Egress *egress, const char *text) {
    Buf clean = {0};
    redact_text(egress->redactor, &clean, str(text));
    return buf_take(&clean);
}

static Serving owner_of(const Egress *egress, const char *proxy_address) {
    const char *run = egress->run, *call_id = egress->call_id;
    Serving owner = {0};
    if (egress->serving)
        return serving_load(egress->serving);
    for (size_t i = 0; i < egress->owners.count; i += 3) {
        if (streq(egress->owners.data[i], proxy_address)) {
            run = egress->owners.data[i + 1];
            call_id = egress->owners.data[i + 2];
        }
    }
    memccpy(owner.run, run, '\0', sizeof(owner.run) - 1);
    memccpy(owner.call_id, call_id, '\0', sizeof(owner.call_id) - 1);
    return owner;
}

static void add_peer(const Egress *egress, Buf *fields, const char *host, uint64_t port,
                     const char *way) {
    const char *server = egress->launch->server;
    AUTO_FREE char *clean = redacted(egress, host);
    json_add_text(fields, "server", server[0] ? server : NULL);
    json_add_text(fields, "host", clean);
    json_add_number(fields, "port", port);
    json_add_text(fields, "way", way);
}

static void write_record(const Egress *egress, const char *event, const Serving *owner,
                         Buf *fields) {
    const Child *child = egress->connector.child;
    if (owner->ambiguous)
        json_add_bool(fields, "ambiguous", true);
    audit_record(egress->supervisor,
                 (Message_record){.event = event,
                                  .user = child->user,
                                  .workspace = child->workspace,
                                  .run = owner->run,
                                  .intent = egress->serving ? NULL : egress->intent,
                                  .call_id = owner->call_id},
                 fields);
}

static void record_end(Egress *egress, const Message_egress_ended *ended) {
    Serving owner = owner_of(egress, ended->proxy_address);
    for (size_t i = 0; i < egress->open.count; i++) {
        if (egress->open.data[i].number == ended->connection) {
            owner = egress->open.data[i].owner;
            vec_remove(&egress->open, i);
            break;
        }
    }
    SCOPED(Buf) fields = audit_fields("close");
    add_peer(egress, &fields, ended->host, ended->port, ended->way);
    json_add_number(&fields, "count", ended->count);
    json_add_number(&fields, "bytes_sent", ended->sent);
    json_add_number(&fields, "bytes_received", ended->received);
    write_record(egress, "egress.end", &owner, &fields);
}

static void record(Egress *egress, const Message_egress_decided *decided) {
    AUTO_FREE char *reason = redacted(egress, decided->reason);
    const Serving owner = owner_of(egress, decided->proxy_address);
    SCOPED(Buf) fields = audit_fields(decided->allowed ? "allow" : "deny");
    json_add_bool(&fields, "allowed", decided->allowed);
    add_peer(egress, &fields, decided->host, decided->port, decided->way);
    json_add_text(&fields, "address", decided->address[0] ? decided->address : NULL);
    json_add_text(&fields, "rule", decided->rule[0] ? decided->rule : NULL);
    json_add_text(&fields, "reason", reason[0] ? reason : NULL);
    json_add_text(&fields, "setting", decided->allowed ? NULL : egress->launch->place);
    json_add_number(&fields, "count", decided->count);
    write_record(egress, "egress", &owner, &fields);
    if (decided->connection && egress->open.count < MAX_OPEN_CONNECTIONS)
        vec_push(&egress->open, (OpenConnection){decided->connection, owner});
    if (decided->allowed || egress->logged.count == MAX_REFUSALS ||
        list_has(strings_list(&egress->logged), reason))
        return;
    strings_add(&egress->logged, reason);
    if (!decided->rule[0]) /* or the boundary has told the broker */
        strings_add(&egress->refusals, reason);
    log_line("%s", reason);
}

/* A program that ignores the proxy has no address of its own. Its connection is put down to the
 * newest command that a call waits for, or else to the newest job. */
static bool take_ask(const Egress *egress, Message_boundary_ask ask) {
    const Workspace *workspace;
    Process *process, *likely = NULL;
    size_t count = 0;
    TAILQ_FOREACH (workspace, &egress->supervisor->workspaces, entry) {
        TAILQ_FOREACH (process, &workspace->processes, entry) {
            if ((process->slot ? process->slot->egress : process->egress) != egress)
                continue;
            AUTO_FREE char *address = egress_proxy_address(process->launch_id);
            if (streq(address, ask.proxy_address))
                return boundary_take(process, egress->connector.child, &ask);
            likely = !likely || likely->is_job || !process->is_job ? process : likely;
            count++;
        }
    }
    AUTO_FREE char *doubt = xprintf("%s Another command or job of this run may be the one that "
                                    "wants it.",
                                    ask.reason);
    ask.reason = count > 1 ? doubt : ask.reason;
    return boundary_take(likely, egress->connector.child, &ask);
}

static bool on_message(void *context, Message *message) {
    Egress *egress = context;
    if (message->type == MESSAGE_boundary_ask)
        return message->boundary_ask.kind == BOUNDARY_HOST &&
               take_ask(egress, message->boundary_ask);
    if (message->type == MESSAGE_egress_decided)
        record(egress, &message->egress_decided);
    else if (message->type == MESSAGE_egress_ended)
        record_end(egress, &message->egress_ended);
    else
        return false;
    if (store_full(egress->supervisor->store))
        child_kill(egress->connector.child, AUDIT_BACKLOG);
    return true;
}

static void on_ended(void *context, Child *child) {
    Egress *egress = context;
    vec_clear(&egress->open);
    /* It exits with 0 only once it has sent all its decisions. */
    if (child->ready && (child->status != 0 || child->fault)) {
        AUTO_FREE char *fate = child_fate(child);
        audit_record_gap(child, fate);
    }
    if (egress->ctx)
        service_restart_later(&egress->connector);
    else
        egress_free(egress);
}

static void watch_egress_listeners(void *context) {
    Egress *egress = context;
    VEC_EACH (egress_listener, &egress->listeners)
        event_add(egress_listener->knock, NULL);
}

static void send_egress_listener(const Egress *egress, const EgressListener *egress_listener) {
    int copy = egress->connector.child ? fcntl(egress_listener->listener, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0)
        link_send(egress->connector.child->link, egress_listener, egress_listener->target,
                  egress_listener->shared, copy);
}

static void on_knock(evutil_socket_t listener UNUSED, short what UNUSED, void *context) {
    Egress *egress = context;
    const Launch *launch = egress->launch;
    Error error = {AUDIT_BACKLOG};
    ChildSpec spec = {.role = ROLE_CONNECTOR,
                      .ctx = egress->ctx,
                      .quiet = true,
                      .handler = {on_message, on_ended, egress}};
    if (egress->connector.child)
        return;
    if (store_full(egress->supervisor->store) ||
        !(egress->connector.child = child_start(egress->supervisor, &spec, &error))) {
        log_line("a sandbox's connections must wait: %s", error.text);
        service_restart_later(&egress->connector);
        return;
    }
    link_send(egress->connector.child->link, egress_open, .hosts = strings_list(&launch->hosts),
              .settings = strings_list(&launch->egress), .env = strings_list(&launch->proxies),
              .place = launch->place, .token = egress->token,
              .asks_for_hosts = launch->asks_for_hosts);
    VEC_EACH (egress_listener, &egress->listeners)
        send_egress_listener(egress, egress_listener);
}

static Egress *egress_make(Supervisor *supervisor, const WorkspaceContext *ctx, Launch *launch,
                           const char *run, const char *call_id) {
    const Message_record about = {.user = ctx->user, .workspace = ctx->workspace, .run = run};
    Egress *egress = NEW(Egress);
    *egress = (Egress){.supervisor = supervisor,
                       .ctx = ctx,
                       .launch = launch_keep(launch),
                       .intent = str_dup(str(run_intent(supervisor, &about))),
                       .connector.restart = timer_new(watch_egress_listeners, egress),
                       .redactor = redactor_new(NULL)};
    egress_charge(egress, run, call_id);
    redactor_add_fingerprints(egress->redactor, strings_list(&launch->fingerprints));
    return egress;
}

Egress *egress_new(const Workspace *workspace, Launch *launch, const char *run,
                   const char *call_id) {
    if (!launch->hosts.count && !launch->routes.count && !launch->asks_for_hosts)
        return NULL;
    Egress *egress = egress_make(workspace->supervisor, &workspace->ctx, launch, run, call_id);
    random_hex(egress->token, sizeof(egress->token));
    return egress;
}

void egress_renew(Egress **egress, bool keep_listeners) {
    Egress *old = *egress;
    if (!old || (keep_listeners && !old->connector.child))
        return;
    *egress = egress_make(old->supervisor, old->ctx, old->launch, old->run, old->call_id);
    strings_add_all(&(*egress)->owners, strings_list(&old->owners));
    (*egress)->serving = steal(&old->serving);
    memcpy((*egress)->token, old->token, sizeof(old->token));
    VEC_EACH (kept, &old->listeners) {
        event_del(kept->knock);
        if (keep_listeners)
            egress_take_listener(*egress, &(Message_egress_listener){kept->target, kept->shared,
                                                                     steal_fd(&kept->listener)});
    }
    egress_release(old);
}

void egress_take_caps(Egress **egress, List caps) {
    Strings *settings = *egress ? &(*egress)->launch->egress : NULL;
    SCOPED(Strings) old = {0};
    if (!settings)
        return;
    for (size_t i = 0; i < settings->count;) {
        if (!starts_with(settings->data[i], EGRESS_CAP)) {
            i++;
            continue;
        }
        AUTO_FREE char *setting = settings->data[i];
        strings_add(&old, setting + strlen(EGRESS_CAP));
        vec_remove(settings, i);
        settings->data[settings->count] = NULL;
    }
    LIST_EACH (cap, caps)
        strings_add_owned(settings, xprintf(EGRESS_CAP "%s", cap));
    if (!streq(digest_of_list(strings_list(&old)).hex, digest_of_list(caps).hex))
        egress_renew(egress, true);
}

void egress_charge(Egress *egress, const char *run, const char *call_id) {
    if (!egress)
        return;
    strings_clear(&egress->owners);
    free(egress->run);
    free(egress->call_id);
    egress->run = str_dup(str(run));
    egress->call_id = str_dup(str(call_id));
}

char *egress_proxy_address(uint64_t launch_id) {
    return xprintf("127.66.%u.%u", (unsigned)(launch_id / 250 % 250),
                   (unsigned)(launch_id % 250) + 1);
}

void egress_add_owner(Egress *egress, uint64_t launch_id, const char *run, const char *call_id) {
    if (!egress)
        return;
    strings_add_owned(&egress->owners, egress_proxy_address(launch_id));
    strings_add_all(&egress->owners, LIST(run, call_id));
}

void egress_follow(Egress *egress, int serving_page) {
    if (egress)
        egress->serving = serving_page_map(serving_page);
}

void egress_forget_refusals(Egress *egress) {
    if (!egress)
        return;
    strings_clear(&egress->logged);
    strings_clear(&egress->refusals);
}

void egress_release(Egress *egress) {
    if (!egress)
        return;
    VEC_EACH (egress_listener, &egress->listeners) {
        event_free(egress_listener->knock);
        close_fd(&egress_listener->listener);
        free(egress_listener->target);
    }
    vec_clear(&egress->listeners);
    egress->ctx = NULL;
    Child *child = egress->connector.child;
    if (!child) {
        egress_free(egress);
        return;
    }
    link_send(child->link, egress_close);
    child_expect_exit(child);
}

void egress_describe(const Egress *egress, Message_launch *request) {
    if (!egress)
        return;
    request->hosts = strings_list(&egress->launch->hosts);
    request->routes = strings_list(&egress->launch->routes);
    request->route_token = egress->token;
    request->asks_for_hosts = egress->launch->asks_for_hosts;
}

bool egress_take_listener(Egress *egress, Message_egress_listener *egress_listener) {
    if (!egress || egress->listeners.count == MAX_EGRESS_LISTENERS)
        return false;
    const int listener = steal_fd(&egress_listener->listener);
    struct event *knock = must(event_new(loop(), listener, EV_READ, on_knock, egress));
    event_add(knock, NULL);
    send_egress_listener(
        egress,
        vec_push(&egress->listeners, (EgressListener){xstrdup(egress_listener->target),
                                                      egress_listener->shared, listener, knock}));
    return true;
}

List egress_refusals(const Egress *egress) {
    return egress ? strings_list(&egress->refusals) : NULL;
}
