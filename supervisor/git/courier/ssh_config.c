/* ssh runs what its config names, and that config may be a link into a workspace of dot files. */
#include "supervisor/git/courier/courier.h"

#include "protocol/base/file.h"

#include <glob.h>
#include <pwd.h>
#include <unistd.h>

#define MAX_CONFIG_BYTES (16 * MIB)
#define MAX_INCLUDE_DEPTH 16 /* as ssh has it */
#define BLANKS " \t\r"

static const List running_keywords = LIST("ProxyCommand", "LocalCommand", "KnownHostsCommand",
                                          "Match", "PKCS11Provider", "SecurityKeyProvider");

static bool refuse(const char *path, Error *error) {
    return error_set(error,
                     "ssh is not run outside the sandbox, since your %s leads into a folder that "
                     "the sandbox can write. Run this command outside the sandbox",
                     path);
}

static bool check_file(const Courier *courier, const char *home, const char *path, int depth,
                       Error *error);

static bool check_include(const Courier *courier, const char *home, const char *pattern, int depth,
                          Error *error) {
    AUTO_FREE char *folder = path_join(home, ".ssh");
    AUTO_FREE char *spelt = path_with_home(pattern, home);
    AUTO_FREE char *full = path_join(folder, spelt);
    glob_t found = {0};
    /* With no match it gives the pattern, whose folder the sandbox may be able to fill. */
    bool safe = glob(full, GLOB_NOCHECK, NULL, &found) == 0 || refuse(full, error);
    for (size_t i = 0; safe && i < found.gl_pathc; i++)
        safe = check_file(courier, home, found.gl_pathv[i], depth + 1, error);
    globfree(&found);
    return safe;
}

static bool check_file(const Courier *courier, const char *home, const char *path, int depth,
                       Error *error) {
    AUTO_FREE char *real = realpath(path, NULL);
    SCOPED(Buf) text = {0};
    if (courier_is_exposed(courier, path))
        return refuse(path, error);
    if (!real || depth > MAX_INCLUDE_DEPTH || !read_regular(real, MAX_CONFIG_BYTES, &text))
        return true;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, BLANKS);
        const char *keyword = strsep(&line, BLANKS "=");
        LIST_EACH (running, line ? running_keywords : NULL)
            if (strcasecmp(keyword, running) == 0 && courier_names_exposed(courier, line))
                return refuse(path, error);
        while (line && strcasecmp(keyword, "Include") == 0) {
            line += strspn(line, BLANKS "=");
            const bool quoted = *line == '"';
            line += quoted;
            const char *pattern = strsep(&line, quoted ? "\"" : BLANKS);
            if (pattern[0] && !check_include(courier, home, pattern, depth, error))
                return false;
        }
    }
    return true;
}

bool courier_check_ssh_config(const Courier *courier, Error *error) {
    const struct passwd *account = getpwuid(getuid()); /* ssh goes by that, and not by HOME */
    LIST_EACH (home, LIST(courier->home, account ? account->pw_dir : NULL))
        if (!check_include(courier, home, "config", 0, error))
            return false;
    return true;
}
