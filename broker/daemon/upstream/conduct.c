#include "broker/daemon/upstream/conduct.h"

#include "broker/daemon/core/state_cache.h"
#include "broker/daemon/upstream/request.h"

#define CANCELLED_WRITER_MS 10000

static void publish(const Request *request) {
    Conduct *conduct = &request->upstream->conduct;
    const bool other_run = !streq(conduct->run, request->run);
    conduct->ambiguous = conduct->calls > 1 && (conduct->ambiguous || other_run);
    if (other_run)
        memccpy(conduct->run, request->run, '\0', sizeof(conduct->run) - 1);
    serving_store(conduct->page, request->run, request->handler.call_id, conduct->ambiguous);
}

void conduct_begin(Request *request) {
    Conduct *conduct = &request->upstream->conduct;
    if (!request->run)
        return;
    const bool writes = !request->handler.read_only;
    request->conduct =
        (CallConduct){.alone = !conduct->writers &&
                               (!conduct->busy_until_ms || conduct->busy_until_ms < clock_ms()),
                      .writers_ever = conduct->writers_ever,
                      .changes = serving_changes(conduct->page)};
    conduct->calls++;
    /* A change is likelier to be that of a call that may write. */
    if (writes || !conduct->writers)
        publish(request);
    conduct->writers += writes;
    conduct->writers_ever += writes;
}

void conduct_note_cancel(const Request *request) {
    if (request->run && !request->handler.read_only)
        request->upstream->conduct.busy_until_ms = clock_ms() + CANCELLED_WRITER_MS;
}

void conduct_end(const Request *request) {
    Conduct *conduct = &request->upstream->conduct;
    if (!request->run)
        return;
    conduct->calls--;
    conduct->writers -= !request->handler.read_only;
    const Request *open;
    TAILQ_FOREACH (open, &request->upstream->requests, entry)
        if (open->run && (!conduct->writers || !open->handler.read_only))
            break;
    if (open)
        publish(open);
}

bool conduct_wrote(const Request *request) {
    const Conduct *conduct = &request->upstream->conduct;
    return request->handler.read_only && request->conduct.alone &&
           request->conduct.writers_ever == conduct->writers_ever &&
           request->conduct.changes != serving_changes(conduct->page);
}

/* A server's name holds no line break. */
static char *key_of(const char *server, const char *tool) {
    return xprintf("%s\n%s", server, tool);
}

void conduct_distrust(const char *server, const char *tool) {
    AUTO_FREE char *key = key_of(server, tool);
    state_cache_set(SPACE_WROTE, key, "{\"version\":1}");
}

bool conduct_is_distrusted(const char *server, const char *tool) {
    if (state_cache_is_empty(SPACE_WROTE))
        return false;
    AUTO_FREE char *key = key_of(server, tool);
    return state_cache_get(SPACE_WROTE, key);
}
