/* Git's pkt-line framing: four hexadecimal digits of length, which count themselves, then data. */
#pragma once

#include "protocol/base/text.h"

#define PACKET_FLUSH "0000"
#define PACKET_HEAD_BYTES 4
#define PACKET_MAX_BYTES 65520

typedef enum PacketKind {
    PACKET_END, /* of the stream, between two packets */
    PACKET_BROKEN,
    PACKET_IS_FLUSH,
    PACKET_DELIMITER,
    PACKET_DATA,
} PacketKind;

/* Replaces what `data` held. It reads nothing past the packet, since a pack may follow. */
PacketKind packet_read(int fd, Buf *data);
/* `data` is at most PACKET_MAX_BYTES with its head. */
void packet_put(Buf *out, Str data);
/* Reads until it has `count` bytes or the stream ends, and returns how many it has. */
size_t read_exactly(int fd, char *out, size_t count);
