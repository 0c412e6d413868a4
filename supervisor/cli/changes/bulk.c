#include "supervisor/cli/changes/bulk.h"

#include "supervisor/cli/changes/system_tool.h"

bool change_is_folder(const NetChange *change) {
    return S_ISDIR(change->after.mode ?: change->before.mode);
}

/* Steps through the folders on the way to a path, from the top. Start with no length. */
static bool next_folder(Str *folder, bool ends_in_folder) {
    const char *end = folder->data + folder->len;
    if (!*end)
        return false;
    end = strchrnul(end + 1, '/');
    folder->len = (size_t)(end - folder->data);
    return *end || ends_in_folder;
}

static bool is_git(Str folder) {
    return str_equal(str_tail(folder, strlen("/.git")), str("/.git"));
}

/* The start of a walk with next_folder() that leaves out the workspace and what is above it. */
static Str below_workspace(const Bulk *bulk, const char *path) {
    const bool inside = path_within(path, bulk->workspace) && bulk->workspace[1];
    return (Str){path, inside ? strlen(bulk->workspace) : 0};
}

static void add_folders(Bulk *bulk, const char *path, bool is_folder, Map *seen, Buf *asked) {
    Str folder = below_workspace(bulk, path);
    while (folder.len && next_folder(&folder, is_folder) && !is_git(folder)) {
        if (map_put(seen, folder, bulk))
            continue;
        /* With the slash, a folder that is gone still counts as one. */
        buf_printf(asked, "%.*s/", STR_FORMAT(folder));
        buf_putc(asked, '\0');
    }
}

void bulk_find(Bulk *bulk, const char *workspace, const NetChanges *changes, List named) {
    SCOPED(Map) seen = {0};
    SCOPED(Buf) asked = {0};
    SCOPED(Buf) answer = {0};
    *bulk = (Bulk){.workspace = workspace, .named = named};
    VEC_EACH (change, changes) {
        add_folders(bulk, change->path, change_is_folder(change), &seen, &asked);
        if (change->op == NET_RENAME)
            add_folders(bulk, change->from, change_is_folder(change), &seen, &asked);
    }
    /* A repository that a sandbox made must not get git to start a file monitor. */
    if (asked.len)
        system_tool_run(&(ToolRun){LIST("git", "-c", "core.fsmonitor=", "check-ignore",
                                        "--no-index", "--stdin", "-z"),
                                   workspace, buf_str(&asked)},
                        &answer, IGNORE_ERROR);
    for (size_t at = 0, length; at < answer.len; at += length + 1)
        if ((length = strlen(answer.data + at)) > 1)
            map_put(&bulk->ignored, (Str){answer.data + at, length - 1}, bulk);
}

static bool is_named(const Bulk *bulk, Str folder) {
    LIST_EACH (path, bulk->named)
        if (strncmp(path, folder.data, folder.len) == 0 && strchr("/", path[folder.len]))
            return true;
    return false;
}

static Str folder_of(const Bulk *bulk, const char *path, bool is_folder) {
    for (Str folder = below_workspace(bulk, path); next_folder(&folder, is_folder);) {
        if (is_git(folder) || map_get(&bulk->ignored, folder))
            return is_named(bulk, folder) ? (Str){0} : folder;
    }
    return (Str){0};
}

Str bulk_folder_of(const Bulk *bulk, const NetChange *change) {
    const bool is_folder = change_is_folder(change);
    /* A file that was moved into such a folder is missed where it was. */
    return folder_of(bulk, change->from, is_folder).len ? folder_of(bulk, change->path, is_folder)
                                                        : (Str){0};
}

void bulk_clear(Bulk *bulk) {
    map_clear(&bulk->ignored);
}
