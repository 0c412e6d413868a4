#include "protocol/ipc/saved_answer.h"

static bool holds_in(const Json *saved, const char *scope) {
    const Json *kind = json_get(saved, "scope");
    return json_string_is(kind, "workspace") || (json_string_is(kind, "run") && scope && *scope &&
                                                 json_string_is(json_get(saved, "run"), scope));
}

const Json *saved_answer_read(SavedAnswer *saved, const StoreEntry *entry, const char *scope) {
    SCOPED(JsonDoc) doc = {0};
    const Json *value = json_parse(&doc, entry->value, IGNORE_ERROR);
    if (json_double(json_get(value, "version"), 0) != 1 || !holds_in(value, scope))
        return NULL;
    saved->id = json_cstring(json_get(value, "id"));
    saved->approver = json_cstring(json_get(value, "approver"));
    saved->text = json_cstring(json_get(value, "rule"));
    return saved->id && saved->approver && saved->text
               ? json_parse(&saved->rule, str(saved->text), IGNORE_ERROR)
               : NULL;
}

void saved_answer_clear(SavedAnswer *saved) {
    free(saved->id);
    free(saved->approver);
    free(saved->text);
    json_doc_clear(&saved->rule);
}

void saved_answer_targets(const Json *rule, const char *key, const char *server, Strings *targets) {
    const Json *named = json_get(rule, "server");
    if (json_get(rule, "effect") || (server[0] ? !json_string_is(named, server) : named != NULL))
        return;
    JSON_EACH (item, json_get(rule, key)) {
        char *target = json_cstring(item);
        if (target)
            strings_add_owned(targets, target);
    }
}

bool saved_answer_names_folders(const StoreEntry *entry) {
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *rule =
        json_cstring(json_get(json_parse(&doc, entry->value, IGNORE_ERROR), "rule"));
    return rule && (starts_with(rule, "{\"" SAVED_READ) || starts_with(rule, "{\"" SAVED_WRITE));
}
