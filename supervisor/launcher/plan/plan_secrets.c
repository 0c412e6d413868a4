/* Finds the secrets in the rest of a repository, which a workspace within it gets to read. */
#include "protocol/config/pattern.h"
#include "supervisor/launcher/plan/plan.h"
#include "supervisor/launcher/plan/witness.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#define MAX_SEARCHED_FOLDERS 100000

/* They hold what was downloaded or generated, and most of a tree's folders. */
static const List skipped_folders = LIST(".git", "node_modules", "__pycache__");
static const List generated_marks = LIST("CACHEDIR.TAG", "pyvenv.cfg");

/* The launch's patterns for the top of the workspace, without that folder. */
static void relative_patterns(const Plan *plan, Strings *patterns, Strings *first_parts) {
    AUTO_FREE char *workspace = glob_escape(plan->launch->workspace);
    LIST_EACH (pattern, strings_list(&plan->hidden_globs)) {
        const bool exception = pattern[0] == '!';
        const char *rest = path_after(pattern + exception, workspace);
        if (!rest || !*rest)
            continue;
        strings_add_owned(patterns, xprintf("%s%s", exception ? "!" : "", rest));
        if (!exception)
            strings_add_owned(first_parts, str_dup((Str){rest, strcspn(rest, "/")}));
    }
}

static bool may_be_secret(List first_parts, const char *name) {
    LIST_EACH (part, first_parts)
        if ((part[0] == name[0] || strchr("*?[\\", part[0])) && fnmatch(part, name, 0) == 0)
            return true;
    return false;
}

/* Adds the folder's subfolders to `pending`. Returns whether a name in it may be a secret's. */
static bool search_folder(const char *path, List first_parts, Strings *pending) {
    SCOPED(Strings) below = {0};
    bool found = false, generated = false;
    witness_listing(path);
    DIR *folder = opendir(path);
    if (!folder)
        return true; /* names that are known can still be opened */
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat status = {.st_mode = DTTOIF(entry->d_type)};
        if (streq(name, ".") || streq(name, ".."))
            continue;
        if (entry->d_type == DT_UNKNOWN)
            fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW);
        found |= may_be_secret(first_parts, name);
        generated |= list_has(generated_marks, name);
        if (S_ISDIR(status.st_mode) && !list_has(skipped_folders, name))
            strings_add_owned(&below, path_join(path, name));
    }
    closedir(folder);
    if (!generated)
        strings_add_all(pending, strings_list(&below));
    return found;
}

bool plan_secrets(Plan *plan, const char *top) {
    SCOPED(Strings) patterns = {0};
    SCOPED(Strings) first_parts = {0};
    SCOPED(Strings) pending = {0};
    relative_patterns(plan, &patterns, &first_parts);
    strings_add(&pending, top);
    for (size_t i = 0; i < pending.count; i++) {
        const char *folder = pending.data[i];
        if (pending.count > MAX_SEARCHED_FOLDERS)
            return false;
        if (streq(folder, plan->launch->workspace) ||
            !search_folder(folder, strings_list(&first_parts), &pending))
            continue;
        AUTO_FREE char *base = glob_escape(folder);
        LIST_EACH (pattern, strings_list(&patterns)) {
            const bool exception = pattern[0] == '!';
            strings_add_owned(&plan->secrets,
                              xprintf("%s%s/%s", exception ? "!" : "", base, pattern + exception));
        }
    }
    return true;
}
