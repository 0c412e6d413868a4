#include "supervisor/cli/run/remedy.h"

#include "protocol/json/splice.h"
#include "supervisor/cli/output.h"

#define NO_PERSON "Nothing: only a person can, and a job asks nobody"

static char *add_to(const char *setting, const char *entry) {
    SCOPED(Buf) quoted = {0};
    json_put_string(&quoted, str(entry));
    return xprintf("Add %s to %s", buf_text(&quoted), setting);
}

char *remedy_for_cause(const char *cause) {
    const char *rule = strstr(cause, " rule ");
    if (strstr(cause, "guardrail"))
        return xstrdup("Nothing but a change to the guardrails");
    if (rule && strstr(rule, " (")) /* a rule's name is its place, and then its words in brackets */
        return xprintf("Remove the%.*s", (int)(strstr(rule, " (") - rule), rule);
    if (strstr(cause, "permissions.protect"))
        return xstrdup("Remove its entry from permissions.protect");
    if (strstr(cause, "environment files"))
        return xstrdup("Set \"allowEnvFiles\": true in permissions");
    return xstrdup(strstr(cause, "approval") ? NO_PERSON : "Nothing in the config");
}

/* A proposal is one rule, or a list of them. */
static char *add_rules(const char *proposal) {
    const int brackets = proposal[0] == '[';
    if (!proposal[0])
        return xstrdup("No narrow rule covers it. For a contained command, set \"unmatched\": "
                       "\"contain\" in permissions");
    return xprintf("Add %.*s to permissions.rules", (int)strlen(proposal) - 2 * brackets,
                   proposal + brackets);
}

char *remedy_for_call(const Json *record) {
    SCOPED(Strings) texts = {0};
    const Json *check = json_get(record, "permission_check"), *result = json_get(record, "result");
    const char *by = member_text(&texts, check, "decided_by"),
               *rule = member_text(&texts, check, "rule");
    if (json_get(result, "timeout"))
        return xprintf("Raise timeouts.%s", member_text(&texts, result, "timeout"));
    if (!by[0] || !json_is_false(json_get(check, "data_allowed")))
        return xstrdup("");
    if (streq(by, "unmatched"))
        return add_rules(member_text(&texts, check, "proposal"));
    if (streq(by, "role"))
        return xstrdup("List the caller and the tool in one of permissions.roles");
    if (streq(by, "boundary") && streq(rule, "path"))
        return xstrdup("Add the folder to commands.sandbox.read or commands.sandbox.write");
    if (list_has(LIST("boundary", "review"), by))
        return xstrdup(NO_PERSON);
    AUTO_FREE char *cause = xprintf("by %s %s", by, rule);
    return remedy_for_cause(cause);
}

char *remedy_for_egress(const Json *record) {
    SCOPED(Strings) texts = {0};
    const char *host = member_text(&texts, record, "host");
    AUTO_FREE char *entry = xprintf(strchr(host, ':') && host[0] != '[' ? "[%s]:%s" : "%s:%s", host,
                                    member_text(&texts, record, "port"));
    if (streq(host, "*") || json_string_is(json_get(record, "way"), "credentials"))
        return xstrdup("");
    return add_to(member_text(&texts, record, "setting"), entry);
}

char *remedy_for_boundary(const Json *record) {
    if (json_string_is(json_get(record, "kind"), "program"))
        return xstrdup("Remove the ask rule that matches it from permissions.rules");
    if (json_is_true(json_get(record, "folder"))) {
        JSON_EACH (target, json_get(record, "targets")) {
            AUTO_FREE char *folder = json_cstring(target);
            if (folder)
                return add_to("commands.sandbox.write", folder);
        }
    }
    return xstrdup("Nothing: push in a later step of the pipeline");
}
