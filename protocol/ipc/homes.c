#include "protocol/ipc/homes.h"

#include "protocol/base/file.h"
#include "protocol/ipc/places.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NOTE ".workspace"
#define DAY_SECONDS 86400
#define UNMOUNTED_DAYS 30

/* A link, since it is made whole or not at all. It is made again each day, to date the use. */
void homes_note_use(const char *home, const char *workspace) {
    AUTO_FREE char *note = xprintf("%s" NOTE, home);
    struct stat status;
    if ((lstat(note, &status) == 0 && time(NULL) - status.st_mtime < DAY_SECONDS) ||
        stat(workspace, &status) < 0)
        return;
    AUTO_FREE char *text = xprintf("%ju%s", (uintmax_t)status.st_dev, workspace);
    unlink(note);
    if (symlink(text, note) < 0)
        return; /* the home is then kept */
}

static bool is_gone(const char *note) {
    char text[PATH_MAX + 32] = "", *workspace;
    struct stat noted, status;
    if (readlink(note, text, sizeof(text) - 1) < 0 || lstat(note, &noted) < 0)
        return false;
    const uintmax_t device = strtoumax(text, &workspace, 10);
    if (workspace[0] != '/' || stat(workspace, &status) == 0 || errno != ENOENT)
        return false;
    do
        *strrchr(workspace, '/') = '\0';
    while (stat(*workspace ? workspace : "/", &status) < 0 && *workspace);
    return status.st_dev == device || time(NULL) - noted.st_mtime > UNMOUNTED_DAYS * DAY_SECONDS;
}

static void remove_home(const char *note) {
    LIST_EACH (ending, LIST("", ".layers")) {
        AUTO_FREE char *folder =
            xprintf("%.*s%s", (int)(strlen(note) - strlen(NOTE)), note, ending);
        folder_remove(folder);
    }
    unlink(note);
}

void homes_sweep(const char *state_dir) {
    AUTO_FREE char *homes = path_join(state_dir, STATE_HOMES);
    if (access(homes, F_OK) < 0 || fork() != 0)
        return;
    closefrom(0);
    DIR *folder = opendir(homes);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *note = path_join(homes, entry->d_name);
        if (streq(strrchr(note, '.') ?: "", NOTE) && is_gone(note))
            remove_home(note);
    }
    _exit(0);
}
