#include "auditd/daemon/sender.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* Past this, whoever sends more is not read from until the queue is on disk. */
#define MAX_QUEUED (128 * MIB)
/* Under LINK_MAX_QUEUED, and over the largest entry. */
#define MAX_READ_BYTES (160 * MIB)
#define ENTRY_OVERHEAD_BYTES 32

typedef struct Sender {
    TAILQ_ENTRY(Sender) place;
    Daemon *daemon;
    Role role;
    Author author;
    char *user, *workspace;
    Link *link; /* NULL once it has closed; the sender stays while it has queued writes */
    uint64_t received, confirmed; /* serials, on this link */
    bool only_revokes;            /* a person who is no approver */
    char *fault;
} Sender;

static void sender_free(Sender *sender) {
    TAILQ_REMOVE(&sender->daemon->senders, sender, place);
    free(sender->user);
    free(sender->workspace);
    free(sender->fault);
    free(sender);
}

/* With `asked`, it gets an answer even if there is no news. */
static void sender_report(Sender *sender, bool asked) {
    uint64_t confirmed = MIN(sender->author.committed, sender->received);
    bool waiting = confirmed < sender->received;
    if (confirmed > sender->confirmed || (asked && !waiting)) {
        link_send(sender->link, stored, confirmed);
        sender->confirmed = confirmed;
    }
}

void senders_tell(Daemon *daemon, const Message *health) {
    const Sender *sender;
    TAILQ_FOREACH (sender, &daemon->senders, place)
        link_send_message(sender->link, health);
}

void senders_report(Daemon *daemon) {
    TAILQ_EACH_SAFE (sender, &daemon->senders, place) {
        if (sender->link) {
            sender_report(sender, false);
            if (daemon->write_queue.queued_bytes <= MAX_QUEUED)
                link_pause(sender->link, false);
        } else if (sender->author.queued == 0) {
            sender_free(sender);
        }
    }
}

static bool refuse(Sender *sender, const char *what, const char *detail) {
    free(sender->fault);
    sender->fault = xprintf("the %s sent %s: %.*s", role_name(sender->role), what,
                            STR_FORMAT(str_head(str(detail), 256)));
    return false;
}

/* So that a broker cannot forge a review, or an approval given at the supervisor. */
static bool may_record(Role role, const char *event) {
    if (list_has(LIST(RETENTION_EVENT, FORWARD_EVENT, HEARTBEAT_EVENT, KEY_EVENT), event))
        return false;
    if (role == ROLE_REVIEWER)
        return streq(event, "review");
    return role == ROLE_SUPERVISOR ||
           list_has(LIST("call", "call.begin", "call.late", "caller", "caller.refused", "catalog",
                         GAP_EVENT, "job", "pin", "run.start", "run.resume", "run.turn", "run.end",
                         "server.masked", "server.notice", "server.request", "server.wrote",
                         "view"),
                    event);
}

static bool take_record(Sender *sender, Message_record *record) {
    Error error;
    if (!may_record(sender->role, record->event))
        return refuse(sender, "a record that its role may not write", record->event);
    if (sender->role != ROLE_SUPERVISOR) {
        record->user = sender->user;
        record->workspace = sender->workspace;
    }
    return write_queue_add_record(&sender->daemon->write_queue, &sender->author, record, &error) ||
           refuse(sender, "a malformed record", error.text);
}

static bool take_attachment(Sender *sender, const Message_attachment *attachment) {
    if (attachment->bytes.len > STORE_MAX_ATTACHMENT)
        return refuse(sender, "an attachment over the limit", attachment->name);
    write_queue_add_attachment(&sender->daemon->write_queue, &sender->author, attachment);
    return true;
}

static bool take_write(Sender *sender, Message_state_write *write) {
    if (!state_may_write(sender->role, write) ||
        (sender->only_revokes && write->space != SPACE_GRANT))
        return refuse(sender, "state that its role may not write", write->key);
    if (sender->role != ROLE_SUPERVISOR)
        write->user = sender->user;
    if (sender->role == ROLE_BROKER)
        write->workspace = sender->workspace;
    write_queue_add_write(&sender->daemon->write_queue, &sender->author, write);
    return true;
}

static bool take_serial(Sender *sender, uint64_t serial) {
    if (serial <= sender->received)
        return false;
    sender->received = serial;
    return true;
}

typedef struct StateAnswer {
    Link *link;
    uint64_t serial;
    size_t bytes;
} StateAnswer;

static bool send_entry(void *context, const StoreEntry *entry, Error *error) {
    StateAnswer *answer = context;
    answer->bytes +=
        ENTRY_OVERHEAD_BYTES + strlen(entry->workspace) + strlen(entry->key) + entry->value.len;
    if (answer->bytes > MAX_READ_BYTES)
        return error_set(error, "the saved state is over %zu MiB", MAX_READ_BYTES / MIB);
    return link_send(answer->link, state_entry, answer->serial, entry->workspace, entry->key,
                     entry->value) ||
           error_set(error, "an entry could not be sent");
}

/* On a full disk most reads still work. One that would miss the sender's own write fails. */
static bool answer_read(Sender *sender, const Message_state_read *read) {
    Daemon *daemon = sender->daemon;
    StateAnswer answer = {.link = sender->link, .serial = read->serial};
    Owner owner = {sender->user, sender->role == ROLE_CLI ? NULL : sender->workspace};
    Error error;
    const char *problem = "";
    if (sender->role == ROLE_SUPERVISOR && read->user[0])
        owner = (Owner){read->user, read->workspace};
    if (!state_may_read(sender->role, read->space))
        return refuse(sender, "a read that its role may not make", read->key);
    if (daemon->write_queue.queued_for_state > 0)
        daemon_commit_now(daemon);
    if (daemon->troubled && write_queue_holds_back(&daemon->write_queue, &sender->author, read))
        problem = daemon->trouble.text;
    else if (!state_read(daemon->write_queue.state, owner, read, send_entry, &answer, &error))
        problem = error.text;
    link_send(sender->link, state_read_end, read->serial, problem);
    return true;
}

static bool answer_sync(Sender *sender) {
    if (sender->author.queued == 0 || sender->daemon->troubled)
        sender_report(sender, true);
    else
        daemon_commit_soon(sender->daemon, true);
    return true;
}

static bool take(Sender *sender, Message *message) {
    switch (message->type) {
    case MESSAGE_record:
        return take_serial(sender, message->record.serial) && take_record(sender, &message->record);
    case MESSAGE_attachment:
        return take_serial(sender, message->attachment.serial) &&
               take_attachment(sender, &message->attachment);
    case MESSAGE_state_write:
        return take_serial(sender, message->state_write.serial) &&
               take_write(sender, &message->state_write);
    default:
        return false;
    }
}

static bool on_message(void *context, Message *message) {
    Sender *sender = context;
    Daemon *daemon = sender->daemon;
    if (message->type == MESSAGE_store_sync)
        return answer_sync(sender);
    if (message->type == MESSAGE_state_read)
        return answer_read(sender, &message->state_read);
    if (!take(sender, message))
        return false;
    daemon_commit_soon(daemon, false);
    if (daemon->write_queue.queued_bytes > MAX_QUEUED && !daemon->finishing)
        link_pause(sender->link, true);
    return true;
}

static void on_closed(void *context, const char *fault) {
    Sender *sender = context;
    Daemon *daemon = sender->daemon;
    if (fault)
        link_send(daemon->supervisor, peer_fault, sender->role, sender->author.origin,
                  sender->fault ? sender->fault : fault);
    link_free(steal(&sender->link));
    if (sender->author.queued == 0)
        sender_free(sender);
    daemon_link_closed(daemon);
}

static Sender *sender_get(Daemon *daemon, const Message_store_link *message) {
    Sender *sender;
    Error error;
    TAILQ_FOREACH (sender, &daemon->senders, place)
        if (sender->author.origin == message->origin)
            return sender;
    sender = NEW(Sender);
    sender->daemon = daemon;
    sender->role = (Role)message->role;
    sender->only_revokes = message->only_revokes;
    sender->user = xstrdup(message->user);
    sender->workspace = xstrdup(message->workspace);
    sender->author = (Author){message->origin, {sender->user, sender->workspace}};
    TAILQ_INSERT_TAIL(&daemon->senders, sender, place);
    /* Without this, its repeats would be stored twice. The next auditd links it again. */
    if (!write_queue_meet(&daemon->write_queue, &sender->author, &error)) {
        daemon->tried = true;
        health_report_failure(CHECK_COMMIT, &error);
        _exit(EXIT_FAILURE);
    }
    return sender;
}

bool sender_link(Daemon *daemon, Message_store_link *message) {
    uint64_t role = message->role;
    if (role != ROLE_SUPERVISOR && role != ROLE_BROKER && role != ROLE_REVIEWER && role != ROLE_CLI)
        return false;
    Sender *sender = sender_get(daemon, message);
    link_free(sender->link);
    sender->link = link_new(steal_fd(&message->link), ROLE_AUDITD, sender->role,
                            &(LinkHandler){on_message, on_closed, sender});
    sender->received = sender->confirmed = 0;
    Health health = health_current();
    Message greeting = health_message(&health);
    if (daemon->tried)
        link_send_message(sender->link, &greeting);
    return true;
}

bool senders_have_last_words(const Daemon *daemon) {
    const Sender *sender;
    TAILQ_FOREACH (sender, &daemon->senders, place)
        if (sender->link && poll(&(struct pollfd){link_fd(sender->link), POLLRDHUP, 0}, 1, 0) != 0)
            return true;
    return false;
}

Origins senders_linked(const Daemon *daemon) {
    Origins linked = {0};
    const Sender *sender;
    TAILQ_FOREACH (sender, &daemon->senders, place)
        if (sender->link)
            vec_push(&linked, sender->author.origin);
    return linked;
}

void senders_hang_up(Daemon *daemon) {
    Sender *sender;
    TAILQ_FOREACH (sender, &daemon->senders, place) {
        if (sender->link) {
            shutdown(link_fd(sender->link), SHUT_RD);
            link_pause(sender->link, false);
        }
    }
}
