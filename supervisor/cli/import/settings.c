/* An agent's settings: finding their files, and which servers they switch off. */
#include "supervisor/cli/import/import.h"

#include <glob.h>

static bool names(const Json *list, const char *name) {
    JSON_EACH (item, list)
        if (json_string_is(item, name) || json_string_is(json_get(item, "serverName"), name))
            return true;
    return false;
}

bool settings_switch_off(const Json *settings, const Origin *origin, const char *name) {
    const Json *mcp = json_get(settings, "mcp");
    const Json *allowed[] = {json_get(mcp, "allowed"), json_get(settings, "allowMCPServers")};
    for (size_t i = 0; i < COUNT(allowed); i++)
        if (json_is(allowed[i], JSON_ARRAY) && !names(allowed[i], name))
            return true;
    LIST_EACH (key, LIST("excludeMCPServers", "disabledMcpServers", "deniedMcpServers"))
        if (names(json_get(settings, key), name))
            return true;
    return names(json_get(mcp, "excluded"), name) ||
           ((origin->agent->kind == AGENT_OPENCODE || origin->agent->kind == AGENT_CODEX) &&
            json_is_false(
                json_get(json_get(json_get(settings, origin->section), name), "enabled"))) ||
           (origin->folder && names(json_get(settings, "disabledMcpjsonServers"), name));
}

void settings_free(AgentSettings *settings) {
    document_clear(&settings->document);
    free(settings->folder);
    free(settings);
}

static AgentSettings *add_settings(Origin *origin, const char *folder, bool may_allow) {
    AgentSettings *settings = *vec_push(&origin->settings, NEW(AgentSettings));
    settings->folder = folder ? xstrdup(folder) : NULL;
    settings->may_allow = may_allow;
    return settings;
}

static bool load_file(AgentSettings *settings, const char *path, Error *error) {
    if (!document_load(&settings->document, path, error))
        return error_prefix(error, "cannot read the allow and deny lists");
    settings->root = settings->document.source.root;
    return true;
}

static bool load_matching(Origin *origin, const char *pattern, Error *error) {
    glob_t found = {0};
    bool ok = true;
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; ok && i < found.gl_pathc; i++)
            ok = load_file(add_settings(origin, NULL, true), found.gl_pathv[i], error);
    globfree(&found);
    return ok;
}

/* The agent's files in one project, or with no folder those in the home. */
static bool load_files(const Import *import, Origin *origin, const char *folder, bool may_allow,
                       Error *error) {
    LIST_EACH (name, origin->agent->settings) {
        if (agent_file_is_personal(name) != !folder)
            continue;
        AUTO_FREE char *path = agent_file(import, name, folder);
        if (strchr(name, '*') ? !load_matching(origin, path, error)
                              : !load_file(add_settings(origin, folder, may_allow), path, error))
            return false;
    }
    return true;
}

/* Claude Code remembers each project that it has worked in, and what is switched off there. */
static bool load_projects(const Import *import, Origin *origin, const Json *root, Error *error) {
    JSON_EACH_MEMBER (key, project, json_get(root, "projects")) {
        AUTO_FREE char *spelt = json_cstring(key);
        AUTO_FREE char *folder = spelt && spelt[0] == '/' ? realpath(spelt, NULL) : NULL;
        if (!folder || (origin->folder && !streq(folder, origin->folder)))
            continue;
        add_settings(origin, folder, true)->root = project;
        bool trusted = !json_is_false(json_get(project, "hasTrustDialogAccepted"));
        if (!streq(folder, import->home) && !load_files(import, origin, folder, trusted, error))
            return false;
    }
    return true;
}

bool settings_load(const Import *import, Origin *origin, Error *error) {
    const char *folder = origin->folder ? origin->folder : import->workspace;
    const Json *root = origin->document.source.root;
    add_settings(origin, origin->folder, true)->root = root;
    /* A project's own allow list counts only if the project itself is being imported. */
    if (!load_files(import, origin, NULL, true, error) ||
        (!streq(folder, import->home) &&
         !load_files(import, origin, folder, origin->folder != NULL, error)))
        return false;
    if (origin->folder && origin->agent->kind == AGENT_CLAUDE) {
        AUTO_FREE char *path = agent_file(import, origin->agent->files[0], NULL);
        Document *personal = &add_settings(origin, NULL, false)->document;
        if (!document_load(personal, path, error))
            return false;
        root = personal->source.root;
    }
    return origin->agent->kind == AGENT_CODEX || load_projects(import, origin, root, error);
}

bool settings_disable(const Origin *origin, const ImportedServer *server) {
    VEC_EACH (each, &origin->settings) {
        const char *folder = (*each)->folder;
        if ((!folder || (server->folder && streq(folder, server->folder))) &&
            settings_switch_off((*each)->root, origin, server->name))
            return true;
    }
    return false;
}
