#include "broker/daemon/upstream/subscription.h"

#define FIRST_DELAY_MS 100
/* One that lasted this long starts the backoff afresh. */
#define STEADY_MS 10000

struct Subscription {
    Upstream *upstream;
    uint64_t start; /* which of the server's processes */
    Buf params;
    Request *request; /* while it is open */
    Timer *reopen;
    uint64_t opened_ms;
    unsigned setbacks;
    void (*reopened)(Upstream *upstream);
};

static void reopen_later(Subscription *subscription) {
    if (clock_ms() - subscription->opened_ms >= STEADY_MS)
        subscription->setbacks = 0;
    timer_start(subscription->reopen, backoff_ms(FIRST_DELAY_MS, subscription->setbacks++));
}

/* An error is a refusal, which asking again would not change. */
static void on_reply(void *context, const Reply *reply) {
    Subscription *subscription = context;
    subscription->request = NULL;
    if (reply->kind == REPLY_RESULT)
        reopen_later(subscription);
}

static void send_listen(Subscription *subscription) {
    subscription->opened_ms = clock_ms();
    subscription->request =
        request_send(subscription->upstream, "subscriptions/listen", buf_str(&subscription->params),
                     (Str){0}, (RequestHandler){on_reply, NULL, subscription});
}

static void on_reopen(void *context) {
    Subscription *subscription = context;
    Upstream *upstream = subscription->upstream;
    if (!upstream->stream || upstream->starts != subscription->start)
        return;
    send_listen(subscription);
    if (subscription->reopened)
        subscription->reopened(upstream);
}

Subscription *subscription_new(Upstream *upstream, Str filter, void (*reopened)(Upstream *)) {
    Subscription *subscription = NEW(Subscription);
    *subscription = (Subscription){.upstream = upstream,
                                   .start = upstream->starts,
                                   .reopen = timer_new(on_reopen, subscription),
                                   .reopened = reopened};
    buf_printf(&subscription->params, "\"notifications\":{%.*s}", STR_FORMAT(filter));
    send_listen(subscription);
    return subscription;
}

void subscription_free(Subscription *subscription) {
    if (!subscription)
        return;
    request_cancel(&subscription->request, "no longer needed", (RecordOrigin){0}, NULL);
    timer_free(subscription->reopen);
    buf_clear(&subscription->params);
    free(subscription);
}

bool subscription_carried(const Subscription *subscription, const Json *params) {
    double id = json_double(json_get(json_get(params, "_meta"), MCP_META "subscriptionId"), 0);
    return subscription && subscription->request && (double)subscription->request->id == id;
}

void subscriptions_take_cancel(Upstream *upstream, const Json *id) {
    const Request *request = request_find(upstream, json_raw(id));
    if (!request || request->handler.reply != on_reply)
        return;
    Subscription *subscription = request->handler.context;
    /* Cancelled in turn, or a connector would keep the old stream beside the new one. */
    request_cancel(&subscription->request, "the server ended it", (RecordOrigin){0}, NULL);
    reopen_later(subscription);
}
