/* What a saved grant covers. None of these commands is run. */
#include "protocol/json/splice.h"
#include "tests/unit/protocol/shell/judged.h"

/* Stores a grant for these words in the form that every version has used. */
static void only_grant(const char *words) {
    SCOPED(Buf) rule = {0};
    SCOPED(Buf) saved = {0};
    SCOPED(Strings) each = {0};
    AUTO_FREE char *copy = xstrdup(words);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        strings_add(&each, word);
    buf_puts(&rule, "{\"effect\":\"allow\"");
    json_add_list(&rule, "command", strings_list(&each));
    buf_putc(&rule, '}');
    buf_puts(&saved, "{\"version\":1,\"id\":\"g\",\"approver\":\"ann\",\"scope\":\"workspace\"");
    json_add_text(&saved, "rule", buf_text(&rule));
    buf_putc(&saved, '}');
    grants_clear(&grants);
    grants_read(&grants, &(StoreEntry){workspace, "g", buf_str(&saved)}, 1, "run");
    assert_int_equal(grants.count, 1);
}

/* The last two columns hold what may follow the grant's words, separated by '|'. */
typedef struct Row {
    const char *grant, *covered, *uncovered;
} Row;

static size_t count_wrong(const char *grant, const char *endings, Effect wanted) {
    AUTO_FREE char *copy = endings ? xstrdup(endings) : NULL;
    size_t wrong = 0;
    for (char *rest = copy, *ending; (ending = strsep(&rest, "|"));) {
        LIST_EACH (around, LIST("", "true && timeout 9 ")) {
            AUTO_FREE char *text = xprintf("%s%s %s", around, grant, ending);
            if (judge(text) == wanted)
                continue;
            print_error("%s: %s by %s\n", text, effect_word(ruling.effect), ruling.decided_by);
            wrong++;
        }
    }
    return wrong;
}

static void check_rows(const Row *rows, size_t count) {
    size_t wrong = 0;
    for (const Row *row = rows; row < rows + count; row++) {
        only_grant(row->grant);
        wrong += count_wrong(row->grant, row->covered, EFFECT_ALLOW) +
                 count_wrong(row->grant, row->uncovered, EFFECT_ASK);
    }
    assert_int_equal(wrong, 0);
}

TEST(a_git_grant_covers_no_form_that_discards_or_forces) {
    static const Row rows[] = {
        {"git checkout", "main|-b topic|-b fix/a origin/main|-qb src|-|v1.2|--detach HEAD~1",
         "-- .|.|src|src/gone.c|gone.c|Makefile|main Makefile|main -- x|-f main|-qf main|--forc "
         "main|-B main|--ours x|-p|-m main|'*.c'|:/|--pathspec-from-file=x|-b x -f|../app"},
        {"git switch", "main|-c topic|-c f|--detach v1",
         "-f main|--discard-changes main|--di main|-C main|--force-create main|--orphan x"},
        {"git restore", "--staged a|-S .",
         "a|.|-SW a|--staged --worktree a|-s HEAD~ a|-- --staged"},
        {"git reset", "|HEAD a|--soft HEAD~1|-q -- a",
         "--hard|--har|HEAD~ --hard|--merge|--keep x"},
        {"git branch", "-a|-vv|topic|--show-current|--contains HEAD",
         "-D main|-d a|-df a|-rD a|--del a|-f main HEAD~|-M a main|-C a b|--merged -D a"},
        {"git tag", "v1|-a v1 -m '-f is text'|-l|-n5", "-d v1|-f v1|-af v1|--del v1|-m x -f v1"},
        {"git stash", "|push -m drop|pop|list|-u|-- a", "drop|clear|-q drop|drop -q"},
        {"git push", "|-u origin topic|origin fix/a|--tags|origin HEAD",
         "-f|-uf origin a|--force|--forc|--force-with-lease|--force-with-lease=a:b|origin +main|"
         "origin :main|origin a:main|-d origin a|--delete origin a|--mirror|--mir|--prune|--all|"
         "origin -- +a|--no-verify|--receive-pack=x|--repo=x|h:x a|../other a|origin main -f"},
        {"git fetch", "|origin main|--all --tags",
         "-f|origin +a:a|origin a:a|-p|-P|--prune-tags|-u|--upload-pack=x|--refmap=+a:b"},
        {"git pull", "|--rebase|--ff-only origin main", "-f|-X theirs|-s ours|origin +a:a"},
        {"git merge", "topic|--no-ff -m x topic|--continue", "--abort|-s ours a|-Xtheirs a"},
        {"git rebase", "main|--continue", "--skip|--abort|--onto a b|-i a|--root|-X ours a"},
        {"git cherry-pick", "abc|-x abc", "--abort|--skip"},
        {"git commit", "-m 'reset --hard'|-am --amend|--allow-empty -m x",
         "--amend|--amen|-n -m x|--no-verify"},
        {"git worktree", "add w -b a|list", "remove w|prune|add -f w|add -B main w|move a b"},
        {"git reflog", "|show -5", "expire --all|delete HEAD@|drop"},
        {"git remote", "-v|show origin", "remove origin|set-url origin x|prune origin"},
        {"git submodule", "update --init --recursive", "update -f|deinit a"},
        {"git mv", "a b", "-f a b"},
        {"git apply", "a.patch", "-R a.patch"},
        {"git grep", "-n force", "-Ovi a|--open-files=vi a"},
        {"git diff", "--word-diff", "--output=Makefile"},
        {"git update-ref", NULL, "-d refs/heads/a|refs/heads/main HEAD~"},
        {"git gc", NULL, "|--prune=now"},
        {"git prune", NULL, ""},
        {"git read-tree", NULL, "--reset -u HEAD"},
        {"git checkout-index", NULL, "-af"},
        {"git co", "", "-- .|-f"},
        {"git", NULL, "-C src reset --hard|-c a=b push|push|reset --hard"},
        {"hub", NULL, "push -f|reset --hard"},
    };
    write_bytes("home/app/Makefile", str(""));
    check_rows(rows, COUNT(rows));
}

TEST(a_path_is_told_from_a_branch_where_the_command_runs) {
    write_bytes("home/app/src/main", str(""));
    only_grant("git checkout");
    expect(EFFECT_ALLOW, "grant", LIST("git checkout main", "sh -c 'git checkout main'"));
    expect(EFFECT_ASK, "unmatched", LIST("cd src && git checkout main", "sh -c 'git checkout .'"));
}

TEST(other_programs_grants_cover_no_other_action) {
    static const Row rows[] = {
        {"make", "|-j4|test|-C src all|CC=gcc", "clean|deploy|-j4 install|test distclean"},
        {"make clean", "|all", "deploy"},
        {"npm install", "|-D left-pad", "-g x|--force|--location=global x"},
        {"npx vitest", "run|run clean", "--force"},
        {"python -m pip", "list", "uninstall x|install x"},
        {"npm audit", "", "fix --force"},
        {"npm cache", "ls", "clean"},
        {"npm unpublish", NULL, "x"},
        {"npm run db:reset", "", "-- --force"},
        {"gh pr", "view 1|list", "merge 1|close 1|create"},
        {"gh pr create", "--fill", NULL},
        {"gh repo", "view", "delete x --yes|sync --force"},
        {"gh api", "repos/a/b --jq .name", "-X DELETE repos/a/b|--method=PUT x|x -f a=b"},
        {"aws iam", NULL, "delete-user|create-user"},
        {"gcloud compute", "instances list", "instances delete a|instances stop a"},
        {"docker compose", "ps", "down|run a sh"},
        {"docker compose down", "", "-v|--volumes"},
        {"docker system", "info", "prune"},
        {"docker rm", NULL, "a"},
        {"kubectl apply", "-f a.yaml", "--force -f a.yaml|--prune -f a"},
        {"kubectl delete", NULL, "pod a"},
        {"terraform apply", "", "-destroy|-auto-approve|-replace=a"},
        {"terraform state", "list", "rm a|push a"},
        {"hg update", "default", "-C|--clean"},
        {"svn revert", NULL, "-R ."},
        {"curl", "-fsSL example.test",
         "-X DELETE example.test|-sd a example.test|-T a example.test"},
        {"cp", "-r a clean", "-rf a b|--remove-destination a b"},
        {"tar", "-xf a.tar", "--remove-files -cf a.tar b|--overwrite -xf a.tar"},
        {"./manage", "migrate", "flush|db:drop|migrate --reset"},
        {"psql", NULL, "-c 'drop table a'"},
        {"truncate", NULL, "-s0 a"},
    };
    check_rows(rows, COUNT(rows));
}

TEST(what_no_grant_covers_can_be_approved_only_once) {
    LIST_EACH (text, LIST("git reset --hard", "git add . && git push -f", "gh repo delete a")) {
        assert_int_equal(judge(text), EFFECT_ASK);
        assert_null(assessment.proposal);
    }
    judge("gh pr create --title secret");
    assert_string_equal(assessment.proposal,
                        "{\"effect\":\"allow\",\"command\":[\"gh\",\"pr\",\"create\"]}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JUDGED_TEST(a_git_grant_covers_no_form_that_discards_or_forces),
        JUDGED_TEST(a_path_is_told_from_a_branch_where_the_command_runs),
        JUDGED_TEST(other_programs_grants_cover_no_other_action),
        JUDGED_TEST(what_no_grant_covers_can_be_approved_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
