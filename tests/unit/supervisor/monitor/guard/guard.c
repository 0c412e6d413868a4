/* The guard's stances on a scratch tree. No change is made: tests/e2e/sandbox/guard.test.js does
 * that. */
#include "supervisor/monitor/guard/guard.h"
#include "protocol/ipc/evidence.h"
#include "supervisor/launcher/plan/guarded.h"
#include "tests/unit/protocol/config/scratch.h"

#define ALLOW STANCE_ALLOW
#define REFUSE STANCE_REFUSE
#define ASK STANCE_ASK

static const Author first = {.id = 1};
static const Author *author = &first;
static GuardRules rules;

static void put(const char *path, const char *text) {
    AUTO_FREE char *whole = path_join(workspace, path);
    AUTO_FREE char *folder = path_parent(whole);
    make_folder(folder);
    write_bytes(whole, str(text));
}

static Guard *open_guard(List protect) {
    AUTO_FREE char *own = path_join(workspace, "etc/postern.json");
    AUTO_CLOSE int shared = open(scratch, O_RDONLY | O_CLOEXEC);
    const Message_launch launch = {
        .workspace = workspace, .user_home = home, .own = LIST(own), .protect = protect};
    Guard *guard = must(guard_new(&launch, shared, &(GuardCalls){0}, IGNORE_ERROR));
    guard_set_watched(guard, LIST(workspace));
    author = &first;
    rules = (GuardRules){0};
    return guard;
}

static Entry entry_of(const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    Entry entry = {path, open(folder, O_PATH | O_CLOEXEC), path_name(path)};
    entry.exists = lstat(path, &entry.status) == 0;
    return entry;
}

static Objection check(Guard *guard, ChangeKind kind, const char *from, const char *to) {
    AUTO_FREE char *path = path_join(workspace, to);
    AUTO_FREE char *source = from ? path_join(workspace, from) : NULL;
    Change change = {
        .kind = kind, .author = author, .at = entry_of(path), .from.parent = -1, .target = "x"};
    if (source)
        change.from = entry_of(source);
    const Objection objection = guard_check(guard, &change, &rules);
    if (objection.stance == ALLOW)
        guard_after(guard, &change, false);
    close_fd(&change.at.parent);
    close_fd(&change.from.parent);
    return objection;
}

static void expect_from(Guard *guard, Stance stance, ChangeKind kind, const char *from,
                        const char *to) {
    const Objection objection = check(guard, kind, from, to);
    AUTO_FREE char *reason = objection.reason;
    if (objection.stance != stance)
        fail_msg("kind %d at %s: stance %d, not %d: %s", kind, to, objection.stance, stance,
                 reason ?: "");
}

static void expect(Guard *guard, Stance stance, ChangeKind kind, List paths) {
    LIST_EACH (path, paths)
        expect_from(guard, stance, kind, NULL, path);
}

TEST(a_name_is_protected_at_any_depth_and_before_it_exists) {
    AUTO(Guard) *guard = open_guard(LIST("*.pem", "deploy/keys"));
    expect(guard, ALLOW, CHANGE_CREATE,
           LIST("a.c", "src/hooks/use.ts", "lib/config", ".vscode/extensions.json", "api/.env",
                ".git/objects/ab/cd", ".git/hooks/a.sample", ".git/refs/heads/config",
                "node_modules/a/.vscode/settings.json", "v/lib/site-packages/certifi/ca.pem"));
    expect(guard, ASK, CHANGE_CREATE,
           LIST(".mcp.json", "a/b/c/.envrc", "a/.VSCode/Tasks.json", "a/x.code-workspace",
                ".claude/skills/a/node_modules/b/c", ".git/hooks/pre-commit",
                "node_modules/a/.git/hooks/x", ".git/modules/a/b/hooks/x", ".git/commondir",
                ".git"));
    expect(
        guard, REFUSE, CHANGE_CREATE,
        LIST("a/b/key.pem", "deploy/keys/a", "etc/postern.json", "a/.ssh/config", ".codex/.env"));
}

TEST(no_link_or_move_is_a_way_in) {
    AUTO(Guard) *guard = open_guard(LIST("deploy/keys", "data/**/private"));
    LIST_EACH (path, LIST(".vscode/tasks.json", "ready/tasks.json", "plain/a", "deploy/keys/a",
                          "etc/postern.json", "node_modules/p/.mcp.json", "data/a/b/private",
                          "pkg/.envrc"))
        put(path, "x");
    expect(guard, ASK, CHANGE_SYMLINK,
           LIST("a/.vscode", ".claude", "a/.git", ".git/hooks", ".git/modules"));
    expect_from(guard, ASK, CHANGE_LINK, ".vscode/tasks.json", "other");
    expect_from(guard, ASK, CHANGE_LINK, "plain/a", ".envrc");
    expect_from(guard, ASK, CHANGE_RENAME, "ready", "plain/.vscode");
    expect_from(guard, ASK, CHANGE_RENAME, ".vscode", "away");
    expect_from(guard, ASK, CHANGE_EXCHANGE, "plain", ".vscode");
    expect_from(guard, ASK, CHANGE_EXCHANGE, ".vscode/tasks.json", "plain/a");
    expect_from(guard, ASK, CHANGE_RENAME, "node_modules/p", "p");
    expect_from(guard, ASK, CHANGE_RENAME, "node_modules", "packages");
    expect_from(guard, REFUSE, CHANGE_RENAME, "deploy", "away");
    expect_from(guard, REFUSE, CHANGE_RENAME, "etc", "away");
    expect_from(guard, REFUSE, CHANGE_RENAME, "data/a", "away");
    expect_from(guard, ALLOW, CHANGE_RENAME, "plain", "pkg/.vscode");
    expect_from(guard, ALLOW, CHANGE_RENAME, "pkg", "renamed");
}

TEST(a_folder_cannot_be_made_a_repository_that_runs_something) {
    AUTO(Guard) *guard = open_guard(NULL);
    LIST_EACH (path, LIST("objects/a", "refs/a", "b/objects/a", "b/refs/a", "c/objects/a",
                          "c/refs/a", "c/hooks/post-update", "d/HEAD"))
        put(path, "x");
    put("config", "[core]\nfsmonitor = x\n");
    put("b/config", "[core]\nbare = true\n");
    expect(guard, ASK, CHANGE_CREATE, LIST("HEAD", "c/HEAD", "d/commondir"));
    expect(guard, ALLOW, CHANGE_CREATE, LIST("b/HEAD"));
    AUTO_CLOSE int kept = open("home/app/b/config", O_WRONLY | O_CLOEXEC);
    expect(guard, ASK, CHANGE_CREATE, LIST("b/HEAD"));
    put("b/HEAD", "x");
    expect(guard, ASK, CHANGE_WRITE, LIST("b/config"));
    expect(guard, ASK, CHANGE_CREATE, LIST("b/hooks/update"));
}

TEST(what_a_repository_names_is_protected) {
    put("a/b/.git/config", "[core]\nhooksPath = tools/hooks\n[include]\npath = ../team.conf\n");
    put("a/b/team.conf",
        "[filter \"f\"]\nclean = sh tools/clean.sh %f\n[include]\npath = more.conf\n");
    put("a/b/tools/clean.sh", "");
    put(".git/hooks/x.sample", "");
    put(".git/config", "[alias]\nx = !sh x.sh\ny = log notes\n[mergetool \"m\"]\ncmd = ./m.sh\n");
    put("bare.git/config", "[core]\nhooksPath = own\n");
    LIST_EACH (path, LIST("x.sh", "notes", "bare.git/objects/a"))
        put(path, "");
    assert_int_equal(symlink("../../scripts/check", "home/app/.git/hooks/pre-commit"), 0);
    AUTO(Guard) *guard = open_guard(NULL);
    AUTO_FREE char *linked = xprintf("%s/shared" GUARDED_BELOW "*.json", workspace);
    guard_set_guarded(guard, LIST(GUARDED_HOOKS ".hooks", linked));
    expect(guard, ASK, CHANGE_CREATE,
           LIST("a/b/tools/hooks/pre-push", "a/b/more.conf", "scripts/check", ".hooks/a",
                "a/b/.hooks/a", "shared/a.json"));
    expect(guard, ASK, CHANGE_WRITE, LIST("a/b/team.conf", "a/b/tools/clean.sh", "x.sh"));
    expect(guard, ASK, CHANGE_CREATE, LIST("m.sh", "bare.git/own/update"));
    expect(guard, ALLOW, CHANGE_WRITE, LIST("notes"));
    expect_from(guard, ASK, CHANGE_RENAME, "a/b/tools", "away");
    expect(guard, ALLOW, CHANGE_CREATE,
           LIST("a/b/tools/other", "tools/hooks/a", "scripts/a", "shared/a.md"));
}

TEST(rules_hold_on_each_write) {
    AUTO(Config) *config = load(
        "{'permissions':{'rules':[{'effect':'deny','server':'postern','access':'write','args':{'"
        "path':{'glob':['gen/**','*.lock']}}},"
        "{'effect':'ask','server':'postern','access':'write','args':{'path':{'glob':'*.sql'}}},"
        "{'effect':'deny','server':'postern','access':'read','args':{'path':{'glob':'*.c'}}}]}}");
    AUTO(Guard) *guard = open_guard(NULL);
    rules = (GuardRules){{{config->rules.data, config->rules.count}}};
    put("db/a.sql", "");
    put("ready/a", "");
    expect(guard, REFUSE, CHANGE_CREATE, LIST("gen/a/b", "a/Cargo.lock", "gen/\xff\n"));
    expect(guard, ALLOW, CHANGE_CREATE, LIST("a.c", ".git/index.lock"));
    expect_from(guard, REFUSE, CHANGE_RENAME, "ready", "gen");
    expect_from(guard, ASK, CHANGE_RENAME, "db", "away");
    expect(guard, ASK, CHANGE_UNLINK, LIST("db/a.sql"));
    rules.approved = LIST("sh clean.sh");
    expect(guard, ASK, CHANGE_UNLINK, LIST("db/a.sql"));
    rules.approved = LIST("rm db/a.sql");
    expect(guard, ALLOW, CHANGE_UNLINK, LIST("db/a.sql"));
    rules.approved = NULL;
    rules.mode = MODE_FULL;
    expect(guard, ALLOW, CHANGE_UNLINK, LIST("db/a.sql"));
    config->rules.data[1]->guardrail = true;
    expect(guard, REFUSE, CHANGE_UNLINK, LIST("db/a.sql"));
}

TEST(an_approval_is_for_one_file_and_one_launch) {
    AUTO(Guard) *guard = open_guard(NULL);
    AUTO_FREE char *reason = check(guard, CHANGE_CREATE, NULL, ".envrc").reason;
    guard_approve(guard, &first, reason);
    expect(guard, ALLOW, CHANGE_CREATE, LIST(".envrc"));
    expect(guard, ASK, CHANGE_CREATE, LIST("a/.envrc"));
    static const Author second = {.id = 2};
    author = &second;
    expect(guard, ASK, CHANGE_CREATE, LIST(".envrc"));
}

TEST(a_reviewed_file_is_held_against_every_other_launch) {
    put("tools/build.sh", "");
    assert_int_equal(link("home/app/tools/build.sh", "home/app/twin"), 0);
    AUTO_FREE char *path = path_join(workspace, "tools/build.sh");
    AUTO_FREE char *missing = path_join(workspace, "Makefile");
    AUTO_FREE char *read = evidence_encode(&(Evidence){path, path, digest_of(str(""))});
    const Author reviewed = {.id = 7, .evidence = {(char *[]){read, missing, NULL}, 2}};
    AUTO(Guard) *own = open_guard(NULL);
    AUTO(Guard) *other = open_guard(NULL);
    assert_true(guard_begin(own, &reviewed, IGNORE_ERROR));
    for (Guard *const *guard = (Guard *[]){own, other, NULL}; *guard; guard++) {
        expect(*guard, REFUSE, CHANGE_WRITE, LIST("tools/build.sh", "twin"));
        expect(*guard, REFUSE, CHANGE_CREATE, LIST("Makefile"));
        expect_from(*guard, REFUSE, CHANGE_RENAME, "tools", "away");
        expect(*guard, ALLOW, CHANGE_CREATE, LIST("tools/other"));
    }
    author = &reviewed;
    expect(own, ALLOW, CHANGE_WRITE, LIST("tools/build.sh"));
    guard_settle(own, &reviewed);
    author = &first;
    expect(other, ALLOW, CHANGE_WRITE, LIST("tools/build.sh"));
}

TEST(a_folder_that_another_sandbox_has_moved_is_not_judged_by_its_old_path) {
    put("ready/a", "");
    AUTO(Guard) *writer = open_guard(NULL);
    AUTO(Guard) *mover = open_guard(NULL);
    AUTO_FREE char *path = path_join(workspace, "ready/tasks.json");
    Change change = {
        .kind = CHANGE_CREATE, .author = author, .at = entry_of(path), .from.parent = -1};
    expect_from(mover, ALLOW, CHANGE_RENAME, "ready", ".vscode");
    assert_int_equal(rename("home/app/ready", "home/app/.vscode"), 0);
    put("ready/a", "");
    assert_int_equal(guard_check(writer, &change, &rules).stance, REFUSE);
    close_fd(&change.at.parent);
    expect(writer, ALLOW, CHANGE_CREATE, LIST("ready/tasks.json"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_name_is_protected_at_any_depth_and_before_it_exists),
        SCRATCH_TEST(no_link_or_move_is_a_way_in),
        SCRATCH_TEST(a_folder_cannot_be_made_a_repository_that_runs_something),
        SCRATCH_TEST(what_a_repository_names_is_protected),
        SCRATCH_TEST(rules_hold_on_each_write),
        SCRATCH_TEST(an_approval_is_for_one_file_and_one_launch),
        SCRATCH_TEST(a_reviewed_file_is_held_against_every_other_launch),
        SCRATCH_TEST(a_folder_that_another_sandbox_has_moved_is_not_judged_by_its_old_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
