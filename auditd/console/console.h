/* What the console's parts share. docs/guides/console.md describes the whole. */
#pragma once

#include "auditd/db/database.h"
#include "protocol/ipc/link.h"
#include "protocol/json/splice.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define HTTP_CONFLICT 409

typedef struct Console {
    Link *parent; /* to `postern console` */
    Database *audit_log;
} Console;
extern Console console;

typedef struct evhttp_request Request;

/* A request that was let in. The handler must answer it, or start a PageStream. */
typedef struct PageRequest {
    Request *request;
    struct evkeyvalq parameters;
} PageRequest;

/* ---- log.c ---- */

/* Takes the message's three descriptors, and lets SQLite see those files alone. */
Database *log_open(Message_console_start *start, Error *error);

/* ---- gate.c: who may come in ---- */

typedef enum PageAccess {
    PASS_COOKIE, /* for what holds no record */
    PASS_KEY,    /* the cookie, and the key that only our own origin has */
} PageAccess;

#define SECRET_BYTES 65

void gate_set_up(const char *token, unsigned port);
/* These two answer a request that they refuse. */
bool gate_check_source(Request *request);
bool gate_check_pass(Request *request, PageAccess pass);
/* Spends the token and sets the cookie. Returns the key, or NULL if it is not the token. */
const char *gate_exchange(Request *request, const char *token);
/* In constant time. An empty secret matches nothing. */
bool secret_matches(const char *secret, Str given);

/* ---- reply.c ---- */

const char *request_header(Request *request, const char *name);
void reply_add_header(Request *request, const char *name, const char *value);
void reply_bytes(Request *request, int status, const char *media_type, Str body);
void reply_json(Request *request, const Buf *json);
/* Returns false. */
bool reply_problem(Request *request, int status, const char *text);
/* "" if it is missing. */
const char *parameter_text(const PageRequest *asked, const char *name);
int64_t parameter_number(const PageRequest *asked, const char *name);
/* A call's arguments for a person, as "arguments": [{name, text, is_text}]. Numbers keep their
 * digits, which they would not in JavaScript. */
void json_add_arguments(Buf *out, const Json *arguments);

/* A reply that is sent bit by bit. */
typedef struct PageStream {
    Request *request; /* NULL once it is over */
    const char *media_type;
    void (*drained)(void *context);
    void (*gone)(void *context); /* the browser has left; it may free the stream */
    void *context;
    bool started;
} PageStream;

void stream_open(PageStream *stream);
/* `drained` is called once all that was sent has left. */
void stream_send(PageStream *stream, Str bytes);
/* Unless it is `whole`, the browser sees a failure. */
void stream_end(PageStream *stream, bool whole);

/* ---- routes.c and the handlers that it calls ---- */

bool routes_listen(int listener, Error *error);

/* files.c. Its `key` is "" but for the request that spent the token. */
void files_serve_page(Request *request, const char *key);
void files_serve(Request *request, const char *name);

/* records.c, summary.c and story.c */
void serve_records(PageRequest *asked);
void serve_call(PageRequest *asked);
void serve_summary(PageRequest *asked);
void serve_story(PageRequest *asked);

/* pages.c */
void serve_events(PageRequest *asked);
void serve_decide(PageRequest *asked);
void page_connected(uint64_t id, int link);
void page_unconnected(uint64_t id, const char *problem);

/* jobs.c */
void serve_verify(PageRequest *asked);
void serve_export(PageRequest *asked);
void serve_download(PageRequest *asked);
void serve_ask(PageRequest *asked);
void job_ended(uint64_t id, bool ok, const char *problem);
