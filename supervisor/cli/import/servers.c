/* Giving each of an agent's servers its place in Postern's config. */
#include "protocol/config/layout.h"
#include "supervisor/cli/import/import.h"
#include "supervisor/cli/output.h"

bool entry_is_postern(const Json *entry) {
    const Json *command = json_get(entry, "command");
    AUTO_FREE char *program = json_cstring(json_first(command, JSON_ARRAY) ?: command);
    return program && (streq(basename(program), "postern") || strstr(program, "postern stdio"));
}

void config_path_in(Strings *path, const Import *import, const char *folder, List rest) {
    if (folder) {
        AUTO_FREE char *key = xstrdup(folder);
        JSON_EACH_MEMBER (name, block, document_get(&import->config, LIST("workspaces"))) {
            AUTO_FREE char *spelt = json_cstring(name);
            AUTO_FREE char *full = path_with_home(spelt, import->home);
            AUTO_FREE char *real = realpath(full, NULL);
            if (real && streq(real, folder)) {
                free(key);
                key = steal(&spelt);
            }
        }
        strings_add_all(path, LIST("workspaces", key));
    }
    strings_add_all(path, rest);
}

const Json *config_entry(const Import *import, const char *folder, const char *name) {
    LIST_EACH (section, server_sections) {
        SCOPED(Strings) path = {0};
        config_path_in(&path, import, folder, LIST(section, name));
        const Json *entry = document_get(&import->config, strings_list(&path));
        if (entry)
            return entry;
    }
    return NULL;
}

/* What a person has tuned since, such as the sandbox, does not make it another server. */
static bool is_same_server(const Json *ours, const Json *theirs) {
    LIST_EACH (key, LIST("command", "args", "env", "envFile", "cwd", "url", "httpUrl", "serverUrl",
                         "headers", "oauth")) {
        const Json *a = json_get(ours, key), *b = json_get(theirs, key);
        bool a_empty = !a || a->type == JSON_NULL || (a->type >= JSON_ARRAY && !a->count);
        bool b_empty = !b || b->type == JSON_NULL || (b->type >= JSON_ARRAY && !b->count);
        if (a_empty != b_empty || (!a_empty && !json_equal(a, b)))
            return false;
    }
    LIST_EACH (key, LIST("includeTools", "tools", "excludeTools", "disabledTools"))
        if (json_get(theirs, key) &&
            !(json_get(ours, key) && json_equal(json_get(ours, key), json_get(theirs, key))))
            return false;
    return entry_is_enabled(ours) == entry_is_enabled(theirs);
}

/* Sets server->as. Returns whether the config has the server already. */
static bool choose_name(const Import *import, const Origin *origin, ImportedServer *server,
                        const Json *entry) {
    AUTO_FREE char *base = xstrdup(server->name);
    /* Rules read a server's name as a glob. */
    for (char *at = base; (at = strpbrk(at, "*?[]\\"));)
        *at = '_';
    for (unsigned attempt = streq(base, "postern");; attempt++) {
        free(server->as);
        server->as = attempt == 0   ? xstrdup(base)
                     : attempt == 1 ? xprintf("%s-%s", base, origin->agent->name)
                                    : xprintf("%s-%s-%u", base, origin->agent->name, attempt);
        const Json *there = config_entry(import, server->folder, server->as);
        if (!there || is_same_server(there, entry))
            return there != NULL;
    }
}

/* Claude Code lets a project's entry in ~/.claude.json hide its namesake in .mcp.json. */
static bool is_shadowed(const Import *import, const Origin *origin, const ImportedServer *server) {
    VEC_EACH (other, &import->origins)
        VEC_EACH (rival, &(*other)->servers)
            if (origin->folder && (*other)->agent == origin->agent && rival->project &&
                streq(rival->folder, origin->folder) && streq(rival->name, server->name))
                return true;
    return false;
}

static bool check_entry(Source *source, const ImportedServer *server, Str text, Error *error) {
    SCOPED(Buf) visible = {0};
    buf_put_visible(&visible, str(server->name));
    if (!*server->name || strlen(server->name) > MAX_NAME_BYTES / 2 ||
        !streq(server->name, buf_text(&visible)))
        return error_set(error, "its name is empty, too long, or has invisible characters");
    if (!json_is(server->source, JSON_OBJECT))
        return error_set(error, "it is not an object in { }");
    const char *login = entry_own_login(server->source);
    if (login)
        return error_set(
            error, "only the agent can sign in by \"%s\"; use \"headers\" or \"oauth\"", login);
    LIST_EACH (mark, LIST("${input:", "${command:", "${config:"))
        if (strstr(text.data, mark))
            return error_set(error, "only the editor can fill in %s...}; use ${env:NAME}", mark);
    if (source_parse(source, "", text, error) &&
        key_check(&server_entry, source->root, &(Checker){source, error}))
        return true;
    /* The line and column are those of a text that the person never sees. */
    Error located = *error;
    return error_set(error, "%s", strchr(located.text, ' ') + 1);
}

/* Leaves the server's entry in both `text` and `entry`. */
static bool make_entry(Buf *text, Source *entry, const Import *import, ImportedServer *server,
                       Error *error) {
    SCOPED(Buf) moved = {0};
    if (!check_entry(entry, server, buf_str(text), error) ||
        !memory_plan(&moved, import, server, entry->root, error))
        return false;
    if (!moved.len)
        return true;
    source_clear(entry);
    buf_clear(text);
    buf_put(text, buf_str(&moved));
    return check_entry(entry, server, buf_str(text), error);
}

static void show_server(const ImportedServer *server, const char *outcome) {
    say("  %s%s%s%s%s: %s", server->name, streq(server->name, server->as) ? "" : ", as ",
        streq(server->name, server->as) ? "" : server->as, server->folder ? ", only in " : "",
        server->folder ? server->folder : "", outcome);
}

static bool copy_server(Import *import, Origin *origin, ImportedServer *server, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(Source) entry = {0};
    SCOPED(Strings) dropped = {0};
    SCOPED(Strings) path = {0};
    server->disabled = !entry_is_enabled(server->source) || settings_disable(origin, server) ||
                       is_shadowed(import, origin, server);
    entry_translate(&text, origin, server, &dropped);
    buf_putc(&text, '}');
    if (!make_entry(&text, &entry, import, server, error)) {
        say("  %s: stays with the agent, outside Postern: %s", server->name, error->text);
        return true;
    }
    server->progress = SERVER_COPIED;
    if (choose_name(import, origin, server, entry.root)) {
        show_server(server, "already in Postern's config");
        return true;
    }
    show_server(server, server->disabled ? "copy, switched off" : "copy");
    if (server->folder && config_entry(import, NULL, server->as))
        say("    there it takes the place of the server with the same name");
    LIST_EACH (key, strings_list(&dropped))
        say("    leave out \"%s\", which Postern does not read", key);
    if (server->memory_moves)
        say("    its memory gets a folder of its own, %s%s",
            server->old_memory ? "with a copy of " : "and none was found to copy",
            server->old_memory ?: "");
    buf_resize(&text, text.len - 1);
    reach_add(&text, import, server, entry.root);
    buf_putc(&text, '}');
    config_path_in(&path, import, server->folder, LIST("mcpServers", server->as));
    return document_add(&import->config, strings_list(&path), buf_str(&text), error);
}

static bool copy_section(Import *import, Origin *origin, const Json *section, const char *project,
                         Error *error) {
    if (section && section->type != JSON_OBJECT && section->type != JSON_NULL)
        return source_fail(&origin->document.source, section, error,
                           "\"%s\" must be an object in { }", origin->section);
    if (section && section->count > MAX_SERVERS)
        return source_fail(&origin->document.source, section, error, "more than %d servers",
                           MAX_SERVERS);
    JSON_EACH_MEMBER (key, entry, section) {
        if (entry_is_postern(entry))
            continue;
        if (origin->servers.count == 0) {
            say("%s (%s)", origin->document.source.path, origin->agent->title);
            if (!settings_load(import, origin, error))
                return false;
        }
        const char *folder = project ? project : origin->folder;
        ImportedServer *server = vec_push(
            &origin->servers,
            (ImportedServer){.name = json_cstring(key) ?: xstrdup(""),
                             .project = project ? xstrdup(project) : NULL,
                             .folder = folder ? realpath(folder, NULL) ?: xstrdup(folder) : NULL,
                             .source = entry});
        if (!copy_server(import, origin, server, error))
            return false;
    }
    return true;
}

bool servers_copy(Import *import, Origin *origin, Error *error) {
    const Json *root = origin->document.source.root;
    if (!copy_section(import, origin, json_get(root, origin->section), NULL, error))
        return false;
    JSON_EACH_MEMBER (key, project, json_get(root, "projects")) {
        AUTO_FREE char *folder = json_cstring(key);
        /* A file that is shared with Windows also has projects such as C:/src. */
        if (folder && folder[0] == '/' && !origin->folder &&
            !copy_section(import, origin, json_get(project, origin->section), folder, error))
            return false;
    }
    return true;
}
