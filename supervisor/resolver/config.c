/* Checking the config and compiling its rules, so that the supervisor need link neither. */
#include "protocol/config/config_file.h"
#include "protocol/config/listen.h"
#include "supervisor/resolver/resolver.h"

static Config *make_config(const Message_resolve_config *request, Error *error) {
    AUTO(ConfigFile) *file = NEW(ConfigFile);
    strings_add_all(&file->guardrail_files, request->guardrail_files);
    for (size_t i = 0; request->paths[i] && request->texts[i]; i++)
        if (!source_parse(i ? vec_push(&file->guardrails, (Source){0}) : &file->config,
                          request->paths[i], str(request->texts[i]), error))
            return NULL;
    return config_file_check(file, error) &&
                   (!request->project.len ||
                    config_file_add_project(file, request->workspace, request->project,
                                            request->only_restrictions, error))
               ? config_new(file, request->workspace, request->home, error)
               : NULL;
}

void resolve_config(const Message_resolve_config *request) {
    Error error;
    AUTO(Config) *config = make_config(request, &error);
    if (!config) {
        link_send(resolver_state.supervisor, config_resolved, error.text);
        return;
    }
    config_share(config, &config->shared);
    JSON_EACH (entry, config_top_key(config, "listen")) {
        SCOPED(Buf) settings = {0};
        key_copy(&settings, &listen_layout, entry, false);
        strings_add(&config->shared_listeners, buf_text(&settings));
    }
    if (!link_send(resolver_state.supervisor, config_resolved, "", json_raw(config->doc.nodes.data),
                   buf_str(&config->shared), strings_list(&config->shared_listeners)))
        link_send(resolver_state.supervisor, config_resolved, "the config is too large to pass on");
}
