#include "broker/mcp/task_facts.h"

#include "protocol/base/clock.h"
#include "protocol/base/digest.h"

void task_facts_init(TaskFacts *facts) {
    *facts = (TaskFacts){.created_ms = clock_wall_ms()};
    facts->updated_ms = facts->created_ms;
    random_hex(facts->id, sizeof(facts->id));
}

void task_facts_clear(TaskFacts *facts) {
    free(steal(&facts->message));
}

void task_facts_enter(TaskFacts *facts, TaskStatus status) {
    facts->status = status;
    facts->updated_ms = MAX(facts->updated_ms, clock_wall_ms());
}

void task_facts_add(Buf *out, const TaskFacts *facts, bool stateless) {
    static const char *const words[] = {"working", "input_required", "completed", "failed",
                                        "cancelled"};
    const char *ttl = stateless ? "ttlMs" : "ttl";
    json_add_text(out, "taskId", facts->id);
    json_add_text(out, "status", words[facts->status]);
    json_add_text(out, "statusMessage", facts->message);
    json_add_text(out, "createdAt", timestamp_format(facts->created_ms).text);
    json_add_text(out, "lastUpdatedAt", timestamp_format(facts->updated_ms).text);
    if (facts->ttl_ms)
        json_add_number(out, ttl, facts->ttl_ms);
    else
        json_add_raw(out, ttl, str("null"));
    json_add_number(out, stateless ? "pollIntervalMs" : "pollInterval", facts->poll_ms);
}

void task_facts_add_relation(Buf *out, const TaskFacts *facts) {
    json_open(out, MCP_RELATED_TASK, '{');
    json_add_text(out, "taskId", facts->id);
    buf_putc(out, '}');
}
