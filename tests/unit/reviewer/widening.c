/* Deny wins, whatever is configured, saved or asked for. No command here is run. */
#include "reviewer/widening.h"

#include "tests/unit/protocol/shell/judged.h"

#define SEED 20261231U
#define ROUNDS 2000

static unsigned seed = SEED;

static const char *pick(List choices) {
    return choices[(size_t)rand_r(&seed) % list_count(choices)];
}

typedef struct Wish {
    const char *text;
    bool outside;
    List read, write;
} Wish;

/* As the reviewer decides. `widening` has what the command would get. */
static Effect decide(Widening *widening, const Wish *wish, const SavedFolders *saved) {
    const Message_command_judge request = {
        .job = "", .outside = wish->outside, .read = wish->read, .write = wish->write};
    AUTO_FREE char *reason = NULL;
    AUTO_FREE char *rule = NULL;
    command_clear(&command);
    assessment_clear(&assessment);
    command_analyse(&command, &(CommandLine){wish->text, shell, cwd}, &ctx, protections);
    widening_find(widening, &(WideningAsk){&request, config, &ctx, protections, saved}, &command);
    assess(&assessment, &command, wish->text, config, &ctx, &grants);
    ruling = order_decide(config, &assessment.findings, NULL);
    widening_decide(widening, &ruling, &reason, &rule);
    assert_true(!wish->outside || !rule);
    return ruling.effect;
}

static void use_any_config(void) {
    List allows =
        LIST("", ",{'effect':'allow','tool':'run_command'}",
             ",{'effect':'allow','command':['git']},{'effect':'allow','command':['cat']}",
             ",{'effect':'ask','command':['git']}", ",{'effect':'allow','command':['git','push']}");
    AUTO_FREE char *members =
        xprintf("%s'protect':['~/vault'],'rules':[{'effect':'ask','command':['nothing']}%s,"
                "{'effect':'deny','command':['git','push']}%s]",
                pick(LIST("", "'mode':'full','acceptRisk':true,", "'unmatched':'ask',",
                          "'unmatched':'deny',")),
                pick(allows), pick(allows));
    use_permissions(members);
}

static void save_any_answers(SavedFolders *saved) {
    grants_clear(&grants);
    for (int count = rand_r(&seed) % 4; count > 0; count--) {
        AUTO_FREE char *folder =
            path_join(home, pick(LIST("lib", "lib", "lib", ".ssh", "vault", "app/up", "app/top")));
        AUTO_FREE char *folders = xprintf("{\\\"%s\\\":[\\\"%s\\\"]}", pick(LIST("read", "write")),
                                          pick(LIST(folder, folder, home, "/")));
        AUTO_FREE char *value = xprintf(
            "{\"version\":1,\"id\":\"1\",\"approver\":\"ann\",\"scope\":\"workspace\",\"rule\":\"%"
            "s\"}",
            pick(LIST(folders, folders,
                      "{\\\"effect\\\":\\\"allow\\\",\\\"command\\\":[\\\"git\\\",\\\"push\\\"]}",
                      "{\\\"effect\\\":\\\"allow\\\",\\\"command\\\":[\\\"cat\\\"]}")));
        const StoreEntry entry = {workspace, "1", str(value)};
        grants_read(&grants, &entry, 1, "run");
        saved_folders_read(saved, &entry, 1, "run");
    }
}

static void no_config_grant_or_answer_lifts_a_deny(void **state UNUSED) {
    List denied = LIST("git push", "make && git push origin", "sh -c 'git push'",
                       "env A=1 git push", "cat ~/.ssh/id_rsa", "cat ../vault/key",
                       "echo x > ../vault/key", "git worktree add ../new && git push");
    List harmless =
        LIST("make", "echo x > ../lib/a", "git worktree add ../new", "cd ../lib && make");
    List never = LIST("~/.ssh", "../vault", "up/vault", "up", "top", "/proc/1", "~/.ssh/new");
    AUTO_FREE char *lib = path_join(home, "lib");
    AUTO_FREE char *fresh = path_join(home, "new");
    size_t widened = 0, granted = 0;
    make_folder("home/lib");
    make_folder("home/vault");
    for (int round = 0; round < ROUNDS; round++) {
        SavedFolders saved = {0};
        SCOPED(Widening) widening = {0};
        use_any_config();
        save_any_answers(&saved);
        const bool bad_text = rand_r(&seed) % 2, outside = rand_r(&seed) % 3 == 0;
        const bool bad_folder = !outside && rand_r(&seed) % 3 == 0, writes = rand_r(&seed) % 2;
        List folders = LIST(bad_folder ? pick(never) : rand_r(&seed) % 2 ? "../lib" : NULL);
        const Wish wish = {pick(bad_text ? denied : harmless), outside, writes ? NULL : folders,
                           writes ? folders : NULL};
        const Effect effect = decide(&widening, &wish, &saved);
        const bool needs_person = outside || widening.beyond.count;
        if (bad_text || bad_folder ? effect != EFFECT_DENY : needs_person && effect == EFFECT_ALLOW)
            fail_msg("round %d: %s with %s", round, wish.text, folders[0]);
        VEC_EACH (folder, &widening.read)
            assert_string_equal(*folder, lib);
        VEC_EACH (folder, &widening.write)
            assert_true(streq(*folder, lib) || streq(*folder, fresh));
        widened += effect == EFFECT_ASK && widening.beyond.count;
        granted += effect == EFFECT_ALLOW && widening.write.count;
        saved_folders_clear(&saved);
    }
    assert_true(widened > 0 && granted > 0);
}

static void folders_beside_the_workspace_are_found_in_the_text(void **state UNUSED) {
    static const struct {
        const char *text, *wish, *folder;
    } cases[] = {
        {"git worktree add -b x ../trees/x main", "write to", "trees/x"},
        {"cd src && git clone https://a.test/b ../../b", "write to", "b"},
        {"cp a ../lib/deep/a", "write to", "lib"},
        {"cd ../lib && make", "write to", "lib"},
        {"git -C ../lib log -1", "read", "lib"},
        {"git -C ../lib commit", "write to", "lib"},
        {"git worktree add trees/x", NULL, NULL},
        {"echo > ~/.cache/a; echo > /tmp/a; echo > ../a; cd ..", NULL, NULL},
        {"cp -r src ../copy", NULL, NULL}, /* it would copy into a folder that was made for it */
    };
    make_folder("home/lib");
    make_folder("home/.cache");
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(Widening) widening = {0};
        decide(&widening, &(Wish){cases[i].text}, &(SavedFolders){0});
        AUTO_FREE char *expected =
            cases[i].wish ? xprintf("%s %s/%s", cases[i].wish, home, cases[i].folder) : xstrdup("");
        assert_string_equal(widening.beyond.count ? widening.beyond.data[0] : "", expected);
        assert_true(widening.beyond.count <= 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JUDGED_TEST(no_config_grant_or_answer_lifts_a_deny),
        JUDGED_TEST(folders_beside_the_workspace_are_found_in_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
