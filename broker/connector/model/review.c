/* The way to the review model. */
#include "broker/connector/core/connector.h"

#include <strings.h>

#define MAX_ANSWER_BYTES MIB

typedef struct ModelClient {
    Link *reviewer;
    HttpClient *client;
    char *url;
    Strings headers;
    TAILQ_HEAD(, ModelPost) postings;
} ModelClient;

typedef struct ModelPost {
    TAILQ_ENTRY(ModelPost) entry;
    ModelClient *review;
    uint64_t id;
    HttpRequest *request;
} ModelPost;

static void posting_free(ModelPost *posting) {
    TAILQ_REMOVE(&posting->review->postings, posting, entry);
    free(posting);
}

static void on_answer(void *context, const HttpAnswer *answer) {
    ModelPost *posting = context;
    SCOPED(Buf) problem = {0};
    SCOPED(Buf) body = {0};
    buf_put(&problem, str(answer->problem));
    buf_put(&body, answer->body);
    keys_remove(&problem);
    keys_remove(&body);
    link_send(posting->review->reviewer, http_answer, .id = posting->id,
              .status = (uint64_t)answer->status, .problem = buf_text(&problem),
              .body = buf_str(&body), .retry_after = answer->retry_after);
    posting_free(posting);
}

static void post(ModelClient *review, const Message_http_post *message) {
    ModelPost *posting = NEW(ModelPost);
    Error error;
    *posting = (ModelPost){.review = review, .id = message->id};
    TAILQ_INSERT_TAIL(&review->postings, posting, entry);
    const HttpAsk request = {.method = "POST",
                             .url = review->url,
                             .headers = strings_list(&review->headers),
                             .body = message->body,
                             .timeout_ms = MAX(message->timeout_ms, 1),
                             .max_answer_bytes = MAX_ANSWER_BYTES,
                             .done = on_answer,
                             .context = posting};
    posting->request = http_send(review->client, &request, &error);
    if (!posting->request)
        on_answer(posting, &(HttpAnswer){.problem = error.text});
}

static void cancel(ModelClient *review, uint64_t id) {
    TAILQ_EACH_SAFE (posting, &review->postings, entry) {
        if (posting->id == id) {
            http_cancel(posting->request);
            posting_free(posting);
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
    static ModelClient review = {.postings = TAILQ_HEAD_INITIALIZER(review.postings)};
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
