#include "auditd/search/slowest.h"

#include "auditd/search/index.h"

typedef struct Contender {
    Timing timing;
    enum {
        UNINDEXED_RECORD,
        UNREAD_BLOCK, /* the timing is only a bound on its records' */
        NEXT_OF_BLOCK,
    } kind;
} Contender;

int timing_compare(const void *left, const void *right) {
    const Timing *a = left, *b = right;
    if (a->duration != b->duration)
        return a->duration < b->duration ? -1 : 1;
    return (a->seq > b->seq) - (a->seq < b->seq);
}

static void sift_down(Slowest *slowest, size_t place) {
    Contender *heap = slowest->heap.data;
    for (size_t child; (child = 2 * place + 1) < slowest->heap.count; place = child) {
        child += child + 1 < slowest->heap.count &&
                 timing_compare(&heap[child + 1].timing, &heap[child].timing) > 0;
        if (timing_compare(&heap[child].timing, &heap[place].timing) <= 0)
            return;
        Contender above = heap[place];
        heap[place] = heap[child];
        heap[child] = above;
    }
}

static bool add_blocks(Slowest *slowest, int64_t first, int64_t last, Error *error) {
    SCOPED(Rows) rows = index_slowest(slowest->audit_log, first, last, error);
    int64_t block = first;
    for (; rows_next(&rows) && rows_int(&rows, 0) == block; block++)
        if (rows_int(&rows, 1) >= 0)
            vec_push(
                &slowest->heap,
                (Contender){{rows_int(&rows, 1), (block + 1) * BLOCK_RECORDS - 1}, UNREAD_BLOCK});
    /* Blocks that are not listed were pruned just now, or else reading them will fail. */
    for (; !rows.failed && block <= last; block++)
        vec_push(&slowest->heap,
                 (Contender){{INT64_MAX, (block + 1) * BLOCK_RECORDS - 1}, UNREAD_BLOCK});
    return !rows.failed;
}

static bool add_records(Slowest *slowest, int64_t first, Error *error) {
    SCOPED(Rows)
    rows = database_query(slowest->audit_log,
                          "SELECT seq, coalesce(duration_us, -1), line GLOB '{\"seq\":*'"
                          " FROM records WHERE seq BETWEEN ? AND ? ORDER BY seq",
                          VALUES(SQL_INT(first), SQL_INT(slowest->last)), error);
    int64_t seq = first, pruned;
    for (; rows_next(&rows) && rows_int(&rows, 2); seq++) {
        if (seq == first && rows_int(&rows, 0) > seq &&
            database_number(slowest->audit_log, "SELECT pruned FROM head", NULL, &pruned, error))
            seq = MAX(seq, pruned + 1);
        if (rows_int(&rows, 0) != seq)
            break;
        if (rows_int(&rows, 1) >= 0)
            vec_push(&slowest->heap, (Contender){{rows_int(&rows, 1), seq}, UNINDEXED_RECORD});
    }
    return !rows.failed && (seq > slowest->last || error_set(error, "a record is missing"));
}

bool slowest_begin(Slowest *slowest, Database *audit_log, int64_t first, int64_t last,
                   int64_t unindexed, Error *error) {
    *slowest = (Slowest){audit_log, first, last};
    if (first > last)
        return true;
    if ((unindexed > 0 && !add_blocks(slowest, first / BLOCK_RECORDS,
                                      MIN(last / BLOCK_RECORDS, unindexed - 1), error)) ||
        !add_records(slowest, MAX(first, unindexed * BLOCK_RECORDS), error))
        return false;
    for (size_t place = slowest->heap.count / 2; place-- > 0;)
        sift_down(slowest, place);
    return true;
}

/* The record of the same block that comes after `top`; its seq is 0 if there is none. */
static bool find_follower(const Slowest *slowest, const Contender *top, Timing *follower,
                          Error *error) {
    int64_t durations[BLOCK_RECORDS];
    const int64_t block = top->timing.seq / BLOCK_RECORDS, start = block * BLOCK_RECORDS;
    const int64_t last = MIN(slowest->last, start + BLOCK_RECORDS - 1);
    const bool unread = top->kind == UNREAD_BLOCK;
    if (!index_durations(slowest->audit_log, block, unread, durations, error))
        return false;
    for (int64_t seq = MAX(slowest->first, start); seq <= last; seq++) {
        const Timing timing = {durations[seq - start], seq};
        if (timing.duration >= follower->duration &&
            (unread || timing_compare(&timing, &top->timing) < 0))
            *follower = timing;
    }
    return true;
}

bool slowest_next(Slowest *slowest, Timing *next, Error *error) {
    *next = (Timing){0};
    while (!next->seq && slowest->heap.count > 0) {
        Contender *top = slowest->heap.data;
        Timing follower = {0};
        if (top->kind != UNINDEXED_RECORD && !find_follower(slowest, top, &follower, error))
            return false;
        if (top->kind != UNREAD_BLOCK)
            *next = top->timing;
        *top = follower.seq ? (Contender){follower, NEXT_OF_BLOCK}
                            : slowest->heap.data[--slowest->heap.count];
        sift_down(slowest, 0);
    }
    return true;
}

void slowest_clear(Slowest *slowest) {
    vec_clear(&slowest->heap);
}
