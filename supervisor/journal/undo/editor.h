/*
 * An undo's changes to files. Each is journaled first, as a sandbox's would be. Paths are real: a
 * link anywhere above the last part makes the change fail.
 */
#pragma once

#include "supervisor/journal/reader.h"
#include "supervisor/journal/writer.h"

typedef struct Editor {
    Journal *journal; /* has the old content */
    JournalWriter *writer;
    JournalAuthor author;
    bool may_lose;   /* as for journal_prepare() */
    bool rolls_back; /* so it goes on even if the journal cannot be written */
    bool overwrites; /* whatever is in the way is removed */

    /* The folder last worked in. One that is not writable is so meanwhile. */
    char *folder;
    int parent;
    mode_t locked_mode; /* 0 unless that is to be put back */
    Buf bytes;
} Editor;

/* Call it last, and before a folder's mode is set for good. */
bool editor_leave(Editor *editor, Error *error);

/* The first two fail if a file is no longer as `seen`. */
bool editor_rewrite(Editor *editor, const char *path, const Version *seen, const Version *version,
                    Error *error);
/* A folder must be empty, unless it `overwrites`. */
bool editor_remove(Editor *editor, const char *path, const Version *seen, Error *error);
/* These make the folders that are missing. A new folder is left open to its owner. */
bool editor_create(Editor *editor, const char *path, const Version *version, Error *error);
bool editor_link(Editor *editor, const char *existing, const char *path, Error *error);
bool editor_move(Editor *editor, const char *from, const char *to, Error *error);
bool editor_set_mode(Editor *editor, const char *path, mode_t mode, Error *error);
