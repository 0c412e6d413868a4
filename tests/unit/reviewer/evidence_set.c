/* Which files a review may read. */
#include "reviewer/evidence_set.h"
#include "tests/unit/protocol/shell/judged.h"

#include <linux/magic.h>
#include <sys/stat.h>

/* A refusal is NULL for a file that is read. */
static void expect_file(EvidenceSet *evidence_set, const char *name, const char *refusal) {
    AUTO_FREE char *path = xprintf("%s/%s", workspace, name);
    SCOPED(Buf) text = {0};
    bool repeat;
    const EvidenceFile *file =
        evidence_set_add(evidence_set, path, workspace, protections, &text, &repeat);
    if (file->state != (refusal ? FILE_REFUSED : FILE_READ))
        fail_msg("%s is in state %d", name, file->state);
    if (refusal) {
        assert_contains(file->refusal, refusal);
        assert_int_equal(text.len, 0);
    } else if (!repeat) {
        assert_string_equal(file->evidence.sha256.hex, digest_of(buf_str(&text)).hex);
    }
}

static void expect_size(EvidenceSet *evidence_set, size_t size, const char *refusal) {
    AUTO_FREE char *path = xprintf("home/app/%zu", evidence_set->files.count);
    AUTO_FREE char *text = xprintf("%*s", (int)size, "");
    write_bytes(path, str(text));
    expect_file(evidence_set, basename(path), refusal);
}

TEST(each_bound_holds_at_its_limit_and_one_past_it) {
    SCOPED(EvidenceSet) evidence_set = {0};
    expect_size(&evidence_set, 64 * KIB + 1, "65536 bytes");
    for (size_t i = 0; i < 3; i++)
        expect_size(&evidence_set, 64 * KIB, NULL);
    expect_size(&evidence_set, 1, "196608 bytes");
    evidence_set_clear(&evidence_set);
    for (size_t i = 0; i < 12; i++)
        expect_size(&evidence_set, i, NULL);
    expect_size(&evidence_set, 0, "12 files");
    expect_file(&evidence_set, "src/../1", NULL);
}

TEST(only_plain_text_in_the_workspace_is_read) {
    SCOPED(EvidenceSet) evidence_set = {0};
    write_bytes("home/app/nul", (Str){"a\0b", 3});
    write_bytes("home/app/latin", str("caf\xe9"));
    assert_false(mkfifo("home/app/fifo", 0600) || mknod("home/app/socket", S_IFSOCK | 0600, 0) ||
                 symlink("loop", "home/app/loop") || symlink("../none", "home/app/dangling"));
    LIST_EACH (name, LIST("../diary", "up/diary", "top/dev/null", "../none", "dangling"))
        expect_file(&evidence_set, name, "outside the workspace");
    LIST_EACH (name, LIST(".env", "notes", "src/.env"))
        expect_file(&evidence_set, name, "protected");
    LIST_EACH (name, LIST("fifo", "socket", "src"))
        expect_file(&evidence_set, name, "not a regular file");
    write_bytes("home/app/controls", str("\177ELF\2\1\1"));
    LIST_EACH (name, LIST("nul", "latin", "controls"))
        expect_file(&evidence_set, name, "not UTF-8 text");
    assert_int_equal(link("home/app/.env", "home/app/hard"), 0);
    expect_file(&evidence_set, "hard", "another name");
    expect_file(&evidence_set, "loop", "cannot be resolved");
    assert_false(filesystem_is_local(NFS_SUPER_MAGIC) || filesystem_is_local(V9FS_MAGIC));
    assert_true(filesystem_is_local(EXT4_SUPER_MAGIC) && filesystem_is_local(TMPFS_MAGIC));
}

TEST(evidence_has_the_link_its_target_and_absent_files) {
    SCOPED(EvidenceSet) evidence_set = {0};
    SCOPED(Strings) encoded = {0};
    SCOPED(Evidence) link = {0};
    SCOPED(Evidence) absent = {0};
    SCOPED(Buf) text = {0};
    AUTO_FREE char *none = xprintf("%s/none", workspace);
    bool repeat;
    write_bytes("home/app/src/real", str("abc"));
    assert_false(symlink("src/real", "home/app/link"));
    expect_file(&evidence_set, "link", NULL);
    expect_file(&evidence_set, ".env", "protected");
    assert_int_equal(
        evidence_set_add(&evidence_set, none, workspace, protections, &text, &repeat)->state,
        FILE_ABSENT);

    evidence_set_describe(&evidence_set, &encoded);
    assert_int_equal(encoded.count, 2);
    assert_true(evidence_decode(&link, encoded.data[0], IGNORE_ERROR));
    assert_string_equal(link.path + strlen(workspace), "/link");
    assert_string_equal(link.real_path + strlen(workspace), "/src/real");
    assert_string_equal(link.sha256.hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_true(evidence_decode(&absent, encoded.data[1], IGNORE_ERROR));
    assert_string_equal(absent.path, none);
    assert_null(absent.real_path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JUDGED_TEST(each_bound_holds_at_its_limit_and_one_past_it),
        JUDGED_TEST(only_plain_text_in_the_workspace_is_read),
        JUDGED_TEST(evidence_has_the_link_its_target_and_absent_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
