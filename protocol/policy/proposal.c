/* Grants: the narrow rule for a call, and how far a saved one reaches. */
#include "protocol/config/condition.h"
#include "protocol/config/pattern.h"
#include "protocol/json/splice.h"
#include "protocol/policy/policy_eval.h"

/* A person has to read it. */
#define MAX_ARGUMENTS 8
#define MAX_FOLDERS 8
#define MAX_BYTES (2 * KIB)

static bool rule_tests(const Rule *rule, const char *key) {
    VEC_EACH (condition, &rule->conditions)
        if (streq((*condition)->key, key))
            return true;
    return false;
}

/* A switch such as "force": true, at the top or in an object of options. A grant stores no argument
 * but paths, so it cannot say that a person saw one. */
static bool is_forced(const Json *arguments, bool nested) {
    SCOPED(Buf) name = {0};
    JSON_EACH_MEMBER (key, value, arguments) {
        if (!nested && is_forced(value, true))
            return true;
        if (!json_is_true(value) && !json_string_is(value, "true"))
            continue;
        AUTO_FREE char *text = str_dup(json_string(key, &name));
        LIST_EACH (word, LIST("force", "hard", "overwrite", "discard", "delete", "prune", "purge",
                              "mirror"))
            if (strcasestr(text, word))
                return true;
    }
    return false;
}

bool grant_covers(const PolicyEval *eval, const Rule *grant) {
    if (!rule_covers(grant, eval->call->server->name, eval->call->tool) ||
        is_forced(eval->subject.arguments, false))
        return false;
    /* The person saw no such path, so the grant does not stretch to it. */
    VEC_EACH (arg, &eval->path_args)
        if (!rule_tests(grant, arg->key))
            return false;
    /* Its folders were real when it was made. A link put there since must not move it. */
    Subject subject = eval->subject;
    subject.rule_as_spelt = true;
    return rule_match(grant, &subject) == MATCH_YES;
}

static void put_head(Buf *out, const ToolCall *call) {
    AUTO_FREE char *server = glob_escape(call->server->name);
    AUTO_FREE char *tool = glob_escape(call->tool);
    buf_puts(out, "{\"effect\":\"allow\"");
    json_add_text(out, "server", server);
    json_add_text(out, "tool", tool);
}

char *propose_tool_rule(const ToolCall *call) {
    SCOPED(Buf) out = {0};
    put_head(&out, call);
    buf_putc(&out, '}');
    return out.len <= MAX_BYTES ? buf_take(&out) : NULL;
}

/* The folder that a path lies in, never above a root, and relative where it is in the workspace. */
static char *folder_of(const PolicyEval *eval, const char *path) {
    bool is_root = list_has(eval->call->roots, path) || list_has(eval->call->writable, path);
    size_t length = is_root || eval->exact ? strlen(path) : (size_t)(strrchr(path, '/') - path);
    AUTO_FREE char *folder = str_dup((Str){path, MAX(length, 1)});
    const char *after = path_after(folder, eval->subject.workspace);
    if (!after)
        return steal(&folder);
    bool reads_otherwise = after[0] == '~' || strchr(after, ':');
    return xprintf("%s%s", reads_otherwise ? "./" : "", *after ? after : ".");
}

static bool find_folders(const PolicyEval *eval, const char *key, Strings *folders) {
    VEC_EACH (arg, &eval->path_args) {
        List forms = policy_eval_forms(eval, arg);
        if (!forms)
            return false;
        for (size_t i = 0; streq(arg->key, key) && i < policy_eval_touched_forms(eval); i++) {
            AUTO_FREE char *folder = folder_of(eval, forms[i]);
            strings_add_once(folders, folder);
        }
        if (folders->count > MAX_FOLDERS)
            return false;
    }
    return folders->count > 0;
}

static bool put_arguments(Buf *out, const PolicyEval *eval) {
    SCOPED(Strings) keys = {0};
    buf_puts(out, ",\"args\":{");
    VEC_EACH (arg, &eval->path_args) {
        if (list_has(strings_list(&keys), arg->key))
            continue;
        strings_add(&keys, arg->key);
        SCOPED(Strings) folders = {0};
        if (keys.count > MAX_ARGUMENTS || !find_folders(eval, arg->key, &folders))
            return false;
        json_put_comma(out);
        json_put_string(out, str(arg->key));
        buf_puts(out, ":{");
        if (folders.count == 1)
            json_add_text(out, "under", folders.data[0]);
        else
            json_add_list(out, "under", strings_list(&folders));
        buf_putc(out, '}');
    }
    buf_putc(out, '}');
    return true;
}

/* Not every name survives being written as a rule, and not every shape of argument fits one. */
static bool allows_own_call(const PolicyEval *eval, Str text) {
    SCOPED(JsonDoc) doc = {0};
    RuleError ignored;
    const Json *source = json_parse(&doc, text, &ignored.error);
    AUTO(Rule) *rule = source ? rule_new(source, "", &ignored) : NULL;
    return rule && grant_covers(eval, rule);
}

char *propose_narrow_rule(const PolicyEval *eval) {
    if (is_forced(eval->subject.arguments, false))
        return NULL;
    if (eval->path_args.count == 0)
        return propose_tool_rule(eval->call);
    SCOPED(Buf) out = {0};
    put_head(&out, eval->call);
    if (!put_arguments(&out, eval))
        return NULL;
    buf_putc(&out, '}');
    return out.len <= MAX_BYTES && allows_own_call(eval, buf_str(&out)) ? buf_take(&out) : NULL;
}
