/* What both eras say of a task that Postern has handed out, and how each spells it. */
#pragma once

#include "broker/mcp/rpc.h"

typedef enum TaskStatus {
    TASK_WORKING,
    TASK_INPUT_REQUIRED,
    TASK_COMPLETED, /* from here on, it has ended */
    TASK_FAILED,
    TASK_CANCELLED,
} TaskStatus;

typedef struct TaskFacts {
    char id[33];
    TaskStatus status;
    char *message;                   /* may be NULL */
    uint64_t created_ms, updated_ms; /* since 1970 */
    uint64_t ttl_ms, poll_ms;        /* a ttl_ms of 0 is no limit */
} TaskFacts;

/* A working task, with a random id. */
void task_facts_init(TaskFacts *facts);
void task_facts_clear(TaskFacts *facts);
void task_facts_enter(TaskFacts *facts, TaskStatus status);
void task_facts_add(Buf *out, const TaskFacts *facts, bool stateless);
/* The member of `_meta` that ties a message of the legacy era to it. */
void task_facts_add_relation(Buf *out, const TaskFacts *facts);
