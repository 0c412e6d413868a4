#include "auditd/search/search.h"

#include "auditd/search/needle.h"
#include "auditd/search/terms.h"
#include "auditd/store/record.h"
#include "protocol/config/pattern.h"

/* A search for the slowest sorts in memory up to these, and else walks the index of durations. */
#define MOST_SORTED_BLOCKS 1024
#define MOST_SORTED 32768

/* Parameters ?1 to ?10 are the fields, in their order. ?13 and ?14 bound seq. */
#define SELECT(index, more)                                                                        \
    "SELECT seq, line, duration_us FROM records " index " WHERE (?1 IS NULL OR event = ?1)"        \
    " AND (?2 IS NULL OR user = ?2) AND (?3 IS NULL OR workspace = ?3)"                            \
    " AND (?4 IS NULL OR server = ?4)"                                                             \
    " AND (?5 IS NULL OR tool = ?5 OR (?5 GLOB '*__*' AND server || '__' || tool = ?5))"           \
    " AND (?6 IS NULL OR status = ?6) AND (?7 IS NULL OR effect = ?7)"                             \
    " AND (?8 IS NULL OR approver = ?8) AND (?9 IS NULL OR run = ?9)"                              \
    " AND (?10 IS NULL OR call_id = ?10) AND time >= ?11 AND time < ?12"                           \
    " AND seq >= ?13 AND seq <= ?14 " more
#define BOTH_WAYS(index, more)                                                                     \
    { SELECT(index, more " ORDER BY seq"), SELECT(index, more " ORDER BY seq DESC") }

static const char *const by_seq[] = BOTH_WAYS("NOT INDEXED", "");
static const char *const by_run[] = BOTH_WAYS("INDEXED BY records_by_run", "AND run = ?9");
static const char *const by_call[] = BOTH_WAYS("INDEXED BY records_by_call", "AND call_id = ?10");
/* Two statements, so that SQLite can resume by a seek in the midst of equal durations. */
static const char equally_slow[] =
    SELECT("INDEXED BY records_by_duration", "AND duration_us = ?15 ORDER BY seq DESC");
static const char faster[] = SELECT("INDEXED BY records_by_duration",
                                    "AND duration_us < ?15 ORDER BY duration_us DESC, seq DESC");

/* The nearest block that fits, from ?1 on, plus one. */
static const char *const block_by_term[] = {
    "SELECT block + 1 FROM terms WHERE block >= ?1 AND term = ?2 ORDER BY block LIMIT 1",
    "SELECT block + 1 FROM terms WHERE block <= ?1 AND term = ?2 ORDER BY block DESC LIMIT 1"};
static const char *const block_by_time[] = {
    "SELECT block + 1 FROM blocks WHERE block >= ?1 AND latest >= ?2 AND earliest < ?3"
    " ORDER BY block LIMIT 1",
    "SELECT block + 1 FROM blocks WHERE block <= ?1 AND latest >= ?2 AND earliest < ?3"
    " ORDER BY block DESC LIMIT 1"};

typedef struct Place {
    int64_t duration, seq;
} Place;

typedef enum Way {
    WAY_SEQ,
    WAY_SORTED,
    WAY_DURATION,
} Way;

struct Search {
    Database *trail;
    const Query *query;
    Way way;
    bool back;           /* from the newest */
    int64_t first, last; /* the bounds on seq */
    int64_t low, high;   /* what is left of them */
    int64_t edge;        /* the far end of the open read */
    int64_t unindexed;   /* the first block that is not indexed */
    int64_t since, until, given;
    Terms terms;
    char *target; /* as a glob */
    Needle *needle;
    VEC(Place) sorted;
    Place place; /* the last record given by duration */
    bool among_equals, open;
    Rows rows;
    JsonDoc doc;
};

void search_pause(Search *search) {
    if (search->open)
        rows_close(&search->rows);
    search->open = false;
    search->among_equals = true;
}

void search_free(Search *search) {
    if (!search)
        return;
    search_pause(search);
    vec_clear(&search->terms);
    vec_clear(&search->sorted);
    json_doc_clear(&search->doc);
    needle_free(search->needle);
    free(search->target);
    free(search);
}

static void open_rows(Search *search, const char *sql, int64_t low, int64_t high, Error *error) {
    Value values[FIELD_TARGET + 6] = {0}, *at = values;
    for (Field field = 0; field < FIELD_TARGET; field++)
        *at++ = search->query->wanted[field] ? SQL_TEXT(search->query->wanted[field]) : SQL_NULL;
    *at++ = SQL_INT(search->since);
    *at++ = SQL_INT(search->until);
    *at++ = SQL_INT(low);
    *at++ = SQL_INT(high);
    if (search->way == WAY_DURATION)
        *at = SQL_INT(search->place.duration);
    search->rows = database_query(search->trail, sql, values, error);
    search->open = true;
}

/* Moves *block to the nearest one that may hold a match; -1 if there is none. */
static bool find_block(const Search *search, int64_t *block, Error *error) {
    size_t tests = search->terms.count + 1, agreed = 0;
    for (size_t i = 0; agreed < tests && *block >= 0 && *block < search->unindexed; i++) {
        bool by_time = i % tests == search->terms.count;
        Value wanted = SQL_INT(by_time ? search->since : search->terms.at[i % tests]);
        int64_t next;
        if (!database_number(
                search->trail, (by_time ? block_by_time : block_by_term)[search->back],
                VALUES(SQL_INT(*block), wanted, by_time ? SQL_INT(search->until) : (Value){0}),
                &next, error))
            return false;
        next = search->back ? next - 1
               : next       ? MIN(next - 1, search->unindexed)
                            : search->unindexed;
        agreed = next == *block ? agreed + 1 : 1;
        *block = next;
    }
    return true;
}

static bool has_own_index(const Query *query) {
    return query->wanted[FIELD_CALL] || query->wanted[FIELD_RUN];
}

static bool open_stretch(Search *search, Error *error) {
    const Query *query = search->query;
    int64_t low = search->low, high = search->high;
    if (!has_own_index(query) && query_filters(query)) {
        int64_t block = (search->back ? high : low) / BLOCK_RECORDS;
        if (!find_block(search, &block, error))
            return false;
        low = MAX(low, block * BLOCK_RECORDS);
        high = MIN(high, (block + 1) * BLOCK_RECORDS - 1);
    }
    search->edge = search->back ? low : high;
    open_rows(search,
              (query->wanted[FIELD_CALL]  ? by_call
               : query->wanted[FIELD_RUN] ? by_run
                                          : by_seq)[search->back],
              low, high, error);
    return true;
}

static bool has_target(Search *search, Str line) {
    const Json *record = record_parse(&search->doc, line, &(Error){0});
    const char *literal = search->query->wanted[FIELD_TARGET];
    JSON_EACH (target, json_get(json_get(record, "side_effect"), "target")) {
        AUTO_FREE char *path = json_cstring(target);
        if (path && (streq(path, literal) || glob_matches_path(search->target, path, true)))
            return true;
    }
    return false;
}

static bool has_text(Search *search, Str line) {
    const char *text = search->query->wanted[FIELD_CONTAINS];
    return search->needle ? needle_is_in(search->needle, line)
                          : !text || memmem(line.at, line.len, text, strlen(text));
}

/* Steps to the next row that passes the tests which need the line. */
static bool next_row(Search *search, Error *error) {
    search->rows.error = error;
    while (rows_next(&search->rows)) {
        Str line = rows_bytes(&search->rows, 1);
        if (has_text(search, line) && (!search->target || has_target(search, line)))
            return true;
    }
    search_pause(search);
    return false;
}

/* Each of these three leaves a row open, or none at the end. */
static bool next_by_seq(Search *search, Error *error) {
    while (search->low <= search->high) {
        if (!search->open && !open_stretch(search, error))
            return false;
        bool found = next_row(search, error);
        int64_t passed = found ? rows_int(&search->rows, 0) : search->edge;
        if (search->back)
            search->high = passed - 1;
        else
            search->low = passed + 1;
        if (found || search->rows.failed)
            return found;
    }
    search_pause(search);
    return true;
}

static bool next_sorted(Search *search, Error *error) {
    search_pause(search);
    while (search->sorted.count > 0 && !search->rows.failed) {
        int64_t seq = search->sorted.at[--search->sorted.count].seq;
        open_rows(search, by_seq[0], seq, seq, error);
        if (next_row(search, error))
            break;
    }
    return !search->rows.failed;
}

static bool next_by_duration(Search *search, Error *error) {
    for (;;) {
        bool equals = search->among_equals;
        if (!search->open)
            open_rows(search, equals ? equally_slow : faster, search->first,
                      equals ? search->place.seq - 1 : search->last, error);
        if (next_row(search, error)) {
            search->place = (Place){rows_int(&search->rows, 2), rows_int(&search->rows, 0)};
            return true;
        }
        if (search->rows.failed || !equals)
            return !search->rows.failed;
        search->among_equals = false;
    }
}

static int compare_places(const void *left, const void *right) {
    const Place *a = left, *b = right;
    if (a->duration != b->duration)
        return a->duration < b->duration ? -1 : 1;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

static bool count_blocks(const Search *search, size_t *count, Error *error) {
    for (int64_t block = search->first / BLOCK_RECORDS;
         *count <= MOST_SORTED_BLOCKS && block <= search->last / BLOCK_RECORDS; block++, ++*count)
        if (!find_block(search, &block, error))
            return false;
    return true;
}

static bool plan_by_duration(Search *search, Error *error) {
    size_t blocks = 0;
    bool few = query_filters(search->query);
    if (few && !has_own_index(search->query) && !count_blocks(search, &blocks, error))
        return false;
    for (few = few && blocks <= MOST_SORTED_BLOCKS; few; few = search->sorted.count < MOST_SORTED) {
        if (!next_by_seq(search, error))
            return false;
        if (!search->open)
            break;
        if (rows_text(&search->rows, 2)[0])
            vec_push(&search->sorted,
                     (Place){rows_int(&search->rows, 2), rows_int(&search->rows, 0)});
    }
    search_pause(search);
    search->way = few ? WAY_SORTED : WAY_DURATION;
    search->place = (Place){INT64_MAX, 0};
    if (few && search->sorted.count)
        qsort(search->sorted.at, search->sorted.count, sizeof(Place), compare_places);
    return true;
}

/* A relative path may start in any folder. */
static void want_target(Search *search, const char *target) {
    while (starts_with(target, "./"))
        target += 2;
    size_t length = strlen(target);
    while (length > 1 && target[length - 1] == '/')
        length--;
    search->target = xprintf("%s%.*s", target[0] == '/' ? "" : "/**/", (int)length, target);
    terms_add_path(&search->terms, str(target));
}

Search *search_new(Database *trail, const Query *query, Error *error) {
    AUTO(Search) *search = NEW(Search);
    *search = (Search){.trail = trail,
                       .query = query,
                       .back = query->sort == SORT_NEWEST,
                       .since = query->has_since ? query->since : INT64_MIN,
                       .until = query->has_until ? query->until : INT64_MAX};
    if (!database_number(trail, "SELECT max(block) + 1 FROM blocks", NULL, &search->unindexed,
                         error) ||
        !database_number(trail, "SELECT min(seq) FROM records", NULL, &search->first, error) ||
        !database_number(trail, "SELECT max(seq) FROM records", NULL, &search->last, error))
        return NULL;
    search->low = search->first = MAX(search->first, query->after + 1);
    search->high = search->last =
        query->before ? MIN(search->last, query->before - 1) : search->last;
    /* SERVER__TOOL, as an agent knows it, is no term. */
    for (Field field = 0; field < FIELD_RUN; field++)
        if (query->wanted[field] && !(field == FIELD_TOOL && strstr(query->wanted[field], "__")))
            terms_add(&search->terms, field, str(query->wanted[field]));
    if (query->wanted[FIELD_TARGET])
        want_target(search, query->wanted[FIELD_TARGET]);
    if (str(query->wanted[FIELD_CONTAINS]).len > 0 && !query->exact &&
        !(search->needle = needle_new(query->wanted[FIELD_CONTAINS], error)))
        return NULL;
    return query->sort != SORT_DURATION || plan_by_duration(search, error) ? steal(&search) : NULL;
}

bool search_next(Search *search, Found *found, Error *error) {
    static bool (*const step[])(Search *, Error *) = {next_by_seq, next_sorted, next_by_duration};
    *found = (Found){0};
    if (search->query->limit && search->given == search->query->limit)
        search_pause(search);
    else if (!step[search->way](search, error))
        return false;
    if (search->open) {
        *found = (Found){rows_int(&search->rows, 0), rows_bytes(&search->rows, 1)};
        search->given++;
    }
    return true;
}

int64_t search_last(const Search *search) {
    return search->last;
}

double search_progress(const Search *search) {
    double all = (double)MAX(search->last - search->first + 1, 1);
    if (search->way != WAY_SEQ)
        return (double)search->given / all;
    return 1 - (double)MAX(search->high - search->low + 1, 0) / all;
}
