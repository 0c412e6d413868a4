#include "supervisor/launcher/plan/program.h"

#include "supervisor/launcher/plan/package.h"
#include "supervisor/launcher/plan/trace.h"

#include <errno.h>

#include "supervisor/launcher/plan/look.h"

static bool is_executable(const char *path) {
    struct stat status;
    if (!look_stat(path, &status))
        return false;
    errno = EACCES;
    return S_ISREG(status.st_mode) && (status.st_mode & 0111);
}

char *program_find(const char *name, const char *path, const char *cwd, Error *error) {
    if (strchr(name, '/')) {
        AUTO_FREE char *file = path_join(cwd, name);
        if (is_executable(file))
            return steal(&file);
        error_errno(error, "cannot run %s", file);
        return NULL;
    }
    AUTO_FREE char *entries = xstrdup(path ? path : "");
    for (char *rest = path ? entries : NULL, *entry; (entry = strsep(&rest, ":"));) {
        AUTO_FREE char *folder = path_join(cwd, entry);
        AUTO_FREE char *file = path_join(folder, name);
        if (is_executable(file))
            return steal(&file);
    }
    error_set(error,
              "cannot find the program \"%s\": install it, or give its full path. PATH is %s", name,
              path && *path ? path : "empty");
    return NULL;
}

static void add_code(const char *path, bool script, Bounds bounds, Strings *files) {
    SCOPED(Trace) trace = {0};
    SCOPED(Strings) parts = {0};
    if (!trace_path(&trace, path))
        return;
    strings_add_once(files, trace.path);
    /* A virtual environment is known by where its link to python is. */
    strings_add(&trace.links, trace.path);
    LIST_EACH (stop, strings_list(&trace.links)) {
        AUTO_FREE char *folder = path_parent(stop);
        package_around(folder, bounds, &parts);
    }
    if (script)
        package_modules(trace.path, bounds, &parts);
    LIST_EACH (part, strings_list(&parts)) {
        AUTO_FREE char *real = look_realpath(part);
        if (real && !folder_is_broad(real, bounds))
            strings_add_once(files, real);
    }
}

void program_files(List argv, const char *path, const char *workspace, const char *home,
                   Strings *files) {
    AUTO_FREE char *real_home = look_realpath(home);
    const Bounds bounds = {workspace, real_home ? real_home : home};
    SCOPED(Strings) scripts = {0};
    AUTO_FREE char *program =
        list_count(argv) ? program_find(argv[0], path, workspace, IGNORE_ERROR) : NULL;
    if (!program)
        return;
    add_code(program, false, bounds, files);
    package_scripts(argv, workspace, &scripts);
    LIST_EACH (script, strings_list(&scripts))
        add_code(script, true, bounds, files);
}
