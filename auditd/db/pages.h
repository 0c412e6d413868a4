/* SQLite's pages as bytes: see https://sqlite.org/fileformat2.html. */
#pragma once

#include "protocol/base/text.h"

#include <sqlite3.h>

typedef enum PageType {
    INDEX_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,
} PageType;

#define PAGE_LINK_BYTES 4
/* A value's serial type is a text or a blob from this on. */
#define FIRST_STRING_TYPE 12

/* A cursor. Reads past its end give nothing or zero, and set `failed`. */
typedef struct Bytes {
    Str rest;
    bool failed;
} Bytes;

static inline UNUSED Str bytes_take(Bytes *bytes, uint64_t count) {
    bytes->failed |= count > bytes->rest.len;
    Str taken = {bytes->rest.data, bytes->failed ? 0 : count};
    bytes->rest = (Str){taken.data + taken.len, bytes->rest.len - taken.len};
    return taken;
}

static inline UNUSED Bytes bytes_from(Str page, size_t offset) {
    Bytes bytes = {page};
    bytes_take(&bytes, offset);
    return bytes;
}

static inline UNUSED uint64_t bytes_take_number(Bytes *bytes, size_t size) {
    Str digits = bytes_take(bytes, size);
    uint64_t number = 0;
    for (size_t i = 0; i < digits.len; i++)
        number = number << 8 | (uint8_t)digits.data[i];
    return number;
}

static inline UNUSED uint64_t bytes_take_varint(Bytes *bytes) {
    uint64_t number = 0;
    for (int i = 0; i < 8; i++) {
        uint64_t byte = bytes_take_number(bytes, 1);
        number = number << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return number;
    }
    return number << 8 | bytes_take_number(bytes, 1);
}

/* The serial types at the start of a payload. It leaves `payload` at the values. */
Bytes bytes_take_header(Bytes *payload);
uint64_t serial_type_bytes(uint64_t type);
/* The offsets of a b-tree page's cells, in two bytes each. */
Bytes page_cell_offsets(Str page);

/*
 * From now on, a b-tree page of this file that has a malformed cell reads as corrupt. SQLite
 * itself looks only at a page's header, so part of an index can be lost without its noticing, and a
 * lookup then just finds less. It is for readers, since it costs time.
 */
void pages_check_on_read(sqlite3_file *file);
/* Reads without that check. */
int pages_read(sqlite3_file *file, void *into, size_t count, uint64_t offset);
