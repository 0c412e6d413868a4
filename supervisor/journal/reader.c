#include "protocol/base/file.h"
#include "protocol/base/map.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/log.h"
#include "supervisor/journal/net.h"
#include "supervisor/journal/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

uid_t journal_user(const char *workspace, gid_t *group) {
    struct stat status;
    const bool owners = geteuid() == 0 && stat(workspace, &status) == 0;
    if (group)
        *group = owners ? status.st_gid : getegid();
    return owners ? status.st_uid : geteuid();
}

static int open_folder(int parent, const char *name) {
    return openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Root reads other users' journals, so only a regular file that lies right there will do. */
static int open_in(int parent, const char *folder_name, const char *name, struct stat *status) {
    AUTO_CLOSE int folder = open_folder(parent, folder_name);
    AUTO_CLOSE int fd =
        openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) ? steal_fd(&fd) : -1;
}

static int open_part(const Journal *journal, const char *segment, const char *name,
                     struct stat *status) {
    return open_in(journal->folder, segment, name, status);
}

static int by_age(const void *a, const void *b) {
    return strcmp(((const StoredSegment *)a)->name + RUN_DIGITS,
                  ((const StoredSegment *)b)->name + RUN_DIGITS);
}

Journal *journal_open(const char *state_dir, const char *workspace, Error *error) {
    AUTO_FREE char *user = journal_folder(state_dir, journal_user(workspace, NULL));
    AUTO_CLOSE int folder = open(user, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0 || errno == ENOENT)
        return journal_open_at(folder, workspace, error);
    error_errno(error, "cannot read the journal %s", user);
    return NULL;
}

Journal *journal_open_at(int folder, const char *workspace, Error *error) {
    AUTO(Journal) *journal = NEW(Journal);
    for (size_t i = 0; i < COUNT(journal->shelves); i++)
        journal->shelves[i].fd = -1;
    journal->folder = openat(folder, journal_workspace_name(workspace).hex,
                             O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0 && journal->folder < 0 && errno != ENOENT) {
        error_errno(error, "cannot read the journal");
        return NULL;
    }
    AUTO(DIR) *listing = listing_open(journal->folder, ".");
    SCOPED(Buf) head = {0};
    for (const struct dirent *item; (item = listing_next(listing));) {
        struct stat status;
        AUTO_CLOSE int log = open_part(journal, item->d_name, LOG_FILE, &status);
        if (strlen(item->d_name) <= RUN_DIGITS || log < 0 ||
            !content_read(log, 0, sizeof(LogHead), &head))
            continue;
        if (!log_begin(buf_str(&head), 0, &(LogCursor){0}, error))
            return NULL;
        vec_push(&journal->segments,
                 (StoredSegment){xstrdup(item->d_name),
                                 .alive_ms = (uint64_t)version_of(&status).modified_ns / 1000000});
    }
    if (journal->segments.count)
        qsort(journal->segments.data, journal->segments.count, sizeof(StoredSegment), by_age);
    return steal(&journal);
}

bool journal_exists(const Journal *journal) {
    return journal->folder >= 0;
}

void journal_free(Journal *journal) {
    if (!journal)
        return;
    VEC_EACH (segment, &journal->segments) {
        free(segment->name);
        buf_clear(&segment->bytes);
    }
    vec_clear(&journal->segments);
    for (size_t i = 0; i < COUNT(journal->shelves); i++)
        close_fd(&journal->shelves[i].fd);
    close_fd(&journal->folder);
    strings_clear(&journal->texts);
    free(journal);
}

/* A hook's watcher needs a moment to see a change, and only it can tell whose that is. */
static bool is_live(int log) {
    uint8_t start[sizeof(LogHead) + sizeof(EntryHead)] = {0};
    EntryHead first;
    if (flock(log, LOCK_SH | LOCK_NB) == 0)
        return false;
    const bool whole = pread(log, start, sizeof(start), 0) == sizeof(start);
    memcpy(&first, start + sizeof(LogHead), sizeof(first));
    for (int left = whole && first.detail == BY_HOOK ? 16 : 0; left > 0; left--) {
        usleep(5000);
        if (flock(log, LOCK_SH | LOCK_NB) == 0)
            return false;
    }
    return true;
}

LogCursor journal_log(Journal *journal, uint32_t number) {
    StoredSegment *segment = &journal->segments.data[number];
    LogCursor cursor;
    struct stat status;
    AUTO_CLOSE int log =
        segment->loaded ? -1 : open_part(journal, segment->name, LOG_FILE, &status);
    if (log >= 0) {
        segment->live = is_live(log);
        fstat(log, &status);
        segment->alive_ms = (uint64_t)version_of(&status).modified_ns / 1000000;
        buf_reserve(&segment->bytes, (size_t)MIN(status.st_size, status.st_blocks * 512));
        fd_read_all(log, SIZE_MAX / 2, &segment->bytes, IGNORE_ERROR);
    }
    segment->loaded = true;
    log_begin(buf_str(&segment->bytes), number, &cursor, IGNORE_ERROR);
    return cursor;
}

bool journal_segment_serves(const StoredSegment *segment, const Digest *run) {
    return strncmp(segment->name, run->hex, RUN_DIGITS) == 0;
}

static void unload(StoredSegment *segment) {
    buf_clear(&segment->bytes);
    segment->loaded = false;
}

static const char *keep_text(Journal *journal, const char *text) {
    strings_add(&journal->texts, text);
    return journal->texts.data[journal->texts.count - 1];
}

static bool select_id(Journal *journal, const char *id, Selection *selection) {
    const Digest run = digest_of(str(id));
    VEC_EACH (segment, &journal->segments)
        if (journal_segment_serves(segment, &run))
            return (selection->run = keep_text(journal, id));
    for (uint32_t i = journal->segments.count; i-- > 0;) {
        LogEntry entry;
        for (LogCursor cursor = journal_log(journal, i); log_next(&cursor, &entry);) {
            if (!streq(entry.author.call, id))
                continue;
            selection->run = keep_text(journal, entry.author.run);
            return (selection->call = keep_text(journal, id));
        }
        unload(&journal->segments.data[i]);
    }
    return false;
}

/* A segment's first entry can be long before its last, and a log's time also moves for a file that
 * is merely open. So the runs are ranked by their last entries. */
static uint64_t last_change(Journal *journal, uint32_t segment, const char **run) {
    uint64_t order = 0;
    LogEntry entry;
    for (LogCursor cursor = journal_log(journal, segment); log_next(&cursor, &entry);) {
        if (entry.type == ENTRY_AFTER || entry.author.kind == BY_UNDO)
            continue;
        order = entry.order;
        *run = entry.author.run;
    }
    return order;
}

static bool select_last(Journal *journal, Selection *selection) {
    SCOPED(Map) tried = {0};
    for (;;) {
        uint64_t best = 0;
        uint64_t best_ms = 0;
        for (uint32_t i = journal->segments.count; i-- > 0;) {
            const StoredSegment *segment = &journal->segments.data[i];
            const char *run = NULL;
            if (segment->alive_ms + FILE_TIME_STEP_MS < best_ms ||
                map_get(&tried, (Str){segment->name, RUN_DIGITS}))
                continue;
            const uint64_t order = last_change(journal, i, &run);
            if (order <= best)
                continue;
            best = order;
            best_ms = MIN(order >> ORDER_SHIFT, segment->alive_ms);
            selection->run = run;
        }
        if (!best) {
            selection->run = NULL;
            return false;
        }
        SCOPED(NetChanges) changes = {0};
        journal_net(journal, selection, &changes);
        if (changes.count)
            return true;
        if (map_put(&tried, (Str){digest_of(str(selection->run)).hex, RUN_DIGITS}, journal))
            return false; /* a segment has another run's name */
    }
}

bool journal_select(Journal *journal, const char *id, Selection *selection, Error *error) {
    if (id)
        return (*id && select_id(journal, id, selection)) ||
               error_set_code(error, ERROR_ABSENT,
                              "this workspace's journal has no call or run \"%s\": it changed no "
                              "file here, or is older than undo.days and undo.bytes keep",
                              id);
    return select_last(journal, selection) ||
           error_set_code(error, ERROR_ABSENT, "this workspace's journal has no such changes");
}

static int moved_file(Journal *journal, const Version *version) {
    __auto_type file = &journal->shelves[SHELF_MOVED];
    if (file->fd < 0 || file->segment != version->segment || file->number != version->offset) {
        AUTO_CLOSE int segment =
            open_folder(journal->folder, journal->segments.data[version->segment].name);
        AUTO_FREE char *name = xprintf("%ju", (uintmax_t)version->offset);
        struct stat status = {0};
        close_fd(&file->fd);
        file->fd = open_in(segment, shelf_name(SHELF_MOVED), name, &status);
        file->segment = version->segment;
        file->number = version->offset;
        file->size = (uint64_t)status.st_size;
    }
    return version->size <= file->size ? file->fd : -1;
}

bool journal_give_back(Journal *journal, const Version *version, int parent, const char *name) {
    struct stat status;
    if (version->shelf != SHELF_MOVED || fstat(journal_shelf(journal, version), &status) < 0)
        return false;
    AUTO_CLOSE int segment =
        open_folder(journal->folder, journal->segments.data[version->segment].name);
    AUTO_CLOSE int shelf = open_folder(segment, shelf_name(SHELF_MOVED));
    AUTO_FREE char *number = xprintf("%ju", (uintmax_t)version->offset);
    if (renameat2(shelf, number, parent, name, RENAME_NOREPLACE) < 0)
        return false;
    AUTO_CLOSE int count = openat(shelf, MOVED_BYTES_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    uint64_t bytes;
    if (read(count, &bytes, sizeof(bytes)) == sizeof(bytes)) {
        bytes -= MIN(bytes, (uint64_t)status.st_blocks * 512);
        content_write(count, 0, (Str){(const char *)&bytes, sizeof(bytes)});
    }
    return true;
}

int journal_shelf(Journal *journal, const Version *version) {
    if (!version->shelf || version->segment >= journal->segments.count)
        return -1;
    if (version->shelf == SHELF_MOVED)
        return moved_file(journal, version);
    __auto_type shelf = &journal->shelves[version->shelf];
    const uint64_t end = version->offset + version->size;
    if (shelf->fd < 0 || shelf->segment != version->segment || shelf->size < end) {
        struct stat status;
        close_fd(&shelf->fd);
        shelf->fd = open_part(journal, journal->segments.data[version->segment].name,
                              shelf_name(version->shelf), &status);
        if (shelf->fd < 0 ||
            pread(shelf->fd, &shelf->floor, sizeof(ShelfFloor), 0) != sizeof(ShelfFloor)) {
            close_fd(&shelf->fd);
            return -1;
        }
        shelf->segment = version->segment;
        shelf->size = (uint64_t)status.st_size;
    }
    return version->offset >= shelf->floor && end <= shelf->size ? shelf->fd : -1;
}

static bool has_hash(const Version *version, const Buf *bytes) {
    Version found = *version;
    if (version->hashed)
        content_hash_bytes(buf_str(bytes), &found);
    return version_same_content(version, &found);
}

/* The file at `path`, if it looks as if it still held that version. */
static int open_live(const Version *version, const char *path) {
    AUTO_CLOSE int fd = path && S_ISREG(version->mode) ? content_open(AT_FDCWD, path) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -1;
    const Version live = version_of(&status);
    return live.size == version->size && (version->hashed || version_same_content(&live, version))
               ? steal_fd(&fd)
               : -1;
}

static bool read_live(const Version *version, const char *path, Buf *bytes) {
    if (path && S_ISLNK(version->mode)) {
        buf_resize(bytes, 0);
        ssize_t length = readlink(path, buf_reserve(bytes, version->size + 1), version->size + 1);
        buf_resize(bytes, (size_t)MAX(length, 0));
        return bytes->len == version->size;
    }
    AUTO_CLOSE int fd = open_live(version, path);
    return fd >= 0 && content_read(fd, 0, version->size, bytes);
}

bool journal_content(Journal *journal, const Version *version, const char *path, size_t max,
                     Buf *out, Error *error) {
    if (!version->size)
        return true;
    if (version->size > max)
        return error_set_code(error, ERROR_TOO_LARGE, "it has more than %zu bytes", max);
    SCOPED(Buf) bytes = {0};
    const int shelf = journal_shelf(journal, version);
    if (!(shelf >= 0 && content_read(shelf, content_start(version), version->size, &bytes) &&
          has_hash(version, &bytes)) &&
        !(read_live(version, path, &bytes) && has_hash(version, &bytes)))
        return error_set_code(error, ERROR_ABSENT, "the journal no longer has its content");
    buf_put(out, buf_str(&bytes));
    return true;
}

void journal_hash(Journal *journal, Version *version, const char *path) {
    if (version->hashed || !version_has_content(version))
        return;
    const int shelf = journal_shelf(journal, version);
    AUTO_CLOSE int live = shelf < 0 ? open_live(version, path) : -1;
    if (shelf >= 0 || live >= 0 || !version->size)
        content_hash(shelf < 0 ? live : shelf, shelf < 0 ? 0 : content_start(version), version);
}
