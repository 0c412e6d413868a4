#include "broker/connector/core/connector.h"
#include "broker/connector/core/url.h"
#include "broker/connector/forward/forward.h"
#include "protocol/base/clock.h"
#include "protocol/config/forward.h"
#include "protocol/json/splice.h"

#include <strings.h>
#include <sys/utsname.h>

#define MAX_ANSWER_BYTES MIB
#define MAX_QUOTED_BYTES 200
#define MAX_WAIT_SECONDS 86400
#define BAD_REQUEST 400
#define SPAN_START "{\"traceId\""

/*
 * One message that a collector will never take must not hold up all that follow. But a collector
 * that refuses everything must lose none. So a message is passed over only if it is refused alone,
 * a notice of that is taken, and it is then refused again.
 */
typedef enum OtlpStep {
    STEP_MESSAGES,
    STEP_NOTICE,
    STEP_LAST_TRY,
} OtlpStep;

typedef struct Otlp {
    Link *auditd;
    HttpClient *client;
    Strings settings, headers;
    char *url, *traces_url;
    uint64_t timeout_ms;
    bool busy;
    /* The batch on its way. */
    uint64_t seq, checkpoint, rejected;
    Error reason;       /* of the last rejection */
    Error span_problem; /* "" if the last spans were taken */
    Buf messages, spans;
    Str left, sent; /* `sent` is the start of `left` */
    uint64_t count; /* of `sent` */
    OtlpStep step;
} Otlp;

static void send_some(Otlp *otlp, uint64_t max);
static void send_notice(Otlp *otlp, const char *refusal);
static void send_spans(Otlp *otlp);

static char *quotable(Str foreign) {
    SCOPED(Buf) text = {0};
    buf_put(&text, foreign);
    keys_remove(&text);
    return str_dup(str_head(str(buf_text(&text)), MAX_QUOTED_BYTES));
}

/* Protobuf's JSON has a 64-bit number as a string or a number. */
static uint64_t count_rejected(const Json *value, uint64_t max) {
    AUTO_FREE char *digits = json_cstring(value);
    double count = digits ? strtod(digits, NULL) : json_double(value, 0);
    return count > 0 ? (uint64_t)MIN(count, (double)max) : 0;
}

static void fail_batch(Otlp *otlp, const char *problem, uint64_t wait_ms) {
    otlp->busy = false;
    link_send(otlp->auditd, forward_failed, problem, wait_ms);
}

/* The seq of the record in the first message that is left, or 0 for a checkpoint. */
static uint64_t first_seq(const Otlp *otlp) {
    SCOPED(JsonDoc) doc = {0};
    Str lines = otlp->left, line = {0};
    batch_next(&lines, &line);
    JSON_EACH (attribute, json_get(json_parse(&doc, line, IGNORE_ERROR), "attributes")) {
        AUTO_FREE char *digits = json_cstring(json_get(json_get(attribute, "value"), "intValue"));
        if (digits && json_string_is(json_get(attribute, "key"), "postern.seq"))
            return strtoull(digits, NULL, 10);
    }
    return 0;
}

static void end_batch(Otlp *otlp) {
    otlp->busy = false;
    link_send(otlp->auditd, forward_delivered, otlp->seq, otlp->checkpoint, otlp->rejected,
              otlp->rejected ? otlp->reason.text : otlp->span_problem.text);
    link_send(otlp->auditd, forward_more);
}

static void go_on(Otlp *otlp) {
    otlp->left = (Str){otlp->left.data + otlp->sent.len, otlp->left.len - otlp->sent.len};
    otlp->step = STEP_MESSAGES;
    if (otlp->left.len > 0)
        send_some(otlp, otlp->count ? otlp->count * 2 : UINT64_MAX);
    else if (otlp->spans.len > 0)
        send_spans(otlp);
    else
        end_batch(otlp);
}

static void on_taken(Otlp *otlp, const Json *partial) {
    SCOPED(Buf) scratch = {0};
    AUTO_FREE char *reason = quotable(json_string(json_get(partial, "errorMessage"), &scratch));
    uint64_t rejected = count_rejected(json_get(partial, "rejectedLogRecords"), otlp->count);
    if (rejected > 0)
        error_set(&otlp->reason, "%s", reason);
    if (otlp->step != STEP_NOTICE) {
        otlp->rejected += rejected;
        go_on(otlp);
    } else if (rejected > 0) {
        error_prefix(&otlp->reason, "it takes no message");
        fail_batch(otlp, otlp->reason.text, 0);
    } else {
        otlp->step = STEP_LAST_TRY;
        send_some(otlp, 1);
    }
}

static void on_bad_request(Otlp *otlp, const char *refusal) {
    if (otlp->step == STEP_LAST_TRY) {
        unsigned long long seq = first_seq(otlp);
        if (seq)
            error_set(&otlp->reason, "to record %llu, %s", seq, refusal);
        else
            error_set(&otlp->reason, "to a checkpoint, %s", refusal);
        otlp->rejected++;
        go_on(otlp);
    } else if (otlp->count > 1) {
        send_some(otlp, 1);
    } else {
        send_notice(otlp, refusal);
    }
}

/* OTLP lets a sender drop what gets a 401 or a 404. An audit log waits for the repair instead. */
static void on_answer(void *context, const HttpAnswer *answer) {
    Otlp *otlp = context;
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) scratch = {0};
    const Json *body = json_parse(&doc, answer->body, IGNORE_ERROR);
    if (answer->status / 100 == 2 && answer->body.len > 0 && answer->body.data[0] == '<') {
        fail_batch(otlp, "it answered with a web page; check its \"url\"", 0);
        return;
    }
    if (answer->status / 100 == 2) {
        on_taken(otlp, json_get(body, "partialSuccess"));
        return;
    }
    const Json *message = json_get(body, "message");
    AUTO_FREE char *detail = quotable(!answer->status ? str(answer->problem)
                                      : message       ? json_string(message, &scratch)
                                                      : answer->body);
    AUTO_FREE char *refusal =
        xprintf("it answered HTTP %ld%s%s%s", answer->status, detail[0] ? ": " : "", detail,
                answer->status == 413 ? "; lower its \"messageBytes\"" : "");
    if (answer->status == BAD_REQUEST && otlp->step != STEP_NOTICE)
        on_bad_request(otlp, refusal);
    else
        fail_batch(otlp, answer->status ? refusal : detail,
                   MIN(answer->retry_after, MAX_WAIT_SECONDS) * 1000);
}

static void add_attribute(Buf *out, const char *key, const char *value) {
    json_put_comma(out);
    buf_printf(out, "{\"key\":\"%s\",\"value\":{", key);
    json_add_text(out, "stringValue", value);
    buf_puts(out, "}}");
}

static void put_request(Buf *out, Str lines, bool spans) {
    struct utsname system = {0};
    uname(&system);
    buf_printf(out, "{\"resource%s\":[{\"resource\":{\"attributes\":[", spans ? "Spans" : "Logs");
    add_attribute(out, "service.name", "postern");
    add_attribute(out, "service.version", POSTERN_VERSION);
    add_attribute(out, "host.name", system.nodename);
    buf_puts(out,
             spans ? "]},\"scopeSpans\":[{\"scope\":{\"name\":\"postern\"},\"spans\":["
                   : "]},\"scopeLogs\":[{\"scope\":{\"name\":\"postern.audit\"},\"logRecords\":[");
    for (Str line; batch_next(&lines, &line);) {
        json_put_comma(out);
        buf_put(out, line);
    }
    buf_puts(out, "]}]}]}");
}

/* Spans follow the log records of their batch, so they wait while the collector is down. But they
 * are not tried again, since the audit log must not wait for a collector that takes none. */
static void on_spans_answer(void *context, const HttpAnswer *answer) {
    Otlp *otlp = context;
    SCOPED(JsonDoc) doc = {0};
    const Json *partial = json_get(json_parse(&doc, answer->body, IGNORE_ERROR), "partialSuccess");
    AUTO_FREE char *problem = quotable(str(answer->problem));
    otlp->span_problem = (Error){0};
    if (!answer->status)
        error_set(&otlp->span_problem, "spans are lost: %s", problem);
    else if (answer->status / 100 != 2)
        error_set(&otlp->span_problem, "spans are lost: it answered HTTP %ld at " OTLP_TRACES_PATH,
                  answer->status);
    else if (count_rejected(json_get(partial, "rejectedSpans"), 1))
        error_set(&otlp->span_problem, "spans are lost: it rejected some");
    end_batch(otlp);
}

static void post(Otlp *otlp, Str lines, bool spans) {
    SCOPED(Buf) body = {0};
    Error error;
    put_request(&body, lines, spans);
    const HttpAsk ask = {.method = "POST",
                         .url = spans ? otlp->traces_url : otlp->url,
                         .headers = strings_list(&otlp->headers),
                         .body = buf_str(&body),
                         .timeout_ms = otlp->timeout_ms,
                         .max_answer_bytes = MAX_ANSWER_BYTES,
                         .done = spans ? on_spans_answer : on_answer,
                         .context = otlp};
    if (!http_send(otlp->client, &ask, &error))
        ask.done(otlp, &(HttpAnswer){.problem = error.text});
}

static void send_spans(Otlp *otlp) {
    post(otlp, buf_str(&otlp->spans), true);
}

static void send_some(Otlp *otlp, uint64_t max) {
    Str rest = otlp->left, line;
    for (otlp->count = 0; otlp->count < max && batch_next(&rest, &line);)
        otlp->count++;
    otlp->sent = (Str){otlp->left.data, otlp->left.len - rest.len};
    post(otlp, otlp->sent, false);
}

static void send_notice(Otlp *otlp, const char *refusal) {
    SCOPED(Buf) notice = {0};
    SCOPED(Buf) line = {0};
    uint64_t now = clock_wall_ms();
    buf_puts(&notice, "{\"event\":\"refusal\",\"schema_version\":1");
    json_add_text(&notice, "timestamp", timestamp_format(now).text);
    json_add_number(&notice, "record", first_seq(otlp));
    json_add_text(&notice, "reason", refusal);
    buf_putc(&notice, '}');
    buf_printf(&line,
               "{\"timeUnixNano\":\"%llu000000\",\"severityNumber\":13,\"severityText\":\"WARN\"",
               (unsigned long long)now);
    json_open(&line, "attributes", '[');
    add_attribute(&line, "postern.event", "refusal");
    buf_puts(&line, "],\"body\":{");
    json_add_string(&line, "stringValue", buf_str(&notice));
    buf_puts(&line, "}}\n");
    otlp->step = STEP_NOTICE;
    post(otlp, buf_str(&line), false);
}

/* A failure here always answers a batch, so none is ever stale. */
static bool on_message(void *context, Message *message) {
    Otlp *otlp = context;
    if (message->type != MESSAGE_forward_batch || otlp->busy)
        return false;
    otlp->busy = true;
    otlp->seq = message->forward_batch.seq;
    otlp->checkpoint = message->forward_batch.checkpoint;
    otlp->rejected = 0;
    buf_resize(&otlp->messages, 0);
    buf_resize(&otlp->spans, 0);
    for (Str lines = message->forward_batch.messages, line; batch_next(&lines, &line);) {
        Buf *kind = str_equal(str_head(line, strlen(SPAN_START)), str(SPAN_START))
                        ? &otlp->spans
                        : &otlp->messages;
        buf_put(kind, line);
        buf_putc(kind, '\n');
    }
    otlp->left = buf_str(&otlp->messages);
    otlp->sent = (Str){0};
    otlp->count = 0;
    go_on(otlp);
    return true;
}

static char *logs_url(const char *url) {
    AUTO_FREE char *path = url_path(url);
    const char *query = strchrnul(url, '?');
    if (!path || path[0])
        return xstrdup(url);
    return xprintf("%.*s" OTLP_LOGS_PATH "%s", (int)(query - url) - (query[-1] == '/'), url, query);
}

/* It is used only where the path of the logs has the usual ending. */
static char *traces_url(const char *logs) {
    const char *query = strchrnul(logs, '?');
    const int base = (int)(query - logs) - (int)strlen(OTLP_LOGS_PATH);
    return xprintf("%.*s" OTLP_TRACES_PATH "%s", MAX(base, 0), logs, query);
}

void otlp_open(Message_forward_open *message) {
    static Otlp otlp;
    strings_add_all(&otlp.settings, message->settings);
    List settings = strings_list(&otlp.settings);
    otlp.url = logs_url(list_value(settings, "url"));
    otlp.traces_url = traces_url(otlp.url);
    otlp.timeout_ms = message->timeout_ms;
    otlp.client = connector_client_new(
        message->env,
        &(HttpPeer){otlp.url, list_value(settings, "proxy"), list_value(settings, "ca"),
                    list_value(settings, "cert"), list_value(settings, "key"), message->timeout_ms,
                    list_value(settings, "caFiles")});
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
