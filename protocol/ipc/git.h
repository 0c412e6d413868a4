/* What the launcher, git's helper, the monitor and the courier agree on: see
 * supervisor/git/courier/courier.h. */
#pragma once

#include "protocol/base/base.h"

/* In a sandbox's settings folder, and in that. */
#define GIT_FOLDER "remotes"
#define GIT_SOCKET "socket"
#define GIT_SSH "postern-ssh"   /* the helper, under a name that no rule about ssh matches */
#define GIT_PROGRAMS "programs" /* git's exec path, with the helper in place of some */
#define GIT_REAL_PROGRAMS "real"
#define GIT_REAL_LFS "real-lfs"

#define GIT_FOLDER_VARIABLE "POSTERN_GIT_FOLDER"
#define GIT_LAUNCH_VARIABLE "POSTERN_GIT_LAUNCH"

#define GIT_LFS_PROBLEM                                                                            \
    "Git LFS reaches its server by itself, and the sandbox has neither your keys nor your local "  \
    "remotes. Run this command outside the sandbox, or check out with GIT_LFS_SKIP_SMUDGE=1"

/*
 * A mark says that a sandbox, and not the user, put `url` into the config in a repository's folder.
 * It goes by the folder's inode and birth, so it follows a rename and is not passed on to a later
 * folder of that name. With "" it is on a work tree, and stands for every URL.
 *
 * Each is an empty file below `journal`, a user's journal_folder(), which all of that user's
 * monitors can write and no sandbox can. It is on disk when this returns.
 */
bool git_mark_put(int journal, const char *real_folder, const char *url);
/* `folder` is a descriptor. True also where that cannot be told. */
bool git_mark_exists(int journal, int folder, const char *url);
/* What stands for the URL in the mark of url.BASE.insteadOf = PREFIX. */
#define GIT_RULE_MARK "%s for %s"
