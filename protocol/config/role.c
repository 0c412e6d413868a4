#include "protocol/config/role.h"

#include "protocol/config/rule_read.h"

#include <fnmatch.h>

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

Site site_with_caller(const Site *site, const Caller *caller) {
    Site copy = *site;
    copy.caller = caller && caller->user ? caller : NULL;
    return copy;
}

static Caller caller_of(const Site *site) {
    return site->caller ? *site->caller : (Caller){site->user, site->groups};
}

static bool role_is_held(const CallerRole *role, const Site *site) {
    const Caller caller = caller_of(site);
    List users = strings_list(&role->users);
    bool named = list_has(strings_list(&caller.roles), role->name);
    if (named || caller.roles_alone)
        return named;
    if (list_has(users, caller.user) || list_has(users, "*"))
        return true;
    VEC_EACH (group, &role->groups)
        if (list_has(strings_list(&caller.groups), *group))
            return true;
    return false;
}

static bool any_matches(const Strings *globs, const char *name) {
    VEC_EACH (glob, globs)
        if (fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

/* Whoever lists a server, and then some of its tools, means those tools alone. */
static bool role_lists(const CallerRole *role, const char *server, const char *tool) {
    VEC_EACH (entry, &role->tools)
        if (fnmatch(entry->server, server, 0) == 0 && fnmatch(entry->tool, tool, 0) == 0)
            return true;
    return any_matches(&role->servers, server) && !any_matches(&role->narrowed, server);
}

bool roles_allow(const Config *config, const Site *site, const char *server, const char *tool) {
    VEC_EACH (role, &config->roles)
        if (role_is_held(role, site) && role_lists(role, server, tool))
            return true;
    return config->roles.count == 0;
}

char *roles_describe(const Config *config, const Site *site) {
    SCOPED(Buf) held = {0};
    VEC_EACH (role, &config->roles)
        if (role_is_held(role, site))
            buf_printf(&held, "%s%s", held.len ? ", " : "", role->name);
    return xprintf("the roles of user %s (%s)", caller_of(site).user, held.len ? held.at : "none");
}
