#include "auditd/db/salvage.h"

#include "auditd/db/pages.h"

#define PAGE_SIZE_OFFSET 16

typedef struct Cell {
    int64_t seq;
    uint32_t page, offset;
} Cell;

struct Salvage {
    sqlite3_file *file;
    size_t page_bytes;
    uint32_t pages;
    char *page;
    VEC(Cell) cells; /* by seq */
    Buf payload;
};

static Str page_of(const Salvage *salvage) {
    return (Str){salvage->page, salvage->page_bytes};
}

/* The part of a page that a cut has left counts. */
static bool read_page(Salvage *salvage, uint64_t number) {
    if (number < 1 || number > salvage->pages)
        return false;
    int result = pages_read(salvage->file, salvage->page, salvage->page_bytes,
                            (number - 1) * salvage->page_bytes);
    return result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ;
}

/* No other table has as many columns. */
static bool take_types(Bytes *payload, uint64_t types[RECORD_COLUMNS]) {
    Bytes header = bytes_take_header(payload);
    for (size_t i = 0; i < RECORD_COLUMNS; i++)
        types[i] = bytes_take_varint(&header);
    return !payload->failed && !header.failed && header.rest.len == 0 && types[0] == 0 &&
           types[RECORD_COLUMNS - 1] > FIRST_STRING_TYPE;
}

static void find_cells(Salvage *salvage, uint32_t page) {
    if (!read_page(salvage, page) || salvage->page[0] != TABLE_LEAF)
        return;
    for (Bytes offsets = page_cell_offsets(page_of(salvage)); offsets.rest.len > 0;) {
        uint32_t offset = (uint32_t)bytes_take_number(&offsets, 2);
        Bytes cell = bytes_from(page_of(salvage), offset);
        uint64_t types[RECORD_COLUMNS];
        bytes_take_varint(&cell);
        int64_t seq = (int64_t)bytes_take_varint(&cell);
        if (take_types(&cell, types))
            vec_push(&salvage->cells, (Cell){seq, page, offset});
    }
}

static int compare_cells(const void *left, const void *right) {
    const Cell *a = left, *b = right;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

/* It shares SQLite's descriptor, since closing a second one would drop SQLite's locks. */
Salvage *salvage_new(Database *audit_log) {
    Salvage *salvage = NEW(Salvage);
    sqlite3_file *file = salvage->file = database_file(audit_log);
    sqlite3_int64 size;
    char field[2];
    if (file->pMethods->xFileSize(file, &size) != SQLITE_OK ||
        pages_read(file, field, sizeof(field), PAGE_SIZE_OFFSET) != SQLITE_OK)
        return salvage;
    salvage->page_bytes = bytes_take_number(&(Bytes){{field, sizeof(field)}}, sizeof(field));
    if (salvage->page_bytes < 512)
        return salvage;
    salvage->page = xalloc(salvage->page_bytes);
    salvage->pages = (uint32_t)(((size_t)size + salvage->page_bytes - 1) / salvage->page_bytes);
    for (uint32_t page = salvage->pages; page > 1; page--)
        find_cells(salvage, page);
    if (salvage->cells.count)
        qsort(salvage->cells.data, salvage->cells.count, sizeof(Cell), compare_cells);
    return salvage;
}

void salvage_free(Salvage *salvage) {
    if (!salvage)
        return;
    vec_clear(&salvage->cells);
    buf_clear(&salvage->payload);
    free(salvage->page);
    free(salvage);
}

int64_t salvage_last(const Salvage *salvage) {
    return salvage->cells.count ? salvage->cells.data[salvage->cells.count - 1].seq : 0;
}

/* How much of a payload stays on its leaf. The rest is in a chain of overflow pages. */
static uint64_t local_bytes(uint64_t payload, uint64_t page) {
    uint64_t max = page - 35, min = (page - 12) * 32 / 255 - 23;
    if (payload <= max)
        return payload;
    uint64_t fitted = min + (payload - min) % (page - PAGE_LINK_BYTES);
    return fitted <= max ? fitted : min;
}

static bool read_payload(Salvage *salvage, const Cell *cell) {
    Buf *payload = &salvage->payload;
    if (!read_page(salvage, cell->page))
        return false;
    Bytes bytes = bytes_from(page_of(salvage), cell->offset);
    uint64_t size = bytes_take_varint(&bytes);
    if (bytes_take_varint(&bytes) != (uint64_t)cell->seq ||
        size / salvage->page_bytes > salvage->pages)
        return false;
    buf_resize(payload, 0);
    buf_put(payload, bytes_take(&bytes, local_bytes(size, salvage->page_bytes)));
    uint64_t next = payload->len < size ? bytes_take_number(&bytes, PAGE_LINK_BYTES) : 0;
    while (payload->len < size && read_page(salvage, next)) {
        bytes = bytes_from(page_of(salvage), 0);
        next = bytes_take_number(&bytes, PAGE_LINK_BYTES);
        buf_put(payload, bytes_take(&bytes, MIN(bytes.rest.len, size - payload->len)));
    }
    return payload->len == size;
}

static Value take_value(Bytes *payload, uint64_t type) {
    uint64_t size = serial_type_bytes(type);
    if (type >= FIRST_STRING_TYPE)
        return SQL_STR(bytes_take(payload, size));
    if (size == 0) /* 8 and 9 stand for the numbers 0 and 1 */
        return type == 0 ? SQL_NULL : SQL_INT(type - 8);
    uint64_t sign = (uint64_t)1 << (size * 8 - 1);
    return SQL_INT((bytes_take_number(payload, size) ^ sign) - sign);
}

bool salvage_row(Salvage *salvage, int64_t seq, Value columns[RECORD_COLUMNS]) {
    const Cell *cell = salvage->cells.count
                           ? bsearch(&(Cell){seq}, salvage->cells.data, salvage->cells.count,
                                     sizeof(Cell), compare_cells)
                           : NULL;
    if (!cell || !read_payload(salvage, cell))
        return false;
    Bytes payload = {buf_str(&salvage->payload)};
    uint64_t types[RECORD_COLUMNS];
    if (!take_types(&payload, types))
        return false;
    for (size_t i = 0; i < RECORD_COLUMNS; i++)
        columns[i] = take_value(&payload, types[i]);
    columns[0] = SQL_INT(seq);
    return !payload.failed;
}
