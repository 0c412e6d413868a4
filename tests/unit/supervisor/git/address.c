#include "supervisor/git/wire/address.h"
#include "tests/unit/unit.h"

static bool lies_beside(const char *text, const char *others) {
    SCOPED(GitUrl) url = {0};
    SCOPED(GitUrl) other = {0};
    assert_true(git_url_parse(&url, text, "/") && git_url_parse(&other, others, "/"));
    return git_url_lies_beside(&url, &other);
}

TEST(one_owners_repositories_lie_beside_each_other) {
    LIST_EACH (other, LIST("git@forge.test:ada/app.git", "https://forge.test/ada/app/"))
        LIST_EACH (url, LIST("git@forge.test:ada/lib.git", "ssh://git@forge.test/ada/lib",
                             "https://forge.test/ada/group/lib.git"))
            assert_true(lies_beside(url, other));
    assert_true(lies_beside("ssh://me@box:2222/srv/lib", "ssh://me@box:2222/srv/app"));
    assert_true(lies_beside("box:lib", "box:app"));
}

TEST(no_other_repository_does) {
    LIST_EACH (other, LIST("git@forge.test:ada/app.git", "https://forge.test/ada/app"))
        LIST_EACH (url, LIST("git@forge.test:bob/lib", "git@forge.test:adam/lib",
                             "git@forge.test:ada/../bob/lib", "root@forge.test:ada/lib",
                             "ssh://git@forge.test:2222/ada/lib", "http://forge.test/ada/lib",
                             "https://forge.test/ada/%2e%2e/bob/lib", "https://other.test/ada/lib",
                             "https://forge.test:8443/ada/lib", "/ada/lib"))
            assert_false(lies_beside(url, other));
    LIST_EACH (url, LIST("box:/srv/lib", "box:~bob/lib"))
        assert_false(lies_beside(url, "box:app"));
    assert_false(lies_beside("/srv/lib", "/srv/app"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_owners_repositories_lie_beside_each_other),
        cmocka_unit_test(no_other_repository_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
