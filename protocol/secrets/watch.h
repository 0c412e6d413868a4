/* The two ways to know that a folder has changed: an inotify watch, or else its time stamp. */
#pragma once

#include "protocol/base/base.h"

#include <sys/types.h>
#include <time.h>

typedef struct Watches Watches;

typedef enum WatchEventKind {
    WATCH_MADE,      /* `name` was made in the watched folder */
    WATCH_MOVED_IN,  /* perhaps in place of another */
    WATCH_MOVED_OUT, /* after an exchange, this comes last although the name is there */
    WATCH_REMOVED,
    WATCH_EDITED, /* the watched file */
    WATCH_ENDED,  /* its number is free */
    WATCH_LOST,   /* any number of events, of any watch */
} WatchEventKind;

typedef struct WatchEvent {
    WatchEventKind kind;
    void *watched;
    const char *name;
    bool is_folder;
} WatchEvent;

/* Half of what the user may have, since their editor needs watches too. It reads /proc. */
size_t watches_fair_share(void);

/* Never fails: without inotify, no watch can be added. */
Watches *watches_new(size_t max);
void watches_free(Watches *watches);
int watches_fd(const Watches *watches);
/* Each returns the watch's number, or 0 if changes would not be told. The second follows links. */
int watches_add_folder(Watches *watches, int fd, void *watched);
int watches_add_file(Watches *watches, int folder, const char *path, void *watched);
/* Accepts 0. */
void watches_remove(Watches *watches, int watch);
/* Passes on each event that was queued before the call. `take` may add and remove watches. */
void watches_read(Watches *watches, void (*take)(void *context, const WatchEvent *event),
                  void *context);

typedef struct Stamp {
    ino_t inode;
    struct timespec changed; /* 0 if that is so recent that another change might not show */
} Stamp;

Stamp stamp_of(int fd);
bool stamp_is_same(Stamp a, Stamp b);
