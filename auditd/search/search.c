#include "auditd/search/search.h"

#include "auditd/db/record.h"
#include "auditd/search/index.h"
#include "auditd/search/needle.h"
#include "auditd/search/slowest.h"
#include "protocol/config/pattern.h"
#include "protocol/config/rule.h"

/* A search for the slowest sorts in memory up to these, and else goes by slowest.h. */
#define MAX_SORTED_BLOCKS 1024
#define MAX_SORTED 32768
#define SEEKS_IN_A_READ 256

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
    Terms terms;    /* a block must have all of these */
    Terms any_term; /* and one of these, if there are any */
    char *target;   /* as a glob */
    Needle *needle;
    VEC(Timing) sorted;
    Slowest slowest;
    Timing place; /* the last record given by duration */
    bool scanning;
    Scan scan;
    Rows read;      /* see share_read() */
    unsigned seeks; /* in that read; 0 if there is none */
    JsonDoc doc;
};

static void end_read(Search *search) {
    scan_pause(&search->scan);
    if (search->seeks > 0)
        rows_close(&search->read);
    search->seeks = 0;
}

/* Each statement would otherwise be a transaction, which takes locks and may empty the cache. One
 * that is left open has them share its own, but not for so long that auditd's WAL grows. */
static void share_read(Search *search) {
    static Error ignored;
    if (search->seeks == SEEKS_IN_A_READ)
        end_read(search);
    if (search->seeks++ > 0)
        return;
    search->read = database_query(search->audit_log, "SELECT 1 FROM sqlite_master", NULL, &ignored);
    rows_next(&search->read);
}

void search_pause(Search *search) {
    end_read(search);
    search->scanning &= search->way == WAY_SEQ;
}

void search_free(Search *search) {
    if (!search)
        return;
    search_pause(search);
    vec_clear(&search->terms);
    vec_clear(&search->any_term);
    vec_clear(&search->sorted);
    slowest_clear(&search->slowest);
    json_doc_clear(&search->doc);
    needle_free(search->needle);
    free(search->target);
    free(search);
}

static void begin_scan(Search *search, ScanWay way, int64_t low, int64_t high) {
    scan_pause(&search->scan);
    share_read(search);
    search->scan = (Scan){search->audit_log, search->query, way, search->back, low, high};
    search->scanning = true;
}

/* After a failure: whether the search can go on without its indexes. */
static bool do_without_indexes(Search *search, const Error *error) {
    if (search->unaided)
        return false;
    search->unaided = scan_tolerate(search->audit_log, search->query->damage, error);
    return search->unaided;
}

static bool find_any_term(const Search *search, BlockRange range, int64_t *block, Error *error) {
    *block = -1;
    VEC_EACH (term, &search->any_term) {
        int64_t next;
        if (!index_find_term(search->audit_log, range, *term, &next, error))
            return false;
        if (next >= 0)
            range = (BlockRange){range.from, *block = next, range.back};
    }
    return true;
}

/* A search's tests are each of its terms, then its time, and then its choice of terms. */
static bool find_by_test(const Search *search, size_t test, BlockRange range, int64_t *block,
                         Error *error) {
    if (test < search->terms.count)
        return index_find_term(search->audit_log, range, search->terms.data[test], block, error);
    if (test == search->terms.count)
        return index_find_time(search->audit_log, range, search->since, search->until, block,
                               error);
    return find_any_term(search, range, block, error);
}

/* Moves *block to the nearest one that may hold a match, or else to just beyond the bounds. */
static bool find_block(Search *search, int64_t *block, Error *error) {
    const int64_t end = search->back ? search->first / BLOCK_RECORDS
                                     : MIN(search->last / BLOCK_RECORDS, search->unindexed - 1);
    size_t tests = search->terms.count + 1 + (search->any_term.count > 0), agreed = 0;
    share_read(search);
    for (size_t i = 0; agreed < tests && *block < search->unindexed; i++) {
        const BlockRange range = {*block, end, search->back};
        int64_t next;
        if (!find_by_test(search, i % tests, range, &next, error))
            return false;
        agreed = next < 0 ? tests : next == *block ? agreed + 1 : 1;
        *block = next >= 0 ? next : search->back ? end - 1 : end + 1;
    }
    return true;
}

static bool begin_stretch(Search *search, Error *error) {
    const Query *query = search->query;
    int64_t low = search->low, high = search->high;
    int64_t block = (search->back ? high : low) / BLOCK_RECORDS;
    /* `suggest` looks up each command's review, and so needs the one index that format 1 has. */
    bool by_call =
        !search->unaided && query->wanted[FIELD_CALL] && database_version(search->audit_log) == 1;
    if (!search->unaided && !by_call && query_filters(query)) {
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
    begin_scan(search, by_call ? SCAN_CALL : SCAN_TABLE, low, high);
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
    return true;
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
        Timing place = {found.duration, found.seq};
        if (found.seq && found.duration >= 0 && timing_compare(&place, &search->place) < 0)
            vec_push(&search->sorted, place);
    } while (found.seq && search->sorted.count < max);
    search->way = found.seq ? WAY_DURATION : WAY_SORTED;
    search_pause(search);
    if (search->way == WAY_SORTED && search->sorted.count)
        qsort(search->sorted.data, search->sorted.count, sizeof(Timing), timing_compare);
    return true;
}

/* Each record's row is read on its own, as the index names it. */
static bool walk_durations(Search *search, Found *found, Error *error) {
    do {
        Timing next;
        if (!slowest_next(&search->slowest, &next, error))
            return false;
        if (!next.seq)
            return true;
        begin_scan(search, SCAN_TABLE, next.seq, next.seq);
        if (!next_row(search, found, error))
            return false;
        search->place = next;
    } while (!found->seq);
    return true;
}

static bool sort_unaided(Search *search, Error *error) {
    return (search->unaided || do_without_indexes(search, error)) &&
           sort_matches(search, SIZE_MAX, error);
}

static bool next_by_duration(Search *search, Found *found, Error *error) {
    return walk_durations(search, found, error) ||
           (sort_unaided(search, error) && next_sorted(search, found, error));
}

static bool count_blocks(Search *search, size_t *count, Error *error) {
    for (int64_t block = search->first / BLOCK_RECORDS;
         *count <= MAX_SORTED_BLOCKS && block <= search->last / BLOCK_RECORDS; block++, ++*count)
        if (!find_block(search, &block, error))
            return false;
    return true;
}

static bool plan_by_duration(Search *search, Error *error) {
    const Query *query = search->query;
    size_t blocks = 0;
    bool filters = query_filters(query);
    bool names_few = query->wanted[FIELD_CALL] || query->wanted[FIELD_RUN];
    search->way = WAY_DURATION;
    search->place = (Timing){INT64_MAX, 0};
    if (filters && !names_few && !search->unaided && !count_blocks(search, &blocks, error) &&
        !do_without_indexes(search, error))
        return false;
    if (filters && blocks <= MAX_SORTED_BLOCKS && !sort_matches(search, MAX_SORTED, error))
        return false;
    return search->way == WAY_SORTED ||
           (!search->unaided && slowest_begin(&search->slowest, search->audit_log, search->first,
                                              search->last, search->unindexed, error)) ||
           sort_unaided(search, error);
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

/* See HAS_EFFECT in scan.c. */
static void want_effect(Search *search, const char *effect, const char *status) {
    if (streq(effect, "command")) {
        terms_add(&search->any_term, FIELD_TOOL, str(COMMAND_TOOL));
        terms_add(&search->any_term, FIELD_EFFECT, str(effect));
    } else if (!status || streq(status, "ok")) {
        terms_add(&search->terms, FIELD_EFFECT, str(effect));
    }
}

Search *search_new(Database *audit_log, const Query *query, Error *error) {
    AUTO(Search) *search = NEW(Search);
    *search = (Search){.audit_log = audit_log,
                       .query = query,
                       .back = query->sort == SORT_NEWEST,
                       .since = query->has_since ? query->since : INT64_MIN,
                       .until = query->has_until ? query->until : INT64_MAX};
    if (((query_filters(query) || query->sort == SORT_DURATION) &&
         !index_end(audit_log, &search->unindexed, error) && !do_without_indexes(search, error)) ||
        !scan_extent(audit_log, query->damage, &search->first, &search->last, error))
        return NULL;
    search->low = search->first = MAX(search->first, query->after + 1);
    search->high = search->last =
        query->before ? MIN(search->last, query->before - 1) : search->last;
    /* SERVER__TOOL, as an agent knows it, is no term. */
    for (Field field = 0; field < FIELD_TARGET; field++)
        if (query->wanted[field] && field != FIELD_EFFECT &&
            !(field == FIELD_TOOL && strstr(query->wanted[field], "__")))
            terms_add(&search->terms, field, str(query->wanted[field]));
    if (query->wanted[FIELD_EFFECT])
        want_effect(search, query->wanted[FIELD_EFFECT], query->wanted[FIELD_STATUS]);
    if (query->wanted[FIELD_TARGET])
        want_target(search, query->wanted[FIELD_TARGET]);
    if (str(query->wanted[FIELD_CONTAINS]).len > 0 && !query->exact &&
        !(search->needle = needle_new(query->wanted[FIELD_CONTAINS], error)))
        return NULL;
    if (query->sort == SORT_DURATION && !plan_by_duration(search, error))
        return NULL;
    search_pause(search);
    return steal(&search);
}

bool search_next(Search *search, Found *found, Error *error) {
    static bool (*const step[])(Search *, Found *, Error *) = {next_by_seq, next_sorted,
                                                               next_by_duration};
    *found = (Found){0};
    bool done = (search->query->limit && search->given == search->query->limit) ||
                step[search->way](search, found, error);
    if (done && found->seq)
        search->given++;
    else
        search_pause(search);
    return done;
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
