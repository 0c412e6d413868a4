#include "supervisor/daemon/control/held_request.h"

HeldRequest *held_request_new(Message *message, Error *error) {
    AUTO(HeldRequest) *held = NEW(HeldRequest);
    held->message.type = MESSAGE_reload; /* which has no descriptor to close */
    held->zone = must(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE));
    if (!message_encode(&held->frame, message, error))
        return NULL;
    Str body = {held->frame.data + FRAME_HEADER_BYTES, held->frame.len - FRAME_HEADER_BYTES};
    if (!message_decode(&held->message, message->type, body, held->zone, error))
        return NULL;
    const MessageFds from = message_fds(message), to = message_fds(&held->message);
    for (size_t i = 0; i < from.count; i++)
        *to.data[i] = steal_fd(from.data[i]);
    return steal(&held);
}

void held_request_free(HeldRequest *held) {
    if (!held)
        return;
    const MessageFds fds = message_fds(&held->message);
    for (size_t i = 0; i < fds.count; i++)
        close_fd(fds.data[i]);
    msgpack_zone_free(held->zone);
    buf_clear(&held->frame);
    free(held);
}
