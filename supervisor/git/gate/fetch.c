/* A fetch. The sandbox's git always believes in one lasting connection. Over HTTP there is none, so
 * what it says is cut into requests that each stand alone. */
#include "supervisor/git/gate/gate.h"

#include "protocol/base/file.h"
#include "supervisor/git/wire/packet.h"

#define MAX_REQUEST_BYTES (64 * MIB)
/* Git names its newest commits first, so leaving out the rest costs only a larger pack. */
#define MAX_HAVES_BYTES (4 * MIB)

/* Appends packets up to and with a flush. */
static bool read_section(int fd, Buf *out) {
    SCOPED(Buf) line = {0};
    while (out->len < MAX_REQUEST_BYTES) {
        const PacketKind kind = packet_read(fd, &line);
        if (kind == PACKET_DATA)
            packet_put(out, buf_str(&line));
        else if (kind == PACKET_DELIMITER || kind == PACKET_IS_FLUSH)
            buf_puts(out, kind == PACKET_DELIMITER ? "0001" : PACKET_FLUSH);
        if (kind != PACKET_DATA && kind != PACKET_DELIMITER)
            return kind == PACKET_IS_FLUSH;
    }
    return false;
}

/* False at the end of the fetch, which a flush alone also is. */
static bool read_request(Gate *gate, Buf *request) {
    return read_section(gate->in, request) && request->len > PACKET_HEAD_BYTES;
}

static bool post(Gate *gate, const Buf *request) {
    const bool sent = gate_open_channel(gate, MESSAGE_OF(git_post, .version_2 = gate->version_2)) &&
                      fd_write_all(gate->to, buf_str(request), IGNORE_ERROR);
    close_fd(&gate->to);
    return sent;
}

static bool relay_section(Gate *gate) {
    SCOPED(Buf) section = {0};
    const bool whole = read_section(gate->from, &section);
    return fd_write_all(gate->out, buf_str(&section), IGNORE_ERROR) && whole;
}

/* Each answer ends with a flush. After one that does not, git would wait for ever. */
static bool relay_answer(Gate *gate) {
    SCOPED(Buf) line = {0};
    for (PacketKind kind = PACKET_DATA; kind != PACKET_IS_FLUSH;) {
        SCOPED(Buf) out = {0};
        kind = packet_read(gate->from, &line);
        if (kind == PACKET_END || kind == PACKET_BROKEN)
            return false;
        if (kind == PACKET_DATA)
            packet_put(&out, buf_str(&line));
        else
            buf_puts(&out, kind == PACKET_DELIMITER ? "0001" : PACKET_FLUSH);
        if (!fd_write_all(gate->out, buf_str(&out), IGNORE_ERROR))
            return false;
    }
    return true;
}

static void fetch_version_2(Gate *gate) {
    for (;;) {
        SCOPED(Buf) request = {0};
        if (!read_request(gate, &request) || !post(gate, &request) || !relay_answer(gate))
            return;
    }
}

/* Tells git that nothing is in common so far, until it has said all that it has. */
static bool gather_haves(Gate *gate, Buf *request) {
    const size_t limit = request->len + MAX_HAVES_BYTES;
    SCOPED(Buf) line = {0};
    for (;;) {
        const PacketKind kind = packet_read(gate->in, &line);
        const bool done = starts_with(line.data, "done");
        if (kind != PACKET_DATA &&
            (kind != PACKET_IS_FLUSH || !fd_write_all(gate->out, str("0008NAK\n"), IGNORE_ERROR)))
            return false;
        if (kind == PACKET_DATA && (done || request->len < limit))
            packet_put(request, buf_str(&line));
        if (done)
            return true;
    }
}

/* Whether the wants have a line that is answered with the commits at which history is cut off. */
static bool deepens(const Buf *wants) {
    for (const char *at = wants->data; at < wants->data + wants->len;) {
        char head[PACKET_HEAD_BYTES + 1] = "";
        memcpy(head, at, PACKET_HEAD_BYTES);
        if (starts_with(at + PACKET_HEAD_BYTES, "deepen"))
            return true;
        at += MAX(strtoul(head, NULL, 16), PACKET_HEAD_BYTES);
    }
    return false;
}

static void fetch_version_0(Gate *gate) {
    SCOPED(Buf) request = {0};
    SCOPED(Buf) repeated = {0};
    if (!read_request(gate, &request))
        return;
    const bool shallow = deepens(&request);
    if ((!shallow || (post(gate, &request) && relay_section(gate))) &&
        gather_haves(gate, &request) && post(gate, &request) &&
        (!shallow || read_section(gate->from, &repeated)))
        gate_pump(gate);
}

void gate_fetch(Gate *gate) {
    if (!gate->stateless)
        gate_pump(gate);
    else if (gate->version_2)
        fetch_version_2(gate);
    else
        fetch_version_0(gate);
}
