/* The way to the review model. */
#include "broker/connector/connector.h"

#include <strings.h>

#define MOST_ANSWER_BYTES MIB

typedef struct Review {
    Link *reviewer;
    HttpClient *client;
    char *url;
    Strings headers;
    TAILQ_HEAD(, Exchange) exchanges;
} Review;

typedef struct Exchange {
    TAILQ_ENTRY(Exchange) entry;
    Review *review;
    uint64_t id;
    HttpRequest *request;
} Exchange;

static void exchange_free(Exchange *exchange) {
    TAILQ_REMOVE(&exchange->review->exchanges, exchange, entry);
    free(exchange);
}

static void on_answer(void *context, const HttpAnswer *answer) {
    Exchange *exchange = context;
    SCOPED(Buf) problem = {0};
    SCOPED(Buf) body = {0};
    buf_put(&problem, str(answer->problem));
    buf_put(&body, answer->body);
    keys_remove(&problem, 0);
    keys_remove(&body, 0);
    link_send(exchange->review->reviewer, http_answer, .id = exchange->id,
              .status = (uint64_t)answer->status, .problem = buf_text(&problem),
              .body = buf_str(&body));
    exchange_free(exchange);
}

static void post(Review *review, const Message_http_post *message) {
    Exchange *exchange = NEW(Exchange);
    Error error;
    *exchange = (Exchange){.review = review, .id = message->id};
    TAILQ_INSERT_TAIL(&review->exchanges, exchange, entry);
    const HttpAsk request = {.method = "POST",
                             .url = review->url,
                             .headers = strings_list(&review->headers),
                             .body = message->body,
                             .timeout_ms = MAX(message->timeout_ms, 1),
                             .most_answer_bytes = MOST_ANSWER_BYTES,
                             .done = on_answer,
                             .context = exchange};
    exchange->request = http_send(review->client, &request, &error);
    if (!exchange->request)
        on_answer(exchange, &(HttpAnswer){.problem = error.text});
}

static void cancel(Review *review, uint64_t id) {
    TAILQ_EACH_SAFE (exchange, &review->exchanges, entry) {
        if (exchange->id == id) {
            http_cancel(exchange->request);
            exchange_free(exchange);
        }
    }
}

static bool on_reviewer_message(void *review, Message *message) {
    if (message->type == MESSAGE_http_post)
        post(review, &message->http_post);
    else if (message->type == MESSAGE_http_cancel)
        cancel(review, message->http_cancel.id);
    else
        return false;
    return true;
}

void review_open(Message_connect_to *peer) {
    static Review review = {.exchanges = TAILQ_HEAD_INITIALIZER(review.exchanges)};
    review.client = connector_client_new(peer->env, NULL);
    review.url = xstrdup(peer->url);
    strings_add_all(&review.headers,
                    LIST("Content-Type: application/json", "Accept: application/json"));
    LIST_EACH (header, peer->headers) {
        if (strncasecmp(header, "Content-Type:", strlen("Content-Type:")) != 0)
            strings_add(&review.headers, header);
        keys_add_header(header);
    }
    review.reviewer = link_new(steal_fd(&peer->link), ROLE_CONNECTOR, ROLE_REVIEWER,
                               &(LinkHandler){on_reviewer_message, connector_on_closed, &review});
}
