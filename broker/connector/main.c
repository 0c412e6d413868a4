/* postern-connector: talks to one remote peer, and alone holds the key to it. */
#include "broker/connector/confinement.h"
#include "broker/connector/http.h"
#include "protocol/ipc/link.h"
#include "protocol/json/redact.h"
#include "protocol/runtime/clock.h"
#include "protocol/runtime/log.h"

#include <strings.h>

#define MOST_ANSWER_BYTES MIB

typedef struct Connector {
    Link *supervisor, *reviewer;
    HttpClient *client;
    char *url;
    Strings headers, keys;
    TAILQ_HEAD(, Exchange) exchanges;
} Connector;

typedef struct Exchange {
    TAILQ_ENTRY(Exchange) entry;
    Connector *connector;
    uint64_t id;
    HttpRequest *request;
} Exchange;

static void exchange_free(Exchange *exchange) {
    TAILQ_REMOVE(&exchange->connector->exchanges, exchange, entry);
    free(exchange);
}

/* Servers quote a key that they reject. */
static void remove_keys(const Connector *connector, Buf *text) {
    VEC_EACH (key, &connector->keys) {
        Buf clean = {0};
        const char *at = buf_text(text), *end = at + text->len;
        for (const char *hit; (hit = memmem(at, (size_t)(end - at), *key, strlen(*key)));
             at = hit + strlen(*key)) {
            buf_put(&clean, (Str){at, (size_t)(hit - at)});
            buf_puts(&clean, REDACTED);
        }
        buf_put(&clean, (Str){at, (size_t)(end - at)});
        buf_clear(text);
        *text = clean;
    }
}

static void on_answer(void *context, const HttpAnswer *answer) {
    Exchange *exchange = context;
    SCOPED(Buf) problem = {0};
    SCOPED(Buf) body = {0};
    buf_put(&problem, str(answer->problem));
    buf_put(&body, answer->body);
    remove_keys(exchange->connector, &problem);
    remove_keys(exchange->connector, &body);
    link_send(exchange->connector->reviewer, http_answer, .id = exchange->id,
              .status = (uint64_t)answer->status, .problem = buf_text(&problem),
              .body = buf_str(&body));
    exchange_free(exchange);
}

static void post(Connector *connector, const Message_http_post *message) {
    Exchange *exchange = NEW(Exchange);
    Error error;
    *exchange = (Exchange){.connector = connector, .id = message->id};
    TAILQ_INSERT_TAIL(&connector->exchanges, exchange, entry);
    const HttpPost request = {connector->url,    strings_list(&connector->headers),
                              message->body,     message->timeout_ms,
                              MOST_ANSWER_BYTES, on_answer,
                              exchange};
    exchange->request = http_post(connector->client, &request, &error);
    if (!exchange->request)
        on_answer(exchange, &(HttpAnswer){.problem = error.text});
}

static void cancel(Connector *connector, uint64_t id) {
    TAILQ_EACH_SAFE (exchange, &connector->exchanges, entry) {
        if (exchange->id == id) {
            http_cancel(exchange->request);
            exchange_free(exchange);
        }
    }
}

static bool on_reviewer_message(void *connector, Message *message) {
    if (message->type == MESSAGE_http_post)
        post(connector, &message->http_post);
    else if (message->type == MESSAGE_http_cancel)
        cancel(connector, message->http_cancel.id);
    else
        return false;
    return true;
}

/* Not exit(): libraries' handlers would tear down what a resolver thread still uses. */
static void on_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_line("%s", fault);
    _Exit(fault != NULL);
}

static void take_headers(Connector *connector, List headers) {
    strings_add_all(&connector->headers,
                    LIST("Content-Type: application/json", "Accept: application/json"));
    LIST_EACH (header, headers) {
        Str name = {header, strcspn(header, ":")};
        const char *key = strrchr(header, ' ') ? strrchr(header, ' ') + 1 : header + name.len;
        if (strncasecmp(header, "Content-Type:", name.len + 1) != 0)
            strings_add(&connector->headers, header);
        if (name_looks_secret(name) && strlen(key) >= REDACT_LEAST_SECRET)
            strings_add(&connector->keys, key);
    }
}

static bool on_supervisor_message(void *context, Message *message) {
    Connector *connector = context;
    SCOPED(Strings) ca_paths = {0};
    Error error;
    if (message->type != MESSAGE_connect_to || connector->client)
        return false;
    Message_connect_to *peer = &message->connect_to;
    connector->client = http_client_new(peer->env);
    http_client_ca_paths(connector->client, &ca_paths);
    if (!connector_confine_reading(strings_list(&ca_paths), &error))
        log_fatal("%s", error.text);
    connector->url = xstrdup(peer->url);
    take_headers(connector, peer->headers);
    connector->reviewer = link_new(steal_fd(&peer->link), ROLE_CONNECTOR, ROLE_REVIEWER,
                                   &(LinkHandler){on_reviewer_message, on_closed, connector});
    return true;
}

int main(int argc, char **argv) {
    static Connector connector = {.exchanges = TAILQ_HEAD_INITIALIZER(connector.exchanges)};
    ChildStart start;
    Error error;
    if (!child_start_parse(&start, argc, argv)) {
        log_line("this program is started by postern-supervisor");
        return 2;
    }
    if (!http_setup(&error) || !connector_confine(&start, &error))
        log_fatal("%s", error.text);
    connector.supervisor = link_new(CHILD_LINK_FD, ROLE_CONNECTOR, ROLE_SUPERVISOR,
                                    &(LinkHandler){on_supervisor_message, on_closed, &connector});
    link_send(connector.supervisor, ready);
    return event_base_dispatch(loop()) < 0;
}
