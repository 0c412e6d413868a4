#include "supervisor/git/gate/gate.h"

#include "protocol/base/file.h"
#include "supervisor/git/wire/packet.h"
#include "supervisor/git/wire/push.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define PUMP_BYTES (64 * KIB)
#define MAX_ADVERTISED_REFS 4000000
#define SIGNED_PUSH " push-cert="

static Message *expect(Link *link, MessageType type) {
    Message *message = link_wait(link, -1, IGNORE_ERROR);
    return message && message->type == type ? message : NULL;
}

bool gate_open_channel(Gate *gate, const Message *request) {
    close_fd(&gate->from);
    close_fd(&gate->to);
    link_send_message(gate->courier, request);
    Message *answer = link_wait(gate->courier, -1, &gate->problem);
    if (answer && answer->type == MESSAGE_git_refused)
        error_set(&gate->problem, "%s", answer->git_refused.problem);
    if (!answer || answer->type != MESSAGE_git_channel)
        return false;
    gate->stateless = answer->git_channel.stateless;
    gate->from = steal_fd(&answer->git_channel.from);
    gate->to = steal_fd(&answer->git_channel.to);
    return true;
}

/* Only the way to the remote is written without blocking: git always reads what it is sent, but a
 * remote may speak while it is spoken to. */
void gate_pump(Gate *gate) {
    static char up[PUMP_BYTES], down[PUMP_BYTES];
    Str unsent = {0};
    fcntl(gate->to, F_SETFL, O_NONBLOCK);
    for (;;) {
        struct pollfd ends[] = {
            {gate->from, POLLIN},
            {unsent.len || gate->to < 0 ? gate->to : gate->in, unsent.len ? POLLOUT : POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1)) < 0)
            return;
        if (ends[0].revents) {
            const ssize_t got = read(gate->from, down, sizeof(down));
            if (got <= 0 || !fd_write_all(gate->out, (Str){down, (size_t)got}, IGNORE_ERROR))
                return;
        }
        if (!ends[1].revents)
            continue;
        const ssize_t moved =
            unsent.len ? write(gate->to, unsent.data, unsent.len) : read(gate->in, up, sizeof(up));
        if (moved > 0)
            unsent = unsent.len ? (Str){unsent.data + moved, unsent.len - (size_t)moved}
                                : (Str){up, (size_t)moved};
        else if (moved == 0 || errno != EAGAIN)
            close_fd(&gate->to);
    }
}

/* A certificate would hold the updates in a form that the courier cannot write anew. Told that the
 * remote takes none, git says so itself. */
static void hide_signed_push(Buf *line) {
    char *start = memmem(line->data, line->len, SIGNED_PUSH, strlen(SIGNED_PUSH));
    if (!start)
        return;
    const size_t length = 1 + strcspn(start + 1, " \n");
    memmove(start, start + length, line->len - (size_t)(start - line->data) - length);
    buf_resize(line, line->len - length);
}

static void note_ref(Gate *gate, const char *line) {
    const size_t digits = object_id_digits(line);
    if (digits && line[digits] == ' ' && gate->advertised.count < MAX_ADVERTISED_REFS)
        free(map_put(&gate->advertised, (Str){line + digits + 1, strcspn(line + digits + 1, "\n")},
                     str_dup((Str){line, digits})));
}

bool gate_relay_advertisement(Gate *gate, bool push) {
    SCOPED(Buf) line = {0};
    SCOPED(Buf) out = {0};
    PacketKind kind = packet_read(gate->from, &line);
    if (kind == PACKET_DATA && starts_with(line.data, "# service=") &&
        packet_read(gate->from, &line) == PACKET_IS_FLUSH)
        kind = packet_read(gate->from, &line);
    gate->version_2 = starts_with(line.data, "version 2");
    for (; kind == PACKET_DATA; kind = packet_read(gate->from, &line)) {
        if (push) {
            hide_signed_push(&line);
            note_ref(gate, line.data);
        }
        packet_put(&out, buf_str(&line));
        if (out.len > PUMP_BYTES && fd_write_all(gate->out, buf_str(&out), IGNORE_ERROR))
            buf_resize(&out, 0);
        else if (out.len > PUMP_BYTES)
            return false;
    }
    if (kind == PACKET_IS_FLUSH)
        buf_puts(&out, PACKET_FLUSH);
    if (kind == PACKET_BROKEN)
        error_set(&gate->problem, "the remote's answer is not in git's protocol");
    return fd_write_all(gate->out, buf_str(&out), IGNORE_ERROR) && kind == PACKET_IS_FLUSH;
}

static bool pass_on(Link *from, MessageType type, Link *to) {
    const Message *message = expect(from, type);
    return message && link_send_message(to, message) && link_drain(to, -1, IGNORE_ERROR);
}

static void serve_request(Gate *gate, Message_git_request *request) {
    const bool push = request->push;
    gate->in = steal_fd(&request->in);
    gate->out = steal_fd(&request->out);
    if (gate_open_channel(gate, MESSAGE_OF(git_connect, push, request->version_2)) &&
        gate_relay_advertisement(gate, push))
        (push ? gate_push : gate_fetch)(gate);
    close_fd(&gate->from);
    close_fd(&gate->to);
    link_send(gate->courier, git_close, .problem = gate->problem.text);
    pass_on(gate->courier, MESSAGE_git_end, gate->helper);
}

void gate_serve(int courier_link) {
    Gate gate = {.courier = link_new(courier_link, ROLE_GIT_GATE, ROLE_GIT, NULL),
                 .in = -1,
                 .out = -1,
                 .from = -1,
                 .to = -1};
    Message *message = expect(gate.courier, MESSAGE_git_connection);
    if (!message)
        return;
    gate.helper =
        link_new(steal_fd(&message->git_connection.socket), ROLE_GIT_GATE, ROLE_GIT_HELPER, NULL);
    if (pass_on(gate.helper, MESSAGE_git_find, gate.courier) &&
        pass_on(gate.courier, MESSAGE_git_found, gate.helper) &&
        (message = expect(gate.helper, MESSAGE_git_request)))
        serve_request(&gate, &message->git_request);
}
