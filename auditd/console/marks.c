#include "auditd/console/marks.h"

#include "auditd/db/record.h"
#include "protocol/base/clock.h"

#define SHOWN_BYTES (16 * KIB)
#define LATEST_TIME_MS ((int64_t)253402300799999) /* in the year 9999 */
/* Each takes a seek that fails, so a longer stretch gets several marks. */
#define MAX_UNREADABLE 4096

typedef enum RowState {
    ROW_PRESENT,
    ROW_DELETED,
    ROW_UNREADABLE,
} RowState;

typedef struct Neighbour {
    int64_t seq, time; /* 0 if there is none that can be read */
} Neighbour;

static RowState read_row(int64_t seq, int64_t *time, Buf *text) {
    SCOPED(Rows)
    row = database_query(console.audit_log, "SELECT time, line FROM records WHERE seq = ?",
                         VALUES(SQL_INT(seq)), IGNORE_ERROR);
    if (!rows_next(&row))
        return row.failed ? ROW_UNREADABLE : ROW_DELETED;
    if (text) {
        *time = rows_int(&row, 0);
        buf_put(text, str_head(rows_bytes(&row, 1), SHOWN_BYTES));
    }
    return ROW_PRESENT;
}

static Neighbour neighbour(int64_t seq, bool next) {
    SCOPED(Rows)
    row = database_query(
        console.audit_log,
        next ? "SELECT seq, time FROM records WHERE seq > ? ORDER BY seq LIMIT 1"
             : "SELECT seq, time FROM records WHERE seq < ? ORDER BY seq DESC LIMIT 1",
        VALUES(SQL_INT(seq)), IGNORE_ERROR);
    if (rows_next(&row))
        return (Neighbour){rows_int(&row, 0), rows_int(&row, 1)};
    return (Neighbour){row.failed ? seq + (next ? 1 : -1) : 0};
}

static SeqRange unreadable_stretch(int64_t seq, SeqRange bounds) {
    SeqRange range = {seq, seq};
    while (range.first > MAX(bounds.first, seq - MAX_UNREADABLE) &&
           read_row(range.first - 1, NULL, NULL) == ROW_UNREADABLE)
        range.first--;
    while (range.last < MIN(bounds.last, seq + MAX_UNREADABLE) &&
           read_row(range.last + 1, NULL, NULL) == ROW_UNREADABLE)
        range.last++;
    return range;
}

static void begin_mark(Buf *line, const char *fault, SeqRange range, int64_t time) {
    buf_putc(line, '{');
    json_add_number(line, "seq", (uint64_t)range.first);
    json_add_text(line, "event", "damage");
    json_add_text(line, "fault", fault);
    json_add_number(line, "last", (uint64_t)range.last);
    time = time > 0 && time <= LATEST_TIME_MS ? time : (int64_t)clock_wall_ms();
    json_add_text(line, "timestamp", timestamp_format((uint64_t)time).text);
}

static bool is_outside_period(const Query *query, int64_t from, int64_t to) {
    return (query->has_since && to && to < query->since) ||
           (query->has_until && from && from >= query->until);
}

void mark_lost(Buf *line, int64_t seq, SeqRange bounds, const Query *query, SeqRange *covered) {
    SCOPED(Buf) text = {0};
    int64_t time = 0;
    const RowState state = read_row(seq, &time, &text);
    *covered = state == ROW_UNREADABLE ? unreadable_stretch(seq, bounds) : (SeqRange){seq, seq};
    const Neighbour before = neighbour(covered->first, false),
                    after = neighbour(covered->last, true);
    if (state == ROW_DELETED)
        *covered = (SeqRange){MIN(seq, MAX(before.seq + 1, bounds.first)),
                              MAX(seq, after.seq ? MIN(after.seq - 1, bounds.last) : bounds.last)};
    if (state != ROW_PRESENT && is_outside_period(query, before.time, after.time))
        return;
    begin_mark(line,
               state == ROW_PRESENT ? "edited" : state == ROW_DELETED ? "deleted" : "unreadable",
               *covered, time ?: before.time ?: after.time);
    if (state == ROW_PRESENT)
        json_add_string(line, "text", buf_str(&text));
    buf_putc(line, '}');
}

void mark_oversize(Buf *line, int64_t seq, int64_t time) {
    begin_mark(line, "oversize", (SeqRange){seq, seq}, time);
    buf_putc(line, '}');
}

void marks_of_copy(Strings *lines, SeqRange places, const Query *query) {
    SCOPED(Rows)
    rows = database_query(
        console.audit_log,
        "SELECT place, first, last, since, until, host, log_id FROM holes"
        " WHERE place >= ?1 AND place <= ?2 AND ?3 IN ('', host)"
        " AND ?4 IN ('', log_id) ORDER BY place * ?5",
        VALUES(SQL_INT(places.first), SQL_INT(places.last), SQL_TEXT(query->wanted[FIELD_HOST]),
               SQL_TEXT(query->wanted[FIELD_LOG]), SQL_INT(query->sort == SORT_NEWEST ? -1 : 1)),
        IGNORE_ERROR);
    while (rows_next(&rows)) {
        Buf line = {0};
        if (is_outside_period(query, rows_int(&rows, 3), rows_int(&rows, 4)))
            continue;
        begin_mark(&line, "absent", (SeqRange){rows_int(&rows, 1), rows_int(&rows, 2)},
                   rows_int(&rows, 4));
        json_add_number(&line, "place", (uint64_t)rows_int(&rows, 0));
        json_add_string(&line, "host", rows_bytes(&rows, 5));
        json_add_string(&line, "log_id", rows_bytes(&rows, 6));
        buf_putc(&line, '}');
        strings_add_owned(lines, buf_take(&line));
    }
}
