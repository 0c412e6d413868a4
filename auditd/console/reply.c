#include "auditd/console/console.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

Console console;

const char *request_header(Request *request, const char *name) {
    return evhttp_find_header(evhttp_request_get_input_headers(request), name) ?: "";
}

void reply_add_header(Request *request, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void reply_bytes(Request *request, int status, const char *media_type, Str body) {
    reply_add_header(request, "Content-Type", media_type);
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    evhttp_send_reply(request, status, NULL, NULL);
}

void reply_json(Request *request, const Buf *json) {
    reply_bytes(request, HTTP_OK, "application/json", buf_str(json));
}

bool reply_problem(Request *request, int status, const char *text) {
    reply_bytes(request, status, "text/plain; charset=utf-8", str(text));
    return false;
}

const char *parameter_text(const PageRequest *asked, const char *name) {
    return evhttp_find_header(&asked->parameters, name) ?: "";
}

int64_t parameter_number(const PageRequest *asked, const char *name) {
    return strtoll(parameter_text(asked, name), NULL, 10);
}

static void put_argument(Buf *out, const Json *name, const Json *value) {
    SCOPED(Buf) pretty = {0};
    bool is_text = json_is(value, JSON_STRING);
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_raw(out, "name", name ? json_raw(name) : str("\"\""));
    json_add_bool(out, "is_text", is_text);
    if (is_text) {
        json_add_raw(out, "text", json_raw(value));
    } else {
        json_put_pretty(&pretty, value, 0);
        json_add_string(out, "text", buf_str(&pretty));
    }
    buf_putc(out, '}');
}

void json_add_arguments(Buf *out, const Json *arguments) {
    json_open(out, "arguments", '[');
    if (arguments && !json_is(arguments, JSON_OBJECT))
        put_argument(out, NULL, arguments);
    JSON_EACH_MEMBER (name, value, arguments)
        put_argument(out, name, value);
    buf_putc(out, ']');
}

/* libevent leaves a request that is unanswered, and has lost its connection, for us to free. */
static void on_gone(struct evhttp_connection *connection UNUSED, void *context) {
    PageStream *stream = context;
    Request *request = steal(&stream->request);
    if (!evhttp_request_get_connection(request))
        evhttp_request_free(request);
    stream->gone(stream->context);
}

static void on_drained(struct evhttp_connection *connection UNUSED, void *context) {
    PageStream *stream = context;
    stream->drained(stream->context);
}

void stream_open(PageStream *stream) {
    struct evhttp_connection *connection = evhttp_request_get_connection(stream->request);
    struct bufferevent *socket = evhttp_connection_get_bufferevent(connection);
    evhttp_connection_set_closecb(connection, on_gone, stream);
    /* The browser has nothing more to say. Reading is only to see it leave. */
    bufferevent_set_timeouts(socket, NULL, NULL);
    bufferevent_setwatermark(socket, EV_READ, 0, KIB);
    reply_add_header(stream->request, "Connection", "close");
}

static void stream_start(PageStream *stream) {
    if (stream->started)
        return;
    stream->started = true;
    reply_add_header(stream->request, "Content-Type", stream->media_type);
    evhttp_send_reply_start(stream->request, HTTP_OK, NULL);
}

void stream_send(PageStream *stream, Str bytes) {
    struct evbuffer *chunk = must(evbuffer_new());
    evbuffer_add(chunk, bytes.data, bytes.len);
    stream_start(stream);
    evhttp_send_reply_chunk_with_cb(stream->request, chunk, on_drained, stream);
    evbuffer_free(chunk);
}

void stream_end(PageStream *stream, bool whole) {
    struct evhttp_connection *connection = evhttp_request_get_connection(stream->request);
    evhttp_connection_set_closecb(connection, NULL, NULL);
    if (whole) {
        stream_start(stream);
        evhttp_send_reply_end(stream->request);
    } else if (stream->started) {
        evhttp_connection_free(connection);
    } else {
        reply_problem(stream->request, HTTP_INTERNAL,
                      "It failed. The terminal of `postern console` says why.");
    }
    stream->request = NULL;
}
