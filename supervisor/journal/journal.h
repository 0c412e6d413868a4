/*
 * The journal keeps what files held before they were changed, so that changes can be shown and
 * taken back.
 *
 *   STATE/journal/UID/                one user's, and private
 *                     WORKSPACE/      a digest of its path
 *                         SEGMENT/    one writer's: a log of entries, and the saved content
 *
 * A writer is a monitor, a hook or an undo. Before a path is changed it logs the path's Version,
 * with the content. The path is then *unsettled*: its author may go on changing it, through
 * descriptors too. Once no process has it open for writing, the writer logs its new Version, and it
 * is *settled*. Whatever happens to a settled path without an entry is somebody else's edit.
 *
 * A rename is one entry, also for a folder, and saves only what it replaces.
 *
 * writer.h writes; reader.h finds entries and content; net.h folds entries into net changes;
 * undo/ takes those back. docs/reference/journal.md has the format.
 */
#pragma once

#include "protocol/base/digest.h"

#include <sys/stat.h>

#define STATE_JOURNAL "journal"
/* In a user's folder. The monitors' notes in it expire like segments. The number is a version. */
#define JOURNAL_VACATED "vacated-1"

typedef enum JournalAuthorKind {
    BY_COMMAND,
    BY_SERVER,
    BY_AGENT, /* under `postern run` */
    BY_HOOK,  /* an agent's own file tool, with no sandbox */
    BY_UNDO,
} JournalAuthorKind;

/* Who made a change. A text that is not known is "". */
typedef struct JournalAuthor {
    JournalAuthorKind kind;
    const char *run;
    const char *call;
} JournalAuthor;

/* Where a Version's content is, in its segment. */
typedef enum Shelf {
    SHELF_NONE,
    SHELF_FIRST, /* what a run found */
    SHELF_LATER, /* what it made itself. These are evicted first */
    SHELF_MOVED, /* a folder of whole files, each named by its `offset`: what an undo removed */
} Shelf;

/* What a path held at one moment. The content of a symbolic link is its target. In a log,
 * that of a renamed folder is its inventory. */
typedef struct Version {
    uint32_t mode; /* with the type; 0 if nothing was there */
    uint32_t links;
    uint64_t size, inode;
    int64_t modified_ns, changed_ns;
    uint64_t offset;  /* on its shelf */
    uint32_t segment; /* the reader's number for it */
    uint16_t shelf;
    uint16_t hashed; /* whether `sha256` is known */
    uint8_t sha256[32];
} Version;

/* With no content and no hash. */
Version version_of(const struct stat *status);
/* Whether it is a regular file or a symbolic link. */
bool version_has_content(const Version *version);
/* By type, and then by hash, or without one by size and time. Permissions do not count. */
bool version_same_content(const Version *a, const Version *b);
/* The same, and permissions count. */
bool version_same(const Version *a, const Version *b);
/* "" unless it is hashed. */
Digest version_digest(const Version *version);

/* Whether a relative path has no empty, "." or ".." part. */
bool journal_path_is_plain(const char *path);
/* The folder that holds a user's journals. */
char *journal_folder(const char *state_dir, uid_t user);
/* The name of a workspace's folder in that. A plain file in it expires like a segment. */
Digest journal_workspace_name(const char *workspace);
/* Makes a user's folder, for that user alone. Only root can do that for another user. */
bool journal_folder_make(const char *state_dir, uid_t user, gid_t group, Error *error);
