/* Reading permissions.roles. */
#include "protocol/config/rule_read.h"

/* Unlike a rule's lists, a role's may be empty: that only narrows it. */
static bool read_names(Strings *out, const Json *node, const char *what, RuleError *error) {
    return (json_is(node, JSON_ARRAY) && node->count == 0) ||
           rule_read_texts(out, node, what, error);
}

static bool read_tools(CallerRole *role, const Json *tools, RuleError *error) {
    if (tools && !json_is(tools, JSON_OBJECT))
        return rule_fail(error, tools,
                         "a role's \"tools\" must map servers to tools, such as {\"files\": "
                         "[\"read_*\"]}");
    JSON_EACH_MEMBER (key, value, tools) {
        SCOPED(Strings) names = {0};
        AUTO_FREE char *server = rule_read_text(key, "a server", error);
        if (!server || !read_names(&names, value, "a tool", error))
            return false;
        strings_add(&role->narrowed, server);
        VEC_EACH (name, &names)
            vec_push(&role->tools, (RoleTool){xstrdup(server), xstrdup(*name)});
    }
    return true;
}

static bool role_read(CallerRole *role, const Json *source, RuleError *error) {
    if (!rule_read_keys(source, "a role", LIST("users", "groups", "servers", "tools"), error) ||
        !read_names(&role->users, json_get(source, "users"), "a user", error) ||
        !read_names(&role->groups, json_get(source, "groups"), "a group", error) ||
        !read_names(&role->servers, json_get(source, "servers"), "a server", error))
        return false;
    return read_tools(role, json_get(source, "tools"), error);
}

bool role_init(CallerRole *role, Str name, const Json *source, RuleError *error) {
    *role = (CallerRole){.name = str_dup(name)};
    if (role_read(role, source, error))
        return true;
    role_clear(role);
    return false;
}

void role_clear(CallerRole *role) {
    free(role->name);
    strings_clear(&role->users);
    strings_clear(&role->groups);
    strings_clear(&role->servers);
    strings_clear(&role->narrowed);
    VEC_EACH (entry, &role->tools) {
        free(entry->server);
        free(entry->tool);
    }
    vec_clear(&role->tools);
    *role = (CallerRole){0};
}
