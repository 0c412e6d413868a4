/* The supervisor, the reviewer and auditd, as a broker sees them. None of them breaks the table. */
#pragma once

#include "broker/daemon/core/broker.h"
#include "protocol/policy/paths.h"
#include "tests/fuzz/broker/mcp_peers.h"

typedef struct FakePeer {
    Link *link;  /* NULL while it is dead */
    bool paused; /* what it is sent waits in the socket */
} FakePeer;

static FakePeer supervisor, reviewer, auditd;

static void peer_restart(FakePeer *peer, Role role) {
    int ends[2];
    assert(link_pair(ends, IGNORE_ERROR));
    link_free(peer->link);
    *peer = (FakePeer){link_new(ends[0], role, ROLE_BROKER, NULL)};
    link_send(supervisor.link, wire, .role = role, .link = ends[1]);
    if (role == ROLE_AUDITD)
        link_send(peer->link, store_health, .recording = true);
}

/* ---- The supervisor ---- */

typedef struct Awaited {
    uint64_t id;
    Operation *operation;
} Awaited;
typedef VEC(Awaited) AwaitedList;

static VEC(FakeProcess) processes;
static AwaitedList tickets, approvals;
static bool person_watches, servers_stateless;

/* Removes it. NULL if it is not there. */
static Operation *awaited_take(AwaitedList *list, uint64_t id) {
    for (size_t i = 0; i < list->count; i++) {
        Operation *operation = list->data[i].operation;
        if (list->data[i].id == id) {
            vec_remove(list, i);
            return operation;
        }
    }
    return NULL;
}

static void process_start(uint64_t id, bool is_command) {
    int in, out;
    FakeProcess *process =
        vec_push(&processes,
                 (FakeProcess){.id = id, .is_command = is_command, .stateless = servers_stateless});
    pipes_open(&process->pipes, &out, &in);
    int silent[2];
    assert(pipe2(silent, O_CLOEXEC) == 0);
    close_fd(&silent[1]);
    link_send(supervisor.link, process_started, .id = id, .in = in, .out = out, .err = silent[0]);
}

static void process_end(FakeProcess *process, uint64_t status) {
    link_send(supervisor.link, process_ended, .id = process->id, .ran = true, .status = status);
    pipes_close(&process->pipes);
    strings_clear(&process->chores);
    strings_clear(&process->calls);
    vec_remove(&processes, (size_t)(process - processes.data));
}

static void person_decide(bool yes, size_t skip) {
    if (!approvals.count)
        return;
    uint64_t id = approvals.data[approvals.count - 1 - skip % approvals.count].id;
    awaited_take(&approvals, id)->approved |= yes;
    link_send(supervisor.link, approval_update, .id = id,
              .state = yes ? APPROVAL_APPROVED : APPROVAL_DENIED, .approval = "a",
              .approver = "person", .via = "cli");
}

static void take_approval_ask(const Message_approval_ask *ask) {
    bool waits = !ask->probe && person_watches;
    Operation *operation = ask->ticket ? NULL : operation_tagged(str(ask->arguments));
    VEC_EACH (ticket, &tickets)
        if (ticket->id == ask->ticket)
            operation = ticket->operation;
    assert(operation);
    if (waits)
        vec_push(&approvals, (Awaited){ask->id, operation});
    link_send(supervisor.link, approval_update, .id = ask->id, .approval = ask->probe ? "" : "a",
              .state = waits        ? APPROVAL_WAITING
                       : ask->probe ? APPROVAL_NONE
                                    : APPROVAL_PENDING);
}

static void take_command(const Message_command_submit *submit) {
    Operation *operation = operation_tagged(str(submit->command));
    vec_push(&tickets, (Awaited){submit->id, operation});
    link_send(supervisor.link, command_verdict, .id = submit->id, .decided_by = "rule",
              .effect = operation->kind == KIND_WRITE ? EFFECT_ALLOW
                        : operation->kind == KIND_ASK ? EFFECT_ASK
                                                      : EFFECT_DENY);
}

static void take_stop(uint64_t id) {
    awaited_take(&tickets, id);
    for (size_t i = processes.count; i-- > 0;)
        if (processes.data[i].id == id)
            process_end(&processes.data[i], 143);
}

static void supervisor_hear(const Message *message) {
    if (message->type == MESSAGE_server_start) {
        process_start(message->server_start.id, false);
    } else if (message->type == MESSAGE_command_submit) {
        take_command(&message->command_submit);
    } else if (message->type == MESSAGE_command_start) {
        check_send(must(awaited_take(&tickets, message->command_start.id)));
        process_start(message->command_start.id, true);
    } else if (message->type == MESSAGE_process_stop) {
        take_stop(message->process_stop.id);
    } else if (message->type == MESSAGE_approval_ask) {
        take_approval_ask(&message->approval_ask);
    } else if (message->type == MESSAGE_approval_leave) {
        awaited_take(&approvals, message->approval_leave.id);
    } else if (message->type == MESSAGE_session_closed) {
        FakeAgent *agent = &agents.data[message->session_closed.session - 1];
        assert(!agent->closed && (agent->cut_off || agent->pipes.out < 0));
        agent->closed = true;
    }
    assert(message->type != MESSAGE_peer_fault);
}

/* ---- The reviewer ---- */

static void reviewer_hear(const Message *message) {
    SCOPED(Strings) forms = {0};
    assert(message->type == MESSAGE_paths_resolve);
    LIST_EACH (path, message->paths_resolve.paths)
        for (PathForm form = 0; form < PATH_FORMS; form++)
            strings_add(&forms, path);
    link_send(reviewer.link, paths_resolved, .id = message->paths_resolve.id,
              .forms = strings_list(&forms));
}

/* ---- auditd ---- */

static uint64_t stored_serial; /* like the broker's count, it runs on from one input to the next */
static bool auditd_mute;       /* it stores, but does not say so */
static Map saved_state;

/* False for a write that an earlier auditd has stored. */
static bool store_once(uint64_t serial) {
    bool is_new = serial > stored_serial;
    assert(serial <= stored_serial + 1);
    stored_serial += is_new;
    if (!auditd_mute)
        link_send(auditd.link, stored, .serial = serial);
    return is_new;
}

static void auditd_hear(const Message *message) {
    const Message_state_write *write = &message->state_write;
    const Message_state_read *read = &message->state_read;
    if (message->type == MESSAGE_record && store_once(message->record.serial)) {
        check_record(&message->record);
    } else if (message->type == MESSAGE_attachment) {
        store_once(message->attachment.serial);
    } else if (message->type == MESSAGE_state_write && store_once(write->serial)) {
        AUTO_FREE char *key = xprintf("%ju %s", (uintmax_t)write->space, write->key);
        free(write->remove ? map_remove(&saved_state, str(key))
                           : map_put(&saved_state, str(key), str_dup(write->value)));
    } else if (message->type == MESSAGE_state_read) {
        AUTO_FREE char *key = xprintf("%ju %s", (uintmax_t)read->space, read->key);
        const char *value = map_get(&saved_state, str(key));
        if (value)
            link_send(auditd.link, state_entry, .serial = read->serial, .key = read->key,
                      .value = str(value));
        link_send(auditd.link, state_read_end, .serial = read->serial);
    }
}
