/* What an imported server must be allowed, to work as it did with no sandbox. */
#include "protocol/config/layout.h"
#include "protocol/config/secrets.h"
#include "protocol/config/template.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"
#include "supervisor/launcher/plan/package.h"
#include "supervisor/launcher/plan/trace.h"

#include <unistd.h>

#define SEPARATORS " \t\n,:;=&|?\"'"

/* They talk to a daemon or make namespaces, and neither works in a sandbox. */
static const List launchers =
    LIST("docker", "docker-compose", "podman", "podman-compose", "nerdctl", "finch", "apptainer",
         "singularity", "distrobox", "toolbox", "flatpak", "thv");
/* Servers whose path arguments are known, by a part of their package's name. */
static const struct {
    const char *package;
    List path_args;
} known[] = {
    {"server-filesystem", LIST("path", "paths", "source", "destination")},
    {"mcp-server-git", LIST("repo_path")},
};

typedef struct ImportReach {
    const Import *import;
    const char *workspace, *cwd;
    bool scoped;      /* it runs in this workspace alone */
    bool local_files; /* its arguments name some */
    bool has_memory;  /* its graph is granted by the folder, or it could not be renamed over */
    Strings words, env, scripts, read, write, secrets;
} ImportReach;

static void reach_clear(ImportReach *reach) {
    strings_clear(&reach->words);
    strings_clear(&reach->env);
    strings_clear(&reach->scripts);
    strings_clear(&reach->read);
    strings_clear(&reach->write);
    strings_clear(&reach->secrets);
}
DEFINE_SCOPED(ImportReach, reach_clear)

char *reach_fill(const Import *import, const Json *value) {
    SCOPED(Strings) ignored = {0};
    Filler filler = {&(Variables){(List)environ, ".", import->home}, false, &ignored};
    return (value ? template_fill(&filler, value, IGNORE_ERROR) : NULL) ?: xstrdup("");
}

void reach_words(Strings *words, const Import *import, const Json *entry) {
    strings_add_owned(words, reach_fill(import, json_get(entry, "command")));
    JSON_EACH (word, json_get(entry, "args"))
        strings_add_owned(words, reach_fill(import, word));
}

static bool launches_container(List words) {
    const char *program = path_name(words[0]);
    if (!program_is_shell(program) && !list_has(LIST("env", "sudo"), program))
        return list_has(launchers, program);
    LIST_EACH (word, words) {
        AUTO_FREE char *copy = xstrdup(word);
        for (char *rest = copy, *part; (part = strsep(&rest, " \t;&|"));)
            if (list_has(launchers, path_name(part)))
                return true;
    }
    return false;
}

bool reach_is_chosen(const Json *entry, List words) {
    return !json_get(entry, "sandbox") && !launches_container(words);
}

static bool is_system(const char *path) {
    return path_within_any(path, LIST("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/nix"));
}

static bool is_database(const char *path) {
    const char *extension = strrchr(path_name(path), '.');
    return extension && list_has(LIST(".db", ".sqlite", ".sqlite3", ".duckdb"), extension);
}

static void grant(ImportReach *reach, const char *path, bool may_write) {
    const Protections *protections = reach->import->protections;
    const char *limit = protections_check(protections, path, false, false);
    bool write =
        may_write && !is_system(path) && !protections_check(protections, path, true, false);
    Strings *grants = write ? &reach->write : &reach->read;
    if (limit) {
        say("    warning: no sandbox shows %s: %s. Give it a copy elsewhere", path, limit);
        return;
    }
    if ((reach->scoped && path_within(path, reach->workspace)) || path_within(path, "/dev") ||
        path_within(path, "/proc") || strstr(path, "${") || list_has(strings_list(grants), path))
        return;
    strings_add(grants, path);
}

/* Returns whether the word names a local file or folder. */
static bool grant_named(ImportReach *reach, const char *word) {
    struct stat status;
    AUTO_FREE char *path = starts_with(word, "~/") ? path_with_home(word, reach->import->home)
                                                   : path_join(reach->cwd, word);
    AUTO_FREE char *real = realpath(path, NULL);
    bool absolute = word[0] == '/' || word[0] == '~';
    if (!*word || list_has(strings_list(&reach->scripts), path))
        return false;
    if (!absolute && !reach->scoped && !starts_with(word, ".."))
        return word[0] == '.' || real;
    if (real && stat(real, &status) == 0 && !S_ISREG(status.st_mode)) {
        grant(reach, real, true);
        return true;
    }
    /* A database keeps its journal beside it, and a file to come needs its folder. */
    const char *extension = strrchr(path_name(path), '.');
    bool database = is_database(path);
    AUTO_FREE char *parent = path_parent(real ? real : path);
    AUTO_FREE char *folder = realpath(parent, NULL);
    if ((real ? database : absolute && extension) && folder &&
        !folder_is_broad(folder, (Bounds){"", reach->import->home}))
        grant(reach, folder, true);
    else if (real)
        grant(reach, real, true);
    return real || database;
}

/* Paths inside a word: sqlite:////a/b.db, a list with commas or colons, or a shell's script. */
static bool grant_inner(ImportReach *reach, const char *word) {
    AUTO_FREE char *copy = xstrdup(word);
    bool found = false;
    for (char *rest = copy, *part; (part = strsep(&rest, SEPARATORS));) {
        struct stat status;
        const size_t slashes = strspn(part, "/");
        /* Two of them come before a host's name. */
        if (slashes == 0 || slashes == 2 || !part[slashes])
            continue;
        const char *path = part + slashes - 1;
        AUTO_FREE char *real = realpath(path, NULL);
        if (real && folder_is_broad(real, (Bounds){"", reach->import->home}))
            continue;
        if (is_database(path) || (real && stat(real, &status) == 0 && S_ISDIR(status.st_mode))) {
            found |= grant_named(reach, path);
        } else if (real && !is_system(real)) {
            grant(reach, real, false);
            found = true;
        }
    }
    return found;
}

static bool grant_word(ImportReach *reach, const char *word) {
    const char *value = word[0] == '-' && strchr(word, '=') ? strchr(word, '=') + 1 : word;
    /* A path may have separators in its own name. */
    const bool whole = access(value, F_OK) == 0 || !strpbrk(value, SEPARATORS);
    const bool named = grant_named(reach, value);
    return (!whole && grant_inner(reach, value)) || named;
}

static void find_grants(ImportReach *reach, const Json *entry) {
    AUTO_FREE char *given = reach_fill(reach->import, json_get(entry, "cwd"));
    AUTO_FREE char *cwd = path_join(reach->workspace, given);
    reach->cwd = reach->workspace;
    grant_named(reach, given);
    reach->cwd = cwd;
    package_scripts(strings_list(&reach->words), cwd, &reach->scripts);
    LIST_EACH (word, strings_list(&reach->words) + 1)
        reach->local_files |= grant_word(reach, word);
    JSON_EACH_MEMBER (key, value, json_get(entry, "env")) {
        AUTO_FREE char *text = reach_fill(reach->import, value);
        AUTO_FREE char *name = json_cstring(key);
        strings_add_owned(&reach->env, xprintf("%s=%s", name ?: "", text));
        if (word_index(key, LIST("PATH", "HOME"), -1) >= 0 ||
            (reach->has_memory && json_string_is(key, "MEMORY_FILE_PATH")))
            continue;
        if (text[0] == '/')
            grant_word(reach, text);
        else
            grant_inner(reach, text);
    }
    reach->cwd = NULL;
}

static void put_grants(Buf *out, const char *key, const Strings *paths) {
    if (paths->count)
        json_add_list(out, key, strings_list(paths));
    LIST_EACH (path, strings_list(paths))
        say("    sandbox: may %s %s", key, path);
}

static void put_sandbox(Buf *out, Import *import, const ImportedServer *server,
                        const ImportReach *reach) {
    json_open(out, "sandbox", '{');
    network_add(out, import, server, strings_list(&reach->words), strings_list(&reach->env));
    put_grants(out, "read", &reach->read);
    put_grants(out, "write", &reach->write);
    buf_putc(out, '}');
    if (reach->write.count)
        import_advise(import, "Narrow sandbox.write, or move paths to sandbox.read", server->as);
}

static void show_own_sandbox(const Json *sandbox) {
    JSON_EACH_MEMBER (key, value, sandbox) {
        if (json_string_is(key, "credentials"))
            say("    sandbox: has \"credentials\", whose keys go to the URLs named there");
        else
            say("    sandbox: %.*s: %.*s", STR_FORMAT(json_raw(key)), STR_FORMAT(json_raw(value)));
    }
}

/* NULL leaves the usual names in force. */
static List fitting_path_args(const ImportReach *reach) {
    static const char *const none[] = {NULL};
    LIST_EACH (word, strings_list(&reach->words))
        for (size_t i = 0; i < COUNT(known); i++) {
            const char *found = strstr(word, known[i].package);
            if (found && strchr("@=/", found[strlen(known[i].package)]))
                return known[i].path_args;
        }
    return reach->local_files ? NULL : none;
}

static void note_secrets(Import *import, const Json *entry, ImportReach *reach) {
    JSON_EACH_MEMBER (key, value, json_get(entry, "env")) {
        AUTO_FREE char *name = json_cstring(key);
        AUTO_FREE char *text = json_cstring(value);
        if (text && text[0] != '$')
            secrets_from_setting(&reach->secrets, name, text);
    }
    secrets_from_arguments(&reach->secrets, strings_list(&reach->words));
    import->secrets |= reach->secrets.count || json_get(entry, "headers");
}

void reach_add(Buf *out, Import *import, const ImportedServer *server, const Json *entry) {
    SCOPED(ImportReach)
    reach = {import, server->folder ?: import->workspace, .scoped = server->folder,
             .has_memory = server->memory_folder};
    reach_words(&reach.words, import, entry);
    note_secrets(import, entry, &reach);
    if (!json_get(entry, "command"))
        return;
    /* Never the arguments, which may hold secrets. */
    AUTO_FREE char *program = json_cstring(json_get(entry, "command"));
    say("    runs %.*s", (int)strcspn(program, " "), program);
    bool container = launches_container(strings_list(&reach.words));
    const Json *own = json_get(entry, "sandbox");
    if (own ? json_is_false(own) : container) {
        say("    warning: \"sandbox\": false%s, so it can do all that you can",
            container ? ", since it starts a container" : "");
        import_advise(import, "With no sandbox, limit what the container mounts", server->as);
    }
    if (own) {
        show_own_sandbox(own);
        return;
    }
    if (container) {
        json_add_bool(out, "sandbox", false);
    } else {
        find_grants(&reach, entry);
        if (server->memory_folder)
            grant(&reach, server->memory_folder, true);
        put_sandbox(out, import, server, &reach);
    }
    List path_args = container ? LIST(NULL) : fitting_path_args(&reach);
    if (!path_args || json_get(entry, "pathArgs"))
        return;
    json_add_list(out, "pathArgs", path_args);
    if (!container && !path_args[0])
        import_advise(import, "Remove \"pathArgs\": [] if the tools take local paths", server->as);
}
