#include "broker/connector/connector.h"
#include "broker/connector/forward.h"
#include "broker/connector/url.h"
#include "protocol/json/splice.h"

#include <strings.h>
#include <sys/utsname.h>

#define MOST_ANSWER_BYTES MIB
#define MOST_QUOTED_BYTES 200
#define MOST_WAIT_SECONDS 86400

typedef struct Otlp {
    Link *auditd;
    HttpClient *client;
    Strings settings, headers;
    char *url;
    uint64_t timeout_ms;
    bool busy;
    uint64_t seq, checkpoint, count; /* of the batch on its way */
} Otlp;

static char *quotable(Str foreign) {
    SCOPED(Buf) text = {0};
    buf_put(&text, foreign);
    keys_remove(&text, 0);
    return str_dup(str_head(str(buf_text(&text)), MOST_QUOTED_BYTES));
}

/* Protobuf's JSON has a 64-bit number as a string or a number. */
static uint64_t count_rejected(const Json *value, uint64_t most) {
    AUTO_FREE char *digits = json_cstring(value);
    double count = digits ? strtod(digits, NULL) : json_double(value, 0);
    return count > 0 ? (uint64_t)MIN(count, (double)most) : 0;
}

/* OTLP lets a sender drop what gets a 400 or a 401. An audit log waits for the repair instead. */
static void on_answer(void *context, const HttpAnswer *answer) {
    Otlp *otlp = context;
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) scratch = {0};
    const Json *body = json_parse(&doc, answer->body, &(Error){0});
    otlp->busy = false;
    if (answer->status / 100 == 2 && answer->body.len > 0 && answer->body.at[0] == '<') {
        link_send(otlp->auditd, forward_failed, "it answered with a web page; check its \"url\"");
        return;
    }
    if (answer->status / 100 == 2) {
        const Json *partial = json_get(body, "partialSuccess");
        AUTO_FREE char *reason = quotable(json_string(json_get(partial, "errorMessage"), &scratch));
        link_send(otlp->auditd, forward_delivered, otlp->seq, otlp->checkpoint,
                  count_rejected(json_get(partial, "rejectedLogRecords"), otlp->count), reason);
        link_send(otlp->auditd, forward_more);
        return;
    }
    const Json *message = json_get(body, "message");
    AUTO_FREE char *detail = quotable(!answer->status ? str(answer->problem)
                                      : message       ? json_string(message, &scratch)
                                                      : answer->body);
    AUTO_FREE char *refusal =
        xprintf("it answered HTTP %ld%s%s%s", answer->status, detail[0] ? ": " : "", detail,
                answer->status == 413 ? "; lower its \"messageBytes\"" : "");
    link_send(otlp->auditd, forward_failed, answer->status ? refusal : detail,
              MIN(answer->retry_after, MOST_WAIT_SECONDS) * 1000);
}

static void add_attribute(Buf *out, const char *key, const char *value) {
    json_put_comma(out);
    buf_printf(out, "{\"key\":\"%s\",\"value\":{", key);
    json_add_text(out, "stringValue", value);
    buf_puts(out, "}}");
}

/* Returns the number of log records. */
static uint64_t put_request(Buf *out, Str lines) {
    struct utsname system = {0};
    uint64_t count = 0;
    uname(&system);
    buf_puts(out, "{\"resourceLogs\":[{\"resource\":{\"attributes\":[");
    add_attribute(out, "service.name", "postern");
    add_attribute(out, "service.version", POSTERN_VERSION);
    add_attribute(out, "host.name", system.nodename);
    buf_puts(out, "]},\"scopeLogs\":[{\"scope\":{\"name\":\"postern.audit\"},\"logRecords\":[");
    for (Str line; batch_next(&lines, &line); count++) {
        json_put_comma(out);
        buf_put(out, line);
    }
    buf_puts(out, "]}]}]}");
    return count;
}

/* A failure here always answers a batch, so none is ever stale. */
static bool on_message(void *context, Message *message) {
    Otlp *otlp = context;
    SCOPED(Buf) body = {0};
    Error error;
    if (message->type != MESSAGE_forward_batch || otlp->busy)
        return false;
    otlp->busy = true;
    otlp->seq = message->forward_batch.seq;
    otlp->checkpoint = message->forward_batch.checkpoint;
    otlp->count = put_request(&body, message->forward_batch.messages);
    const HttpAsk ask = {.method = "POST",
                         .url = otlp->url,
                         .headers = strings_list(&otlp->headers),
                         .body = buf_str(&body),
                         .timeout_ms = otlp->timeout_ms,
                         .most_answer_bytes = MOST_ANSWER_BYTES,
                         .done = on_answer,
                         .context = otlp};
    if (!http_send(otlp->client, &ask, &error))
        on_answer(otlp, &(HttpAnswer){.problem = error.text});
    return true;
}

static char *logs_url(const char *url) {
    AUTO_FREE char *path = url_path(url);
    const char *query = strchrnul(url, '?');
    if (!path || path[0])
        return xstrdup(url);
    return xprintf("%.*s/v1/logs%s", (int)(query - url) - (query[-1] == '/'), url, query);
}

void otlp_open(Message_forward_open *message) {
    static Otlp otlp;
    strings_add_all(&otlp.settings, message->settings);
    List settings = strings_list(&otlp.settings);
    otlp.url = logs_url(list_value(settings, "url"));
    otlp.timeout_ms = message->timeout_ms;
    otlp.client = connector_client_new(
        message->env, &(HttpPeer){otlp.url, list_value(settings, "proxy"),
                                  list_value(settings, "ca"), list_value(settings, "cert"),
                                  list_value(settings, "key"), message->timeout_ms});
    strings_add(&otlp.headers, "Content-Type: application/json");
    LIST_EACH (setting, settings) {
        const char *header = list_value(LIST(setting), "header");
        if (!header || strncasecmp(header, "Content-Type:", strlen("Content-Type:")) == 0)
            continue;
        strings_add(&otlp.headers, header);
        /* Vendors give the header with the key all kinds of names. */
        keys_add(strrchr(header, ' ') + 1);
    }
    otlp.auditd = link_new(steal_fd(&message->link), ROLE_CONNECTOR, ROLE_AUDITD,
                           &(LinkHandler){on_message, connector_on_closed, &otlp});
}
