/* Judges commands in a scratch workspace, ~/app, of the user ann. None of them is run. */
#pragma once

#include "protocol/shell/findings.h"
#include "tests/unit/protocol/config/scratch.h"

static Config *config;
static WorkspaceContext ctx;
static Protections *protections;
static Grants grants;
static const char *cwd, *shell;
static bool masked;

/* Of the latest command. */
static Command command;
static Assessment assessment;
static Ruling ruling;

static inline UNUSED void use_permissions(const char *members) {
    AUTO_FREE char *json = xprintf("{'permissions':{%s}}", members);
    config_free(config);
    protections_free(protections);
    config = load(json);
    protections = protections_new(config, &ctx);
}

static inline UNUSED Effect judge(const char *text) {
    command_clear(&command);
    assessment_clear(&assessment);
    command_analyse(&command, &(CommandLine){text, shell, cwd, .masked = masked}, &ctx,
                    protections);
    assess(&assessment, &command, text, config, &ctx, &grants);
    ruling = order_decide(config, &assessment.findings, NULL);
    return ruling.effect;
}

static inline UNUSED void expect(Effect effect, const char *decided_by, List texts) {
    size_t wrong = 0;
    LIST_EACH (text, texts) {
        if (judge(text) == effect && streq(ruling.decided_by, decided_by))
            continue;
        print_error("%.200s\n    %s by %s: %s\n", text, effect_word(ruling.effect),
                    ruling.decided_by, ruling.rule);
        wrong++;
    }
    assert_int_equal(wrong, 0);
}

static inline UNUSED int judged_enter(void **state) {
    int failed = scratch_enter(state);
    ctx = (WorkspaceContext){.workspace = workspace, .user = "ann", .home = home};
    cwd = "";
    masked = false;
    shell = "/bin/bash";
    make_folder("home/app/src");
    make_folder("home/.ssh");
    write_bytes("home/app/.env", str("KEY=1"));
    write_bytes("home/diary", str("private"));
    use_permissions("");
    return failed || symlink("..", "home/app/up") || symlink(".env", "home/app/notes") ||
           symlink("/", "home/app/top");
}

static inline UNUSED int judged_leave(void **state) {
    command_clear(&command);
    assessment_clear(&assessment);
    grants_clear(&grants);
    protections_free(steal(&protections));
    config_free(steal(&config));
    return scratch_leave(state);
}

#define JUDGED_TEST(name) cmocka_unit_test_setup_teardown(name, judged_enter, judged_leave)
