#include "auditd/store/salvage.h"

#define TABLE_LEAF 13
#define LEAF_HEADER_BYTES 8
#define LEAF_COUNT_OFFSET 3
#define PAGE_SIZE_OFFSET 16
#define LINK_BYTES 4
#define FIRST_STRING_TYPE 12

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

/* Reads past the end give zeroes, and set `failed`. */
typedef struct Bytes {
    Str rest;
    bool failed;
} Bytes;

static Str take(Bytes *bytes, uint64_t count) {
    bytes->failed |= count > bytes->rest.len;
    Str taken = {bytes->rest.at, bytes->failed ? 0 : count};
    bytes->rest = (Str){taken.at + taken.len, bytes->rest.len - taken.len};
    return taken;
}

static uint64_t take_number(Bytes *bytes, size_t size) {
    Str digits = take(bytes, size);
    uint64_t number = 0;
    for (size_t i = 0; i < digits.len; i++)
        number = number << 8 | (uint8_t)digits.at[i];
    return number;
}

/* No size, type or seq needs the ninth byte. */
static uint64_t take_varint(Bytes *bytes) {
    uint64_t number = 0;
    for (int i = 0; i < 8; i++) {
        uint64_t byte = take_number(bytes, 1);
        number = number << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return number;
    }
    bytes->failed = true;
    return 0;
}

static Bytes page_from(const Salvage *salvage, size_t offset) {
    Bytes bytes = {{salvage->page, salvage->page_bytes}};
    take(&bytes, offset);
    return bytes;
}

/* The part of a page that a cut has left counts. */
static bool read_page(Salvage *salvage, uint64_t number) {
    if (number < 1 || number > salvage->pages)
        return false;
    int result =
        salvage->file->pMethods->xRead(salvage->file, salvage->page, (int)salvage->page_bytes,
                                       (sqlite3_int64)((number - 1) * salvage->page_bytes));
    return result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ;
}

/* No other table has as many columns. */
static bool take_types(Bytes *payload, uint64_t types[RECORD_COLUMNS]) {
    Bytes header = {take(payload, take_varint(&(Bytes){payload->rest}))};
    take_varint(&header);
    for (size_t i = 0; i < RECORD_COLUMNS; i++)
        types[i] = take_varint(&header);
    return !payload->failed && !header.failed && header.rest.len == 0 && types[0] == 0 &&
           types[RECORD_COLUMNS - 1] > FIRST_STRING_TYPE;
}

static void find_cells(Salvage *salvage, uint32_t page) {
    if (!read_page(salvage, page) || salvage->page[0] != TABLE_LEAF)
        return;
    Bytes header = page_from(salvage, LEAF_COUNT_OFFSET);
    Bytes offsets = page_from(salvage, LEAF_HEADER_BYTES);
    for (uint64_t count = take_number(&header, 2); count > 0 && !offsets.failed; count--) {
        uint32_t offset = (uint32_t)take_number(&offsets, 2);
        Bytes cell = page_from(salvage, offset);
        uint64_t types[RECORD_COLUMNS];
        take_varint(&cell);
        int64_t seq = (int64_t)take_varint(&cell);
        if (take_types(&cell, types))
            vec_push(&salvage->cells, (Cell){seq, page, offset});
    }
}

static int compare_cells(const void *left, const void *right) {
    const Cell *a = left, *b = right;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

/* It shares SQLite's descriptor, since closing a second one would drop SQLite's locks. */
Salvage *salvage_new(Database *trail) {
    Salvage *salvage = NEW(Salvage);
    sqlite3_file *file = salvage->file = database_file(trail);
    sqlite3_int64 size;
    char field[2];
    if (file->pMethods->xFileSize(file, &size) != SQLITE_OK ||
        file->pMethods->xRead(file, field, sizeof(field), PAGE_SIZE_OFFSET) != SQLITE_OK)
        return salvage;
    salvage->page_bytes = take_number(&(Bytes){{field, sizeof(field)}}, sizeof(field));
    if (salvage->page_bytes < 512)
        return salvage;
    salvage->page = xalloc(salvage->page_bytes);
    salvage->pages = (uint32_t)(((size_t)size + salvage->page_bytes - 1) / salvage->page_bytes);
    for (uint32_t page = salvage->pages; page > 1; page--)
        find_cells(salvage, page);
    if (salvage->cells.count)
        qsort(salvage->cells.at, salvage->cells.count, sizeof(Cell), compare_cells);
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
    return salvage->cells.count ? salvage->cells.at[salvage->cells.count - 1].seq : 0;
}

/* How much of a payload stays on its leaf. The rest is in a chain of overflow pages. */
static uint64_t local_bytes(uint64_t payload, uint64_t page) {
    uint64_t most = page - 35, least = (page - 12) * 32 / 255 - 23;
    if (payload <= most)
        return payload;
    uint64_t fitted = least + (payload - least) % (page - LINK_BYTES);
    return fitted <= most ? fitted : least;
}

static bool read_payload(Salvage *salvage, const Cell *cell) {
    Buf *payload = &salvage->payload;
    if (!read_page(salvage, cell->page))
        return false;
    Bytes bytes = page_from(salvage, cell->offset);
    uint64_t size = take_varint(&bytes);
    if (take_varint(&bytes) != (uint64_t)cell->seq || size / salvage->page_bytes > salvage->pages)
        return false;
    buf_resize(payload, 0);
    buf_put(payload, take(&bytes, local_bytes(size, salvage->page_bytes)));
    uint64_t next = payload->len < size ? take_number(&bytes, LINK_BYTES) : 0;
    while (payload->len < size && read_page(salvage, next)) {
        bytes = page_from(salvage, 0);
        next = take_number(&bytes, LINK_BYTES);
        buf_put(payload, take(&bytes, MIN(bytes.rest.len, size - payload->len)));
    }
    return payload->len == size;
}

static Value take_value(Bytes *payload, uint64_t type) {
    static const size_t integer_bytes[] = {0, 1, 2, 3, 4, 6, 8};
    if (type >= FIRST_STRING_TYPE)
        return SQL_STR(take(payload, (type - FIRST_STRING_TYPE) / 2));
    if (type == 8 || type == 9)
        return SQL_INT(type - 8);
    payload->failed |= type >= COUNT(integer_bytes);
    if (type == 0 || payload->failed)
        return SQL_NULL;
    uint64_t sign = (uint64_t)1 << (integer_bytes[type] * 8 - 1);
    return SQL_INT((take_number(payload, integer_bytes[type]) ^ sign) - sign);
}

bool salvage_row(Salvage *salvage, int64_t seq, Value columns[RECORD_COLUMNS]) {
    const Cell *cell = salvage->cells.count
                           ? bsearch(&(Cell){seq}, salvage->cells.at, salvage->cells.count,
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
