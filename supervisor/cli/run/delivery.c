#include "supervisor/cli/run/delivery.h"

#include "protocol/base/clock.h"
#include "protocol/config/config_file.h"
#include "supervisor/cli/connection.h"

#include <unistd.h>

#define WAIT_MS 10000
#define PAUSE_MS 100

/* Leaves `report` empty if auditd does not answer. */
static bool read_collectors(const Options *options, Buf *report, Error *error) {
    bool absent;
    AUTO(Link) *link = connect_running(options, &absent, error);
    const Message *message = NULL;
    if (link)
        link_send_message(link, &(Message){.type = MESSAGE_status_get});
    while (link && (message = answer_next(link, ANSWER_WAIT_MS, error)) &&
           message->type != MESSAGE_done)
        if (message->type == MESSAGE_status_store)
            buf_put(report, message->status_store.json);
    return message != NULL;
}

static bool has_caught_up(const Buf *report, const char *name, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *all = json_parse(&doc, buf_str(report), IGNORE_ERROR), *found = NULL;
    JSON_EACH (collector, json_get(all, "collectors"))
        if (json_string_is(json_get(collector, "name"), name))
            found = collector;
    AUTO_FREE char *problem = json_cstring(json_get(found, "problem"));
    return json_double(json_get(found, "lag"), 1) == 0 ||
           error_set(error, "%s", problem ?: "it has not confirmed them");
}

static bool await_collector(const Options *options, const char *name, Error *error) {
    for (const uint64_t deadline = clock_ms() + WAIT_MS;; usleep(PAUSE_MS * 1000)) {
        SCOPED(Buf) report = {0};
        if (!read_collectors(options, &report, error))
            return false;
        if (has_caught_up(&report, name, error))
            return true;
        if (clock_ms() > deadline)
            return false;
    }
}

bool delivery_await(const Options *options, Error *error) {
    AUTO(ConfigFile) *file = config_file_renew(&(ConfigFile){.config.path = ""}, error);
    if (!file)
        return false;
    VEC_EACH (guardrails, &file->guardrails) {
        JSON_EACH_MEMBER (key, entry, json_get(json_get(guardrails->root, "audit"), "forward")) {
            AUTO_FREE char *name = json_cstring(key);
            if (name && !(control_flush(options->state_dir, error) &&
                          await_collector(options, name, error)))
                return error_prefix(
                    error,
                    "the guardrails require the collector %s, which lacks this job's records",
                    name);
        }
    }
    return true;
}
