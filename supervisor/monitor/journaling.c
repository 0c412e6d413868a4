#include "supervisor/monitor/journaling.h"

#include "protocol/base/clock.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/writer.h"
#include "supervisor/monitor/asking.h"
#include "supervisor/monitor/report.h"

#include <errno.h>

#define REST_MS 2000
/* So that no command's start waits for a sweep. */
#define EXPIRY_MS 50
#define PAUSE_US 2000

static JournalWriter *writer;
static Timer *ticker, *rest, *expiry;
static uint64_t changed_us;
/* The last loss that a person has agreed to. It holds for one change. */
static struct {
    uint64_t author;
    char *path;
} agreed;

/* Settling keeps callers waiting, and much of what a burst makes it also renames or removes. So a
 * backlog waits for a pause. */
static void on_tick(void *context UNUSED) {
    const bool busy = clock_us() - changed_us < PAUSE_US;
    const int wait_ms = journal_tick(writer) ?: busy ? JOURNAL_QUIET_MS : 0;
    if (wait_ms > 0)
        timer_start(ticker, (uint64_t)wait_ms);
    else if (wait_ms == 0)
        timer_yield(ticker);
    else
        timer_start(rest, REST_MS);
}

static void on_rest(void *context UNUSED) {
    journal_rest(writer);
}

static void on_expiry(void *context UNUSED) {
    journal_expire(writer);
}

void journaling_open(void) {
    const Message_launch *launch = &monitor.launch;
    /* A global server has no workspace. Its changes are found from the folder that it may write. */
    const char *workspace = launch->workspace[0]        ? launch->workspace
                            : list_count(launch->write) ? launch->write[0]
                                                        : "/";
    if (monitor.journal < 0)
        return;
    writer = journal_writer_new(
        monitor.journal, &(JournalSettings){.workspace = workspace,
                                            .limits = {launch->undo_bytes, launch->undo_keep_ms},
                                            .settled = report_settled});
    ticker = timer_new(on_tick, NULL);
    rest = timer_new(on_rest, NULL);
    timer_start(expiry = timer_new(on_expiry, NULL), EXPIRY_MS);
}

void journaling_close(void) {
    if (expiry && timer_running(expiry))
        journal_expire(writer);
    timer_free(steal(&expiry));
    timer_free(steal(&ticker));
    timer_free(steal(&rest));
    if (writer)
        journal_abandon(writer);
    journal_writer_free(steal(&writer));
}

static JournalAuthor author_as_logged(const Author *author) {
    static const JournalAuthorKind kinds[] = {
        [AUTHOR_COMMAND] = BY_COMMAND, [AUTHOR_SERVER] = BY_SERVER, [AUTHOR_AGENT] = BY_AGENT};
    return (JournalAuthor){kinds[author->kind], author->run, author->call_id};
}

static JournalPlace place_of(const Entry *entry) {
    return (JournalPlace){entry->path, entry->parent, entry->name,
                          entry->exists ? &entry->status : NULL};
}

/* False for what an undo does not restore: owners, extended attributes and times. */
static bool act_of(const Change *change, JournalAct *act) {
    switch (change->kind) {
    case CHANGE_CHOWN:
    case CHANGE_XATTR:
        return false;
    case CHANGE_TIMES:
        /* But a very large file is known by its time. */
        *act = JOURNAL_TOUCH;
        return (uint64_t)change->at.status.st_size > HASHED_BYTES;
    case CHANGE_CHMOD:
        *act = JOURNAL_TOUCH;
        return true;
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        *act = JOURNAL_REMOVE;
        return true;
    case CHANGE_RENAME:
        *act = JOURNAL_RENAME;
        return true;
    case CHANGE_EXCHANGE:
        *act = JOURNAL_EXCHANGE;
        return true;
    default:
        *act = JOURNAL_WRITE;
        return true;
    }
}

static void take_answer(const Question *question, bool allowed) {
    free(agreed.path);
    agreed.author = question->author->id;
    agreed.path = allowed ? xstrdup(question->target) : NULL;
}

static bool spend_agreement(const Change *change) {
    if (!agreed.path || agreed.author != change->author->id || !streq(agreed.path, change->at.path))
        return false;
    free(steal(&agreed.path));
    return true;
}

static Objection ask(const Change *change, const Error *error) {
    char *reason = xprintf("Postern %s. So the change could not be undone.", error->text);
    /* The monitor's own changes have no call to park. */
    if (!change->thread)
        return (Objection){STANCE_REFUSE, EACCES, reason};
    asking_put(&(Question){change->author, change->thread, BOUNDARY_PATH, change->at.path, reason,
                           reason, take_answer, "What it holds now would be lost for good."});
    return (Objection){STANCE_ASK, EACCES, reason};
}

Objection journaling_before(const Change *change) {
    JournalAct act;
    Error error;
    if (!act_of(change, &act))
        return (Objection){0};
    if (!writer)
        return (Objection){
            STANCE_REFUSE, EACCES,
            xprintf("Postern refused a change to %s, since it has no journal.", change->at.path)};
    /* What lies in a folder that cannot be searched could not be looked at later. */
    if (change->kind == CHANGE_CHMOD && S_ISDIR(change->at.status.st_mode) &&
        !(change->mode & S_IXUSR))
        journal_settle(writer, NULL, false);
    const JournalAuthor author = author_as_logged(change->author);
    const JournalPlace at = place_of(&change->at), from = place_of(&change->from);
    const bool moves = act == JOURNAL_RENAME || act == JOURNAL_EXCHANGE;
    const bool saved = journal_prepare(writer, &author, act, moves ? &from : &at,
                                       moves ? &at : NULL, spend_agreement(change), &error);
    changed_us = clock_us();
    if (!timer_running(ticker))
        timer_start(ticker, JOURNAL_QUIET_MS);
    if (saved)
        return (Objection){0};
    if (error.code == ERROR_TOO_LARGE || error.code == ERROR_FORBIDDEN)
        return ask(change, &error);
    return (Objection){STANCE_REFUSE, error.code == ERROR_NO_SPACE ? ENOSPC : EIO,
                       xprintf("Postern %s. So it refused the change.", error.text)};
}

void journaling_after(const Change *change, int problem) {
    if (!writer)
        return;
    if (change->opened >= 0)
        journal_note_open(writer, change->opened);
    journal_conclude(writer, problem == 0);
}

void journaling_settle(const Author *author, bool ended) {
    /* A server has its monitor to itself, and its files may be those of any of its calls. */
    if (writer)
        journal_settle(writer, author && author->kind != AUTHOR_SERVER ? author->call_id : NULL,
                       ended);
}

void journaling_hand_over(const Author *author) {
    const JournalAuthor heir = author_as_logged(author);
    if (writer)
        journal_hand_over(writer, &heir);
}
