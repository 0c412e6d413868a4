/*
 * Tells whether somebody else wrote a file in the moment between its author's close and its
 * settling. The writer knows of each time that its authors open a file to write, and inotify
 * reports each such close. One close too many, after a write, is an outsider's.
 *
 * A watch costs as much as the change itself, so only the first files of a burst get one.
 */
#pragma once

#include "protocol/base/map.h"

typedef struct FileWatch FileWatch;

/* Zeroed, it watches nothing. */
typedef struct Outsiders {
    int events; /* if `is_open` */
    bool is_open;
    Map watches;
    uint64_t burst_ms;
    unsigned burst_count;
} Outsiders;

/* For a file that an author has just opened to write, and that none had open. May return NULL. */
FileWatch *outsiders_watch(Outsiders *outsiders, const char *path);
/* An author has opened it again, and does not have the descriptor yet. */
void outsiders_note_open(Outsiders *outsiders, FileWatch *watch);
/* Whether one has written it since the last time that this was asked. These two accept NULL. */
bool outsiders_wrote(Outsiders *outsiders, FileWatch *watch);
void outsiders_unwatch(Outsiders *outsiders, FileWatch *watch);
/* Gives the inotify instance back unless it is in use, since a user may have only a few. */
void outsiders_rest(Outsiders *outsiders);
