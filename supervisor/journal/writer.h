/* Writes one segment of a journal: see journal.h. A writer is for one thread at a time. */
#pragma once

#include "protocol/ipc/undo.h"
#include "supervisor/journal/journal.h"

typedef struct JournalWriter JournalWriter;

/* A path that has settled, and differs. It is at `path` now, and was at `from` unless that is NULL.
 * One call may settle a path several times. `after` has no hash if it may be somebody else's. */
typedef void JournalSettled(void *context, const JournalAuthor *author, const char *path,
                            const char *from, const Version *before, const Version *after);

/* Adds the texts of protocol/ipc/changes.h for what a JournalSettled was told. */
void journal_describe(Strings *texts, const char *path, const char *from, const Version *before,
                      const Version *after);

typedef struct JournalSettings {
    const char *workspace;
    UndoLimits limits;
    JournalSettled *settled; /* may be NULL */
    void *context;
} JournalSettings;

/* `folder` is a descriptor of journal_folder(), which it takes. It writes nothing until the first
 * change. The process must ignore SIGIO, since open writers are found with leases. */
JournalWriter *journal_writer_new(int folder, const JournalSettings *settings);
/* After a checkpoint, leaves the files that are still open unsettled for good, as a writer that is
 * killed does. So what their authors write as they end counts as theirs. */
void journal_abandon(JournalWriter *writer);
/* Settles everything first. */
void journal_writer_free(JournalWriter *writer);

/* A name that is about to change. `status` is what is there now, or NULL. */
typedef struct JournalPlace {
    const char *path; /* real and absolute */
    int parent;
    const char *name;
    const struct stat *status;
} JournalPlace;

typedef enum JournalAct {
    JOURNAL_WRITE,  /* make it, open it for writing, or truncate it */
    JOURNAL_REMOVE, /* unlink or rmdir */
    JOURNAL_TOUCH,  /* set its mode or its times */
    JOURNAL_RENAME,
    JOURNAL_EXCHANGE,
} JournalAct;

/* Call it before the act, and do not act if it fails. `to` is for the last two acts.
 * ERROR_NO_SPACE: the disk is full. ERROR_TOO_LARGE or ERROR_FORBIDDEN: the old content cannot be
 * kept. A person may then allow the act: call it again with `may_lose`. */
bool journal_prepare(JournalWriter *writer, const JournalAuthor *author, JournalAct act,
                     const JournalPlace *place, const JournalPlace *to, bool may_lose,
                     Error *error);
/* The act has opened the file for writing, and its author does not have `fd` yet. A writer that is
 * told of one such open must be told of all. */
void journal_note_open(JournalWriter *writer, int fd);
/* Follows each journal_prepare() that succeeded, before any call below. */
void journal_conclude(JournalWriter *writer, bool done);

/* Removes a file by moving it into the journal, whatever undo.bytes says, with no call before or
 * after. That spares the copy, and the freeing of its blocks. False, with nothing done, unless it
 * is a regular one on the same mount, with one name and no writer. */
bool journal_take_away(JournalWriter *writer, const JournalAuthor *author,
                       const JournalPlace *place);

/* Removes what has expired, if that is due. The first change does so too. */
void journal_expire(JournalWriter *writer);
/* What settles from now on may be somebody else's work. An undo of it has a conflict. */
void journal_doubt(JournalWriter *writer);

/* Settles the paths of a call, or with NULL everybody's. With `ended`, no process of it is left.
 * Otherwise files that are still open for writing are logged as they are, and stay unsettled. */
void journal_settle(JournalWriter *writer, const char *call, bool ended);
/* A server's next call begins: what is written to its open files from now on is `author`'s. */
void journal_hand_over(JournalWriter *writer, const JournalAuthor *author);
#define JOURNAL_QUIET_MS 20
/* Settles what has been left alone that long, so that a person's next edit is told apart. Returns
 * the milliseconds until it should be called again, or -1 for "after the next change". */
int journal_tick(JournalWriter *writer);
/* Gives back what it needs only while files change. */
void journal_rest(JournalWriter *writer);
