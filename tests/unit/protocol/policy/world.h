/*
 * A policy for the workspace /ws of the user ann, and one server, "files", which may also read
 * /data. No file is touched: `links` stands in for the reviewer. JSON is written with ' for ".
 */
#pragma once

#include "protocol/config/pattern.h"
#include "protocol/json/splice.h"
#include "protocol/policy/policy.h"
#include "tests/unit/unit.h"

typedef struct World {
    Config config;
    WorkspaceContext ctx;
    ServerConfig server;
    Policy *policy;
    bool read_only;
    const char *scope;
    Strings grants;
    Decision decision;
    char *proposal;
} World;

static const struct {
    const char *from, *to;
} links[] = {
    {"/ws/out", "/outside"},        {"/ws/notes", "/ws/.env"}, {"/ws/src/up", "/ws/docs"},
    {"/ws/alias", "/ws/private"},   {"/way-in", "/ws"},        {"/ws/deep", "/ws/src/a/b"},
    {"/ws/.bashrc", "/ws/dotfile"}, {"/ws/loop", NULL},        {"/ws/http:/planted", "/ws/private"},
};

static inline char *requote(const char *text) {
    char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

static inline const Json *parse(JsonDoc *doc, const char *text) {
    AUTO_FREE char *json = requote(text);
    Error error;
    const Json *root = json_parse_copy(doc, str(json), &error);
    if (!root)
        fail_msg("%s: %s", text, error.text);
    return root;
}

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("no \"%s\" in: %s", part, text);                                              \
    } while (0)

/* Walks `path` as the kernel would. */
static inline char *follow(const char *path, bool last_too) {
    AUTO_FREE char *copy = xstrdup(path);
    char *done = xstrdup("/");
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        AUTO_FREE char *before = done;
        AUTO_FREE char *step = xprintf("./%s", part);
        done = path_as_spelt(step, before, "/");
        for (size_t i = 0; i < COUNT(links) && (rest || last_too); i++)
            if (streq(done, links[i].from)) {
                free(done);
                if (!links[i].to)
                    return xstrdup("");
                done = xstrdup(links[i].to);
            }
    }
    return done;
}

static inline void resolve(const char *path, Strings *forms) {
    AUTO_FREE char *whole = path[0] == '/'   ? xstrdup(path)
                            : path[0] == '~' ? xprintf("/home/ann%s", path + 1)
                                             : xprintf("/ws/%s", path);
    AUTO_FREE char *spelt = path_as_spelt(whole, "/", "/");
    strings_add_owned(forms, follow(whole, true));
    strings_add_owned(forms, follow(spelt, true));
    strings_add_owned(forms, follow(whole, false));
    strings_add(forms, spelt);
}

/* Call after changing what a policy reads when it is made. */
static inline void world_reload(World *world) {
    policy_free(steal(&world->policy));
}

static inline Rule *world_add_rule(World *world, const char *text) {
    SCOPED(JsonDoc) doc = {0};
    RuleError error;
    AUTO_FREE char *origin = xprintf("config.json:%zu", world->config.rules.count + 1);
    Rule *rule = rule_new(parse(&doc, text), origin, &error);
    if (!rule)
        fail_msg("%s: %s", text, error.error.text);
    world_reload(world);
    return *vec_push(&world->config.rules, rule);
}

static inline void world_add_role(World *world, const char *name, const char *text) {
    SCOPED(JsonDoc) doc = {0};
    RuleError error;
    CallerRole role;
    assert_true(role_init(&role, str(name), parse(&doc, text), &error));
    vec_push(&world->config.roles, role);
    world_reload(world);
}

/* `run` is NULL for a grant to the whole workspace. */
static inline void world_add_grant(World *world, const char *rule, const char *run) {
    AUTO_FREE char *json = requote(rule);
    SCOPED(Buf) saved = {0};
    buf_printf(&saved, "{\"version\":1,\"id\":\"g%zu\",\"approver\":\"ann\"", world->grants.count);
    json_add_text(&saved, "scope", run ? "run" : "workspace");
    json_add_text(&saved, "run", run);
    json_add_text(&saved, "rule", json);
    buf_putc(&saved, '}');
    strings_add(&world->grants, saved.data);
}

static inline World *world_new(List rules) {
    World *world = NEW(World);
    world->ctx = (WorkspaceContext){.workspace = "/ws", .user = "ann", .home = "/home/ann"};
    strings_add(&world->ctx.groups, "staff");
    world->server = (ServerConfig){.name = "files", .sandbox.enabled = true};
    world->scope = "run-1";
    LIST_EACH (rule, rules)
        world_add_rule(world, rule);
    return world;
}

static inline void world_free(World *world) {
    policy_free(world->policy);
    VEC_EACH (rule, &world->config.rules)
        rule_free(*rule);
    vec_clear(&world->config.rules);
    VEC_EACH (role, &world->config.roles)
        role_clear(role);
    vec_clear(&world->config.roles);
    strings_clear(&world->config.protect);
    strings_clear(&world->ctx.groups);
    strings_clear(&world->server.path_args.names);
    strings_clear(&world->server.deletes.names);
    strings_clear(&world->grants);
    decision_clear(&world->decision);
    free(world->proposal);
    free(world);
}
DEFINE_AUTO(World, world_free)

static inline Policy *world_policy(World *world) {
    if (!world->policy)
        world->policy = policy_new(&world->config, &world->ctx);
    return world->policy;
}

/* Goes the broker's way, and leaves the whole answer in `decision` and `proposal`. */
static inline Effect decide(World *world, const char *tool, const char *arguments) {
    SCOPED(JsonDoc) doc = {0};
    ToolCall call = {.server = &world->server,
                     .tool = tool,
                     .arguments = arguments ? parse(&doc, arguments) : NULL,
                     .read_only = world->read_only,
                     .roots = LIST("/ws", "/data"),
                     .writable = LIST("/ws"),
                     .scope = world->scope};
    SCOPED(Strings) paths = {0};
    SCOPED(Strings) forms = {0};
    policy_paths(world_policy(world), &call, &paths);
    VEC_EACH (path, &paths)
        resolve(*path, &forms);
    AUTO_FREE StoreEntry *grants = xalloc((world->grants.count + 1) * sizeof(StoreEntry));
    for (size_t i = 0; i < world->grants.count; i++)
        grants[i] = (StoreEntry){"/ws", "key", str(world->grants.data[i])};

    Facts facts = {strings_list(&forms), grants, world->grants.count, .explain = true};
    policy_decide(world->policy, &call, &facts, &world->decision);
    free(world->proposal);
    world->proposal = policy_propose_grant(world->policy, &call, &facts, &world->decision);
    return world->decision.effect;
}

#define assert_decided(world, tool, arguments, wanted, by)                                         \
    do {                                                                                           \
        if (decide(world, tool, arguments) != (wanted) ||                                          \
            !streq((world)->decision.decided_by, by))                                              \
            fail_msg("%s by %s: %s", effect_word((world)->decision.effect),                        \
                     (world)->decision.decided_by, (world)->decision.rule);                        \
    } while (0)
