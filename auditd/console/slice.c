#include "auditd/console/slice.h"

#include "protocol/base/clock.h"

#define SLICE_MS 100
#define WINDOW_RECORDS 4096

typedef struct Slice {
    SliceVisit *each;
    void *context;
    bool full;
    int64_t low, high; /* what is left to search */
} Slice;

static bool read_query(Query *query, const PageRequest *asked, List own, Error *error) {
    const struct evkeyval *parameter;
    TAILQ_FOREACH (parameter, &asked->parameters, next)
        if (!list_has(own, parameter->key) &&
            !query_set(query, parameter->key, parameter->value, error))
            return false;
    /* The one search that no index serves, and that cannot be cut into slices. */
    return query->sort != SORT_DURATION || !query->wanted[FIELD_CONTAINS] ||
           error_set(error, "a search for text cannot be sorted by duration");
}

static bool search_window(Slice *slice, Query query, Error *error) {
    bool back = query.sort == SORT_NEWEST, whole = query.sort == SORT_DURATION;
    int64_t low = back ? MAX(slice->low, slice->high - WINDOW_RECORDS + 1) : slice->low;
    int64_t high = back || whole ? slice->high : MIN(slice->high, low + WINDOW_RECORDS - 1);
    query.after = low - 1;
    query.before = high + 1;
    AUTO(Search) *search = search_new(console.audit_log, &query, error);
    Found found = {0};
    do {
        if (!search || !search_next(search, &found, error) ||
            (found.seq && !slice->each(slice->context, &found, &slice->full, error)))
            return false;
    } while (found.seq && !slice->full);
    if (back)
        slice->high = (found.seq ?: low) - 1;
    else
        slice->low = (found.seq && !whole ? found.seq : high) + 1;
    return true;
}

static bool search_slice(Slice *slice, const Query *query, Buf *out, Error *error) {
    int64_t first, last;
    uint64_t deadline = clock_ms() + SLICE_MS;
    if (!database_number(console.audit_log, "SELECT min(seq) FROM records", NULL, &first, error) ||
        !database_number(console.audit_log, "SELECT max(seq) FROM records", NULL, &last, error))
        return false;
    slice->low = MAX(first, query->after + 1);
    slice->high = query->before ? MIN(last, query->before - 1) : last;
    while (slice->low <= slice->high && !slice->full && clock_ms() < deadline)
        if (!search_window(slice, *query, error))
            return false;
    json_add_number(out, "first", (uint64_t)first);
    json_add_number(out, "last", (uint64_t)last);
    if (slice->low <= slice->high)
        json_add_number(out, "next",
                        (uint64_t)(query->sort == SORT_NEWEST ? slice->high + 1 : slice->low - 1));
    return true;
}

bool slice_run(PageRequest *asked, List own, SliceVisit *each, void *context, Buf *out) {
    SCOPED(Query) query = {0};
    Error error;
    if (!read_query(&query, asked, own, &error))
        return reply_problem(asked->request, HTTP_BADREQUEST, error.text);
    return search_slice(&(Slice){each, context}, &query, out, &error) ||
           reply_problem(asked->request, HTTP_INTERNAL, error.text);
}
