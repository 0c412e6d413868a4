/*
 * Frames from a peer. The first byte picks the roles of both ends. The rest is read as the body of
 * every type of message, and as a stream on a link, where it must not matter how it is cut.
 */
#include "protocol/ipc/link.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <sys/socket.h>

static void check_round_trip(MessageType type, Str body) {
    Error error;
    Message message;
    SCOPED(Buf) frame = {0}, again = {0};
    msgpack_zone *zone = must(msgpack_zone_new(256));
    if (message_decode(&message, type, body, zone, &error) &&
        message_encode(&frame, &message, &error)) {
        Str ours = {frame.data + FRAME_HEADER_BYTES, frame.len - FRAME_HEADER_BYTES};
        assert(ours.len <= body.len);
        assert(message_decode(&message, type, ours, zone, &error));
        assert(message_encode(&again, &message, &error));
        assert(str_equal(buf_str(&frame), buf_str(&again)));
    }
    msgpack_zone_free(zone);
}

static void transcribe(Buf *out, Role self, Role peer, Str stream, size_t piece) {
    Error error;
    int ends[2];
    assert(link_pair(ends, &error));
    AUTO(Link) *link = link_new(ends[0], self, peer, NULL);
    AUTO_CLOSE int theirs = ends[1];
    while (stream.len) {
        Str bytes = fuzz_take(&stream, piece);
        assert(send(theirs, bytes.data, bytes.len, 0) == (ssize_t)bytes.len);
        for (Message *message; (message = link_wait(link, 0, &error));) {
            const MessageRule *rule = message_rule(message->type);
            assert((rule->from & peer) && (rule->to & self) && message_fds(message).count == 0);
            assert(message_encode(out, message, &error));
        }
        if (error.code != ERROR_TIMED_OUT) {
            buf_puts(out, error.text);
            return;
        }
    }
}

FUZZ(input) {
    if (input.len == 0 || input.len > 32 * KIB)
        return;
    uint8_t roles = fuzz_take(&input, 1).data[0];
    Role self = 1 << (roles >> 4 & 7), peer = 1 << (roles & 7);
    SCOPED(Buf) whole = {0}, cut = {0};
    transcribe(&whole, self, peer, input, SIZE_MAX);
    transcribe(&cut, self, peer, input, 5 + input.len / 8);
    assert(str_equal(buf_str(&whole), buf_str(&cut)));
    fuzz_take(&input, FRAME_HEADER_BYTES);
    for (MessageType type = 0; type < MESSAGE_TYPES; type++)
        check_round_trip(type, input);
}
