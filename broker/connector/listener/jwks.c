#include "broker/connector/core/connector.h"
#include "broker/connector/listener/listener.h"

#define FETCH_MS 5000

static void on_answer(void *supervisor, const HttpAnswer *answer) {
    AUTO_FREE char *status = xprintf("its server answered with HTTP %ld", answer->status);
    if (answer->status == 200)
        link_send(supervisor, jwks, .json = answer->body);
    else
        link_send(supervisor, jwks, .problem = answer->status ? status : answer->problem);
}

void jwks_fetch(Link *supervisor, const Message_jwks_fetch *order) {
    Error error;
    const HttpAsk ask = {.method = "GET",
                         .url = order->url,
                         .headers = LIST("Accept: application/json"),
                         .timeout_ms = FETCH_MS,
                         .max_answer_bytes = MIB,
                         .done = on_answer,
                         .context = supervisor,
                         .follow = true};
    if (!http_send(connector_client_new(order->env, NULL), &ask, &error))
        link_send(supervisor, jwks, .problem = error.text);
}
