#include "supervisor/journal/writer.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/map.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/hard_links.h"
#include "supervisor/journal/held_authors.h"
#include "supervisor/journal/outsiders.h"
#include "supervisor/journal/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Past this many unsettled paths, the oldest settles on the caller's time. */
#define MAX_UNSETTLED 16384
#define MAX_UNSETTLED_BYTES (6 * MIB)
#define PATH_COPIES 4 /* at most: its own and its watch's, each with a map's */
#define OPEN_CHECK_MS 100
#define LEFT_ALONE_MS 2000
/* A tick holds up the next change, so it settles only this many. */
#define TICK_PATHS 4

typedef struct Unsettled {
    TAILQ_ENTRY(Unsettled) entry;
    char *path, *from;
    HeldAuthor *by;
    Version before;
    uint64_t inode; /* of the author's file; 0 until that is known */
    uint64_t due_ms;
    FileWatch *watch; /* or NULL */
    bool saved;       /* the content before is accounted for, so it may change */
    bool altered;     /* its author may have changed the content */
    bool open;        /* which list it is on */
    bool shared;      /* an author may have it open, and no watch has counted that */
} Unsettled;
typedef TAILQ_HEAD(UnsettledList, Unsettled) UnsettledList;

struct JournalWriter {
    JournalSettings settings;
    Retention retention;
    HardLinks hard_links;
    Outsiders outsiders;
    HeldAuthors authors;
    Map unsettled;
    UnsettledList recent, open; /* each by `due_ms` */
    size_t unsettled_bytes;
    uint64_t alive_ms;
    bool doubts;
    dev_t other_mount; /* the last that no file could be moved from */

    /* Between journal_prepare() and journal_conclude(). */
    JournalAct act;
    Unsettled *subject, *target;
    uint64_t rewind_to;
    bool moves_folder;
    VEC(Unsettled *) twins; /* the subject's other names */
    bool only_made;         /* since the outsiders last caught up, acts have only made new names */
};

/* Makes it the current one. */
static bool author_choose(JournalWriter *writer, const JournalAuthor *author, Error *error) {
    return held_choose(&writer->authors, &writer->retention, writer->settings.workspace, author,
                       error);
}

/* ---- The unsettled paths ---- */

static void schedule(JournalWriter *writer, Unsettled *file, bool open) {
    TAILQ_REMOVE(file->open ? &writer->open : &writer->recent, file, entry);
    file->open = open;
    file->due_ms = clock_ms() + (open ? OPEN_CHECK_MS : JOURNAL_QUIET_MS);
    TAILQ_INSERT_TAIL(open ? &writer->open : &writer->recent, file, entry);
}

static void unlist(JournalWriter *writer, Unsettled *file) {
    map_remove(&writer->unsettled, str(file->path));
    writer->unsettled_bytes -= PATH_COPIES * strlen(file->path);
}

static void forget(JournalWriter *writer, Unsettled *file) {
    unlist(writer, file);
    TAILQ_REMOVE(file->open ? &writer->open : &writer->recent, file, entry);
    outsiders_unwatch(&writer->outsiders, file->watch);
    held_release(file->by);
    free(file->path);
    free(file->from);
    free(file);
}

static void list_as(JournalWriter *writer, Unsettled *file, char *path) {
    Unsettled *stale = map_get(&writer->unsettled, str(path));
    if (stale)
        forget(writer, stale);
    free(file->path);
    file->path = path;
    map_put(&writer->unsettled, str(path), file);
    writer->unsettled_bytes += PATH_COPIES * strlen(path);
}

static const char *origin_of(const Unsettled *file) {
    return file->from && !streq(file->from, file->path) ? file->from : NULL;
}

static void report(JournalWriter *writer, const Unsettled *file, const Version *after,
                   bool doubtful) {
    const char *from = origin_of(file);
    Version before = file->before;
    if (!before.hashed && version_same_content(&before, after)) {
        before.hashed = after->hashed;
        memcpy(before.sha256, after->sha256, sizeof(before.sha256));
    }
    if (!writer->settings.settled || (!from && version_same(&before, after)))
        return;
    Version left = *after;
    left.hashed = after->hashed && !doubtful;
    writer->settings.settled(writer->settings.context, &file->by->author,
                             from && !after->mode ? from : file->path, after->mode ? from : NULL,
                             &before, &left);
}

void journal_describe(Strings *texts, const char *path, const char *from, const Version *before,
                      const Version *after) {
    const Digest old = version_digest(before), new = version_digest(after);
    const char *op = !before->mode                         ? "create"
                     : !after->mode                        ? "delete"
                     : from                                ? "rename"
                     : version_same_content(before, after) ? "mode"
                                                           : "modify";
    strings_add_all(texts, LIST(op, path, from ?: "", old.hex, new.hex));
}

static void log_after(JournalWriter *writer, Unsettled *file, const Version *after, Doubt doubt) {
    Version logged = *after;
    if (S_ISDIR(after->mode) && origin_of(file))
        snapshot_inventory(&file->by->volume->snapshots, file->path, &logged);
    held_queue(file->by, ENTRY_AFTER, doubt, &logged, file->path);
    report(writer, file, after, doubt != DOUBT_NONE);
}

typedef enum Settling {
    IF_CLOSED,  /* leave it alone while it is open for writing */
    CHECKPOINT, /* then log it as it is, and begin again from there */
    FOR_GOOD,
} Settling;

/* The kernel grants no lease while a descriptor or a mapping can write the file. Nor does it on
 * another user's file, or on some file systems. Those wait for their command's end, or else until
 * they are left alone. */
static bool has_writers(const Unsettled *file, int fd, const struct stat *status) {
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN || file->by->author.kind == BY_COMMAND ||
               (uint64_t)version_of(status).changed_ns / 1000000 + LEFT_ALONE_MS > clock_wall_ms();
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

/* `heir`, unless NULL, is who has it after a checkpoint. */
static void settle(JournalWriter *writer, Unsettled *file, Settling how, HeldAuthor *heir) {
    struct stat status;
    Version after = {0};
    const bool there = lstat(file->path, &status) == 0;
    if (!there && errno != ENOENT && errno != ENOTDIR) {
        forget(writer, file); /* a reader will look for itself */
        return;
    }
    AUTO_CLOSE int fd = there && S_ISREG(status.st_mode) ? content_open(AT_FDCWD, file->path) : -1;
    const bool foreign = file->inode && (!there || status.st_ino != file->inode);
    const bool open =
        how != FOR_GOOD && !foreign && file->saved && fd >= 0 && has_writers(file, fd, &status);
    if (open) {
        file->inode = status.st_ino;
        schedule(writer, file, true);
        if (how == IF_CLOSED)
            return;
    }
    if (foreign && !(there && file->saved)) {
        /* Somebody else has taken it away, and nothing is left of the author's work. */
        after = file->before;
    } else if (there && (fd < 0 || fstat(fd, &status) == 0)) {
        const JournalPlace place = {file->path, AT_FDCWD, file->path, &status};
        snapshot_after(&file->by->volume->snapshots, &place, fd, &file->before, file->saved,
                       &after);
    }
    /* Asked after the look, so that it covers all that the look can have seen. */
    const bool overtaken = outsiders_wrote(&writer->outsiders, file->watch) ||
                           (!file->altered && !file->shared && file->before.hashed &&
                            after.hashed && !version_same_content(&file->before, &after));
    log_after(writer, file, &after,
              writer->doubts || foreign ? DOUBT_UNKNOWN
              : overtaken               ? DOUBT_WRITTEN
                                        : DOUBT_NONE);
    if (!open) {
        forget(writer, file);
        return;
    }
    if (heir) {
        held_use(heir);
        held_release(file->by);
        file->by = heir;
    }
    /* What is not on this author's shelves, an undo of the next stretch would lack. */
    const JournalPlace place = {file->path, AT_FDCWD, file->path, &status};
    snapshot_before(&file->by->volume->snapshots, &place, true, &file->before, IGNORE_ERROR);
    held_queue(file->by, ENTRY_BEFORE, true, &file->before, file->path);
    free(steal(&file->from));
}

/* ---- Before and after an act ---- */

/* Gives the path its entry, unless it has one. With `alters`, its content is about to change. */
static Unsettled *preserve(JournalWriter *writer, const JournalPlace *place, bool alters,
                           bool may_lose, Error *error) {
    HeldAuthor *by = writer->authors.current;
    Unsettled *file = map_get(&writer->unsettled, str(place->path));
    const uint64_t inode = place->status ? place->status->st_ino : 0;
    const bool shared = file && (file->open || file->shared);
    if (file && (file->by != by || (file->inode && file->inode != inode)))
        settle(writer, steal(&file), FOR_GOOD, NULL);
    if (!file || (alters && !file->saved)) {
        Version before;
        if (!snapshot_before(&by->volume->snapshots, place, alters, &before, error) &&
            !(may_lose && error->code != ERROR_NO_SPACE))
            return NULL;
        const bool saved = alters || before.shelf;
        if (!held_log_now(by, ENTRY_BEFORE, alters, &before, place->path, "", may_lose, error))
            return NULL;
        if (file) {
            before.mode = file->before.mode;
        } else {
            file = NEW(Unsettled);
            file->by = held_use(by);
            file->shared = shared;
            TAILQ_INSERT_TAIL(&writer->recent, file, entry);
            list_as(writer, file, xstrdup(place->path));
        }
        file->before = before;
        file->saved = saved;
    }
    file->altered |= alters;
    /* A tool behind a hook may save by a rename, which nobody sees. */
    file->inode = by->author.kind == BY_HOOK ? 0 : inode;
    schedule(writer, file, false);
    return file;
}

static bool preserve_links(JournalWriter *writer, const JournalPlace *place, bool alters,
                           bool may_lose, Error *error) {
    if (!place->status || !S_ISREG(place->status->st_mode) || place->status->st_nlink < 2)
        return true;
    SCOPED(Strings) names = {0};
    hard_links_find(&writer->hard_links, writer->settings.workspace, place->path, place->status,
                    &names);
    LIST_EACH (name, strings_list(&names)) {
        Unsettled *twin = preserve(writer, &(JournalPlace){name, AT_FDCWD, name, place->status},
                                   alters, may_lose, error);
        if (!twin)
            return false;
        vec_push(&writer->twins, twin);
    }
    return true;
}

/* The names that stay are logged too, so that an undo can make it a link to them again. */
static bool preserve_twins(JournalWriter *writer, const JournalPlace *place, const Unsettled *file,
                           bool may_lose, Error *error) {
    return !file->before.mode || !hard_links_may_widen(&writer->hard_links) ||
           preserve_links(writer, place, false, may_lose, error);
}

static bool prepare_move(JournalWriter *writer, const JournalPlace *place, const JournalPlace *to,
                         bool may_lose, Error *error) {
    const bool renames = writer->act == JOURNAL_RENAME;
    const Version moved = version_of(place->status);
    Segment *segment = held_segment(writer->authors.current);
    if (!(writer->target = preserve(writer, to, renames, may_lose, error)) ||
        (renames && !preserve_twins(writer, to, writer->target, may_lose, error)))
        return false;
    writer->moves_folder = S_ISDIR(moved.mode);
    held_announce(writer->authors.current);
    writer->rewind_to = segment->log_end + segment->queued.len;
    return held_log_now(writer->authors.current, renames ? ENTRY_RENAME : ENTRY_EXCHANGE, false,
                        &moved, place->path, to->path, may_lose, error);
}

bool journal_prepare(JournalWriter *writer, const JournalAuthor *author, JournalAct act,
                     const JournalPlace *place, const JournalPlace *to, bool may_lose,
                     Error *error) {
    const bool moves = act == JOURNAL_RENAME || act == JOURNAL_EXCHANGE;
    writer->act = act;
    writer->subject = writer->target = NULL;
    vec_clear(&writer->twins);
    writer->only_made &= !place->status;
    /* These fail, or do nothing. */
    if ((act != JOURNAL_WRITE && !place->status) ||
        (moves && to->status && to->status->st_ino == place->status->st_ino))
        return true;
    while (writer->unsettled.count >= MAX_UNSETTLED ||
           writer->unsettled_bytes >= MAX_UNSETTLED_BYTES ||
           (outsiders_are_full(&writer->outsiders) && !TAILQ_EMPTY(&writer->recent))) {
        Unsettled *oldest = TAILQ_FIRST(&writer->recent);
        settle(writer, oldest ?: TAILQ_FIRST(&writer->open), oldest ? IF_CLOSED : FOR_GOOD, NULL);
    }
    const bool alters = act == JOURNAL_WRITE || act == JOURNAL_REMOVE;
    if (author_choose(writer, author, error) &&
        (writer->subject = preserve(writer, place, alters, may_lose, error)) &&
        (moves                   ? prepare_move(writer, place, to, may_lose, error)
         : act == JOURNAL_REMOVE ? preserve_twins(writer, place, writer->subject, may_lose, error)
                                 : preserve_links(writer, place, alters, may_lose, error)))
        return true;
    error_prefix(error, "cannot save what %s holds",
                 moves && writer->subject ? to->path : place->path);
    writer->subject = writer->target = NULL;
    return false;
}

typedef VEC(Unsettled *) UnsettledSet;

/* Takes `file` and all that is below it out of the map. */
static void unlist_tree(JournalWriter *writer, Unsettled *file, bool folder, UnsettledSet *set) {
    UnsettledList *lists[] = {&writer->recent, &writer->open};
    Unsettled *other;
    vec_push(set, file);
    for (size_t i = 0; folder && i < COUNT(lists); i++)
        TAILQ_FOREACH (other, lists[i], entry)
            if (other != file && path_within(other->path, file->path))
                vec_push(set, other);
    VEC_EACH (each, set)
        unlist(writer, *each);
    if (!file->from && file->before.mode)
        file->from = xstrdup(file->path);
}

static void list_tree(JournalWriter *writer, UnsettledSet *set, const char *from, const char *to) {
    VEC_EACH (each, set)
        list_as(writer, *each, xprintf("%s%s", to, (*each)->path + strlen(from)));
    vec_clear(set);
}

static void conclude_move(JournalWriter *writer) {
    Unsettled *subject = writer->subject, *target = writer->target;
    AUTO_FREE char *from = xstrdup(subject->path);
    AUTO_FREE char *to = xstrdup(target->path);
    UnsettledSet moved = {0}, swapped = {0};
    unlist_tree(writer, subject, writer->moves_folder, &moved);
    outsiders_note_move(&writer->outsiders, subject->watch, to, writer->moves_folder);
    if (writer->act == JOURNAL_EXCHANGE) {
        outsiders_note_move(&writer->outsiders, target->watch, from, true);
        unlist_tree(writer, target, true, &swapped);
    } else {
        /* A new file that takes an old one's place is an edit of that. */
        if (!subject->before.mode && !target->from)
            subject->before = target->before;
        else
            report(writer, target, &(Version){0}, false);
        forget(writer, target);
    }
    list_tree(writer, &moved, from, to);
    list_tree(writer, &swapped, to, from);
}

/* A watch can only begin while no author has the file open, under any name. */
static FileWatch *watch_for(JournalWriter *writer, const struct stat *status) {
    bool shared = writer->subject->shared;
    VEC_EACH (twin, &writer->twins)
        shared |= (*twin)->shared;
    FileWatch *joined =
        status->st_nlink > 1 || shared ? outsiders_join(&writer->outsiders, status) : NULL;
    return joined || shared ? joined
                            : outsiders_watch(&writer->outsiders, writer->subject->path, status);
}

void journal_note_open(JournalWriter *writer, int fd) {
    Unsettled *file = writer->subject;
    struct stat status;
    if (!file || fstat(fd, &status) < 0)
        return;
    if (!writer->only_made)
        outsiders_catch_up(&writer->outsiders);
    writer->only_made = true;
    file->watch = file->watch ?: watch_for(writer, &status);
    file->inode = status.st_ino;
    file->shared = true;
    outsiders_note_open(file->watch);
    VEC_EACH (twin, &writer->twins) {
        (*twin)->watch = (*twin)->watch ?: outsiders_join(&writer->outsiders, &status);
        (*twin)->shared = true;
    }
}

void journal_conclude(JournalWriter *writer, bool done) {
    Unsettled *subject = writer->subject;
    if (writer->target && done) {
        conclude_move(writer);
    } else if (writer->target) {
        segment_rewind(held_segment(writer->authors.current), writer->rewind_to);
    } else if (subject && done && writer->act == JOURNAL_REMOVE) {
        log_after(writer, subject, &(Version){0}, writer->doubts ? DOUBT_UNKNOWN : DOUBT_NONE);
        forget(writer, subject);
    }
    writer->subject = writer->target = NULL;
}

bool journal_take_away(JournalWriter *writer, const JournalAuthor *author,
                       const JournalPlace *place) {
    const struct stat *status = place->status;
    if (!S_ISREG(status->st_mode) || !(status->st_mode & S_IRUSR) || !status->st_size ||
        status->st_nlink > 1 || status->st_dev == writer->other_mount ||
        map_get(&writer->unsettled, str(place->path)))
        return false;
    AUTO_CLOSE int fd = content_open(place->parent, place->name);
    Version version = version_of(status);
    if (fd < 0 || fd_writers(fd) != WRITERS_NONE ||
        (version.size <= HASHED_BYTES && !content_hash(fd, 0, &version)) ||
        !author_choose(writer, author, IGNORE_ERROR))
        return false;
    Unsettled file = {.path = (char *)place->path, .by = writer->authors.current};
    Segment *segment = held_segment(file.by);
    held_announce(file.by);
    const uint64_t log_end = segment->log_end + segment->queued.len;
    if (!segment_reserve_move(segment, &version) ||
        !held_log_now(file.by, ENTRY_BEFORE, true, &version, place->path, "", false, IGNORE_ERROR))
        return false;
    if (!segment_move_in(segment, place->parent, place->name, (uint64_t)status->st_blocks * 512)) {
        writer->other_mount = errno == EXDEV ? status->st_dev : 0;
        segment_rewind(segment, log_end);
        return false;
    }
    file.before = version;
    log_after(writer, &file, &(Version){0}, DOUBT_NONE);
    return true;
}

/* ---- Settling ---- */

static void settle_each(JournalWriter *writer, const char *call, Settling how, HeldAuthor *heir) {
    UnsettledList *lists[] = {&writer->recent, &writer->open};
    UnsettledSet set = {0};
    Unsettled *file;
    for (size_t i = 0; i < COUNT(lists); i++)
        TAILQ_FOREACH (file, lists[i], entry)
            if (file->by != heir && (!call || streq(file->by->author.call, call)))
                vec_push(&set, file);
    VEC_EACH (each, &set)
        settle(writer, *each, how, heir);
    vec_clear(&set);
    held_flush_all(&writer->authors);
}

void journal_settle(JournalWriter *writer, const char *call, bool ended) {
    settle_each(writer, call, ended ? FOR_GOOD : CHECKPOINT, NULL);
}

void journal_abandon(JournalWriter *writer) {
    while (!TAILQ_EMPTY(&writer->open))
        forget(writer, TAILQ_FIRST(&writer->open));
}

void journal_hand_over(JournalWriter *writer, const JournalAuthor *author) {
    if (writer->unsettled.count && author_choose(writer, author, IGNORE_ERROR))
        settle_each(writer, NULL, CHECKPOINT, writer->authors.current);
}

int journal_tick(JournalWriter *writer) {
    UnsettledList *lists[] = {&writer->recent, &writer->open};
    const uint64_t now = clock_ms();
    uint64_t due = UINT64_MAX;
    outsiders_catch_up(&writer->outsiders); /* before the kernel's queue is full */
    for (size_t i = 0; i < COUNT(lists); i++) {
        Unsettled *file;
        for (int left = TICK_PATHS; left && (file = TAILQ_FIRST(lists[i])) && file->due_ms <= now;
             left--)
            settle(writer, file, IF_CLOSED, NULL);
        if (!TAILQ_EMPTY(lists[i]))
            due = MIN(due, TAILQ_FIRST(lists[i])->due_ms);
    }
    if (due > now)
        held_flush_all(&writer->authors);
    /* If this process is killed, its logs' times say until when changes were its authors'. */
    if (writer->unsettled.count && now - writer->alive_ms >= OPEN_CHECK_MS / 2) {
        HeldAuthor *held;
        LIST_FOREACH(held, &writer->authors.all, entry)
        futimens(held_segment(held)->log, NULL);
        writer->alive_ms = now;
    }
    return due == UINT64_MAX ? -1 : (int)(due - MIN(due, now));
}

void journal_rest(JournalWriter *writer) {
    outsiders_rest(&writer->outsiders);
}

void journal_expire(JournalWriter *writer) {
    retention_open(&writer->retention, IGNORE_ERROR);
}

void journal_doubt(JournalWriter *writer) {
    writer->doubts = true;
}

JournalWriter *journal_writer_new(int folder, const JournalSettings *settings) {
    JournalWriter *writer = NEW(JournalWriter);
    writer->settings = *settings;
    writer->settings.workspace = xstrdup(settings->workspace);
    writer->retention = (Retention){folder, settings->limits.bytes, settings->limits.keep_ms};
    TAILQ_INIT(&writer->recent);
    TAILQ_INIT(&writer->open);
    return writer;
}

void journal_writer_free(JournalWriter *writer) {
    if (!writer)
        return;
    journal_settle(writer, NULL, true);
    journal_rest(writer);
    vec_clear(&writer->twins);
    held_release(writer->authors.current);
    retention_close(&writer->retention);
    free((char *)writer->settings.workspace);
    free(writer);
}
