#include "broker/upstream/watch.h"

#include "broker/upstream/pool.h"
#include "broker/upstream/request.h"

static void tell_older_server(Watch *watch, const char *method) {
    SCOPED(Buf) params = {0};
    json_add_text(&params, "uri", watch->uri);
    request_post(watch->upstream, method, buf_str(&params));
}

static void on_listen_ended(void *watch, const Reply *reply UNUSED) {
    ((Watch *)watch)->listen = NULL;
}

static void subscribe(Watch *watch) {
    if (!watch->upstream->modern) {
        tell_older_server(watch, "resources/subscribe");
        return;
    }
    SCOPED(Buf) params = {0};
    json_open(&params, "notifications", '{');
    json_add_list(&params, "resourceSubscriptions", LIST(watch->uri));
    buf_putc(&params, '}');
    watch->listen = request_send(watch->upstream, "subscriptions/listen", buf_str(&params),
                                 (Str){0}, (RequestHandler){on_listen_ended, NULL, watch});
}

Watch *watch_new(Upstream *upstream, const char *uri, void (*updated)(void *, const Json *),
                 void *context) {
    Watch *watch = NEW(Watch);
    *watch = (Watch){.upstream = pool_hold(upstream),
                     .uri = xstrdup(uri),
                     .updated = updated,
                     .context = context};
    TAILQ_INSERT_TAIL(&upstream->watches, watch, entry);
    if (upstream->state == UPSTREAM_READY)
        subscribe(watch);
    return watch;
}

void watch_free(Watch *watch) {
    Upstream *upstream = watch->upstream;
    bool shared = false;
    TAILQ_REMOVE(&upstream->watches, watch, entry);
    TAILQ_EACH_SAFE (other, &upstream->watches, entry)
        shared |= streq(other->uri, watch->uri);
    request_cancel(&watch->listen, "no longer needed", NULL, NULL);
    if (upstream->state == UPSTREAM_READY && !upstream->modern && !shared)
        tell_older_server(watch, "resources/unsubscribe");
    pool_release(upstream);
    free(watch->uri);
    free(watch);
}

void watches_renew(Upstream *upstream) {
    TAILQ_EACH_SAFE (watch, &upstream->watches, entry)
        subscribe(watch);
}

void watches_take_update(Upstream *upstream, const Json *params) {
    AUTO_FREE char *uri = json_cstring(json_get(params, "uri"));
    double id = json_double(json_get(json_get(params, "_meta"), MCP_META "subscriptionId"), 0);
    if (!uri)
        return;
    TAILQ_EACH_SAFE (watch, &upstream->watches, entry) {
        size_t len = strlen(watch->uri);
        bool within = starts_with(uri, watch->uri) &&
                      (!uri[len] || uri[len] == '/' || (len && uri[len - 1] == '/'));
        if (upstream->modern ? watch->listen && (double)watch->listen->id == id : within)
            watch->updated(watch->context, params);
    }
}
