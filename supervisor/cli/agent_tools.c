#include "supervisor/cli/agent_tools.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/ipc/control.h"
#include "supervisor/launcher/plan/package.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ANCESTORS 6

static bool is_native(const char *path) {
    char magic[4] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return read(fd, magic, sizeof(magic)) == sizeof(magic) && !memcmp(magic, "\177ELF", 4);
}

/* The real path of the first file that one of the patterns matches, from the program's folder. */
static char *find_beside(const char *program, List patterns) {
    SCOPED(Buf) folder = {0};
    for (const char *at = program; at < strrchr(program, '/'); at++)
        buf_printf(&folder, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    char *found = NULL;
    LIST_EACH (pattern, patterns) {
        AUTO_FREE char *whole = path_join(buf_text(&folder), pattern);
        glob_t matches = {0};
        if (!found && glob(whole, 0, NULL, &matches) == 0)
            found = realpath(matches.gl_pathv[0], NULL);
        globfree(&matches);
    }
    return found;
}

static void link_program(const char *folder, const char *name, const char *target) {
    AUTO_FREE char *path = path_join(folder, name);
    if (target && symlink(target, path) < 0)
        return; /* it is there from an earlier call */
}

/* Each agent's executable acts as the program that it is called as. */
void agent_tools_add_to_path(const char *agent, const char *program) {
    const bool codex = streq(agent, "codex");
    AUTO_FREE char *real = program ? realpath(program, NULL) : NULL;
    AUTO_FREE char *home = home_choose(IGNORE_ERROR);
    if (!real || !home || !getenv("PATH") || !strstr(real, agent) ||
        (!codex && !streq(agent, "claude")))
        return;
    AUTO_FREE char *native =
        is_native(real)
            ? xstrdup(real)
            : find_beside(real, LIST("../../codex-linux-*/vendor/*/*/codex",
                                     "../node_modules/@openai/codex-linux-*/vendor/*/*/codex"));
    if (!native)
        return;
    AUTO_FREE char *folder =
        xprintf("%s/.cache/postern/agent-tools/%.16s", home, digest_of(str(native)).hex);
    if (!folder_make(folder, IGNORE_ERROR) || chmod(folder, 0755) < 0)
        return;
    AUTO_FREE char *rg = codex ? find_beside(native, LIST("../*path/rg")) : xstrdup(native);
    link_program(folder, "rg", rg);
    link_program(folder, "apply_patch", codex ? native : NULL);
    link_program(folder, "applypatch", codex ? native : NULL);
    AUTO_FREE char *path = xprintf("%s:%s", getenv("PATH"), folder);
    setenv("PATH", path, true);
}

static pid_t parent_of(pid_t pid) {
    AUTO_FREE char *path = xprintf("/proc/%d/status", pid);
    SCOPED(Buf) status = {0};
    const char *line = file_read(path, 16 * KIB, &status, IGNORE_ERROR)
                           ? strstr(buf_text(&status), "\nPPid:")
                           : NULL;
    return line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

/* Between the agent and its hook there are only shells, and the hook's own first process. */
void agent_tools_inherit(const char *agent) {
    pid_t pid = getppid();
    for (int i = 0; i < MAX_ANCESTORS && pid > 0; i++, pid = parent_of(pid)) {
        AUTO_FREE char *link = xprintf("/proc/%d/exe", pid);
        AUTO_FREE char *program = realpath(link, NULL);
        if (!program)
            return;
        if (program_is_shell(program) || streq(path_name(program), "postern"))
            continue;
        /* Claude Code's installer names it after its version. */
        if (starts_with(path_name(program), agent) || strstr(program, "/claude/versions/"))
            agent_tools_add_to_path(agent, program);
        return;
    }
}
