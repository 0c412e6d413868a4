#include "supervisor/launcher/plan/package.h"

#include "protocol/base/file.h"

#include <sys/stat.h>

#include "supervisor/launcher/plan/look.h"

/* clang-format off */
static const List shared_folders = LIST(
    "/", "/tmp", "/var", "/var/tmp", "/var/lib", "/etc", "/run", "/home", "/root", "/opt", "/srv",
    "/mnt", "/media", "/dev", "/dev/shm", "/proc", "/sys", "/usr", "/usr/local");
static const List personal_folders = LIST(
    ".config", ".cache", ".local", ".local/share", ".local/state", "Desktop", "Documents",
    "Downloads");
/* A prefix with one of these holds nothing but the installation: venv, conda, Go, Homebrew. */
static const List installation_marks = LIST("pyvenv.cfg", "conda-meta", "pkg/tool", "Cellar");
static const List prefix_parts = LIST("lib", "lib64", "libexec", "include", "share", "conf", "ssl");
static const List script_endings = LIST(
    ".js", ".mjs", ".cjs", ".ts", ".mts", ".py", ".sh", ".rb", ".pl", ".php", ".jar");
static const List interpreters = LIST("node", "nodejs", "bun", "deno", "ruby", "perl", "php");
/* clang-format on */

bool folder_is_broad(const char *folder, Bounds bounds) {
    if (list_has(shared_folders, folder) || path_within(bounds.workspace, folder) ||
        path_within(bounds.home, folder))
        return true;
    AUTO_FREE char *parent = path_parent(folder);
    return streq(parent, "/home") || (*bounds.home && path_within(folder, bounds.home) &&
                                      list_has(personal_folders, folder + strlen(bounds.home) + 1));
}

static bool add_narrow(Strings *parts, const char *folder, Bounds bounds) {
    if (folder_is_broad(folder, bounds))
        return false;
    strings_add(parts, folder);
    return true;
}

static void add_prefix(const char *prefix, Bounds bounds, Strings *parts) {
    if (folder_is_broad(prefix, bounds)) {
        if (path_ends_with(prefix, "/.local")) /* pip --user; its `share` holds keyrings */
            strings_add_owned(parts, path_join(prefix, "lib"));
        return;
    }
    LIST_EACH (mark, installation_marks)
        if (look_exists(prefix, mark)) {
            strings_add(parts, prefix);
            return;
        }
    LIST_EACH (part, prefix_parts)
        strings_add_owned(parts, path_join(prefix, part));
}

void package_around(const char *folder, Bounds bounds, Strings *parts) {
    AUTO_FREE char *prefix = path_parent(folder);
    /* The outermost one, since dependencies are hoisted. */
    for (const char *at = folder; (at = strstr(at, "/node_modules"));) {
        at += strlen("/node_modules");
        AUTO_FREE char *modules = str_dup((Str){folder, (size_t)(at - folder)});
        if ((!*at || *at == '/') && add_narrow(parts, modules, bounds))
            return;
    }
    if (streq(path_name(folder), "shims"))
        add_narrow(parts, prefix, bounds); /* pyenv, rbenv, asdf, mise */
    else if (list_has(LIST("bin", "sbin"), path_name(folder)))
        add_prefix(prefix, bounds, parts);
}

void package_modules(const char *script, Bounds bounds, Strings *parts) {
    AUTO_FREE char *folder = xstrdup(script);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (*bounds.workspace && path_within(folder, bounds.workspace))
            continue;
        strings_add_owned(parts, path_join(folder, "node_modules"));
        strings_add_owned(parts, path_join(folder, "package.json"));
    }
}

bool program_is_shell(const char *program) {
    return list_has(LIST("sh", "bash", "dash", "zsh", "ksh"), path_name(program));
}

static bool has_script_ending(const char *word) {
    const char *dot = strrchr(word, '.');
    return dot && list_has(script_endings, dot);
}

void package_scripts(List argv, const char *cwd, Strings *scripts) {
    const char *name = path_name(argv[0]);
    bool operand_is_code =
        list_has(interpreters, name) || starts_with(name, "python") || program_is_shell(name);
    LIST_EACH (word, argv + 1) {
        if (list_has(LIST("-c", "-e", "-m"), word))
            operand_is_code = false;
        if (word[0] == '-' || !word[0])
            continue;
        AUTO_FREE char *path = path_join(cwd, word);
        struct stat status;
        if ((operand_is_code || has_script_ending(word)) && look_stat(path, &status)) {
            if (S_ISREG(status.st_mode))
                strings_add(scripts, path);
            else if (operand_is_code && look_exists(path, "package.json"))
                strings_add_owned(scripts, path_join(path, "package.json"));
        }
        operand_is_code = false;
    }
}
