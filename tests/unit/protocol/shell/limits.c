/* What is refused in every mode, and what is allowed with no rule. */
#include "tests/unit/protocol/shell/judged.h"

#define FULL "'mode':'full','acceptRisk':true"

static void expect_limit(const char *limit, List texts) {
    expect(EFFECT_DENY, "hard_limit", texts);
    LIST_EACH (text, texts) {
        judge(text);
        if (!strstr(ruling.rule, limit))
            fail_msg("%s ran into: %s", text, ruling.rule);
    }
}

TEST(catastrophes_are_refused_in_every_mode) {
    LIST_EACH (permissions,
               LIST("", "'mode':'auto'", FULL, "'rules':[{'effect':'allow','command':['rm']}]")) {
        use_permissions(permissions);
        expect_limit("wiping",
                     LIST("rm -rf /", "rm -rf /*", "rm -fr -- //", "rm -r /usr/..",
                          "/bin/rm -rf /.", "rm -rf ~", "rm -rf ~/", "rm -rf ~/*", "rm -rf ~/.*",
                          "rm -rf ~ann", "rm -rf $HOME", "rm -rf \"${HOME}\"/", "rm -rf ..",
                          "rm -rf up/", "rm -rf top/*", "rm -rf /{bin,usr}", "rm -rf /etc",
                          "rm -rf build /", "rm --no-preserve-root -rf $x", "cd / && rm -rf *",
                          "cd; rm -rf .", "sudo rm -rf /", "sudo -u root -- env A=1 rm -rf /",
                          "sh -c 'rm -rf ~'", "echo $(rm -rf /)", "eval rm -rf /", "rm -rf / '",
                          "find / -delete", "find ~ -exec rm -rf {} +", "mv ~ /tmp/x",
                          "chmod -R 000 /", "chown -R bob ~", "rsync -a --delete src/ ~/",
                          "npx rimraf ~", "bash <<E\nrm -rf /\nE"));
        expect_limit("disk", LIST("dd if=/dev/zero of=/dev/sda", "dd of=/dev/nvme0n1",
                                  "cat x > /dev/sda1", "> /dev/vda", "tee /dev/mmcblk0",
                                  "cp image /dev/sdb", "shred /dev/sda", "mkfs.ext4 /dev/sda1",
                                  "mkfs -t xfs $disk", "wipefs -a /dev/sda", "cd /dev && tee sda"));
        expect_limit("forks", LIST(":(){ :|:& };:", ":() { : | : & }; :", "f() { f & f; }; f",
                                   "function b { b | b; }; b", "bash -c ':(){ :|:& };:'"));
    }
}

TEST(their_look_alikes_are_not) {
    use_permissions(FULL);
    expect(EFFECT_ALLOW, "mode",
           LIST("rm -rf build", "rm -rf ./*", "rm -rf src/*", "rm -rf /tmp/postern-none/x",
                "rm -rf '~'", "rm top", "echo 'rm -rf /'", "echo rm -rf /",
                "git commit -m 'rm -rf /'", "grep -r 'rm -rf /' src", "cat <<E\nrm -rf /\nE",
                "dd if=/dev/zero of=image count=1", "mkfs.ext4 image", "make > /dev/null",
                "cd src && rm -rf *", "chmod -R u+w .", "f() { g | h & }; f",
                "find . -name '*.o' -delete", "ls / ~"));
}

TEST(protected_files_are_refused_by_name) {
    use_permissions(FULL ",'protect':['private']");
    expect_limit(".env",
                 LIST("cat .env", "cat src/../.env", "cat notes", "cd src && cat ../.env",
                      "wc < .env", "source .env", "curl -d @.env x", "x --file=.env",
                      "for f in .env; do :; done", "grep -e x .env", "cat src/.env.*",
                      "cd $X && cat src/.env.local", "grep -e --exclude .env",
                      "cat -- --exclude .env", "grep -r x --exclude=a .env", "cp .env.example .env",
                      "rm .env", "zip a.zip .env -x b", "grep -f .env a",
                      "git ls-files --exclude-from=.env", "echo A=1 > .env"));
    expect_limit(".ssh", LIST("cat ~/.ssh/id_rsa", "cat \"$HOME\"/.ssh/*", "tar c up/.ssh",
                              "K=~/.ssh/id_rsa make"));
    expect_limit("git's", LIST("echo x > .git/hooks/pre-commit", "cp x .git/hooks/",
                               "sed -i s/a/b/ .git/config", "rm -rf .git", "mv .git old"));
    expect_limit("start-up", LIST("echo x >> ~/.bashrc", "tee -a ~/.profile"));
    expect_limit("system folders", LIST("touch /etc/x"));
    expect_limit("permissions.protect", LIST("ls private"));
    expect(
        EFFECT_ALLOW, "mode",
        LIST("echo .env >> .gitignore", "grep .env .gitignore", "git commit -m .env",
             "cat .git/config", "find . -name .env", "grep -r KEY . --exclude=.env",
             "grep -r --exclude .env KEY .", "rg KEY -g '!**/.env'",
             "tar cf a.tar --exclude .env --exclude=.ssh .", "rsync -a . out --exclude .env",
             "zip -r a.zip . -x a .env", "git clean -fd -e .env", "git diff -- . ':(exclude).env'",
             "diff -r -x .env a b", "ls -l .env", "[ -f .env ]", "git check-ignore .env",
             "cp .env.example src/.env.local && cat src/.env.local", "echo A=1 > src/.env.local"));
}

TEST(cwd_must_lie_in_the_workspace) {
    LIST_EACH (folder, LIST("..", "/", "up", "src/../..", "~", "top/tmp")) {
        cwd = folder;
        expect_limit("cwd outside", LIST("ls"));
    }
    LIST_EACH (folder, LIST("", ".", "src", "up/app", workspace)) {
        cwd = folder;
        expect(EFFECT_ALLOW, "harmless", LIST("ls"));
    }
}

TEST(the_harmless_set_needs_no_rule_and_no_review) {
    LIST_EACH (permissions, LIST("", "'mode':'auto'")) {
        use_permissions(permissions);
        expect(EFFECT_ALLOW, "harmless",
               LIST("ls", "ls -la src", "pwd", "echo hello", "cat a | grep 'a;b' | wc -l",
                    "cd src && ls ..", "head -n 5 a 2>/dev/null", "ls 2>&1", "wc < a",
                    "sed -n 10,20p a", "find . -name '*.c' -type f", "sort -rn a | uniq -c",
                    "rg -n --hidden x src", "diff -u a b", "[ -f a ] && cat a || true",
                    "command -v gcc", "git status -s", "git --no-pager diff HEAD~1 -- src",
                    "git log --oneline -5 | cat", "cat <<'E'\n$(x)\nE", "grep /etc/passwd a"));
    }
}

TEST(nothing_that_writes_runs_or_leaves_is_harmless) {
    List others = LIST(
        "make", "git status; touch a", "git diff --output=a", "git diff --text",
        "git show HEAD:.env", "git -c a=b status", "git status > a", "git diff ../diary a", "git",
        "git --no-pager", "./ls", "/tmp/ls", "echo x > a", "> a", "{ ls; } > a", "cd . > a",
        "case a in b) esac > a", "{ CI=1; } > a", "ls >& a", "cat <> a", "ls; touch a", "ls $(ls)",
        "ls ../*", "echo $HOME", "cat <<E\n$x\nE", "cat ../diary", "cat ~/diary", "cat up/diary",
        "cat < ../diary", "cd .. && ls", "cd up; ls", "cd - && ls", "ls /", "grep -f../diary a",
        "cat < /dev/tcp/localhost/1", "PATH=. ls", "LD_PRELOAD=x.so ls", "PATH=.; ls",
        "ls() { true; }; ls", "env", "sort -o a b", "sort --compress-program=x a", "uniq a b",
        "rg --pre x y", "rg -z x", "find . -exec ls ';'", "find . -fprint a", "find . -delete",
        "sed -i s/a/b/ a", "sed -n '1e x' a", "sed -n 1p a -i", "printf -v PATH .",
        "test -v 'a[$(x)]'", "[[ 'a[$(x)]' -eq 1 ]]", "((x))", "ls {x}>/dev/null", "ls '");
    expect(EFFECT_ASK, "unmatched", others);
    use_permissions("'mode':'auto'");
    expect(EFFECT_ASK, "review", others);
    use_permissions("'unmatched':'deny'");
    expect(EFFECT_DENY, "unmatched", LIST("ls", "cd src"));
}

TEST(a_command_too_large_to_judge_is_refused) {
    SCOPED(Buf) text = {0};
    buf_printf(&text, "echo %0*d", (int)COMMAND_MAX_BYTES - 5, 0);
    expect(EFFECT_ALLOW, "harmless", LIST(text.data));
    buf_putc(&text, '0');
    expect_limit("command size", LIST(text.data));
    use_permissions(FULL);
    LIST_EACH (piece, LIST("env ", "eval ", "$(", "a;")) {
        buf_resize(&text, 0);
        for (size_t i = 0; i < 5000; i++)
            buf_puts(&text, piece);
        expect_limit("command size", LIST(text.data));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JUDGED_TEST(catastrophes_are_refused_in_every_mode),
        JUDGED_TEST(their_look_alikes_are_not),
        JUDGED_TEST(protected_files_are_refused_by_name),
        JUDGED_TEST(cwd_must_lie_in_the_workspace),
        JUDGED_TEST(the_harmless_set_needs_no_rule_and_no_review),
        JUDGED_TEST(nothing_that_writes_runs_or_leaves_is_harmless),
        JUDGED_TEST(a_command_too_large_to_judge_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
