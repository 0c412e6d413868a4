#include "auditd/console/slice.h"

#include "auditd/console/log.h"
#include "auditd/console/marks.h"
#include "protocol/base/clock.h"

#define SLICE_MS 100
/* The clock is read between windows. They grow while the index passes over most of each. */
#define WINDOW_RECORDS 4096
#define MAX_WINDOW_RECORDS 32768
#define QUICK_WINDOW_MS 2

typedef struct Slice {
    SliceVisit *each;
    SliceMark *mark;
    void *context;
    bool full;
    SeqRange extent;   /* of the log */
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

/* Takes `range` off what is left, with all that comes before it in the query's order. */
static void pass(Slice *slice, const Query *query, SeqRange range) {
    SCOPED(Strings) lines = {0};
    const SeqRange left = {slice->low, slice->high};
    const bool back = query->sort == SORT_NEWEST;
    if (query->sort == SORT_DURATION)
        return;
    if (back)
        slice->high = MIN(slice->high, range.first - 1);
    else
        slice->low = MAX(slice->low, range.last + 1);
    if (!slice->mark || !log_source.is_copy || query->wanted[FIELD_RUN])
        return;
    marks_of_copy(&lines,
                  back ? (SeqRange){slice->high + 2, left.last + 1}
                       : (SeqRange){left.first, slice->low - 1},
                  query);
    LIST_EACH (line, strings_list(&lines))
        slice->mark(slice->context, str(line), &(bool){false});
}

/* Marks what the search has lost on its way to the record that it has just found. */
static void mark_losses(Slice *slice, const Query *query) {
    const bool back = query->sort == SORT_NEWEST;
    const size_t count = slice->mark ? log_source.damage.lost.count : 0;
    for (size_t i = 0; i < count; i++) {
        SeqRange lost = log_source.damage.lost.data[back ? count - 1 - i : i], covered;
        lost = (SeqRange){MAX(lost.first, slice->low), MIN(lost.last, slice->high)};
        while (lost.first <= lost.last && !slice->full) {
            SCOPED(Buf) line = {0};
            mark_lost(&line, back ? lost.last : lost.first, slice->extent, query, &covered);
            pass(slice, query, covered);
            if (line.len)
                slice->mark(slice->context, buf_str(&line), &slice->full);
            lost = back ? (SeqRange){lost.first, covered.first - 1}
                        : (SeqRange){covered.last + 1, lost.last};
        }
    }
    log_source.damage.lost.count = 0;
}

static bool search_window(Slice *slice, Query query, int64_t window, Error *error) {
    bool back = query.sort == SORT_NEWEST, whole = query.sort == SORT_DURATION;
    int64_t low = back ? MAX(slice->low, slice->high - window + 1) : slice->low;
    int64_t high = back || whole ? slice->high : MIN(slice->high, low + window - 1);
    query.after = low - 1;
    query.before = high + 1;
    query.damage = &log_source.damage;
    log_source.damage.lost.count = 0;
    AUTO(Search) *search = search_new(console.audit_log, &query, error);
    Found found = {0};
    do {
        if (!search || !search_next(search, &found, error))
            return false;
        mark_losses(slice, &query);
        if (slice->full)
            break;
        pass(slice, &query, found.seq ? (SeqRange){found.seq, found.seq} : (SeqRange){low, high});
        if (found.seq && !slice->each(slice->context, &found, &slice->full, error))
            return false;
    } while (found.seq && !slice->full);
    if (whole)
        slice->low = high + 1;
    return true;
}

static bool search_slice(Slice *slice, const Query *query, Buf *out, Error *error) {
    int64_t first, last;
    uint64_t deadline = clock_ms() + SLICE_MS;
    if (!scan_extent(console.audit_log, &log_source.damage, &first, &last, error))
        return false;
    slice->extent = (SeqRange){first, last};
    slice->low = MAX(first, query->after + 1);
    slice->high = query->before ? MIN(last, query->before - 1) : last;
    int64_t window = WINDOW_RECORDS;
    for (uint64_t began;
         slice->low <= slice->high && !slice->full && (began = clock_ms()) < deadline;) {
        if (!search_window(slice, *query, window, error))
            return false;
        window = clock_ms() - began <= QUICK_WINDOW_MS ? MIN(2 * window, MAX_WINDOW_RECORDS)
                                                       : WINDOW_RECORDS;
    }
    json_add_number(out, "first", (uint64_t)first);
    json_add_number(out, "last", (uint64_t)last);
    if (slice->low <= slice->high)
        json_add_number(out, "next",
                        (uint64_t)(query->sort == SORT_NEWEST ? slice->high + 1 : slice->low - 1));
    return true;
}

bool slice_run(PageRequest *asked, List own, SliceVisit *each, void *context, Buf *out) {
    return slice_run_marking(asked, own, each, NULL, context, out);
}

bool slice_run_marking(PageRequest *asked, List own, SliceVisit *each, SliceMark *mark,
                       void *context, Buf *out) {
    SCOPED(Query) query = {0};
    Error error;
    if (!read_query(&query, asked, own, &error))
        return reply_problem(asked->request, HTTP_BADREQUEST, error.text);
    return search_slice(&(Slice){each, mark, context}, &query, out, &error) ||
           reply_problem(asked->request, HTTP_INTERNAL, error.text);
}
