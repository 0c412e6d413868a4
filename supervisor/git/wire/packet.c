#include "supervisor/git/wire/packet.h"

#include <errno.h>
#include <unistd.h>

size_t read_exactly(int fd, char *out, size_t count) {
    size_t have = 0;
    for (ssize_t got;
         have < count && (got = TEMP_FAILURE_RETRY(read(fd, out + have, count - have))) > 0;)
        have += (size_t)got;
    return have;
}

PacketKind packet_read(int fd, Buf *data) {
    char head[PACKET_HEAD_BYTES + 1] = "";
    buf_reserve(data, 1);
    buf_resize(data, 0);
    if (read_exactly(fd, head, PACKET_HEAD_BYTES) == 0)
        return PACKET_END;
    if (strspn(head, "0123456789abcdefABCDEF") != PACKET_HEAD_BYTES)
        return PACKET_BROKEN;
    const size_t length = strtoul(head, NULL, 16);
    if (length <= 1)
        return length ? PACKET_DELIMITER : PACKET_IS_FLUSH;
    if (length < PACKET_HEAD_BYTES || length > PACKET_MAX_BYTES)
        return PACKET_BROKEN;
    const size_t wanted = length - PACKET_HEAD_BYTES;
    buf_resize(data, read_exactly(fd, buf_reserve(data, wanted), wanted));
    return data->len == wanted ? PACKET_DATA : PACKET_BROKEN;
}

void packet_put(Buf *out, Str data) {
    buf_printf(out, "%04zx", data.len + PACKET_HEAD_BYTES);
    buf_put(out, data);
}
