/* Turns a file into a Version whose content is on a shelf. Nothing is saved twice in a segment. */
#pragma once

#include "supervisor/journal/segment.h"
#include "supervisor/journal/writer.h"

/* The Versions that one segment has logged as its run's own, by inode. It forgets freely. */
typedef struct Snapshots {
    Segment *segment;
    struct Remembered *remembered;
    Buf bytes;
} Snapshots;

void snapshots_clear(Snapshots *snapshots);

/* Before a change. Without `content` it only hashes. Fails as journal_prepare() does, and `version`
 * then has no content. */
bool snapshot_before(Snapshots *snapshots, const JournalPlace *place, bool content,
                     Version *version, Error *error);
/* After one. `fd` is the file, or -1 if it is not a regular one or cannot be read. The content is
 * kept where there is room, and only if it is the run's `own`. */
void snapshot_after(Snapshots *snapshots, const JournalPlace *place, int fd, const Version *before,
                    bool own, Version *version);
/* Gives a folder's Version its inventory, where there is room. */
void snapshot_inventory(Snapshots *snapshots, const char *folder, Version *version);
