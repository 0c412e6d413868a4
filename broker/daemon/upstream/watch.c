#include "broker/daemon/upstream/watch.h"

#include "broker/daemon/upstream/pool.h"
#include "broker/daemon/upstream/subscription.h"

static void tell_legacy_server(Watch *watch, const char *method) {
    SCOPED(Buf) params = {0};
    json_add_text(&params, "uri", watch->uri);
    request_post(watch->upstream, method, buf_str(&params));
}

static void subscribe(Watch *watch) {
    subscription_free(steal(&watch->listen));
    if (!watch->upstream->stateless) {
        tell_legacy_server(watch, "resources/subscribe");
        return;
    }
    SCOPED(Buf) filter = {0};
    json_add_list(&filter, "resourceSubscriptions", LIST(watch->uri));
    watch->listen = subscription_new(watch->upstream, buf_str(&filter), NULL);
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
    subscription_free(watch->listen);
    if (upstream->state == UPSTREAM_READY && !upstream->stateless && !shared)
        tell_legacy_server(watch, "resources/unsubscribe");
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
    if (!uri)
        return;
    TAILQ_EACH_SAFE (watch, &upstream->watches, entry) {
        size_t len = strlen(watch->uri);
        bool within = starts_with(uri, watch->uri) &&
                      (!uri[len] || uri[len] == '/' || (len && uri[len - 1] == '/'));
        if (upstream->stateless ? subscription_carried(watch->listen, params) : within)
            watch->updated(watch->context, params);
    }
}
