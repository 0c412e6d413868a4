/*
 * What the agent asked for, and what the broker's peers saw become of it. An operation is one wish
 * of the agent's, and takes several requests if the stateless era has it repeated. Its tag travels
 * as the `baggage` that servers get, as the intent in records, and in what a person is shown.
 */
#pragma once

#include "broker/mcp/rpc.h"
#include "tests/fuzz/fake_clock.h"

#define TAG "op-"
#define MAX_STEPS 64 /* of one input */

/* The config allows the first, asks a person about the second, and denies the third. */
typedef enum Kind {
    KIND_WRITE,
    KIND_ASK,
    KIND_DENY,
    KIND_READ,
    KIND_PATH,    /* a write, with a path for the reviewer */
    KIND_MISSING, /* no server has it */
    KIND_RESOURCE,
    KIND_LIST, /* tools/list, which is no call */
    KINDS
} Kind;

static const char *const kind_names[KINDS] = {"write", "ask",     "deny", "read",
                                              "path",  "missing", "uri",  "list"};

typedef struct Operation {
    Kind kind;
    bool command;   /* through run_command, with the verdict that `kind` names */
    bool stateless; /* the era of its requests */
    bool same;      /* its arguments are those of every other such operation */
    bool keyed;     /* it has the one idempotency key */
    bool as_task;   /* the agent would take a task for it */
    bool approved;
    bool recorded_sent, recorded_denied;
    unsigned calls; /* at most: one, and one for each repeat that brought a person's answer */
    unsigned sends, begins, records;
} Operation;

static Operation operations[MAX_STEPS];
static size_t operation_count;
static Strings begun_ids, ended_ids;
static uint64_t calls_counted; /* by the run.end records */
static bool writes_denied;     /* by a config that the broker has certainly read */
static bool key_spent;

static Operation *operation_tagged(Str text) {
    AUTO_FREE char *copy = str_dup(text);
    size_t index = strtoul((char *)must(strstr(copy, TAG)) + strlen(TAG), NULL, 10);
    assert(index < operation_count);
    return &operations[index];
}

static bool may_write(const Operation *operation) {
    return operation->command || (operation->kind != KIND_READ && operation->kind != KIND_RESOURCE);
}

/* A server has been sent it, or the supervisor was asked to start it. */
static void check_send(Operation *operation) {
    assert(operation->kind != KIND_DENY && operation->kind != KIND_MISSING);
    assert(operation->kind != KIND_ASK || operation->approved);
    assert(operation->kind != KIND_WRITE || operation->command || !writes_denied);
    operation->sends++;
    if (!may_write(operation)) {
        assert(operation->sends <= 2 * operation->calls);
        return;
    }
    assert(operation->begins > 0);
    assert(operation->sends == 1);
    assert(!operation->keyed || !key_spent);
    key_spent |= operation->keyed;
}

/* auditd has stored it. */
static void check_record(const Message_record *record) {
    SCOPED(JsonDoc) doc = {0};
    const Json *fields = fuzz_must_parse(&doc, record->fields);
    const Json *result = json_get(fields, "result");
    bool begins = streq(record->event, "call.begin");
    if (streq(record->event, "run.end"))
        calls_counted += (uint64_t)json_double(json_get(fields, "calls"), 0);
    if (!begins && !streq(record->event, "call"))
        return;
    Operation *operation = operation_tagged(json_raw(json_get(fields, "intent")));
    assert(!list_has(strings_list(&ended_ids), record->call_id));
    assert(!begins || !list_has(strings_list(&begun_ids), record->call_id));
    strings_add(begins ? &begun_ids : &ended_ids, record->call_id);
    operation->begins += begins;
    operation->records += !begins;
    operation->recorded_sent |= json_is_true(json_get(result, "sent"));
    operation->recorded_denied |= json_string_is(json_get(result, "status"), "denied") &&
                                  !json_is_true(json_get(result, "sent"));
}

/* Once every session has ended and every record is stored. */
static void operations_finish(void) {
    assert(ended_ids.count == calls_counted);
    VEC_EACH (id, &begun_ids)
        assert(list_has(strings_list(&ended_ids), *id));
    for (const Operation *operation = operations; operation < operations + operation_count;
         operation++) {
        assert(operation->records <= operation->calls);
        /* The supervisor may still refuse a command that it was asked to start. */
        assert(!operation->sends || operation->command ||
               (operation->recorded_sent && !operation->recorded_denied));
    }
    operation_count = 0;
    strings_clear(&begun_ids);
    strings_clear(&ended_ids);
    calls_counted = 0;
    key_spent = false;
}
