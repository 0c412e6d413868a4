#include "broker/daemon/call/notifications.h"

#include "broker/daemon/call/call.h"
#include "broker/daemon/call/outbound.h"
#include "broker/daemon/upstream/watch.h"

#define MAX_SUBSCRIPTIONS 64
#define MAX_WATCHES 1024
#define MAX_LISTENED_URIS 256
#define LOG_WINDOW_MS 10000
#define LOGS_PER_WINDOW 1000
#define MAX_LOG_BYTES (64 * KIB)
#define RECORDED_LOG_BYTES (2 * KIB)
#define UPDATED "notifications/resources/updated"
#define MESSAGE "notifications/message"

static const struct {
    const char *notice, *filter;
} topics[TOPICS] = {
    [TOPIC_TOOLS] = {"notifications/tools/list_changed", "toolsListChanged"},
    [TOPIC_PROMPTS] = {"notifications/prompts/list_changed", "promptsListChanged"},
    [TOPIC_RESOURCES] = {"notifications/resources/list_changed", "resourcesListChanged"},
};

struct Watcher {
    AgentSession *session;
    Subscriber *listener;
    RunServer *run_server;
    Watch *watch;
};

static void add_subscription(const Subscriber *listener, Buf *out) {
    json_open(out, "_meta", '{');
    json_add_raw(out, MCP_META "subscriptionId", str(listener->id));
    buf_putc(out, '}');
}

static Buf *open_notice(AgentSession *session, const Subscriber *listener, const char *method) {
    Buf *out = session_output(session, listener->channel);
    rpc_open_request(out, (Str){0}, method);
    if (listener->id)
        add_subscription(listener, out);
    return out;
}

/* Differs whenever the list may differ. */
static uint64_t edition(const AgentSession *session, const Subscriber *listener, Topic topic) {
    const Run *run = session->run;
    uint64_t sum = 0;
    if (topic == TOPIC_TOOLS) {
        memcpy(&sum, listener->id ? run->view.fixed_hash.hex : run->view.hash.hex, sizeof(sum));
        return sum;
    }
    VEC_EACH (run_server, &run->servers) {
        const Upstream *upstream = run_server_upstream(run_server, &session->bindings);
        if (upstream && (topic == TOPIC_PROMPTS ? upstream->can.prompts : upstream->can.resources))
            sum +=
                1 +
                upstream->offers[topic == TOPIC_PROMPTS ? OFFER_PROMPTS : OFFER_RESOURCES].changes;
    }
    return sum;
}

static bool tell(AgentSession *session, Subscriber *listener) {
    bool told = false;
    for (Topic topic = 0; topic < TOPICS; topic++) {
        if (!listener->wants[topic] || listener->told[topic] == edition(session, listener, topic))
            continue;
        listener->told[topic] = edition(session, listener, topic);
        rpc_close(open_notice(session, listener, topics[topic].notice));
        told = true;
    }
    return told;
}

void notifications_note_listing(AgentSession *session, Topic topic) {
    Subscriber *listener = &session->notifications.legacy;
    listener->wants[topic] = true;
    listener->told[topic] = edition(session, listener, topic);
}

void notifications_note_stateless_listing(AgentSession *session) {
    session->notifications.listed = edition(session, &(Subscriber){.id = ""}, TOPIC_TOOLS);
}

/* Whether it may pass. What passes is recorded. */
static bool screen(AgentSession *session, RunServer *run_server, const char *method,
                   const Json *params, const char *call_id) {
    Notifications *notifications = &session->notifications;
    if (clock_ms() - notifications->window_ms > LOG_WINDOW_MS) {
        notifications->window_ms = clock_ms();
        notifications->in_window = 0;
    }
    if (notifications->in_window >= LOGS_PER_WINDOW || params->len > MAX_LOG_BYTES ||
        session_is_behind(session) || !view_may_show(run_server, method) ||
        !authz_allows(session, run_server, method, params, NULL))
        return false;
    notifications->in_window++;
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "server", run_server->name);
    json_add_text(&fields, "method", method);
    json_put_key(&fields, "params");
    redact_json(broker.redactor, &fields, params, (RedactLimits){0, RECORDED_LOG_BYTES});
    buf_putc(&fields, '}');
    broker_record("server.notice", run_origin(session->run), call_id, &fields);
    return true;
}

static void on_updated(void *context, const Json *params) {
    Watcher *watcher = context;
    if ((watcher->listener->id && !watcher->listener->acknowledged) ||
        !screen(watcher->session, watcher->run_server, UPDATED, params, NULL))
        return;
    Buf *out = open_notice(watcher->session, watcher->listener, UPDATED);
    json_add_members(out, params, LIST("_meta"));
    outbound_close(watcher->session, NULL, UPDATED, out);
}

static void unwatch(Subscriber *listener, size_t index) {
    Watcher *watcher = listener->watchers.data[index];
    watcher->session->notifications.watch_count--;
    watch_free(watcher->watch);
    free(watcher);
    vec_remove(&listener->watchers, index);
}

void notifications_unwatch(Subscriber *listener, const Json *uri) {
    for (size_t i = listener->watchers.count; i-- > 0;)
        if (json_string_is(uri, listener->watchers.data[i]->watch->uri))
            unwatch(listener, i);
}

Step notifications_watch(Call *call) {
    AgentSession *session = call->session;
    Subscriber *listener = call->listener ? call->listener : &session->notifications.legacy;
    AUTO_FREE char *uri = json_cstring(json_get(call->arguments, "uri"));
    if (!call->upstream->can.subscribe)
        return call_fail(call, STATUS_FAILED, "The server %s offers no subscriptions.",
                         call->run_server->name);
    if (session->notifications.watch_count == MAX_WATCHES)
        return call_fail(call, STATUS_FAILED, "A session can watch at most %d resources.",
                         MAX_WATCHES);
    Watcher *watcher = NEW(Watcher);
    *watcher = (Watcher){session, listener, call->run_server,
                         watch_new(call->upstream, uri, on_updated, watcher)};
    notifications_unwatch(listener, json_get(call->arguments, "uri"));
    vec_push(&listener->watchers, watcher);
    session->notifications.watch_count++;
    call->sent = true;
    return call_finish_text(call, STATUS_OK, str("{}"));
}

/* After a reload, a watch moves to its server's new process, or ends. */
static void follow_bindings(AgentSession *session, Subscriber *listener) {
    for (size_t i = listener->watchers.count; i-- > 0;) {
        Watcher *watcher = listener->watchers.data[i];
        Upstream *upstream = run_server_upstream(watcher->run_server, &session->bindings);
        Watch *before = watcher->watch;
        if (!upstream) {
            unwatch(listener, i);
        } else if (upstream != before->upstream) {
            watcher->watch = watch_new(upstream, before->uri, on_updated, watcher);
            watch_free(before);
            upstream_start(upstream);
        }
    }
}

/* The acknowledgement names the resources that were granted, so it waits for their decisions. */
static void acknowledge(AgentSession *session, Subscriber *listener) {
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (call->listener == listener)
            return;
    SCOPED(Strings) uris = {0};
    Buf *out = open_notice(session, listener, "notifications/subscriptions/acknowledged");
    json_open(out, "notifications", '{');
    for (Topic topic = 0; topic < TOPICS; topic++)
        json_add_raw(out, topics[topic].filter, str(listener->wants[topic] ? "true" : NULL));
    VEC_EACH (watcher, &listener->watchers)
        strings_add(&uris, (*watcher)->watch->uri);
    if (uris.count)
        json_add_list(out, "resourceSubscriptions", strings_list(&uris));
    buf_putc(out, '}');
    rpc_close(out);
    listener->acknowledged = true;
}

bool notifications_tell(AgentSession *session) {
    VEC_EACH (each, &session->notifications.listeners) {
        follow_bindings(session, *each);
        if (!(*each)->acknowledged)
            acknowledge(session, *each);
        if ((*each)->acknowledged)
            tell(session, *each);
    }
    follow_bindings(session, &session->notifications.legacy);
    return tell(session, &session->notifications.legacy);
}

static void request_watch(AgentSession *session, Subscriber *listener, const Rpc *listen,
                          const Json *uri) {
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *text = xprintf("{\"method\":\"resources/subscribe\",\"params\":{\"uri\":%.*s}}",
                                   STR_FORMAT(json_raw(uri)));
    Error error;
    const Json *root = json_parse(&doc, str(text), &error);
    Rpc rpc = {
        .id = listen->id, .method = json_get(root, "method"), .params = json_get(root, "params")};
    Call *call = call_new(session, listener->channel, &rpc, true);
    call->listener = listener;
    call->unanswered = true;
    call_advance(call);
}

void notifications_listen(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    const Json *wanted = json_get(rpc->params, "notifications");
    const Json *uris = json_get(wanted, "resourceSubscriptions");
    const char *wrong = !json_is(wanted, JSON_OBJECT) ? "no notifications named"
                        : session->notifications.listeners.count == MAX_SUBSCRIPTIONS
                            ? "a session may have " SPELL(MAX_SUBSCRIPTIONS) " subscriptions"
                        : uris && uris->count > MAX_LISTENED_URIS
                            ? "a subscription may name " SPELL(MAX_LISTENED_URIS) " resources"
                            : NULL;
    if (wrong) {
        session_refuse_params(session, channel, rpc, wrong);
        return;
    }
    Subscriber *listener = NEW(Subscriber);
    *listener = (Subscriber){.id = str_dup(json_raw(rpc->id)), .channel = channel};
    for (Topic topic = 0; topic < TOPICS; topic++) {
        listener->wants[topic] = json_is_true(json_get(wanted, topics[topic].filter));
        listener->told[topic] = edition(session, listener, topic);
    }
    if (session->notifications.listed)
        listener->told[TOPIC_TOOLS] = session->notifications.listed;
    vec_push(&session->notifications.listeners, listener);
    JSON_EACH (uri, uris)
        if (json_is(uri, JSON_STRING))
            request_watch(session, listener, rpc, uri);
    notifications_tell(session);
}

static void clear_listener(Subscriber *listener) {
    while (listener->watchers.count)
        unwatch(listener, listener->watchers.count - 1);
    vec_clear(&listener->watchers);
    free(listener->id);
}

static void remove_listener(AgentSession *session, size_t index) {
    Subscriber *listener = session->notifications.listeners.data[index];
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (call->listener == listener)
            call_cancel(call, "its subscription has ended");
    clear_listener(listener);
    free(listener);
    vec_remove(&session->notifications.listeners, index);
}

void notifications_cancel(AgentSession *session, ReplyChannel channel, const Json *id) {
    for (size_t i = session->notifications.listeners.count; i-- > 0;) {
        const Subscriber *listener = session->notifications.listeners.data[i];
        if (id ? str_equal(str(listener->id), json_raw(id)) : listener->channel == channel)
            remove_listener(session, i);
    }
}

void notifications_end(AgentSession *session) {
    while (session->notifications.listeners.count) {
        const Subscriber *listener = session->notifications.listeners.data[0];
        Buf *out = session_output(session, listener->channel);
        rpc_open_result(out, str(listener->id));
        json_add_text(out, "resultType", "complete");
        add_subscription(listener, out);
        rpc_close(out);
        remove_listener(session, 0);
    }
    vec_clear(&session->notifications.listeners);
    clear_listener(&session->notifications.legacy);
}

int notifications_log_level(const Json *name) {
    static const char *const levels[] = {"debug", "info",     "notice", "warning",
                                         "error", "critical", "alert",  "emergency"};
    for (size_t i = 0; i < COUNT(levels); i++)
        if (json_string_is(name, levels[i]))
            return (int)i;
    return -1;
}

static void pass_notice(AgentSession *session, RunServer *run_server, Call *call, const Rpc *rpc) {
    bool is_log = rpc_is(rpc, MESSAGE);
    const char *method = is_log ? MESSAGE : "notifications/elicitation/complete";
    int min = call && call->stateless
                  ? notifications_log_level(json_get(call->meta, MCP_META "logLevel"))
              : session->capabilities ? session->notifications.min_level
                                      : -1;
    bool wanted = is_log
                      ? min >= 0 && notifications_log_level(json_get(rpc->params, "level")) >= min
                      : json_get(json_get(session->capabilities, "elicitation"), "url") != NULL;
    if (!wanted ||
        !screen(session, run_server, method, rpc->params, call ? call->call_id.text : NULL))
        return;
    Buf *out = session_output(session, call ? call->channel : MAIN_CHANNEL);
    rpc_open_request(out, (Str){0}, method);
    json_add_members(out, rpc->params, LIST("_meta", "logger"));
    if (is_log) {
        AUTO_FREE char *own = json_cstring(json_get(rpc->params, "logger"));
        AUTO_FREE char *logger =
            xprintf("%s%s%s", run_server->name, own ? "/" : "", own ? own : "");
        json_add_text(out, "logger", logger);
    }
    outbound_close(session, call, method, out);
}

void notifications_on_call_notice(void *context, const Rpc *rpc) {
    Call *call = context;
    if (!relay_is_parked(call) && !(call->stateless && call->task))
        pass_notice(call->session, call->run_server, call, rpc);
}

void notifications_take_stray_notice(Upstream *upstream, const Rpc *rpc) {
    AgentSession *session, *only = NULL;
    RunServer *run_server = NULL;
    TAILQ_FOREACH (session, &sessions, entry) {
        VEC_EACH (each, &session->run->servers) {
            if (run_server_upstream(each, &session->bindings) != upstream)
                continue;
            if (only && only->run != session->run)
                return;
            only = session;
            run_server = each;
        }
    }
    if (only)
        pass_notice(only, run_server, NULL, rpc);
}
