#include "protocol/config/rule_read.h"

#include "protocol/config/keys.h"
#include "protocol/config/suggest.h"

bool rule_fail(RuleError *error, const Json *at, const char *format, ...) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) visible = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    buf_put_visible(&visible, buf_str(&text));
    error->at = at;
    return error_set(&error->error, "%s", buf_text(&visible));
}

static char *list_keys(List valid) {
    Buf out = {0};
    for (size_t i = 0; valid[i]; i++)
        buf_printf(&out, "%s\"%s\"", !i ? "" : valid[i + 1] ? ", " : " and ", valid[i]);
    return buf_take(&out);
}

static bool check_keys(const Json *object, const char *what, List valid, bool notes,
                       RuleError *error) {
    SCOPED(Buf) scratch = {0};
    if (!json_is(object, JSON_OBJECT)) {
        AUTO_FREE char *keys = list_keys(valid);
        return rule_fail(error, object, "%s must be an object; its keys are %s", what, keys);
    }
    JSON_EACH_MEMBER (key, value, object) {
        bool known = notes && key_is_note(key);
        LIST_EACH (name, valid)
            known |= json_string_is(key, name);
        if (known)
            continue;
        Str typed = str_head(json_string(key, &scratch), 80);
        const char *nearest = suggest_nearest(typed, valid);
        AUTO_FREE char *keys = list_keys(valid);
        AUTO_FREE char *hint =
            suggest_distance(typed, nearest) <= MIN(typed.len / 2, 2)
                ? suggest_hint(typed, nearest)
                : xprintf("the nearest is \"%s\", of the valid keys %s", nearest, keys);
        return rule_fail(error, key, "unknown key \"%.*s\" in %s; %s", STR_FORMAT(typed), what,
                         hint);
    }
    return true;
}

bool rule_read_keys(const Json *object, const char *what, List valid, RuleError *error) {
    return check_keys(object, what, valid, true, error);
}

bool rule_read_exact_keys(const Json *object, const char *what, List valid, RuleError *error) {
    return check_keys(object, what, valid, false, error);
}

char *rule_read_text(const Json *node, const char *what, RuleError *error) {
    AUTO_FREE char *text = json_cstring(node);
    if (text && *text)
        return steal(&text);
    rule_fail(error, node, "%s must be a string that is not empty and has no NUL", what);
    return NULL;
}

static bool add_text(Strings *out, const Json *node, const char *what, RuleError *error) {
    char *text = rule_read_text(node, what, error);
    if (text)
        strings_add_owned(out, text);
    return text != NULL;
}

bool rule_read_texts(Strings *out, const Json *node, const char *what, RuleError *error) {
    if (!json_is(node, JSON_ARRAY))
        return !node || add_text(out, node, what, error);
    if (node->count == 0)
        return rule_fail(error, node, "%s must not be an empty list", what);
    JSON_EACH (item, node)
        if (!add_text(out, item, what, error))
            return false;
    return true;
}
