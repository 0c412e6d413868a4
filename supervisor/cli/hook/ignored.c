/*
 * Whether Gemini CLI's search passes over files by itself, as it does a git-ignored `.env`.
 *
 * It searches with ripgrep or, lacking that, with `git grep`. If git fails, say on the pattern, it
 * tries grep, which ignores nothing. The hook cannot tell which will run, so a file must be safe
 * from each: hidden from ripgrep by its dot, and left out by a `git grep` that succeeds.
 */
#include "protocol/base/file.h"
#include "supervisor/cli/hook/call.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not from PATH, where a sandbox may be able to put a program of that name. */
#define GIT_FOLDER "/usr/bin"
#define GIT_SECONDS 10

/* ripgrep searches a hidden file if a line with "!" in one of these names it. */
static const List ignore_files =
    LIST(".gitignore", ".ignore", ".rgignore", ".geminiignore", ".git/info/exclude");

static bool may_bring_back(const char *ignore_file, const char *name) {
    struct stat status;
    SCOPED(Buf) text = {0};
    if (stat(ignore_file, &status) < 0)
        return false;
    if (!S_ISREG(status.st_mode) || !file_read(ignore_file, MIB, &text, IGNORE_ERROR) ||
        strlen(buf_text(&text)) != text.len)
        return true;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        char *glob = strchr(line, '!');
        if (!glob++ || streq(strrchr(line, '/') ?: "", "/"))
            continue; /* the last names only folders */
        /* Only the plain start of its last part is believed. */
        glob = strpbrk(glob, "[{\\") ? "" : strrchr(glob, '/') ? strrchr(glob, '/') + 1 : glob;
        size_t plain = 0;
        while (glob[plain] > ' ' && glob[plain] <= '~')
            plain++;
        AUTO_FREE char *pattern = xprintf("%.*s*", (int)plain, glob);
        if (fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static bool ripgrep_skips(const char *path) {
    AUTO_FREE char *folder = xstrdup(path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        LIST_EACH (name, ignore_files) {
            AUTO_FREE char *file = xprintf("%s/%s", folder, name);
            if (may_bring_back(file, path_name(path)))
                return false;
        }
    }
    return path_name(path)[0] == '.';
}

static bool would_use_git(const char *start) {
    AUTO_FREE char *folders = xprintf(":%s:", getenv("PATH") ?: "");
    AUTO_FREE char *folder = xstrdup(start);
    while (*folder && !path_exists(folder, ".git"))
        *strrchr(folder, '/') = '\0';
    return *folder && strstr(folders, ":" GIT_FOLDER ":");
}

/* 0 for a match, 1 for none, and anything else for a failure. A repository that a sandbox made
 * must not get git to run a program here, as a file monitor or to fetch a missing object. */
static int git_grep(const char *folder, List options, List paths) {
    SCOPED(Strings) argv = {0};
    strings_add_all(&argv, LIST("git", "--literal-pathspecs", "-c", "core.fsmonitor=", "grep",
                                "--untracked", "-E", "-i"));
    strings_add_all(&argv, options);
    strings_add(&argv, "--");
    strings_add_all(&argv, paths);
    int status;
    const pid_t child = fork();
    if (child == 0) {
        const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            if (dup2(nothing, fd) < 0)
                _exit(2);
        alarm(GIT_SECONDS);
        if (chdir(folder) == 0 && setenv("GIT_ALLOW_PROTOCOL", "", 1) == 0 &&
            setenv("GIT_CONFIG_NOSYSTEM", "1", 1) == 0)
            execv(GIT_FOLDER "/git", (char *const *)strings_list(&argv));
        _exit(2);
    }
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) > 0 && WIFEXITED(status)
               ? WEXITSTATUS(status)
               : 2;
}

bool hook_search_skips(const HookCall *call, const char *start, List paths) {
    AUTO_FREE char *pattern = json_cstring(json_get(call->input, "pattern"));
    const Json *no_ignore = json_get(call->input, "no_ignore");
    /* A glob overrides ripgrep's ignore files, and git would take a dash for an option. */
    if (!pattern || pattern[0] == '-' || json_get(call->input, call->tool->patterns) ||
        (no_ignore && !json_is_false(no_ignore)) || getenv("RIPGREP_CONFIG_PATH") ||
        !would_use_git(start))
        return false;
    LIST_EACH (path, paths)
        if (!ripgrep_skips(path))
            return false;
    /* Any line matches "^", so the answer says nothing of what a file holds. */
    if (git_grep(start, LIST("-q", "^"), paths) != 1)
        return false;
    const Json *most = json_get(call->input, "max_matches_per_file");
    AUTO_FREE char *count = xprintf("%.17g", json_double(most, 0.5));
    const int found =
        git_grep(start, most ? LIST(pattern, "--max-count", count) : LIST(pattern), LIST("."));
    return found == 0 || found == 1;
}
