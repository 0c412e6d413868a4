/*
 * No allow rule, grant, verdict or mode turns a deny into anything else.
 *
 * A deny here is one by a hard limit, guardrail, role, deny rule or review. `unmatched: "deny"` is
 * the default for what nothing else decided: an allow rule, a grant or mode full lifts it by
 * design, and the tests hold that no verdict and no other mode does.
 */
#include "protocol/policy/order.h"
#include "tests/unit/protocol/policy/world.h"

#define SEED 20261225
#define ROUNDS 1500

static uint64_t seed = SEED;

static size_t below(size_t bound) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 33) % bound;
}

static const char *pick(List choices) {
    return choices[below(list_count(choices))];
}

static const char *random_tool(void) {
    return pick(LIST("read_file", "write_file", "delete_file", "move_file"));
}

static char *random_rule(const char *effect) {
    const char *args = pick(LIST("{}", "{}", "{'path':{'under':'src'}}", "{'path':{'under':'/'}}",
                                 "{'path':{'glob':'*.c'}}", "{'path':{'regex':'private'}}",
                                 "{'n':{'min':5}}", "{'n':{'notIn':[1,2]}}", "{'o.force':true}"));
    const char *server = pick(LIST("*", "files", "f*", "db"));
    const char *tool = below(2) ? random_tool() : pick(LIST("*", "*_file", "w*"));
    return xprintf("{'effect':'%s','server':'%s','tool':'%s','args':%s}", effect, server, tool,
                   args);
}

static char *random_arguments(void) {
    const char *path =
        pick(LIST("'src/a.c'", "'docs/b'", "'alias/k'", "'src/up/x'", "['src/a','b']", "'src/b'",
                  "'out/x'", "'.env'", "'/data/x'", "7"));
    const char *more = pick(LIST("", ",'n':1", ",'n':9", ",'n':'9'", ",'N':1", ",'n':[1,9]",
                                 ",'o':{'force':true}", ",'o':[{'force':false}]"));
    return xprintf("{'path':%s%s}", path, more);
}

static World *random_world(void) {
    World *world = world_new(NULL);
    size_t guardrails = below(2), count = guardrails + below(5);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *rule =
            random_rule(i < guardrails ? "deny" : pick(LIST("deny", "ask", "allow")));
        world_add_rule(world, rule)->guardrail = i < guardrails;
    }
    if (below(5) == 0)
        world_add_role(world, "r", "{'groups':['staff'],'tools':{'files':['read_*','write_*']}}");
    world->config.mode = (Mode)below(3);
    world->config.unmatched = (Unmatched)below(3);
    world->read_only = below(3) == 0;
    return world;
}

/* Returns whether this is one of the three things that may lift `unmatched: "deny"`. */
static bool loosen(World *world) {
    AUTO_FREE char *rule = random_rule("allow");
    size_t how = below(3);
    if (how == 0) {
        Rule *added = world_add_rule(world, rule), **rules = world->config.rules.data;
        size_t place = below(world->config.rules.count);
        memmove(rules + place + 1, rules + place,
                (world->config.rules.count - 1 - place) * sizeof(*rules));
        rules[place] = added;
    } else if (how == 1) {
        world_add_grant(world, rule, below(2) ? world->scope : NULL);
    } else {
        world->config.mode = (Mode)below(3);
    }
    return how < 2 || world->config.mode == MODE_FULL;
}

TEST(nothing_added_lifts_the_deny_of_a_call) {
    List kinds = LIST("hard_limit", "guardrail", "role", "rule", "unmatched");
    size_t seen[5] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        AUTO(World) *world = random_world();
        AUTO_FREE char *arguments = random_arguments();
        const char *tool = random_tool();
        if (decide(world, tool, arguments) != EFFECT_DENY)
            continue;
        const char *by = world->decision.decided_by;
        for (size_t i = 0; i < COUNT(seen); i++)
            seen[i] += streq(by, kinds[i]);
        for (int step = 0; step < 8; step++) {
            bool may_lift = loosen(world) && streq(by, "unmatched");
            if (decide(world, tool, arguments) == EFFECT_DENY)
                continue;
            if (!may_lift)
                fail_msg("seed %d, round %d: %s lifted %s for %s %s", SEED, round,
                         world->decision.rule, by, tool, arguments);
            break;
        }
    }
    for (size_t i = 0; i < COUNT(seen); i++)
        assert_true(seen[i] >= 20);
}

/* ---- The order itself is small enough to try every case, commands included. ---- */

static const Rule plain = {.name = "a rule"},
                  guardrail = {.name = "a guardrail", .guardrail = true};

#define FINDINGS_CASES (2 * 2 * 2 * 2 * 2 * 3 * 2 * 5 * 3 * 3 * 2 * 2)

static size_t take(size_t *number, size_t choices) {
    size_t digit = *number % choices;
    *number /= choices;
    return digit;
}

static Findings findings_case(size_t number) {
    const Rule *const rules[] = {NULL, &plain, &guardrail};
    Findings found = {0};
    found.command = take(&number, 2);
    found.harmless = take(&number, 2);
    found.deletion = take(&number, 2);
    found.hard_limit = take(&number, 2) ? "a limit" : NULL;
    found.role = take(&number, 2) ? "a role" : NULL;
    found.deny = rules[take(&number, 3)];
    found.could_deny = rules[take(&number, 2)];
    found.review = (ReviewOutcome)take(&number, 5);
    found.ask = rules[take(&number, 3)];
    size_t allow = take(&number, 3);
    found.allow = allow ? &plain : NULL;
    found.allow_names_deletion = allow == 2;
    found.grant = rules[take(&number, 2)];
    found.contained = take(&number, 2);
    return found;
}

static void check_case(const Config *config, const Findings *found) {
    Ruling ruling = order_decide(config, found, NULL);
    bool full = config->mode == MODE_FULL, allowed = ruling.effect == EFFECT_ALLOW;
    bool reviewed = config->mode == MODE_AUTO && found->command && !found->harmless;
    bool unasked = found->contained && config->unmatched == UNMATCHED_CONTAIN;
    bool by_rule = found->deletion ? found->allow_names_deletion : found->allow || found->grant;

    if (found->hard_limit || found->role || found->deny || (found->could_deny && full) ||
        (reviewed && found->review == REVIEWED_DENY) ||
        (config->unmatched == UNMATCHED_DENY && !full && !by_rule && !found->ask))
        assert_int_equal(ruling.effect, EFFECT_DENY);
    if (found->could_deny || (reviewed && found->review != REVIEWED_ALLOW) ||
        (!full && (found->ask || (found->deletion && !by_rule && !unasked))))
        assert_false(allowed);
    if (allowed && streq(ruling.decided_by, "contained"))
        assert_true(unasked);
    if (full)
        assert_int_not_equal(ruling.effect, EFFECT_ASK);
    if (ruling.wants_grants)
        assert_false(allowed || found->deletion || found->ask || found->grant);
    if (ruling.wants_review)
        assert_true(reviewed && ruling.effect == EFFECT_ASK);

    AUTO_FREE char *reason = order_reason(found, &ruling, NULL);
    assert_true(allowed ? !reason : strstr(reason, ruling.rule) != NULL);
}

TEST(the_order_keeps_its_promises_in_every_case) {
    for (size_t i = 0; i < FINDINGS_CASES; i++)
        for (size_t setting = 0; setting < 9; setting++) {
            Findings found = findings_case(i);
            check_case(
                &(Config){.mode = (Mode)(setting / 3), .unmatched = (Unmatched)(setting % 3)},
                &found);
        }
}

static void assert_ruling(Mode mode, Findings found, Effect effect, const char *by) {
    found.command = true;
    Ruling ruling = order_decide(&(Config){.mode = mode}, &found, NULL);
    assert_int_equal(ruling.effect, effect);
    assert_string_equal(ruling.decided_by, by);
    assert_int_equal(ruling.wants_review, streq(by, "review") && found.review == REVIEWED_NOT);
}

TEST(what_lets_a_command_pass) {
    assert_ruling(MODE_AUTO, (Findings){.harmless = true}, EFFECT_ALLOW, "harmless");
    assert_ruling(MODE_AUTO, (Findings){.allow = &plain}, EFFECT_ASK, "review");
    assert_ruling(MODE_AUTO, (Findings){.review = REVIEWED_ALLOW}, EFFECT_ALLOW, "review");
    assert_ruling(MODE_AUTO, (Findings){.review = REVIEWED_UNAVAILABLE, .allow = &plain},
                  EFFECT_ASK, "review");
    assert_ruling(MODE_DEFAULT, (Findings){.review = REVIEWED_ALLOW}, EFFECT_ASK, "unmatched");
    assert_ruling(MODE_DEFAULT, (Findings){.could_deny = &plain, .allow = &plain}, EFFECT_ASK,
                  "rule");
    assert_ruling(MODE_DEFAULT, (Findings){.grant = &plain}, EFFECT_ALLOW, "grant");
    assert_ruling(MODE_FULL, (Findings){.deletion = true, .ask = &plain}, EFFECT_ALLOW, "mode");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_added_lifts_the_deny_of_a_call),
        cmocka_unit_test(the_order_keeps_its_promises_in_every_case),
        cmocka_unit_test(what_lets_a_command_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
