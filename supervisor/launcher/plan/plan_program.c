/* Allowed paths a server its own program, and a command the toolchains on its PATH. */
#include "protocol/base/file.h"
#include "supervisor/launcher/plan/plan.h"
#include "supervisor/launcher/plan/program.h"

#include <fcntl.h>
#include <unistd.h>

#include "supervisor/launcher/plan/look.h"

#define MAX_INTERPRETERS 4
#define MAX_LINKED_PROGRAMS 256
#define SHEBANG_BYTES 256

/* Programs in `folder` need `needs` too, and find it by `variable` once HOME is another. Both are
 * in the user's home. */
static const struct {
    const char *folder, *needs, *variable;
} companions[] = {
    {".cargo/bin", ".rustup", "RUSTUP_HOME"},
    {".pyenv/bin", ".pyenv", "PYENV_ROOT"},
    {".pyenv/shims", ".pyenv", "PYENV_ROOT"},
    {".asdf/shims", ".asdf", "ASDF_DATA_DIR"},
    {".volta/bin", ".volta", "VOLTA_HOME"},
    {".local/share/mise/shims", ".local/share/mise", "MISE_DATA_DIR"},
};

/* What the links in ~/.local/bin, and in a project's virtual environment, point into. */
static const List tool_stores = LIST(".local/pipx/venvs", ".local/share/pipx/venvs",
                                     ".local/share/uv/tools", ".local/share/uv/python");

static bool read_code(Plan *plan, const char *path, int depth);

static void suggest(Plan *plan, const char *name, const char *value) {
    if (!look_variable(strings_list(&plan->env), name))
        strings_add_owned(&plan->env, xprintf("%s=%s", name, value));
}

static void read_part(Plan *plan, const char *path, int depth) {
    SCOPED(Trace) trace = {0};
    if (!plan_trace(plan, path, &trace) || folder_is_broad(trace.path, plan->bounds))
        return;
    /* Such a folder, as root's `mktemp -d` makes, would only cover the script that lies in it. */
    if (S_ISDIR(trace.status.st_mode) && !account_may_enter(plan->launch, trace.path))
        return;
    bool known = plan_shows(plan, trace.path);
    plan_read_traced(plan, &trace);
    if (!known && look_exists(trace.path, "pyvenv.cfg")) {
        AUTO_FREE char *python = path_join(trace.path, "bin/python");
        read_code(plan, python, depth + 1);
    }
}

static void read_parts(Plan *plan, const Strings *parts, int depth) {
    LIST_EACH (part, strings_list(parts))
        read_part(plan, part, depth);
}

static void read_companions(Plan *plan, const char *folder, int depth) {
    if (!path_within(folder, plan->user_home) || streq(folder, plan->user_home))
        return;
    const char *inside = folder + strlen(plan->user_home) + 1;
    for (size_t i = 0; i < COUNT(companions); i++) {
        if (!streq(inside, companions[i].folder))
            continue;
        const char *given = look_variable(plan->launch->env, companions[i].variable);
        AUTO_FREE char *needed = path_join(plan->user_home, given ? given : companions[i].needs);
        read_part(plan, needed, depth);
        suggest(plan, companions[i].variable, needed);
    }
    AUTO_FREE char *prefix = path_parent(folder);
    if (streq(inside, ".local/bin") && look_exists(prefix, "lib"))
        suggest(plan, "PYTHONUSERBASE", prefix);
}

static void read_package(Plan *plan, const char *folder, int depth) {
    SCOPED(Strings) parts = {0};
    package_around(folder, plan->bounds, &parts);
    if (parts.count) /* an installation's programs call each other */
        strings_add(&parts, folder);
    read_parts(plan, &parts, depth);
    read_companions(plan, folder, depth);
}

static void read_script_neighbours(Plan *plan, const char *script, int depth) {
    SCOPED(Strings) parts = {0};
    strings_add_owned(&parts, path_parent(script));
    package_modules(script, plan->bounds, &parts);
    read_parts(plan, &parts, depth);
}

/* Adds the words of the file's "#!" line. */
static void read_shebang(const char *path, Strings *words) {
    char line[SHEBANG_BYTES + 1] = "";
    AUTO_CLOSE int fd = open_real(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || read(fd, line, SHEBANG_BYTES) < 2 || !starts_with(line, "#!"))
        return;
    line[strcspn(line, "\n")] = '\0';
    for (char *rest = line + 2, *word; (word = strsep(&rest, " \t"));)
        if (*word)
            strings_add(words, word);
}

/* The program that `env` would run. */
static char *program_behind_env(const Plan *plan, List arguments) {
    LIST_EACH (word, arguments)
        if (word[0] != '-' && !strchr(word, '='))
            return program_find(word, look_variable(plan->launch->env, "PATH"), "/", IGNORE_ERROR);
    return NULL;
}

static bool read_interpreter(Plan *plan, const char *script, int depth) {
    SCOPED(Strings) words = {0};
    read_shebang(script, &words);
    if (!words.count)
        return true;
    read_script_neighbours(plan, script, depth);
    AUTO_FREE char *interpreter = streq(path_name(words.data[0]), "env")
                                      ? program_behind_env(plan, strings_list(&words) + 1)
                                      : xstrdup(words.data[0]);
    return interpreter && read_code(plan, interpreter, depth + 1);
}

/* False if what it goes on to run cannot be told, or is not to be believed. */
static bool read_code(Plan *plan, const char *path, int depth) {
    SCOPED(Trace) trace = {0};
    if (depth > MAX_INTERPRETERS || !plan_trace(plan, path, &trace) ||
        !S_ISREG(trace.status.st_mode))
        return false;
    LIST_EACH (link, strings_list(&trace.links)) {
        AUTO_FREE char *folder = path_parent(link);
        read_package(plan, folder, depth);
    }
    plan_read_traced(plan, &trace);
    if (plan_writable(plan, trace.path))
        return false;
    AUTO_FREE char *folder = path_parent(trace.path);
    read_package(plan, folder, depth);
    return read_interpreter(plan, trace.path, depth) && !program_is_shell(path) &&
           !list_has(LIST("env", "uv", "uvx", "npx", "npm"), path_name(path));
}

/* A folder such as /usr/local/bin often holds links to programs that are installed elsewhere. */
static void read_linked_programs(Plan *plan, const char *folder) {
    DIR *entries = list_has(LIST("/usr/bin", "/usr/sbin"), folder) ? NULL : look_opendir(folder);
    size_t links = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (entry->d_type != DT_LNK || ++links > MAX_LINKED_PROGRAMS)
            continue;
        AUTO_FREE char *link = path_join(folder, entry->d_name);
        SCOPED(Trace) trace = {0};
        if (!plan_trace(plan, link, &trace) || !S_ISREG(trace.status.st_mode) ||
            !(trace.status.st_mode & 0111) || plan_shows(plan, trace.path))
            continue;
        AUTO_FREE char *installed = path_parent(trace.path);
        plan_read_traced(plan, &trace);
        read_package(plan, installed, 0);
    }
    if (entries)
        closedir(entries);
}

static void read_toolchains(Plan *plan) {
    const char *path = look_variable(plan->launch->env, "PATH");
    AUTO_FREE char *entries = xstrdup(path ? path : "");
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));) {
        SCOPED(Trace) trace = {0};
        if (!plan_trace(plan, entry, &trace) || folder_is_broad(trace.path, plan->bounds))
            continue;
        plan_read_traced(plan, &trace);
        if (plan_writable(plan, trace.path))
            continue;
        read_package(plan, trace.path, 0);
        read_linked_programs(plan, trace.path);
    }
    LIST_EACH (store, tool_stores) {
        AUTO_FREE char *folder = path_join(plan->user_home, store);
        read_part(plan, folder, 0);
    }
}

static void read_scripts(Plan *plan) {
    SCOPED(Strings) scripts = {0};
    package_scripts(plan->launch->argv, plan->launch->cwd, &scripts);
    LIST_EACH (script, strings_list(&scripts)) {
        SCOPED(Trace) trace = {0};
        if (!plan_trace(plan, script, &trace))
            continue;
        plan_read_traced(plan, &trace);
        read_script_neighbours(plan, trace.path, 0);
    }
}

void plan_program(Plan *plan) {
    bool complete = read_code(plan, plan->program, 0);
    if (plan->launch->agent || plan->launch->tools) {
        AUTO_FREE char *own = executable_path("postern");
        plan_read(plan, own);
    }
    if (!plan->launch->command || plan->launch->agent)
        read_scripts(plan);
    if (plan->launch->command || !complete)
        read_toolchains(plan);
}
