#include "supervisor/cli/monitoring/wind_down.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/ipc/session_verb.h"
#include "protocol/json/json.h"

#include <unistd.h>

#define LOOK_MS 200
/* An editor stays connected all day, and nothing tells that from an agent which is thinking. */
#define QUIET_MS 15000

typedef struct Activity {
    size_t busy;      /* runs of `postern run`, sessions with an open call, and silent brokers */
    size_t connected; /* sessions */
    double calls;     /* that those have made */
} Activity;

static void add_workspace(Activity *activity, Str json) {
    SCOPED(JsonDoc) doc = {0};
    const Json *report = json_parse(&doc, json, IGNORE_ERROR);
    activity->busy += !report;
    JSON_EACH (run, json_get(report, "runs")) {
        activity->busy +=
            json_string_is(json_get(run, "verb"), session_verb_name(SESSION_VERB_RUN)) ||
            json_double(json_get(run, "open_calls"), 0) > 0;
        activity->connected++;
        activity->calls += json_double(json_get(run, "calls"), 0);
    }
}

static bool look(Link *link, Activity *activity, Error *error) {
    const Message *message;
    *activity = (Activity){0};
    link_send(link, status_get);
    while ((message = answer_next(link, ANSWER_WAIT_MS, error)) && message->type != MESSAGE_done)
        if (message->type == MESSAGE_status_workspace)
            add_workspace(activity, message->status_workspace.json);
    return message != NULL;
}

bool wind_down(Link *link, uint64_t limit_ms, Error *error) {
    const uint64_t began = clock_ms();
    uint64_t active_at = began;
    Activity now, before = {0};
    link_send(link, wind_down, limit_ms);
    if (!answer_expect(link, MESSAGE_done, error))
        return false;
    for (bool first = true; look(link, &now, error); first = false, before = now) {
        if (now.busy || now.calls > before.calls)
            active_at = clock_ms();
        if (!now.busy && (!now.connected || clock_ms() - active_at >= QUIET_MS))
            return true;
        if (clock_ms() - began >= limit_ms) {
            log_line("the time is up, with %zu still connected and %zu at work", now.connected,
                     now.busy);
            return true;
        }
        if (first)
            log_line("waiting up to %g s for running agents; Ctrl-C calls the stop off",
                     (double)limit_ms / 1000);
        usleep(LOOK_MS * 1000);
    }
    return false;
}
