#include "supervisor/journal/undo/editor.h"

#include "protocol/base/file.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/log.h"
#include "supervisor/journal/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define PIECE_BYTES (8 * MIB)
#define SECOND_NS 1000000000

/* A JournalPlace with room for its status. */
typedef struct Spot {
    JournalPlace place;
    struct stat status;
} Spot;

static bool spot_look(Spot *spot, int parent, const char *path, Error *error) {
    spot->place = (JournalPlace){path, parent, path_name(path)};
    if (fstatat(parent, spot->place.name, &spot->status, AT_SYMLINK_NOFOLLOW) == 0)
        spot->place.status = &spot->status;
    return spot->place.status || errno == ENOENT || error_errno(error, "cannot look at %s", path);
}

static bool prepare(Editor *editor, JournalAct act, const JournalPlace *place,
                    const JournalPlace *to, Error *error) {
    return journal_prepare(editor->writer, &editor->author, act, place, to, editor->may_lose,
                           error) ||
           editor->rolls_back;
}

static bool conclude(Editor *editor, bool done, const char *verb, const char *path, Error *error) {
    if (!done)
        error_errno(error, "cannot %s %s", verb, path);
    journal_conclude(editor->writer, done);
    return done;
}

/* `fd` is the file, opened with O_PATH. */
static bool change_mode(Editor *editor, int fd, const char *path, mode_t mode, Error *error) {
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %s", path);
    return (status.st_mode & ALLPERMS) == (mode & ALLPERMS) ||
           (prepare(editor, JOURNAL_TOUCH, &(JournalPlace){path, AT_FDCWD, path, &status}, NULL,
                    error) &&
            conclude(editor, content_chmod(fd, mode) == 0, "set the mode of", path, error));
}

bool editor_set_mode(Editor *editor, const char *path, mode_t mode, Error *error) {
    AUTO_CLOSE int fd = open_real(path, O_PATH);
    return change_mode(editor, fd, path, mode, error);
}

/* Gives the owner these rights. `mode` is set to the old one if that lacked any, and else to 0. */
static bool unlock(Editor *editor, int fd, const char *path, mode_t rights, mode_t *mode,
                   Error *error) {
    struct stat status;
    *mode = 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %s", path);
    if ((status.st_mode & rights) == rights || status.st_uid != geteuid())
        return true;
    *mode = status.st_mode;
    return change_mode(editor, fd, path, status.st_mode | rights, error);
}

bool editor_leave(Editor *editor, Error *error) {
    AUTO_FREE char *folder = steal(&editor->folder);
    AUTO_CLOSE int parent = folder ? editor->parent : -1;
    return !folder || !editor->locked_mode ||
           change_mode(editor, parent, folder, editor->locked_mode, error);
}

/* Looks at `path` from its folder. With `makes`, that is made if it is missing. */
static bool enter(Editor *editor, const char *path, bool makes, Spot *spot, Error *error) {
    AUTO_FREE char *folder = path_parent(path);
    if (!editor->folder || !streq(editor->folder, folder)) {
        int fd = open_real(folder, O_PATH | O_DIRECTORY);
        if (fd < 0 && makes && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) {
            if (!editor_create(editor, folder, &(Version){.mode = S_IFDIR | 0755}, error))
                return false;
            fd = open_real(folder, O_PATH | O_DIRECTORY);
        }
        if (fd < 0)
            return error_errno(error, "cannot open %s", folder);
        const bool left = editor_leave(editor, error);
        editor->folder = steal(&folder);
        editor->parent = fd;
        if (!unlock(editor, fd, editor->folder, S_IRWXU, &editor->locked_mode, error) || !left)
            return false;
    }
    return spot_look(spot, editor->parent, path, error);
}

static bool is_as_seen(const Spot *spot, const Version *seen, Error *error) {
    const Version now = spot->place.status ? version_of(&spot->status) : (Version){0};
    /* The undo itself may have written a file through another of its names. */
    return !seen ||
           (now.inode == seen->inode &&
            (S_ISDIR(now.mode) || seen->links > 1 || now.modified_ns == seen->modified_ns)) ||
           error_set(error, "%s has changed just now", spot->place.path);
}

static bool remove_within(Editor *editor, const char *folder, Error *error) {
    SCOPED(Strings) paths = {0};
    {
        AUTO_CLOSE int fd = open_real(folder, O_PATH | O_DIRECTORY);
        AUTO(DIR) *listing = listing_open(fd, ".");
        for (const struct dirent *item; (item = listing_next(listing));)
            strings_add_owned(&paths, path_join(folder, item->d_name));
    }
    LIST_EACH (path, strings_list(&paths))
        if (!editor_remove(editor, path, NULL, error))
            return false;
    return true;
}

bool editor_remove(Editor *editor, const char *path, const Version *seen, Error *error) {
    Spot spot;
    if (!enter(editor, path, false, &spot, error))
        return false;
    if (!spot.place.status)
        return true;
    const bool folder = S_ISDIR(spot.status.st_mode);
    if (!is_as_seen(&spot, seen, error) ||
        (folder && editor->overwrites &&
         !(remove_within(editor, path, error) && enter(editor, path, false, &spot, error))))
        return false;
    /* A rollback may need the room that the file takes. */
    if (spot.place.status && !editor->rolls_back &&
        journal_take_away(editor->writer, &editor->author, &spot.place))
        return true;
    return prepare(editor, JOURNAL_REMOVE, &spot.place, NULL, error) &&
           conclude(editor,
                    unlinkat(editor->parent, spot.place.name, folder ? AT_REMOVEDIR : 0) == 0,
                    "remove", path, error);
}

static bool enter_vacant(Editor *editor, const char *path, Spot *spot, Error *error) {
    if (!enter(editor, path, true, spot, error))
        return false;
    if (spot->place.status && editor->overwrites &&
        !(editor_remove(editor, path, NULL, error) && enter(editor, path, false, spot, error)))
        return false;
    return !spot->place.status || error_set(error, "%s is in the way", path);
}

/* Reads a small file's content, or checks a large one's, before anything is done to its place. */
static bool fetch(Editor *editor, const char *path, const Version *version, Error *error) {
    buf_resize(&editor->bytes, 0);
    Version found = *version;
    const int shelf = journal_shelf(editor->journal, version);
    const bool whole =
        version->size <= SMALL_BYTES
            ? journal_content(editor->journal, version, NULL, SMALL_BYTES, &editor->bytes, error)
            : shelf >= 0 &&
                  (!version->hashed || (content_hash(shelf, content_start(version), &found) &&
                                        version_same_content(version, &found)));
    return whole ||
           error_set_code(error, ERROR_DAMAGED, "the journal's copy of %s is damaged", path);
}

static bool fill(Editor *editor, int fd, const Version *version) {
    if (version->size <= SMALL_BYTES)
        return content_write(fd, 0, buf_str(&editor->bytes));
    const int shelf = journal_shelf(editor->journal, version);
    const uint64_t start = content_start(version);
    if (ftruncate(fd, 0) < 0)
        return false;
    for (uint64_t done = 0, size; done < version->size; done += size) {
        /* A hole costs nothing, however long it is. */
        const off_t data = lseek(shelf, (off_t)(start + done), SEEK_DATA);
        size = data < 0 ? version->size : (uint64_t)data - start + PIECE_BYTES;
        size = MIN(size, version->size) - done;
        if (!content_copy(shelf, start + done, fd, done, size))
            return false;
        journal_tick(editor->writer);
    }
    return true;
}

static struct timespec time_of(const Version *version) {
    const int64_t rest = (version->modified_ns % SECOND_NS + SECOND_NS) % SECOND_NS;
    return (struct timespec){
        version->modified_ns / SECOND_NS - (version->modified_ns % SECOND_NS < 0), rest};
}

static bool set_time(int fd, const Version *version) {
    return futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time_of(version)}) == 0;
}

bool editor_rewrite(Editor *editor, const char *path, const Version *seen, const Version *version,
                    Error *error) {
    Spot spot;
    if (!fetch(editor, path, version, error) || !enter(editor, path, false, &spot, error) ||
        !is_as_seen(&spot, seen, error) ||
        !prepare(editor, JOURNAL_WRITE, &spot.place, NULL, error))
        return false;
    journal_conclude(editor->writer, true);
    if (!(spot.status.st_mode & S_IWUSR) &&
        !editor_set_mode(editor, path, spot.status.st_mode | S_IWUSR, error))
        return false;
    AUTO_CLOSE int fd = openat(editor->parent, spot.place.name,
                               O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    /* A program that is running cannot be written, but it can be replaced. */
    if (fd < 0 && errno == ETXTBSY)
        return editor_remove(editor, path, NULL, error) &&
               editor_create(editor, path, version, error);
    struct stat opened;
    if (fd >= 0 && (fstat(fd, &opened) < 0 || opened.st_ino != spot.status.st_ino))
        return error_set(error, "%s has changed just now", path);
    /* It gets a new time, so that builds notice, unless its time is what tells it from others. */
    return (fd >= 0 && fill(editor, fd, version) &&
            ((uint64_t)opened.st_size <= version->size ||
             ftruncate(fd, (off_t)version->size) == 0) &&
            (version->size <= HASHED_BYTES || set_time(fd, version)) &&
            ((opened.st_mode == version->mode && !(version->mode & (S_ISUID | S_ISGID))) ||
             fchmod(fd, version->mode & ALLPERMS) == 0)) ||
           error_errno(error, "cannot write %s", path);
}

static bool make(Editor *editor, const char *name, const Version *version) {
    const int parent = editor->parent;
    if (S_ISDIR(version->mode))
        return mkdirat(parent, name, (version->mode & ALLPERMS) | S_IRWXU) == 0;
    if (S_ISLNK(version->mode))
        return symlinkat(buf_text(&editor->bytes), parent, name) == 0;
    return mknodat(parent, name, version->mode, 0) == 0;
}

bool editor_create(Editor *editor, const char *path, const Version *version, Error *error) {
    Spot spot;
    if (!enter_vacant(editor, path, &spot, error) || !fetch(editor, path, version, error) ||
        !prepare(editor, JOURNAL_WRITE, &spot.place, NULL, error))
        return false;
    if (!S_ISREG(version->mode))
        return conclude(editor, make(editor, spot.place.name, version), "make", path, error);
    /* Taking it away freed no room, so there may be none for a copy. */
    if (editor->rolls_back &&
        journal_give_back(editor->journal, version, editor->parent, spot.place.name))
        return conclude(editor, true, "make", path, error) &&
               editor_set_mode(editor, path, version->mode, error);
    AUTO_CLOSE int fd =
        openat(editor->parent, spot.place.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return conclude(editor, fd >= 0, "make", path, error) &&
           ((fill(editor, fd, version) && fchmod(fd, version->mode & ALLPERMS) == 0 &&
             (!version->modified_ns || set_time(fd, version))) ||
            error_errno(error, "cannot write %s", path));
}

bool editor_link(Editor *editor, const char *existing, const char *path, Error *error) {
    AUTO_FREE char *folder = path_parent(existing);
    AUTO_CLOSE int from = open_real(folder, O_PATH | O_DIRECTORY);
    Spot spot;
    return enter_vacant(editor, path, &spot, error) &&
           prepare(editor, JOURNAL_WRITE, &spot.place, NULL, error) &&
           conclude(editor,
                    linkat(from, path_name(existing), editor->parent, spot.place.name, 0) == 0,
                    "make", path, error);
}

bool editor_move(Editor *editor, const char *from, const char *to, Error *error) {
    AUTO_FREE char *folder = path_parent(from);
    Spot source, target;
    mode_t folder_mode, own_mode = 0;
    if (!enter_vacant(editor, to, &target, error))
        return false;
    AUTO_CLOSE int parent = open_real(folder, O_PATH | O_DIRECTORY);
    if (!unlock(editor, parent, folder, S_IRWXU, &folder_mode, error) ||
        !spot_look(&source, parent, from, error))
        return false;
    /* A folder's ".." is written too. */
    AUTO_CLOSE int own =
        openat(parent, source.place.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return (own < 0 || (unlock(editor, own, from, S_IWUSR, &own_mode, error) &&
                        spot_look(&source, parent, from, error))) &&
           prepare(editor, JOURNAL_RENAME, &source.place, &target.place, error) &&
           conclude(editor,
                    renameat2(parent, source.place.name, editor->parent, target.place.name,
                              RENAME_NOREPLACE) == 0,
                    "move", from, error) &&
           (!own_mode || change_mode(editor, own, to, own_mode, error)) &&
           (!folder_mode || change_mode(editor, parent, folder, folder_mode, error));
}
