#include "auditd/search/search.h"

#include "auditd/db/record.h"
#include "auditd/search/needle.h"
#include "auditd/search/terms.h"
#include "protocol/config/pattern.h"

/* A search for the slowest sorts in memory up to these, and else walks the index of durations. */
#define MAX_SORTED_BLOCKS 1024
#define MAX_SORTED 32768

/* The nearest block that fits, from ?1 on, plus one. */
static const char *const block_by_term[] = {
    "SELECT block + 1 FROM terms WHERE block >= ?1 AND term = ?2 ORDER BY block LIMIT 1",
    "SELECT block + 1 FROM terms WHERE block <= ?1 AND term = ?2 ORDER BY block DESC LIMIT 1"};
static const char *const block_by_time[] = {
    "SELECT block + 1 FROM blocks WHERE block >= ?1 AND latest >= ?2 AND earliest < ?3"
    " ORDER BY block LIMIT 1",
    "SELECT block + 1 FROM blocks WHERE block <= ?1 AND latest >= ?2 AND earliest < ?3"
    " ORDER BY block DESC LIMIT 1"};

typedef struct SearchPosition {
    int64_t duration, seq;
} SearchPosition;

typedef enum SearchOrder {
    WAY_SEQ,
    WAY_SORTED,
    WAY_DURATION,
} SearchOrder;

struct Search {
    Database *audit_log;
    const Query *query;
    SearchOrder way;
    bool back;           /* from the newest */
    bool unaided;        /* an index has failed, so every row is read */
    int64_t first, last; /* the bounds on seq */
    int64_t low, high;   /* what is left of them, beyond the scan's stretch */
    int64_t unindexed;   /* the first block that is not indexed */
    int64_t since, until, given;
    Terms terms;
    char *target; /* as a glob */
    Needle *needle;
    VEC(SearchPosition) sorted;
    SearchPosition place; /* the last record given by duration */
    bool scanning;
    Scan scan;
    JsonDoc doc;
};

void search_pause(Search *search) {
    scan_pause(&search->scan);
    search->scanning &= search->way == WAY_SEQ;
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

static void begin_scan(Search *search, ScanWay way, int64_t low, int64_t high) {
    scan_pause(&search->scan);
    search->scan = (Scan){search->audit_log,     search->query, way, search->back, low, high,
                          search->place.duration};
    search->scanning = true;
}

/* After a failure: whether the search can go on without its indexes. */
static bool do_without_indexes(Search *search, const Error *error) {
    if (search->unaided)
        return false;
    search->unaided = scan_tolerate(search->audit_log, search->query->damage, error);
    return search->unaided;
}

/* Moves *block to the nearest one that may hold a match; -1 if there is none. */
static bool find_block(const Search *search, int64_t *block, Error *error) {
    size_t tests = search->terms.count + 1, agreed = 0;
    for (size_t i = 0; agreed < tests && *block >= 0 && *block < search->unindexed; i++) {
        bool by_time = i % tests == search->terms.count;
        Value wanted = SQL_INT(by_time ? search->since : search->terms.data[i % tests]);
        int64_t next;
        if (!database_number(
                search->audit_log, (by_time ? block_by_time : block_by_term)[search->back],
                VALUES(SQL_INT(*block), wanted, by_time ? SQL_INT(search->until) : (Value){0}),
                &next, error))
            return false;
        next = search->back ? next - 1
               : next       ? MIN(next - 1, search->unindexed)
                            : search->unindexed;
        if (search->back ? next > *block : next < *block)
            return error_set(error, "its index is out of order");
        agreed = next == *block ? agreed + 1 : 1;
        *block = next;
    }
    return true;
}

static bool has_own_index(const Query *query) {
    return query->wanted[FIELD_CALL] || query->wanted[FIELD_RUN];
}

static bool begin_stretch(Search *search, Error *error) {
    const Query *query = search->query;
    int64_t low = search->low, high = search->high;
    int64_t block = (search->back ? high : low) / BLOCK_RECORDS;
    if (!search->unaided && !has_own_index(query) && query_filters(query)) {
        if (find_block(search, &block, error)) {
            low = MAX(low, block * BLOCK_RECORDS);
            high = MIN(high, (block + 1) * BLOCK_RECORDS - 1);
        } else if (!do_without_indexes(search, error)) {
            return false;
        }
    }
    if (search->back)
        search->high = low - 1;
    else
        search->low = high + 1;
    begin_scan(search,
               search->unaided || !has_own_index(query) ? SCAN_TABLE
               : query->wanted[FIELD_CALL]              ? SCAN_CALL
                                                        : SCAN_RUN,
               low, high);
    return true;
}

static bool has_target(Search *search, Str line) {
    const Json *record = record_parse(&search->doc, line, IGNORE_ERROR);
    const char *literal = search->query->wanted[FIELD_TARGET];
    JSON_EACH (target, json_get(json_get(record, "side_effect"), "target")) {
        AUTO_FREE char *path = json_cstring(target);
        if (path && (streq(path, literal) || glob_matches_path(search->target, path, true)))
            return true;
    }
    return false;
}

static bool has_source(Search *search, Str line) {
    const char *host = search->query->wanted[FIELD_HOST], *log = search->query->wanted[FIELD_LOG];
    const Json *record = host || log ? record_parse(&search->doc, line, IGNORE_ERROR) : NULL;
    return (!host || json_string_is(record_host(record), host)) &&
           (!log || json_string_is(json_get(record, "log_id"), log));
}

static bool has_text(Search *search, Str line) {
    const char *text = search->query->wanted[FIELD_CONTAINS];
    return search->needle ? needle_is_in(search->needle, line)
                          : !text || memmem(line.data, line.len, text, strlen(text));
}

/* Steps to the scan's next row that passes the tests which need the line. */
static bool next_row(Search *search, Found *found, Error *error) {
    do {
        if (!scan_next(&search->scan, found, error))
            return false;
    } while (found->seq && (!has_text(search, found->line) || !has_source(search, found->line) ||
                            (search->target && !has_target(search, found->line))));
    search->scanning = found->seq;
    return true;
}

static bool next_by_seq(Search *search, Found *found, Error *error) {
    *found = (Found){0};
    while (!found->seq && (search->scanning || search->low <= search->high)) {
        if (!search->scanning && !begin_stretch(search, error))
            return false;
        if (next_row(search, found, error))
            continue;
        if (!do_without_indexes(search, error))
            return false;
        begin_scan(search, SCAN_TABLE, search->scan.low, search->scan.high);
    }
    return true;
}

static bool next_sorted(Search *search, Found *found, Error *error) {
    *found = (Found){0};
    while (!found->seq && search->sorted.count > 0) {
        int64_t seq = search->sorted.data[--search->sorted.count].seq;
        begin_scan(search, SCAN_TABLE, seq, seq);
        if (!next_row(search, found, error))
            return false;
    }
    if (!found->seq)
        search_pause(search);
    return true;
}

static int compare_places(const void *left, const void *right) {
    const SearchPosition *a = left, *b = right;
    if (a->duration != b->duration)
        return a->duration < b->duration ? -1 : 1;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

/* Sorts the matches that come after `place`, if there are fewer than `max`. */
static bool sort_matches(Search *search, size_t max, Error *error) {
    Found found;
    search->way = WAY_SEQ;
    search->scanning = false;
    search->low = search->first;
    search->high = search->last;
    search->sorted.count = 0;
    do {
        if (!next_by_seq(search, &found, error))
            return false;
        SearchPosition place = {found.duration, found.seq};
        if (found.seq && found.duration >= 0 && compare_places(&place, &search->place) < 0)
            vec_push(&search->sorted, place);
    } while (found.seq && search->sorted.count < max);
    search->way = found.seq ? WAY_DURATION : WAY_SORTED;
    search_pause(search);
    if (search->way == WAY_SORTED && search->sorted.count)
        qsort(search->sorted.data, search->sorted.count, sizeof(SearchPosition), compare_places);
    return true;
}

static bool walk_durations(Search *search, Found *found, Error *error) {
    if (!search->scanning)
        begin_scan(search, SCAN_EQUALLY_SLOW, search->first, search->place.seq - 1);
    if (!next_row(search, found, error))
        return false;
    if (found->seq || search->scan.way == SCAN_FASTER)
        return true;
    begin_scan(search, SCAN_FASTER, search->first, search->last);
    return next_row(search, found, error);
}

static bool next_by_duration(Search *search, Found *found, Error *error) {
    if (!search->unaided && walk_durations(search, found, error)) {
        if (found->seq)
            search->place = (SearchPosition){found->duration, found->seq};
        return true;
    }
    return (search->unaided || do_without_indexes(search, error)) &&
           sort_matches(search, SIZE_MAX, error) && next_sorted(search, found, error);
}

static bool count_blocks(const Search *search, size_t *count, Error *error) {
    for (int64_t block = search->first / BLOCK_RECORDS;
         *count <= MAX_SORTED_BLOCKS && block <= search->last / BLOCK_RECORDS; block++, ++*count)
        if (!find_block(search, &block, error))
            return false;
    return true;
}

static bool plan_by_duration(Search *search, Error *error) {
    size_t blocks = 0;
    bool few = query_filters(search->query);
    search->way = WAY_DURATION;
    search->place = (SearchPosition){INT64_MAX, 0};
    if (few && !search->unaided && !has_own_index(search->query) &&
        !count_blocks(search, &blocks, error) && !do_without_indexes(search, error))
        return false;
    return !few || blocks > MAX_SORTED_BLOCKS || sort_matches(search, MAX_SORTED, error);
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

Search *search_new(Database *audit_log, const Query *query, Error *error) {
    AUTO(Search) *search = NEW(Search);
    *search = (Search){.audit_log = audit_log,
                       .query = query,
                       .back = query->sort == SORT_NEWEST,
                       .since = query->has_since ? query->since : INT64_MIN,
                       .until = query->has_until ? query->until : INT64_MAX};
    if ((query_filters(query) &&
         !database_number(audit_log, "SELECT max(block) + 1 FROM blocks", NULL, &search->unindexed,
                          error) &&
         !do_without_indexes(search, error)) ||
        !scan_extent(audit_log, query->damage, &search->first, &search->last, error))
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
    static bool (*const step[])(Search *, Found *, Error *) = {next_by_seq, next_sorted,
                                                               next_by_duration};
    *found = (Found){0};
    if (search->query->limit && search->given == search->query->limit)
        search_pause(search);
    else if (!step[search->way](search, found, error))
        return false;
    search->given += found->seq != 0;
    return true;
}

int64_t search_last(const Search *search) {
    return search->last;
}

double search_progress(const Search *search) {
    double all = (double)MAX(search->last - search->first + 1, 1);
    if (search->way != WAY_SEQ)
        return (double)search->given / all;
    int64_t left =
        MAX(search->high - search->low + 1, 0) + MAX(search->scan.high - search->scan.low + 1, 0);
    return 1 - (double)left / all;
}
