/* Reading the config and the guardrails. config_plan.c checks what they say. */
#include "protocol/config/config_file.h"

bool guardrails_refuse(Error *error) {
    const Error cause = *error;
    return error_set(error, "%s (Postern does not run without its guardrails)", cause.text);
}

static bool load_guardrails(ConfigFile *file, Error *error) {
    const char *paths[GUARDRAIL_FILES] = {GUARDRAILS_PATH, getenv(GUARDRAILS_VARIABLE)};
    for (size_t i = 0; i < GUARDRAIL_FILES; i++) {
        if (!paths[i] || !*paths[i])
            continue;
        if (!source_load(&file->guardrails[i], paths[i], i == 0, error))
            return guardrails_refuse(error);
        char *real = realpath(paths[i], NULL);
        if (real)
            strings_add_owned(&file->guardrail_files, real);
    }
    return true;
}

ConfigFile *config_file_read(const char *path, bool optional, Error *error) {
    AUTO(ConfigFile) *file = NEW(ConfigFile);
    return load_guardrails(file, error) && source_load(&file->config, path, optional, error)
               ? steal(&file)
               : NULL;
}

void config_file_free(ConfigFile *file) {
    if (!file)
        return;
    source_clear(&file->config);
    for (size_t i = 0; i < GUARDRAIL_FILES; i++)
        source_clear(&file->guardrails[i]);
    strings_clear(&file->guardrail_files);
    vec_clear(&file->blocks);
    free(file);
}

bool config_file_same(const ConfigFile *a, const ConfigFile *b) {
    /* Sandboxes are kept from the guardrails by their real paths. */
    if (a->guardrail_files.count != b->guardrail_files.count)
        return false;
    for (size_t i = 0; i < a->guardrail_files.count; i++)
        if (!streq(a->guardrail_files.data[i], b->guardrail_files.data[i]))
            return false;
    for (size_t i = 0; i < GUARDRAIL_FILES; i++)
        if (!str_equal(buf_str(&a->guardrails[i].bytes), buf_str(&b->guardrails[i].bytes)))
            return false;
    return str_equal(buf_str(&a->config.bytes), buf_str(&b->config.bytes));
}

const Source *config_file_source(const ConfigFile *file, size_t index) {
    return index == 0 ? &file->config : &file->guardrails[index - 1];
}

Digest config_file_digest(const ConfigFile *file) {
    Str texts[CONFIG_SOURCES];
    for (size_t i = 0; i < CONFIG_SOURCES; i++)
        texts[i] = buf_str(&config_file_source(file, i)->bytes);
    return digest_of_parts(texts, CONFIG_SOURCES);
}
