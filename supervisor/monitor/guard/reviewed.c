/*
 * While a reviewed command runs, no other launch may change the files that its review read. Other
 * launches may be in other sandboxes, so a user's monitors share one file, which each has mapped:
 * a table of paths, in which every change moves a counter. Looking at it costs no system call.
 *
 * A row counts only while its monitor holds a lock on it, so one that is killed leaves nothing
 * behind.
 *
 * The monitors take turns by a lock on the same file, and count there the folders that they move.
 */
#include "protocol/base/clock.h"
#include "protocol/ipc/evidence.h"
#include "supervisor/launcher/plan/trace.h"
#include "supervisor/monitor/guard/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define TABLE_FILE "reviewed-1"
#define MAX_ROWS 1024
#define CONTENDED_MS 1000

typedef struct ReviewedTable {
    _Atomic uint64_t version;
    _Atomic uint8_t used[MAX_ROWS];
    _Atomic uint64_t moves;
    _Atomic uint64_t turns_alone; /* counted before the wait for each */
} ReviewedTable;

/* The rows follow the table in its file, which has holes where they were never used. */
#define ROW_AT(row) ((off_t)((row) + 1) * PATH_MAX)

typedef struct HeldPath {
    char *path;
    size_t row;
    uint64_t author;
} HeldPath;

struct Reviewed {
    int file;
    ReviewedTable *table;
    uint64_t version; /* of `others` */
    VEC(HeldPath) own, others;
    uint64_t moves; /* as they were at this monitor's last turn */
    Turn turn;
    bool in_burst;
    uint64_t turns_alone, contended_ms; /* as last seen, and when another monitor moved that */
};

/* A lock belongs to the open file, so the monitor's own never stand in its way. */
static bool lock_at(const Reviewed *reviewed, int command, short type, off_t place) {
    struct flock lock = {.l_type = type, .l_start = place, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(reviewed->file, command, &lock)) == 0 &&
           (command != F_OFD_GETLK || lock.l_type == F_UNLCK);
}

Reviewed *reviewed_new(int shared, Error *error) {
    AUTO_CLOSE int file =
        shared < 0 ? memfd_create(TABLE_FILE, MFD_CLOEXEC)
                   : openat(shared, TABLE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    /* With its block in place, a full disk cannot turn a store into a signal. */
    if (file >= 0)
        errno = posix_fallocate(file, 0, sizeof(ReviewedTable));
    void *table = file < 0 || errno ? MAP_FAILED
                                    : mmap(NULL, sizeof(ReviewedTable), PROT_READ | PROT_WRITE,
                                           MAP_SHARED, file, 0);
    if (table == MAP_FAILED) {
        error_errno(error, "cannot open the table of reviewed files");
        return NULL;
    }
    Reviewed *reviewed = NEW(Reviewed);
    *reviewed = (Reviewed){steal_fd(&file), table};
    reviewed->turns_alone = reviewed->table->turns_alone;
    return reviewed;
}

static void forget_others(Reviewed *reviewed) {
    VEC_EACH (held, &reviewed->others)
        free(held->path);
    vec_clear(&reviewed->others);
}

void reviewed_free(Reviewed *reviewed) {
    if (!reviewed)
        return;
    reviewed_release(reviewed, NULL);
    forget_others(reviewed);
    vec_clear(&reviewed->own);
    munmap(reviewed->table, sizeof(ReviewedTable));
    close_fd(&reviewed->file);
    free(reviewed);
}

static bool is_own_row(const Reviewed *reviewed, size_t row) {
    VEC_EACH (held, &reviewed->own)
        if (held->row == row)
            return true;
    return false;
}

static bool hold(Reviewed *reviewed, const Author *author, const char *path, Error *error) {
    const size_t size = strlen(path) + 1;
    size_t row = 0;
    if (size > PATH_MAX)
        return true; /* no change has such a path */
    while (row < MAX_ROWS &&
           (is_own_row(reviewed, row) || !lock_at(reviewed, F_OFD_SETLK, F_WRLCK, ROW_AT(row))))
        row++;
    if (row == MAX_ROWS)
        return error_set(error, "running commands rest on %d reviewed files already", MAX_ROWS);
    vec_push(&reviewed->own, (HeldPath){xstrdup(path), row, author->id});
    if (pwrite(reviewed->file, path, size, ROW_AT(row)) != (ssize_t)size)
        return error_errno(error, "cannot protect the reviewed file %s", path);
    reviewed->table->used[row] = true;
    reviewed->table->version++;
    return true;
}

static char *inode_key(const struct stat *status) {
    return xprintf(GUARDED_INODE "%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

/* The way to a file counts too: each link on it, and the name that was missing. */
bool reviewed_hold(Reviewed *reviewed, const Author *author, Error *error) {
    LIST_EACH (text, strings_list(&author->evidence)) {
        SCOPED(Evidence) evidence = {0};
        SCOPED(Trace) trace = {0};
        if (!evidence_decode(&evidence, text, error))
            return false;
        if (trace_path(&trace, evidence.path) && trace.status.st_nlink > 1)
            strings_add_owned(&trace.links, inode_key(&trace.status));
        strings_add(&trace.links, trace.path);
        LIST_EACH (path, strings_list(&trace.links))
            if (!hold(reviewed, author, path, error))
                return false;
    }
    return true;
}

void reviewed_release(Reviewed *reviewed, const Author *author) {
    for (size_t i = reviewed->own.count; i-- > 0;) {
        HeldPath *held = &reviewed->own.data[i];
        if (author && held->author != author->id)
            continue;
        reviewed->table->used[held->row] = false;
        reviewed->table->version++;
        lock_at(reviewed, F_OFD_SETLK, F_UNLCK, ROW_AT(held->row));
        free(held->path);
        vec_remove(&reviewed->own, i);
    }
}

static void read_others(Reviewed *reviewed) {
    forget_others(reviewed);
    reviewed->version = reviewed->table->version;
    for (size_t row = 0; row < MAX_ROWS; row++) {
        if (!reviewed->table->used[row] || is_own_row(reviewed, row))
            continue;
        char path[PATH_MAX + 1] = "";
        if (pread(reviewed->file, path, PATH_MAX, ROW_AT(row)) > 0)
            vec_push(&reviewed->others, (HeldPath){xstrdup(path), row});
    }
}

const char *reviewed_find(Reviewed *reviewed, const Author *author, const char *path) {
    const char *found = NULL;
    if (reviewed->version != reviewed->table->version)
        read_others(reviewed);
    VEC_EACH (held, &reviewed->own)
        if (held->author != author->id && path_within(held->path, path))
            found = held->path;
    VEC_EACH (held, &reviewed->others)
        if (path_within(held->path, path) &&
            !lock_at(reviewed, F_OFD_GETLK, F_WRLCK, ROW_AT(held->row)))
            found = held->path;
    return found;
}

bool reviewed_by_other_name(Reviewed *reviewed, const Author *author, const struct stat *status) {
    AUTO_FREE char *key = status->st_nlink > 1 ? inode_key(status) : NULL;
    return key && reviewed_find(reviewed, author, key);
}

static void give_up_turn(Reviewed *reviewed) {
    if (reviewed->turn != TURN_NONE)
        lock_at(reviewed, F_OFD_SETLK, F_UNLCK, 0);
    reviewed->turn = TURN_NONE;
}

bool turn_take(Reviewed *reviewed, Turn turn) {
    if (turn == TURN_NONE)
        return false;
    if (turn != TURN_SHARED) {
        give_up_turn(reviewed); /* or two that have kept theirs would wait for each other */
        reviewed->turns_alone++;
        reviewed->table->turns_alone++;
    }
    if (turn != reviewed->turn)
        lock_at(reviewed, F_OFD_SETLKW, turn == TURN_SHARED ? F_RDLCK : F_WRLCK, 0);
    const bool moved = reviewed->moves != reviewed->table->moves;
    reviewed->turn = turn;
    reviewed->moves = turn == TURN_TO_MOVE ? ++reviewed->table->moves : reviewed->table->moves;
    return moved;
}

static bool is_contended(Reviewed *reviewed) {
    const uint64_t turns = reviewed->table->turns_alone;
    if (turns != reviewed->turns_alone)
        reviewed->contended_ms = clock_ms();
    reviewed->turns_alone = turns;
    return reviewed->contended_ms && clock_ms() - reviewed->contended_ms < CONTENDED_MS;
}

void turn_end(Reviewed *reviewed) {
    if (reviewed->turn != TURN_SHARED || !reviewed->in_burst || is_contended(reviewed))
        give_up_turn(reviewed);
}

void turn_set_burst(Reviewed *reviewed, bool within) {
    reviewed->in_burst = within;
    turn_end(reviewed);
}
