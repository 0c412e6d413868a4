#include "protocol/config/rule.h"

#include "protocol/config/condition.h"
#include "protocol/config/pattern.h"
#include "protocol/config/rule_read.h"

#include <fnmatch.h>

#define MAX_NAME_BYTES 240
#define MAX_ORIGIN_BYTES (2 * KIB)
#define MAX_ID_BYTES 64
#define MAX_MESSAGE_BYTES 500
#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define EFFECT_CHOICES "\"allow\", \"ask\" or \"deny\""

static const char *const effects[] = {
    [EFFECT_DENY] = "deny", [EFFECT_ASK] = "ask", [EFFECT_ALLOW] = "allow"};

const char *effect_word(Effect effect) {
    return effects[effect];
}

static bool read_effect(Rule *rule, const Json *source, RuleError *error) {
    const Json *effect = json_get(source, "effect");
    for (size_t i = 0; i < COUNT(effects); i++)
        if (json_string_is(effect, effects[i])) {
            rule->effect = (Effect)i;
            return true;
        }
    if (!effect)
        return rule_fail(error, source, "a rule needs an \"effect\" of " EFFECT_CHOICES);
    return rule_fail(error, effect, "\"effect\" must be " EFFECT_CHOICES ", not %.*s",
                     STR_FORMAT(str_head(json_raw(effect), 80)));
}

static char *read_glob(const Json *node, const char *what, RuleError *error) {
    return node ? rule_read_text(node, what, error) : xstrdup("*");
}

static bool read_command(Rule *rule, const Json *source, RuleError *error) {
    const Json *command = json_get(source, "command"), *any_arg = json_get(source, "anyArg");
    if (!command)
        return !any_arg || rule_fail(error, any_arg, "\"anyArg\" needs a \"command\"");
    LIST_EACH (key, LIST("server", "tool", "args"))
        if (json_get(source, key))
            return rule_fail(error, json_get(source, key),
                             "a rule has either \"command\" or \"%s\"; write two rules", key);
    if (!json_is(command, JSON_ARRAY))
        return rule_fail(error, command,
                         "\"command\" must be a list of words, such as [\"git\", \"status\"]");
    if (!rule_read_texts(&rule->command, command, "a word of \"command\"", error))
        return false;
    if (strchr(rule->command.data[0], ' ') && !strchr(rule->command.data[0], '/'))
        return rule_fail(error, command,
                         "give each word of \"command\" its own string, as in [\"git\", \"push\"]");
    return rule_read_texts(&rule->any_arg, any_arg, "a word of \"anyArg\"", error);
}

static bool read_command_glob(Rule *rule, const Json *source, RuleError *error) {
    const Json *glob = json_get(source, "commandGlob"), *unless = json_get(source, "unless");
    if (unless && (!glob || rule->effect == EFFECT_ALLOW))
        return rule_fail(error, unless, "\"unless\" needs a deny or an ask with a \"commandGlob\"");
    if (!glob)
        return true;
    LIST_EACH (key, LIST("command", "server", "tool", "args"))
        if (json_get(source, key))
            return rule_fail(error, json_get(source, key),
                             "a rule has either \"commandGlob\" or \"%s\"; write two rules", key);
    char *text = rule_read_text(glob, "\"commandGlob\"", error);
    if (!text)
        return false;
    rule->is_glob = true;
    strings_add_owned(&rule->command, text);
    return rule_read_texts(&rule->unless, unless, "a glob of \"unless\"", error);
}

static bool read_everyday(Rule *rule, const Json *source, RuleError *error) {
    const Json *everyday = json_get(source, "everyday");
    rule->everyday = json_is_true(everyday);
    return !everyday ||
           (everyday->type == JSON_BOOL && rule->effect == EFFECT_ALLOW &&
            json_get(source, "command")) ||
           rule_fail(error, everyday,
                     "\"everyday\" is true or false, and needs an allow with a \"command\"");
}

static bool read_access(Rule *rule, const Json *source, RuleError *error) {
    const Json *access = json_get(source, "access");
    if (!access)
        return true;
    if (!json_string_in(access, LIST("read", "write")))
        return rule_fail(error, access, "\"access\" must be \"read\" or \"write\"");
    rule->access = json_string_is(access, "read") ? FILES_READ : FILES_WRITTEN;
    const Json *args = json_get(source, "args");
    return (rule->effect != EFFECT_ALLOW && !json_get(source, "tool") &&
            json_string_is(json_get(source, "server"), COMMAND_SERVER) && json_get(args, "path") &&
            args->count == 1) ||
           rule_fail(error, access,
                     "\"access\" needs a deny or an ask with \"server\": \"" COMMAND_SERVER
                     "\", no \"tool\", and only \"path\" in \"args\"");
}

static bool read_id(Rule *rule, const Json *source, RuleError *error) {
    const Json *id = json_get(source, "id");
    const size_t length = str(rule->id = json_cstring(id)).len;
    return !id || (length && length <= MAX_ID_BYTES && strspn(rule->id, ID_CHARACTERS) == length) ||
           rule_fail(error, id, "\"id\" is 1 to %d letters, digits, dots, dashes or underscores",
                     MAX_ID_BYTES);
}

static bool read_refusal(Rule *rule, const Json *source, RuleError *error) {
    const Json *message = json_get(source, "message"), *observe = json_get(source, "observe");
    const size_t length = str(rule->message = json_cstring(message)).len;
    rule->observes = json_is_true(observe);
    if (rule->effect == EFFECT_ALLOW && (message || observe))
        return rule_fail(error, message ?: observe, "\"%s\" needs a deny or an ask",
                         message ? "message" : "observe");
    if (observe && observe->type != JSON_BOOL)
        return rule_fail(error, observe, "\"observe\" must be true or false");
    return !message || (length && length <= MAX_MESSAGE_BYTES && is_visible(rule->message)) ||
           rule_fail(error, message, "\"message\" is one line of text, of at most %d bytes",
                     MAX_MESSAGE_BYTES);
}

static bool rule_read(Rule *rule, const Json *source, RuleError *error) {
    List keys = LIST("effect", "server", "tool", "args", "command", "anyArg", "commandGlob",
                     "unless", "everyday", "access", "examples", "id", "message", "observe");
    if (!rule_read_keys(source, "a rule", keys, error) || !read_effect(rule, source, error) ||
        !read_command(rule, source, error) || !read_command_glob(rule, source, error) ||
        !read_everyday(rule, source, error) || !read_access(rule, source, error) ||
        !read_id(rule, source, error) || !read_refusal(rule, source, error))
        return false;
    rule->server = read_glob(json_get(source, "server"), "\"server\"", error);
    rule->tool = read_glob(json_get(source, "tool"), "\"tool\"", error);
    return rule->server && rule->tool && conditions_read(rule, json_get(source, "args"), error) &&
           rule_read_examples(rule, json_get(source, "examples"), error);
}

static char *rule_name(const Rule *rule, const char *origin) {
    SCOPED(Buf) says = {0};
    buf_puts(&says, effect_word(rule->effect));
    if (rule->access)
        buf_puts(&says, rule->access == FILES_READ ? " reading" : " writing");
    else if (rule->command.count == 0)
        buf_printf(&says, " %s/%s", rule->server, rule->tool);
    VEC_EACH (word, &rule->command)
        buf_printf(&says, " %s", *word);
    VEC_EACH (word, &rule->any_arg)
        buf_printf(&says, "%s%s", word == rule->any_arg.data ? " with " : " or ", *word);
    VEC_EACH (glob, &rule->unless)
        buf_printf(&says, "%s%s", glob == rule->unless.data ? " unless " : " or ", *glob);
    VEC_EACH (condition, &rule->conditions) {
        buf_puts(&says, condition == rule->conditions.data ? " if " : " and ");
        condition_describe(*condition, &says);
    }

    SCOPED(Buf) name = {0};
    if (rule->id)
        buf_printf(&name, "%s at ", rule->id);
    buf_printf(&name, "%s (", origin);
    buf_put_visible(&name, str_head(buf_str(&says), MAX_NAME_BYTES));
    buf_puts(&name, says.len > MAX_NAME_BYTES ? "...)" : ")");
    return buf_take(&name);
}

Rule *rule_new(const Json *source, const char *origin, RuleError *error) {
    AUTO(Rule) *rule = NEW(Rule);
    error->at = source;
    const Json *copy = json_parse_copy(&rule->text, json_raw(source), &error->error);
    if (!copy)
        return NULL;
    if (!rule_read(rule, copy, error)) {
        error->at = source + (error->at - copy); /* both indexes have the same nodes */
        return NULL;
    }
    rule->name = rule_name(rule, origin);
    return steal(&rule);
}

Rule *rule_of_agent(const char *origin, const char *json) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) shown = {0};
    RuleError error;
    buf_put_visible(&shown, str_head(str(origin), MAX_ORIGIN_BYTES));
    const Json *source = json_parse(&doc, str(json), &error.error);
    Rule *rule = source ? rule_new(source, buf_text(&shown), &error) : NULL;
    if (rule)
        rule->of_agent = true;
    return rule;
}

void rule_free(Rule *rule) {
    if (!rule)
        return;
    free(rule->name);
    free(rule->id);
    free(rule->message);
    free(rule->server);
    free(rule->tool);
    VEC_EACH (condition, &rule->conditions)
        condition_free(*condition);
    vec_clear(&rule->conditions);
    strings_clear(&rule->command);
    strings_clear(&rule->any_arg);
    strings_clear(&rule->unless);
    VEC_EACH (example, &rule->examples) {
        free(example->server);
        free(example->tool);
        strings_clear(&example->words);
    }
    vec_clear(&rule->examples);
    json_doc_clear(&rule->text);
    free(rule);
}

bool rule_covers(const Rule *rule, const char *server, const char *tool) {
    return rule->command.count == 0 && fnmatch(rule->server, server, 0) == 0 &&
           fnmatch(rule->tool, tool, 0) == 0;
}

bool rule_names_tool(const Rule *rule) {
    AUTO_FREE char *tool = glob_literal(rule->tool);
    return tool != NULL;
}
