#include "supervisor/daemon/workspace/settings.h"

#include "protocol/config/config_file.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/resolver.h"

#define MAX_SOURCES (1 + 2 * (1 + MAX_DROP_INS))

static ConfigSettings *take_settings(const Message_config_resolved *answer, Error *error) {
    if (answer->problem[0]) {
        error_set_code(error, ERROR_REFUSED, "%s", answer->problem);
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
                                 const SettingsFor *place, Error *error) {
    const char *paths[MAX_SOURCES + 1] = {0}, *texts[MAX_SOURCES + 1] = {0};
    const Source *source;
    for (size_t i = 0; (source = config_file_source(file, i)); i++) {
        paths[i] = source->path;
        /* The bytes give errors their true columns, but a NUL in a comment would cut them short. */
        bool has_nul = strlen(buf_text(&source->bytes)) != source->bytes.len;
        texts[i] = buf_text(has_nul ? &source->text : &source->bytes);
    }
    Child *child =
        child_start(supervisor, &(ChildSpec){.role = ROLE_RESOLVER, .quiet = true}, error);
    if (!child)
        return NULL;
    link_send(child->link, resolve_config, paths, texts, strings_list(&file->guardrail_files),
              place ? place->workspace : "", place ? place->home : supervisor->home,
              place ? place->project : (Str){0}, place && place->only_restrictions);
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
