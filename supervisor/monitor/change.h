/*
 * What the monitor knows of a call, once it has read the caller's arguments and resolved its paths.
 *
 * A Change is made only for the watched folders: the workspace and the write grants. Its paths are
 * real, and the work is then done on exactly these descriptors and names. The monitor serves one
 * call at a time, so nothing else in its sandbox can change a name between the look and the work.
 * All of a Change or an Exec is borrowed, and lasts until the call is answered or parked.
 */
#pragma once

#include "protocol/base/text.h"

#include <sys/stat.h>

typedef enum AuthorKind {
    AUTHOR_COMMAND,
    AUTHOR_SERVER,
    AUTHOR_AGENT,
} AuthorKind;

/* One launch, with all the processes that descend from it. It lasts until the last has gone. */
typedef struct Author {
    uint64_t id; /* the launch's */
    AuthorKind kind;
    char *call_id, *run; /* "" where there is none */
    Strings argv;        /* of its first program, which makes no Exec */
    char *cwd;
    Strings evidence; /* the files that its review read */
} Author;

typedef enum ChangeKind {
    CHANGE_CREATE, /* an open that makes a regular file */
    CHANGE_WRITE,  /* an open of an existing one, to write or with O_TRUNC */
    CHANGE_TRUNCATE,
    CHANGE_UNLINK,
    CHANGE_RMDIR,
    CHANGE_MKDIR,
    CHANGE_SYMLINK,
    CHANGE_LINK,
    CHANGE_MKNOD, /* also the bind() of a socket */
    CHANGE_RENAME,
    CHANGE_EXCHANGE,
    CHANGE_CHMOD,
    CHANGE_CHOWN,
    CHANGE_TIMES,
    CHANGE_XATTR, /* also a file's flags, as chattr sets them */
} ChangeKind;

/* A name in a folder. */
typedef struct Entry {
    const char *path; /* absolute and real, as the user knows it */
    int parent;       /* O_PATH, in the sandbox's mounts */
    const char *name; /* in `parent`: one component, which is not to be followed */
    bool exists;
    struct stat status; /* of what is there now */
    /* The watched folder that holds it, O_PATH in the machine's own mounts, and the path from
     * there. No mask covers this way, and a link or a rename can go from it to the journal. */
    int outside;
    const char *below;
} Entry;

typedef struct Change {
    ChangeKind kind;
    const Author *author;
    pid_t thread; /* that made the call */
    Entry at;     /* what is made, changed, removed or replaced */
    /* What is renamed, exchanged or linked to `at`. It is watched too. Its `path` is NULL for other
     * kinds, and for the link of an O_TMPFILE, which has only its `status`. */
    Entry from;
    int flags;          /* of an open or a rename */
    mode_t mode;        /* as asked for, before the umask */
    const char *target; /* of a symbolic link */
    int opened;         /* after an open that succeeded, what the caller is about to get; else -1 */
} Change;

typedef struct Exec {
    const Author *author;
    pid_t pid;
    const char *program; /* real; it exists, and may be executed */
    List argv;
    const char *cwd;
} Exec;

typedef enum Stance {
    STANCE_ALLOW,
    STANCE_REFUSE,
    STANCE_ASK, /* needs a person */
} Stance;

/* What a check says of a Change or an Exec. A zeroed one allows. */
typedef struct Objection {
    Stance stance;
    int number;   /* the errno of a refusal */
    char *reason; /* a sentence, which the receiver frees */
} Objection;
