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
#define MISSED ".missed"
#define DAY_SECONDS 86400
#define GRACE_DAYS 90

/* A link, since it is made whole or not at all. It is made again each day, since a device's number
 * can change with a boot. */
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

/* False where the workspace's file system is not there to be asked. */
static bool is_missing(const char *note) {
    char text[PATH_MAX + 32] = "", *workspace;
    struct stat status;
    if (readlink(note, text, sizeof(text) - 1) < 0)
        return false;
    const uintmax_t device = strtoumax(text, &workspace, 10);
    if (workspace[0] != '/' || stat(workspace, &status) == 0 || errno != ENOENT)
        return false;
    do
        *strrchr(workspace, '/') = '\0';
    while (stat(*workspace ? workspace : "/", &status) < 0 && *workspace);
    return status.st_dev == device;
}

/* The grace runs from when the workspace was first missed, not from its last use: an old project
 * that is renamed today has all of it. */
static void sweep_home(const char *note) {
    AUTO_FREE char *home = str_dup((Str){note, strlen(note) - strlen(NOTE)});
    AUTO_FREE char *layers = xprintf("%s.layers", home);
    AUTO_FREE char *missed = xprintf("%s" MISSED, home);
    struct stat status;
    if (!is_missing(note)) {
        unlink(missed);
    } else if (lstat(missed, &status) < 0) {
        AUTO_CLOSE int made UNUSED = open(missed, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    } else if (time(NULL) - status.st_mtime > (time_t)GRACE_DAYS * DAY_SECONDS) {
        folder_remove(home);
        folder_remove(layers);
        LIST_EACH (ending, LIST(HOME_PLAN, HOME_INSPECTION_PLAN, MISSED, NOTE)) {
            AUTO_FREE char *path = xprintf("%s%s", home, ending);
            unlink(path);
        }
    }
}

void homes_sweep(const char *state_dir) {
    AUTO_FREE char *homes = path_join(state_dir, STATE_HOMES);
    if (access(homes, F_OK) < 0 || fork() != 0)
        return;
    closefrom(0);
    DIR *folder = opendir(homes);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *note = path_join(homes, entry->d_name);
        if (streq(strrchr(note, '.') ?: "", NOTE))
            sweep_home(note);
    }
    _exit(0);
}
