/*
 * Tells whether somebody else wrote a file in the moment between its author's close and its
 * settling. The writer knows of each time that its authors open a file to write, and inotify
 * reports each such close. One close too many, after a write, is an outsider's.
 *
 * A watch on the file itself sees it under every name, but costs as much as the change. So in a
 * burst, the files that have only one name share a watch on their folder.
 */
#pragma once

#include "protocol/base/map.h"

#include <sys/stat.h>

typedef struct FileWatch FileWatch;

/* Zeroed, it watches nothing. */
typedef struct Outsiders {
    int events; /* if `is_open` */
    bool is_open;
    Map marks, folders; /* inotify's watches by number, and those on folders by path */
    Map files, inodes;  /* FileWatches by what an event says, and those on files by inode */
    Buf key;
    uint64_t burst_ms;
    unsigned burst_count;
} Outsiders;

/* Counts what has happened so far. Call it before an open is counted, unless that made the file and
 * no file can have had its name since the last call. */
void outsiders_catch_up(Outsiders *outsiders);
/* Whether files should be settled, to give their watches back. */
bool outsiders_are_full(const Outsiders *outsiders);

/* Each returns a watch to give back, or NULL. The first is for a file that no author has open. */
FileWatch *outsiders_watch(Outsiders *outsiders, const char *path, const struct stat *status);
/* The watch that the file has under another name. */
FileWatch *outsiders_join(Outsiders *outsiders, const struct stat *status);

/* The rest accept NULL. An author has opened it, and does not have the descriptor yet. */
void outsiders_note_open(FileWatch *watch);
/* An author has renamed it. `folder`: it is one, and paths below it have changed too. */
void outsiders_note_move(Outsiders *outsiders, FileWatch *watch, const char *path, bool folder);
/* Whether one has written it since the last time that this was asked. */
bool outsiders_wrote(Outsiders *outsiders, FileWatch *watch);
void outsiders_unwatch(Outsiders *outsiders, FileWatch *watch);
/* Gives the inotify instance back unless it is in use, since a user may have only a few. */
void outsiders_rest(Outsiders *outsiders);
