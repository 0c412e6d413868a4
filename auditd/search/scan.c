#include "auditd/search/scan.h"

#include "auditd/proof/head.h"
#include "auditd/search/damage.h"
#include "protocol/config/rule.h"
#include "protocol/ipc/control.h"

/* A command that deletes is a command too. A call that was not sent has no effect, but one who asks
 * for its status means the effect that it would have had. */
#define HAS_EFFECT                                                                                 \
    "effect = ?7 OR (?7 = 'command' AND server = 'postern' AND tool = '" COMMAND_TOOL "'"          \
    " AND (effect = 'file_delete' OR ?6 <> 'ok')) OR CASE WHEN ?6 <> 'ok' AND effect = 'none'"     \
    " AND json_valid(line) THEN json_extract(line, '$.side_effect.intended') = ?7 END"

/* Parameters ?1 to ?10 are the fields, in their order. The test is a column, so that a row which
 * fails it is told from one that is missing. */
#define SELECT(index, more)                                                                        \
    "SELECT seq, line, time, mark, coalesce(duration_us, -1), iif((?1 IS NULL OR event = ?1)"      \
    " AND (?2 IS NULL OR user = ?2) AND (?3 IS NULL OR workspace = ?3)"                            \
    " AND (?4 IS NULL OR server = ?4)"                                                             \
    " AND (?5 IS NULL OR tool = ?5 OR (?5 GLOB '*__*' AND server || '__' || tool = ?5))"           \
    " AND (?6 IS NULL OR status = ?6) AND (?7 IS NULL OR " HAS_EFFECT ")"                          \
    " AND (?8 IS NULL OR approver = ?8) AND (?9 IS NULL OR run = ?9)"                              \
    " AND (?10 IS NULL OR call_id = ?10) AND time >= ?11 AND time < ?12, 1, 0)"                    \
    " FROM records " index " WHERE seq >= ?13 AND seq <= ?14 " more
#define BOTH_WAYS(index, more)                                                                     \
    { SELECT(index, more " ORDER BY seq"), SELECT(index, more " ORDER BY seq DESC") }
#define QUERY_VALUES 14

enum {
    COLUMN_SEQ,
    COLUMN_LINE,
    COLUMN_TIME,
    COLUMN_MARK,
    COLUMN_DURATION,
    COLUMN_PASSES
};

static const char *const statements[][2] = {
    [SCAN_TABLE] = BOTH_WAYS("NOT INDEXED", ""),
    [SCAN_CALL] = BOTH_WAYS("INDEXED BY records_by_call", "AND call_id = ?10"),
};

/* A salvaged row stands in for the table, and so meets the same test. */
static const char select_salvaged[] =
    "WITH records (seq, time, event, user, workspace, run, call_id, server, tool, status, effect,"
    " approver, duration_us, mark, line) AS (VALUES (?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23,"
    " ?24, ?25, ?26, ?27, ?28, ?29)) " SELECT("", "");

void scan_pause(Scan *scan) {
    if (scan->open)
        rows_close(&scan->rows);
    scan->open = false;
}

bool scan_tolerate(Database *audit_log, Damage *damage, const Error *error) {
    static const char file[] = STORE_LOG ": ";
    if (!damage || database_is_unavailable(audit_log))
        return false;
    damage_note(damage, error->text + (starts_with(error->text, file) ? strlen(file) : 0));
    return true;
}

static Rows query_rows(const Scan *scan, const Value *salvaged, Error *error) {
    const Query *query = scan->query;
    Value values[QUERY_VALUES + RECORD_COLUMNS + 1] = {0}, *at = values;
    for (Field field = 0; field < FIELD_TARGET; field++)
        *at++ = query->wanted[field] ? SQL_TEXT(query->wanted[field]) : SQL_NULL;
    *at++ = SQL_INT(query->has_since ? query->since : INT64_MIN);
    *at++ = SQL_INT(query->has_until ? query->until : INT64_MAX);
    *at++ = SQL_INT(scan->low);
    *at++ = SQL_INT(scan->high);
    if (salvaged)
        memcpy(at, salvaged, RECORD_COLUMNS * sizeof(Value));
    return database_query(scan->audit_log,
                          salvaged ? select_salvaged : statements[scan->way][scan->back], values,
                          error);
}

/* The seq with which a line starts, or 0. */
static int64_t seq_of_line(Str line) {
    static const char start[] = "{\"seq\":";
    int64_t seq = 0;
    size_t at = strlen(start);
    if (line.len < at || memcmp(line.data, start, at) != 0)
        return 0;
    for (; at < line.len && line.data[at] >= '0' && line.data[at] <= '9' && seq < TREE_MAX_SIZE;
         at++)
        seq = seq * 10 + (line.data[at] - '0');
    return seq;
}

/* SQLite notices a page that makes no sense, but not wrong bytes in a value. The line of a row that
 * does not pass is not hashed: its start shows whether the damage reached the columns before it. */
static bool row_is_whole(const Scan *scan) {
    const Rows *row = &scan->rows;
    Str line = rows_bytes(row, COLUMN_LINE);
    int64_t seq = seq_of_line(line);
    if (!scan->query->damage->renumbered && (seq == 0 || seq != rows_int(row, COLUMN_SEQ)))
        return false;
    if (!rows_int(row, COLUMN_PASSES))
        return true;
    Hash leaf = leaf_hash(line);
    return leaf_mark(&leaf) == rows_int(row, COLUMN_MARK);
}

static void pass(Scan *scan, int64_t seq) {
    if (scan->back)
        scan->high = seq - 1;
    else
        scan->low = seq + 1;
}

static bool take_row(Scan *scan, Found *found) {
    const Rows *row = &scan->rows;
    if (rows_int(row, COLUMN_PASSES))
        *found = (Found){rows_int(row, COLUMN_SEQ), rows_bytes(row, COLUMN_LINE),
                         rows_int(row, COLUMN_TIME), rows_int(row, COLUMN_MARK),
                         rows_int(row, COLUMN_DURATION)};
    pass(scan, rows_int(row, COLUMN_SEQ));
    return found->seq;
}

static bool step(Scan *scan, Error *error) {
    if (!scan->open)
        scan->rows = query_rows(scan, NULL, error);
    scan->open = true;
    scan->rows.error = error;
    return rows_next(&scan->rows);
}

/* Takes SQLite's word for which rows there are. */
static bool next_as_listed(Scan *scan, Found *found, Error *error) {
    Damage *damage = scan->query->damage;
    bool whole = true;
    while (whole && step(scan, error))
        if ((whole = !damage || row_is_whole(scan)) && take_row(scan, found))
            return true;
    scan_pause(scan);
    if (whole && !scan->rows.failed)
        return true;
    if (!whole)
        error_set(error, "a record fails its check");
    scan_tolerate(scan->audit_log, damage, error);
    return false;
}

/* Leaves the salvaged row open. The next step finds no other, and so seeks in the table again. */
static bool open_salvaged(Scan *scan, int64_t seq) {
    static Error ignored;
    Salvage *salvage = damage_salvage(scan->query->damage, scan->audit_log);
    Value columns[RECORD_COLUMNS];
    if (!salvage || !salvage_row(salvage, seq, columns))
        return false;
    scan->rows = query_rows(scan, columns, &ignored);
    scan->open = true;
    if (rows_next(&scan->rows) && row_is_whole(scan))
        return true;
    scan_pause(scan);
    return false;
}

/* Retention goes on while a scan is paused, and what it takes is no damage. */
static bool skip_pruned(Scan *scan, int64_t seq) {
    int64_t pruned;
    if (!database_number(scan->audit_log, "SELECT pruned FROM head", NULL, &pruned, IGNORE_ERROR) ||
        seq > pruned)
        return false;
    scan->low = pruned + 1;
    return true;
}

/* A record counts as unreadable only once a seek for that very record has failed. */
static bool next_in_turn(Scan *scan, Found *found, Error *error) {
    Damage *damage = scan->query->damage;
    while (scan->low <= scan->high) {
        int64_t due = scan->back ? scan->high : scan->low;
        bool sought = !scan->open;
        bool there = step(scan, error) && rows_int(&scan->rows, COLUMN_SEQ) == due;
        if (!there || !row_is_whole(scan)) {
            if (scan->rows.failed && !scan_tolerate(scan->audit_log, damage, error))
                return false;
            scan_pause(scan);
            if (!sought || skip_pruned(scan, due))
                continue;
            damage_note(damage, there ? "a record fails its check" : "a record is missing");
            if (!open_salvaged(scan, due)) {
                damage_lose(damage, due);
                pass(scan, due);
                continue;
            }
        }
        if (take_row(scan, found))
            return true;
    }
    scan_pause(scan);
    return true;
}

bool scan_next(Scan *scan, Found *found, Error *error) {
    *found = (Found){0};
    return scan->query->damage && scan->way == SCAN_TABLE ? next_in_turn(scan, found, error)
                                                          : next_as_listed(scan, found, error);
}

/* The table's first or last seq. With a Damage, 0 if that row is not to be believed. */
static bool read_end(Database *audit_log, Damage *damage, bool last, int64_t *seq, Error *error) {
    SCOPED(Rows)
    row = database_query(audit_log,
                         last ? "SELECT seq, line FROM records ORDER BY seq DESC LIMIT 1"
                              : "SELECT seq, line FROM records ORDER BY seq LIMIT 1",
                         NULL, error);
    *seq = rows_next(&row) ? rows_int(&row, 0) : 0;
    if (damage && !damage->renumbered && *seq && *seq != seq_of_line(rows_bytes(&row, 1))) {
        damage_note(damage, "a record fails its check");
        *seq = 0;
    }
    return !row.failed || scan_tolerate(audit_log, damage, error);
}

/* The signed head knows of records that are missing at either end. */
bool scan_extent(Database *audit_log, Damage *damage, int64_t *first, int64_t *last, Error *error) {
    SCOPED(Head) head = {0};
    if (!read_end(audit_log, damage, false, first, error) ||
        !read_end(audit_log, damage, true, last, error))
        return false;
    if (!damage)
        return true;
    bool loaded = head_load(&head, audit_log, error);
    if (loaded && head.found) {
        *first = head.pruned.size + 1;
        *last = MAX(*last, head.tree.size);
        return true;
    }
    if (!loaded && !scan_tolerate(audit_log, damage, error))
        return false;
    if (*last == 0 && damage->found) {
        const Salvage *salvage = damage_salvage(damage, audit_log);
        *last = salvage ? salvage_last(salvage) : 0;
        damage->end_unknown = true;
    }
    return true;
}
