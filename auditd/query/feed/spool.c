#include "auditd/query/feed/spool.h"

#include "protocol/base/file.h"
#include "protocol/base/scratch.h"

#include <errno.h>
#include <unistd.h>

#define HELD_BYTES (4 * MIB)
#define RUN_ENTRIES ((size_t)256 * 1024)
#define PAGE_ENTRIES 256

struct Spool {
    int fd;
    Error no_file; /* why `fd` is negative */
    uint64_t written;
    Buf held; /* what follows those bytes */
};

Spool *spool_new(void) {
    Spool *spool = NEW(Spool);
    spool->fd = scratch_open(&spool->no_file);
    return spool;
}

void spool_free(Spool *spool) {
    if (!spool)
        return;
    close_fd(&spool->fd);
    buf_clear(&spool->held);
    free(spool);
}

bool spool_put(Spool *spool, Str bytes, Spooled *where, Error *error) {
    *where = (Spooled){spool->written + spool->held.len, bytes.len};
    if (spool->held.len + bytes.len <= HELD_BYTES) {
        buf_put(&spool->held, bytes);
        return true;
    }
    if (spool->fd < 0)
        return error_set(error, "%s", spool->no_file.text);
    Error cause;
    if (!fd_write_all(spool->fd, buf_str(&spool->held), &cause) ||
        !fd_write_all(spool->fd, bytes, &cause))
        return error_set(error, "a scratch file: %s" SCRATCH_ADVICE, cause.text);
    spool->written += spool->held.len + bytes.len;
    buf_resize(&spool->held, 0);
    return true;
}

bool spool_get(Spool *spool, Spooled where, Buf *bytes, Error *error) {
    buf_resize(bytes, 0);
    if (where.at >= spool->written) {
        buf_put(bytes, (Str){buf_text(&spool->held) + (where.at - spool->written), where.len});
        return true;
    }
    if (pread(spool->fd, buf_reserve(bytes, where.len), where.len, (off_t)where.at) !=
        (ssize_t)where.len)
        return error_errno(error, "cannot read a scratch file");
    buf_resize(bytes, where.len);
    return true;
}

/* Entries in order: a page of them in memory, and the rest in the spool. */
typedef struct SortedRun {
    Spooled rest;
    Buf page;
    size_t used;
} SortedRun;

struct Sorter {
    Spool *spool;
    VEC(Entry) unsorted;
    VEC(SortedRun) runs; /* once `merging`, a heap by their next entries */
    bool merging;
};

Sorter *sorter_new(Spool *spool) {
    Sorter *sorter = NEW(Sorter);
    sorter->spool = spool;
    return sorter;
}

void sorter_free(Sorter *sorter) {
    if (!sorter)
        return;
    VEC_EACH (run, &sorter->runs)
        buf_clear(&run->page);
    vec_clear(&sorter->runs);
    vec_clear(&sorter->unsorted);
    free(sorter);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_entries(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    return ORDER(a->group, b->group)
               ?: ORDER(a->seq, b->seq)
               ?: ORDER(a->type >= ENTRY_EDGE, b->type >= ENTRY_EDGE)
               ?: ORDER(a->tag, b->tag)
               ?: ORDER(a->type, b->type)
               ?: (a->type == ENTRY_PART ? ORDER(a->part.offset, b->part.offset) : 0)
               ?: ORDER(a->line, b->line);
}

static bool end_run(Sorter *sorter, Error *error) {
    size_t count = sorter->unsorted.count;
    if (count == 0)
        return true;
    qsort(sorter->unsorted.data, count, sizeof(Entry), compare_entries);
    sorter->unsorted.count = 0;
    return spool_put(sorter->spool, (Str){(char *)sorter->unsorted.data, count * sizeof(Entry)},
                     &vec_push(&sorter->runs, (SortedRun){0})->rest, error);
}

bool sorter_add(Sorter *sorter, const Entry *entry, Error *error) {
    vec_push(&sorter->unsorted, *entry);
    return sorter->unsorted.count < RUN_ENTRIES || end_run(sorter, error);
}

static const Entry *next_of(const SortedRun *run) {
    return (const Entry *)(const void *)(run->page.data + run->used);
}

static bool turn_page(Sorter *sorter, SortedRun *run, Error *error) {
    Spooled page = {run->rest.at, MIN(run->rest.len, PAGE_ENTRIES * sizeof(Entry))};
    run->rest = (Spooled){page.at + page.len, run->rest.len - page.len};
    run->used = 0;
    return spool_get(sorter->spool, page, &run->page, error);
}

static void sift_down(Sorter *sorter, size_t at) {
    SortedRun *runs = sorter->runs.data;
    for (size_t child; (child = 2 * at + 1) < sorter->runs.count; at = child) {
        child += child + 1 < sorter->runs.count &&
                 compare_entries(next_of(&runs[child + 1]), next_of(&runs[child])) < 0;
        if (compare_entries(next_of(&runs[at]), next_of(&runs[child])) <= 0)
            return;
        SortedRun later = runs[at];
        runs[at] = runs[child];
        runs[child] = later;
    }
}

static bool begin_merge(Sorter *sorter, Error *error) {
    sorter->merging = true;
    if (!end_run(sorter, error))
        return false;
    vec_clear(&sorter->unsorted);
    VEC_EACH (run, &sorter->runs)
        if (!turn_page(sorter, run, error))
            return false;
    for (size_t at = sorter->runs.count / 2; at-- > 0;)
        sift_down(sorter, at);
    return true;
}

static bool pass_first(Sorter *sorter, Error *error) {
    if (sorter->runs.count == 0)
        return true;
    SortedRun *first = sorter->runs.data;
    first->used += sizeof(Entry);
    if (first->used == first->page.len && first->rest.len == 0) {
        buf_clear(&first->page);
        *first = sorter->runs.data[--sorter->runs.count];
    } else if (first->used == first->page.len && !turn_page(sorter, first, error)) {
        return false;
    }
    sift_down(sorter, 0);
    return true;
}

bool sorter_next(Sorter *sorter, const Entry **entry, Error *error) {
    if (!(sorter->merging ? pass_first : begin_merge)(sorter, error))
        return false;
    *entry = sorter->runs.count ? next_of(sorter->runs.data) : NULL;
    return true;
}
