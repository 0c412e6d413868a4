#include "auditd/db/pages.h"

#define CELL_COUNT_OFFSET 3
#define LEAF_HEADER_BYTES 8
#define MIN_PAGE_BYTES 512
#define POINTER_MAP_ENTRY_BYTES 5
/* Beyond this, the link with which an overflow page starts could pass for a page's type. */
#define MAX_CHECKED_PAGE (1 << 24)

static const sqlite3_io_methods *unchecked;

Bytes bytes_take_header(Bytes *payload) {
    Bytes header = {bytes_take(payload, bytes_take_varint(&(Bytes){payload->rest}))};
    bytes_take_varint(&header);
    return header;
}

uint64_t serial_type_bytes(uint64_t type) {
    static const uint8_t sizes[FIRST_STRING_TYPE] = {0, 1, 2, 3, 4, 6, 8, 8};
    return type < FIRST_STRING_TYPE ? sizes[type] : (type - FIRST_STRING_TYPE) / 2;
}

static bool is_interior(Str page) {
    return page.data[0] == INDEX_INTERIOR || page.data[0] == TABLE_INTERIOR;
}

Bytes page_cell_offsets(Str page) {
    Bytes count = bytes_from(page, CELL_COUNT_OFFSET);
    Bytes rest = bytes_from(page, LEAF_HEADER_BYTES + (is_interior(page) ? PAGE_LINK_BYTES : 0));
    Str offsets = bytes_take(&rest, 2 * bytes_take_number(&count, 2));
    return (Bytes){offsets, rest.failed};
}

/* Whether the sizes in a payload's header add up to `size`. */
static bool payload_adds_up(Bytes payload, uint64_t size) {
    size_t before = payload.rest.len;
    Bytes header = bytes_take_header(&payload);
    uint64_t sum = before - payload.rest.len;
    while (!header.failed && header.rest.len > 0)
        sum += serial_type_bytes(bytes_take_varint(&header));
    return !header.failed && sum == size;
}

/* A table's rowids must also rise. */
static bool page_is_sound(Str page) {
    PageType type = (PageType)page.data[0];
    Bytes offsets = page_cell_offsets(page);
    int64_t previous = INT64_MIN;
    while (!offsets.failed && offsets.rest.len > 0) {
        size_t offset = bytes_take_number(&offsets, 2);
        Bytes cell = bytes_from(page, offset);
        if (offset < LEAF_HEADER_BYTES ||
            (is_interior(page) && bytes_take_number(&cell, PAGE_LINK_BYTES) == 0))
            return false;
        uint64_t size = type == TABLE_INTERIOR ? 0 : bytes_take_varint(&cell);
        if (type == TABLE_INTERIOR || type == TABLE_LEAF) {
            int64_t rowid = (int64_t)bytes_take_varint(&cell);
            if (rowid <= previous)
                return false;
            previous = rowid;
        }
        if (cell.failed || (type != TABLE_INTERIOR && !payload_adds_up(cell, size)))
            return false;
    }
    return !offsets.failed;
}

static bool is_btree_page(Str page, uint64_t offset) {
    uint64_t number = offset / page.len + 1;
    bool is_pointer_map = (number - 2) % (page.len / POINTER_MAP_ENTRY_BYTES + 1) == 0;
    return page.len >= MIN_PAGE_BYTES && !is_pointer_map && number < MAX_CHECKED_PAGE &&
           (is_interior(page) || page.data[0] == INDEX_LEAF || page.data[0] == TABLE_LEAF);
}

static int read_checked(sqlite3_file *file, void *into, int count, sqlite3_int64 offset) {
    int result = unchecked->xRead(file, into, count, offset);
    Str page = {into, (size_t)count};
    return (result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ) &&
                   is_btree_page(page, (uint64_t)offset) && !page_is_sound(page)
               ? SQLITE_CORRUPT
               : result;
}

void pages_check_on_read(sqlite3_file *file) {
    static sqlite3_io_methods checked;
    unchecked = file->pMethods;
    checked = *unchecked;
    checked.xRead = read_checked;
    file->pMethods = &checked;
}

int pages_read(sqlite3_file *file, void *into, size_t count, uint64_t offset) {
    return (unchecked ?: file->pMethods)->xRead(file, into, (int)count, (sqlite3_int64)offset);
}
