/* Reads one workspace's journal as it is when it is opened. It trusts no byte of it. */
#pragma once

#include "supervisor/journal/journal.h"

typedef struct Journal Journal;

/* Whose journal a workspace's changes go to: this user's, or for root, the folder's owner's. */
uid_t journal_user(const char *workspace, gid_t *group);

/* A workspace that has no journal gives an empty one. ERROR_VERSION: a newer Postern wrote it. */
Journal *journal_open(const char *state_dir, const char *workspace, Error *error);
/* The same, from a descriptor of journal_folder(). */
Journal *journal_open_at(int folder, const char *workspace, Error *error);
/* Whether anything was ever written for the workspace. */
bool journal_exists(const Journal *journal);
void journal_free(Journal *journal);
DEFINE_AUTO(Journal, journal_free)

/* Which changes are meant. A zeroed member leaves nothing out. */
typedef struct Selection {
    const char *run, *call;
    uint64_t since_ms, until_ms; /* begun from this time on, and before that: a turn */
    List paths;                  /* real and absolute; each stands for all below it too */
} Selection;

/* Sets `run` or `call` from an id that a person gave. With NULL, picks the last run that has net
 * changes within the rest of the selection; an undo is not picked. The texts are the journal's.
 * ERROR_ABSENT: the journal has nothing of that id, or no such run. */
bool journal_select(Journal *journal, const char *id, Selection *selection, Error *error);

/* Appends a Version's content. `path`, unless NULL, is a file to take it from if the journal has
 * not kept it and that file still holds it. ERROR_ABSENT: it is not to be had. ERROR_TOO_LARGE. */
bool journal_content(Journal *journal, const Version *version, const char *path, size_t max,
                     Buf *out, Error *error);
/* Very large files are logged without a hash. Fills it in, from the same two places, if it can. */
void journal_hash(Journal *journal, Version *version, const char *path);
