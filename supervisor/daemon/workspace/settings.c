#include "supervisor/daemon/workspace/settings.h"

#include "protocol/config/config_file.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/resolver.h"

static ConfigSettings *take_settings(const Message_config_resolved *answer, Error *error) {
    if (answer->problem[0]) {
        error_set(error, "%s", answer->problem);
        return NULL;
    }
    ConfigSettings *config = config_settings_read(answer->plan, error);
    if (config) {
        buf_put(&config->shared, answer->shared);
        strings_add_all(&config->shared_listeners, answer->listeners);
    }
    return config;
}

ConfigSettings *settings_resolve(Supervisor *supervisor, const ConfigFile *file,
                                 const char *workspace, const char *home, Error *error) {
    const char *paths[CONFIG_SOURCES + 1] = {0}, *texts[CONFIG_SOURCES + 1] = {0};
    for (size_t i = 0; i < CONFIG_SOURCES; i++) {
        const Source *source = config_file_source(file, i);
        paths[i] = source->path ? source->path : "";
        /* The bytes give errors their true columns, but a NUL in a comment would cut them short. */
        bool has_nul = strlen(buf_text(&source->bytes)) != source->bytes.len;
        texts[i] = buf_text(has_nul ? &source->text : &source->bytes);
    }
    Child *child =
        child_start(supervisor, &(ChildSpec){.role = ROLE_RESOLVER, .quiet = true}, error);
    if (!child)
        return NULL;
    link_send(child->link, resolve_config, paths, texts, strings_list(&file->guardrail_files),
              workspace, home);
    const Message *answer;
    do
        answer = link_wait(child->link, RESOLVER_JOB_SECONDS * 1000, error);
    while (answer ? answer->type != MESSAGE_config_resolved : error->code == ERROR_INTERRUPTED);
    ConfigSettings *config = answer ? take_settings(&answer->config_resolved, error) : NULL;
    if (!answer)
        error_prefix(error, "cannot check %s", file->config.path);
    child_abandon(child);
    return config;
}
