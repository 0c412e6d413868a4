/* The index has every secret, whatever happens to the tree and however few watches it gets. */
#include "protocol/secrets/index.h"

#include "protocol/secrets/env_file.h"
#include "tests/unit/protocol/config/scratch.h"

#include <sys/stat.h>

#define STEPS 600

static Config *config;
static Protections *protections;
static int top;
static Strings expected;

static int enter(void **state) {
    const int failed = scratch_enter(state);
    config = load("{}");
    protections = protections_new(
        config, &(WorkspaceContext){.workspace = workspace, .user = "ann", .home = home});
    top = open(workspace, O_PATH | O_CLOEXEC);
    return failed || chdir(workspace);
}

static int leave(void **state) {
    close_fd(&top);
    protections_free(protections);
    config_free(config);
    return scratch_leave(state);
}

static SecretIndex *index_with(size_t max_watches) {
    return secret_index_new(
        &(SecretIndexSpec){protections, workspace, workspace, top, max_watches});
}

static int expect_if_secret(const char *path, const struct stat *status, int type UNUSED,
                            struct FTW *walk UNUSED) {
    if (streq(path_name(path), ".env") && status->st_size > 0)
        strings_add(&expected, path);
    return 0;
}

static void assert_complete(SecretIndex *index) {
    SCOPED(Strings) found = {0};
    secret_index_doubt(index);
    assert_true(secret_index_work(index, UINT64_MAX));
    secret_index_list(index, &found);
    nftw(workspace, expect_if_secret, 16, FTW_PHYS);
    LIST_EACH (path, strings_list(&expected))
        if (!list_has(strings_list(&found), path))
            fail_msg("%s is missing", path);
    assert_int_equal(found.count, expected.count);
    strings_clear(&expected);
}

static char *any_folder(unsigned *seed) {
    SCOPED(Buf) path = {0};
    buf_puts(&path, workspace);
    for (int depth = 1 + rand_r(seed) % 3; depth > 0; depth--)
        buf_printf(&path, "/%c", 'a' + rand_r(seed) % 3);
    return buf_take(&path);
}

/* Many of these fail, which is as good as any other outcome. */
static void change_something(unsigned *seed) {
    AUTO_FREE char *folder = any_folder(seed);
    AUTO_FREE char *other = any_folder(seed);
    AUTO_FREE char *env = path_join(folder, ".env");
    const int choice = rand_r(seed) % 8;
    if (choice < 4)
        make_folder(folder);
    if (choice < 3)
        write_bytes(choice == 2 ? "draft" : env, str(choice ? "A=1" : ""));
    if (choice == 2)
        rename("draft", env);
    else if (choice == 4)
        unlink(env);
    else if (choice == 5)
        folder_remove(folder);
    else if (choice > 5)
        renameat2(AT_FDCWD, folder, AT_FDCWD, other, choice == 6 ? RENAME_EXCHANGE : 0);
}

TEST(it_follows_any_changes) {
    unsigned seed = 1;
    AUTO(SecretIndex) *watched = index_with(1000);
    AUTO(SecretIndex) *short_of_watches = index_with(5);
    AUTO(SecretIndex) *unwatched = index_with(0);
    for (int step = 0; step < STEPS; step++) {
        for (int changes = rand_r(&seed) % 5; changes >= 0; changes--)
            change_something(&seed);
        assert_complete(watched);
        assert_complete(short_of_watches);
        assert_complete(unwatched);
    }
}

TEST(lost_events_mean_a_new_walk) {
    SCOPED(Buf) limit = {0};
    AUTO(SecretIndex) *index = index_with(1000);
    assert_complete(index);
    assert_true(file_read("/proc/sys/fs/inotify/max_queued_events", KIB, &limit, IGNORE_ERROR));
    write_bytes("x", str(""));
    for (long events = strtol(limit.data, NULL, 10); events > 0; events -= 4)
        assert_false(rename("x", "y") || rename("y", "x"));
    make_folder("late");
    write_bytes("late/.env", str("A=1"));
    assert_complete(index);
}

TEST(an_env_file_is_secret_unless_a_sandbox_knows_it) {
    write_bytes(".env", str("A=1"));
    int fd = open(".env", O_RDONLY | O_CLOEXEC);
    assert_true(env_file_holds_secret(top, ".env"));
    env_file_show_writing(fd);
    assert_false(env_file_holds_secret(top, ".env"));
    close_fd(&fd);
    assert_true(env_file_holds_secret(top, ".env"));
    write_bytes(".env.sample", str("A=1"));
    assert_false(env_file_holds_secret(top, ".env"));
    write_bytes(".env", str("A=2"));
    assert_true(env_file_holds_secret(top, ".env"));
    assert_false(env_file_holds_secret(top, ".env.local"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_follows_any_changes, enter, leave),
        cmocka_unit_test_setup_teardown(lost_events_mean_a_new_walk, enter, leave),
        cmocka_unit_test_setup_teardown(an_env_file_is_secret_unless_a_sandbox_knows_it, enter,
                                        leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
