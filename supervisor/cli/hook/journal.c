/*
 * With no sandbox, no monitor sees an agent's own file tool at work, and no hook is told when it is
 * done. So a watcher saves the files before the hook answers, and stays behind until they change.
 */
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/hook/call.h"
#include "supervisor/journal/account.h"
#include "supervisor/journal/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

/* The agent may first ask the person. */
#define WATCH_MS ((uint64_t)10 * 60 * 1000)
#define EAGER_MS 10000
#define EAGER_STEP_MS 5
#define IDLE_STEP_MS 50
/* A tool writes all its files within this time. */
#define SPAN_MS 1000
#define MAX_COMPARED_BYTES (64 * MIB)

typedef struct Watched {
    char *path;
    Version first, last;
} Watched;

typedef struct Watcher {
    const HookCall *call;
    JournalWriter *writer;
    JournalAuthor author;
    const Json *folders; /* that are journaled */
    VEC(Watched) files;
    char *state_dir;
    int state;
    Strings changes; /* as in `tool_changed` */
} Watcher;

static Version stamp_of(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? version_of(&status) : (Version){0};
}

static bool same_stamp(const Version *a, const Version *b) {
    return memcmp(a, b, sizeof(*a)) == 0;
}

static bool is_journaled(const Watcher *watcher, const char *path) {
    JSON_EACH (folder, watcher->folders) {
        AUTO_FREE char *name = json_cstring(folder);
        AUTO_FREE char *real = name ? realpath(name, NULL) : NULL;
        if (real && path_within(path, real) && !streq(path, real))
            return true;
    }
    return false;
}

static bool save(Watcher *watcher, const char *path, Error *error) {
    struct stat status;
    if (!is_journaled(watcher, path))
        return true;
    const bool there = lstat(path, &status) == 0;
    if (!there && errno != ENOENT && errno != ENOTDIR)
        return error_errno(error, "cannot look at %s", path);
    const JournalPlace place = {path, AT_FDCWD, path, there ? &status : NULL};
    if (!journal_prepare(watcher->writer, &watcher->author, JOURNAL_WRITE, &place, NULL, false,
                         error))
        return false;
    journal_conclude(watcher->writer, true);
    vec_push(&watcher->files, (Watched){xstrdup(path), stamp_of(path), stamp_of(path)});
    return true;
}

/* Saves a path, the folders that a tool would make for it, and what a link there leads to. Returns
 * where it leads in the end. */
static char *save_along(Watcher *watcher, const char *path, int hops, Error *error) {
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *folder = realpath(parent, NULL) ?: save_along(watcher, parent, hops, error);
    const char *name = path_name(path);
    if (!folder || !name[0] || streq(name, "."))
        return steal(&folder);
    if (streq(name, ".."))
        return path_parent(folder);
    AUTO_FREE char *real = path_join(folder, name);
    char target[PATH_MAX] = "";
    if (!save(watcher, real, error))
        return NULL;
    if (hops == 0 || readlink(real, target, sizeof(target) - 1) < 0)
        return steal(&real);
    AUTO_FREE char *next = path_join(folder, target);
    return save_along(watcher, next, hops - 1, error);
}

/* Tools differ in what they do to line ends. */
static Str without_returns(Str text, Buf *out) {
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] != '\r')
            buf_putc(out, text.data[i]);
    return str(buf_text(out));
}

/* If the tool was refused after all, whatever changed the file was somebody else. */
static bool is_as_announced(const Watcher *watcher) {
    const Json *input = watcher->call->input, *whole = json_get(input, "content");
    AUTO_FREE char *text = json_cstring(whole ?: json_get(input, "new_string"));
    SCOPED(Buf) held = {0};
    SCOPED(Buf) found = {0};
    SCOPED(Buf) announced = {0};
    if (!text || !read_regular(watcher->files.data[watcher->files.count - 1].path,
                               MAX_COMPARED_BYTES, &held))
        return true;
    const Str wanted = without_returns(str(text), &announced);
    const Str there = without_returns(buf_str(&held), &found);
    const char *at = memmem(there.data, there.len, wanted.data, wanted.len);
    /* A byte order mark before it, or a line end after it, is the tool's own. */
    return at && (!whole || (there.len - wanted.len <= 4 && (size_t)(at - there.data) <= 3 &&
                             strspn(at + wanted.len, "\n") == strlen(at + wanted.len)));
}

/* False if Postern was stopped first. */
static bool watch(Watcher *watcher) {
    const uint64_t start = clock_ms();
    uint64_t due = start + WATCH_MS;
    while (clock_ms() < due) {
        usleep(1000 * (clock_ms() - start < EAGER_MS ? EAGER_STEP_MS : IDLE_STEP_MS));
        size_t changed = 0, awaited = 0;
        bool still = true;
        VEC_EACH (file, &watcher->files) {
            const Version now = stamp_of(file->path);
            changed += !same_stamp(&now, &file->first);
            awaited += same_stamp(&now, &file->first) && !S_ISLNK(now.mode);
            still &= same_stamp(&now, &file->last);
            file->last = now;
        }
        if (changed && still && !awaited)
            break;
        if (changed)
            due = MIN(due, clock_ms() + SPAN_MS);
        else if (faccessat(watcher->state, STATE_SOCKET, F_OK, 0) < 0 && errno == ENOENT)
            return false;
    }
    return true;
}

static void note_change(void *context, const JournalAuthor *author UNUSED, const char *path,
                        const char *from, const Version *before, const Version *after) {
    journal_describe(&((Watcher *)context)->changes, path, from, before, after);
}

static void record_changes(const Watcher *watcher) {
    AUTO(Link) *link = control_connect(watcher->state_dir, "", IGNORE_ERROR);
    if (link && link_send(link, tool_changed, watcher->call->options->workspace,
                          watcher->author.run, watcher->author.call, watcher->call->agent->name,
                          strings_list(&watcher->changes)))
        answer_expect(link, MESSAGE_done, IGNORE_ERROR);
}

static bool begin(Watcher *watcher, List paths, const Json *terms, Error *error) {
    const Options *options = watcher->call->options;
    const char *state_dir = watcher->state_dir = state_dir_choose(options->state_dir, error);
    AUTO_FREE char *home = state_dir ? home_choose(error) : NULL;
    watcher->state = home ? open(state_dir, O_PATH | O_CLOEXEC) : -1;
    const int folder = home ? journal_enter(state_dir, options->workspace, error) : -1;
    if (folder < 0)
        return false;
    const UndoLimits limits = {(uint64_t)json_double(json_get(terms, "bytes"), 0),
                               (uint64_t)json_double(json_get(terms, "keepMs"), 0)};
    watcher->writer = journal_writer_new(
        folder, &(JournalSettings){options->workspace, limits, note_change, watcher});
    LIST_EACH (path, paths) {
        AUTO_FREE char *whole = path_with_home(path, home);
        AUTO_FREE char *real = save_along(watcher, whole, 40, error);
        if (!real)
            return false;
    }
    return true;
}

/* It writes a NUL to `told` once the files are saved, or else why not. */
static _Noreturn void run_watcher(const HookCall *call, List paths, const Json *terms, int told) {
    Error error;
    Watcher watcher = {.call = call, .folders = json_get(terms, "folders")};
    watcher.author =
        (JournalAuthor){BY_HOOK, call->options->run, json_cstring(json_get(terms, "callId")) ?: ""};
    const int null = open("/dev/null", O_RDWR);
    if (dup2(told, STDOUT_FILENO) < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0 || close_range(3, ~0U, 0) < 0)
        _exit(EXIT_FAILURE);
    setsid();
    signal(SIGIO, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    const bool saved = begin(&watcher, paths, terms, &error);
    fd_write_all(STDOUT_FILENO, saved ? (Str){"", 1} : str(error.text), IGNORE_ERROR);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (saved && watcher.files.count && chdir("/") == 0) {
        if (!watch(&watcher))
            _exit(EXIT_SUCCESS);
        if (!is_as_announced(&watcher))
            journal_doubt(watcher.writer);
    }
    journal_writer_free(watcher.writer);
    if (watcher.changes.count)
        record_changes(&watcher);
    _exit(EXIT_SUCCESS);
}

bool hook_journal(const HookCall *call, List paths, const char *reply, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) told = {0};
    const Json *result = json_parse(&doc, str(reply), error);
    const Json *terms = json_get(json_get(result, "structuredContent"), "journal");
    int ends[2];
    if (!terms)
        return error_set(error, "the broker did not say how to journal this");
    const pid_t watcher = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (watcher < 0)
        return error_errno(error, "cannot start a process");
    if (watcher == 0)
        run_watcher(call, paths, terms, ends[1]);
    AUTO_CLOSE int answer = ends[0];
    close(ends[1]);
    return fd_read_all(answer, sizeof(error->text), &told, error) &&
           ((told.len && !told.data[0]) ||
            error_set(error, "%s. The change could not be undone, so the user must make it",
                      told.len ? buf_text(&told) : "the files could not be saved"));
}
