#include "supervisor/journal/segment.h"

#include "protocol/base/clock.h"
#include "supervisor/journal/content.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define BLOCK_BYTES ((uint64_t)4096)
#define NEW_FILE (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

static uint64_t next_order(Tally *tally, uint64_t time_ms) {
    uint64_t last = tally->order, next;
    do
        next = MAX(last + 1, time_ms << ORDER_SHIFT);
    while (!atomic_compare_exchange_weak(&tally->order, &last, next));
    return next;
}

static bool create_files(Segment *segment, const char *workspace) {
    const int user = segment->retention->folder;
    const Digest home = journal_workspace_name(workspace);
    AUTO_FREE char *path = path_join(home.hex, segment->name);
    const LogHead head = {LOG_MAGIC, LOG_VERSION};
    segment->log_end = sizeof(head);
    return (mkdirat(user, home.hex, 0700) == 0 || errno == EEXIST) &&
           mkdirat(user, path, 0700) == 0 &&
           (segment->folder = openat(user, path, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
           (segment->log = openat(segment->folder, LOG_FILE, NEW_FILE, 0600)) >= 0 &&
           flock(segment->log, LOCK_EX) == 0 &&
           content_write(segment->log, 0, (Str){(const char *)&head, sizeof(head)});
}

Segment *segment_new(Retention *retention, const char *workspace, const char *run, Error *error) {
    if (!retention_open(retention, error))
        return NULL;
    Segment *segment = NEW(Segment);
    *segment =
        (Segment){.retention = retention, .folder = -1, .log = -1, .shelves = {-1, -1, -1, -1}};
    segment->name = xprintf("%.*s-%016jx", RUN_DIGITS, digest_of(str(run)).hex,
                            (uintmax_t)next_order(retention->tally, clock_wall_ms()));
    retention->tally->bytes += 2 * BLOCK_BYTES;
    if (create_files(segment, workspace))
        return segment;
    error_errno(error, "cannot write the journal");
    AUTO_FREE char *path = path_join(journal_workspace_name(workspace).hex, segment->name);
    unlinkat(segment->folder, LOG_FILE, 0);
    unlinkat(retention->folder, path, AT_REMOVEDIR);
    segment_free(segment);
    return NULL;
}

static void note_moved_bytes(Segment *segment) {
    AUTO_CLOSE int fd = openat(segment->shelves[SHELF_MOVED], MOVED_BYTES_FILE,
                               O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (content_write(fd, 0, (Str){(const char *)&segment->moved_bytes, sizeof(uint64_t)}))
        segment->moved_bytes_noted = segment->moved_bytes;
}

void segment_free(Segment *segment) {
    if (!segment)
        return;
    if (segment->moved_bytes != segment->moved_bytes_noted)
        note_moved_bytes(segment);
    segment_flush(segment, true, IGNORE_ERROR);
    close_fd(&segment->folder);
    close_fd(&segment->log);
    for (size_t i = 0; i < COUNT(segment->shelves); i++)
        close_fd(&segment->shelves[i]);
    buf_clear(&segment->queued);
    free(segment->name);
    free(segment);
}

void segment_queue(Segment *segment, EntryType type, unsigned detail, const Version *version,
                   const char *first, const char *second) {
    const Str texts[] = {{first, strlen(first) + 1}, {second, strlen(second) + 1}};
    const Str state = {(const char *)version, version && version->mode ? sizeof(*version) : 0};
    const uint64_t now = clock_wall_ms();
    const EntryHead head = {.size = sizeof(head) + state.len + texts[0].len + texts[1].len,
                            .type = type,
                            .has_version = state.len > 0,
                            .detail = detail,
                            .order = next_order(segment->retention->tally, now),
                            .time_ms = now};
    buf_put(&segment->queued, (Str){(const char *)&head, sizeof(head)});
    if (state.len)
        buf_put(&segment->queued, state);
    buf_put(&segment->queued, texts[0]);
    buf_put(&segment->queued, texts[1]);
}

static bool no_room(const Segment *segment, Error *error) {
    return error_set_code(error, ERROR_TOO_LARGE, "it does not fit in undo.bytes (%ju)",
                          (uintmax_t)segment->retention->max_bytes);
}

/* Cuts off what a failed write has left, and gives its room back. */
static bool write_failed(Segment *segment, int fd, uint64_t end, uint64_t cost, Error *error) {
    error_errno(error, "cannot write the journal");
    segment->retention->tally->bytes -= cost;
    if (fd >= 0 && ftruncate(fd, (off_t)end) < 0)
        error_errno(error, "cannot repair the journal");
    return false;
}

bool segment_flush(Segment *segment, bool forced, Error *error) {
    const size_t size = segment->queued.len;
    if (!size)
        return true;
    if (forced)
        segment->retention->tally->bytes += size;
    else if (!retention_take(segment->retention, size, SHELF_NONE, segment->name))
        return no_room(segment, error);
    if (!content_write(segment->log, segment->log_end, buf_str(&segment->queued)))
        return write_failed(segment, segment->log, segment->log_end, size, error);
    segment->log_end += size;
    buf_resize(&segment->queued, 0);
    return true;
}

void segment_rewind(Segment *segment, uint64_t log_end) {
    /* A log that tells of a rename that never was must not be added to. */
    if (ftruncate(segment->log, (off_t)log_end) < 0)
        close_fd(&segment->log);
    segment->log_end = log_end;
}

bool segment_shelve(Segment *segment, Shelf shelf, const Buf *bytes, int fd, uint64_t cost,
                    Version *version, Error *error) {
    int *file = &segment->shelves[shelf];
    if (*file < 0)
        cost += BLOCK_BYTES;
    if (!retention_take(segment->retention, cost, shelf, segment->name))
        return no_room(segment, error);
    if (*file < 0) {
        *file = openat(segment->folder, shelf_name(shelf), NEW_FILE, 0600);
        segment->shelf_ends[shelf] = sizeof(ShelfFloor);
    }
    const uint64_t end = segment->shelf_ends[shelf];
    const uint64_t offset = bytes ? end : (end + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    if (*file < 0 || !(bytes ? content_write(*file, offset, buf_str(bytes))
                             : content_copy(fd, 0, *file, offset, version->size))) {
        const bool too_long = errno == EFBIG && !bytes;
        write_failed(segment, *file, end, cost, error);
        error->code = too_long ? ERROR_TOO_LARGE : error->code;
        return false;
    }
    segment->shelf_ends[shelf] = offset + version->size;
    version->shelf = shelf;
    version->offset = offset;
    return true;
}

bool segment_reserve_move(Segment *segment, Version *version) {
    int *folder = &segment->shelves[SHELF_MOVED];
    if (*folder < 0 && mkdirat(segment->folder, shelf_name(SHELF_MOVED), 0700) == 0)
        *folder = openat(segment->folder, shelf_name(SHELF_MOVED), O_PATH | O_CLOEXEC);
    version->shelf = SHELF_MOVED;
    version->offset = segment->shelf_ends[SHELF_MOVED];
    return *folder >= 0;
}

bool segment_move_in(Segment *segment, int parent, const char *name, uint64_t cost) {
    char number[24];
    snprintf(number, sizeof(number), "%ju", (uintmax_t)segment->shelf_ends[SHELF_MOVED]);
    if (renameat(parent, name, segment->shelves[SHELF_MOVED], number) < 0)
        return false;
    segment->shelf_ends[SHELF_MOVED]++;
    segment->retention->tally->bytes += cost;
    segment->moved_bytes += cost;
    if (segment->moved_bytes - segment->moved_bytes_noted >= MIB) /* in case it is killed */
        note_moved_bytes(segment);
    return true;
}
