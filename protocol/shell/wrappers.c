/* Programs that run other commands, and where in their arguments those are. */
#include "protocol/shell/analysis.h"

#include <strings.h>

enum {
    PLAIN = 1 << 0,        /* transparent, if it has no options */
    ALWAYS_PLAIN = 1 << 1, /* and with them */
    SAME_SHELL = 1 << 2,
    ASSIGNS = 1 << 3, /* NAME=VALUE may come before the command */
    ADDS_WORDS = 1 << 4,
    JOINS = 1 << 5, /* its operands, joined, are shell text */
    VOUCHES = 1 << 6,
};

typedef struct Wrapper {
    const char *program; /* perhaps with a subcommand */
    uint64_t traits;
    const char *valued; /* short options that take a value */
    List valued_names;  /* and long ones */
    size_t operands;    /* before the command */
    char script_letter; /* the option whose value is shell text */
    char folder_letter; /* the one that changes folder */
} Wrapper;

static const Wrapper wrappers[] = {
    {"builtin", PLAIN | SAME_SHELL, ""},
    {"bundle exec", VOUCHES, ""},
    {"bunx", VOUCHES, "p", LIST("--package")},
    {"busybox", 0, ""},
    {"chroot", 0, "", LIST("--userspec", "--groups"), 1},
    {"chrt", 0, "TPD", NULL, 1},
    {"command", PLAIN | SAME_SHELL, ""},
    {"doas", 0, "uC"},
    {"env", PLAIN | ASSIGNS, "uCSa", LIST("--unset", "--chdir", "--split-string", "--argv0"), 0,
     'S', 'C'},
    {"eval", PLAIN | SAME_SHELL | JOINS, ""},
    {"exec", PLAIN, "a"},
    {"fakeroot", 0, "lis"},
    {"flock", 0, "wEc", LIST("--timeout", "--conflict-exit-code", "--command"), 1, 'c'},
    {"git bisect run", 0, ""},
    {"git rebase", 0, "xsX", LIST("--exec"), SIZE_MAX, 'x'},
    {"git submodule foreach", JOINS, ""},
    {"ionice", 0, "cn", LIST("--class", "--classdata")},
    {"nice", ALWAYS_PLAIN, "n", LIST("--adjustment")},
    {"nohup", PLAIN, ""},
    {"npm exec", VOUCHES, "cpw", LIST("--call", "--package", "--workspace"), 0, 'c'},
    {"npx", VOUCHES, "cpw", LIST("--call", "--package", "--workspace"), 0, 'c'},
    {"parallel", JOINS, "jnNP", LIST("--jobs")},
    {"pkexec", 0, "", LIST("--user")},
    {"pnpm exec", VOUCHES, ""},
    {"poetry run", VOUCHES, ""},
    {"prlimit", 0, "po"},
    {"runuser", 0, "ugGcs", LIST("--user", "--group", "--command", "--shell"), 0, 'c'},
    {"script", 0, "cEIOBTm", LIST("--command"), SIZE_MAX, 'c'},
    {"setsid", 0, ""},
    {"stdbuf", ALWAYS_PLAIN, "ioe", LIST("--input", "--output", "--error")},
    {"strace", 0, "abeEIoOpPsSuUX"},
    {"su", 0, "cgGs", LIST("--command", "--group", "--shell"), SIZE_MAX, 'c'},
    {"sudo", ASSIGNS, "CDghpRrTtUu",
     LIST("--user", "--group", "--chdir", "--chroot", "--host", "--prompt", "--role", "--type",
          "--close-from", "--command-timeout", "--other-user"),
     0, 0, 'D'},
    {"taskset", 0, "", NULL, 1},
    {"time", PLAIN | ASSIGNS | SAME_SHELL, "fo", LIST("--format", "--output")},
    {"timeout", ALWAYS_PLAIN, "ks", LIST("--kill-after", "--signal"), 1},
    {"unshare", 0, "SGRw", LIST("--setuid", "--setgid", "--root", "--wd"), 0, 0, 'w'},
    {"uv run", VOUCHES, "p", LIST("--python", "--with", "--extra", "--group", "--project")},
    {"uvx", VOUCHES, "p", LIST("--python", "--with", "--from")},
    {"valgrind", 0, ""},
    {"watch", JOINS, "nq", LIST("--interval")},
    {"xargs", ADDS_WORDS, "adEILnPs",
     LIST("--arg-file", "--delimiter", "--max-args", "--max-procs", "--max-chars",
          "--process-slot-var")},
    {"yarn exec", VOUCHES, ""},
};

void wrapping_clear(Wrapping *wrapping) {
    vec_clear(&wrapping->commands);
    vec_clear(&wrapping->scripts);
    free(wrapping->cut.text);
}

/* The end of `word`, from `start`, as shell text. */
static void add_cut_script(Wrapping *wrapping, const Word *word, const char *start) {
    if (wrapping->cut.text) {
        wrapping->unknown = "it gives one program several texts to run";
        return;
    }
    wrapping->cut = (Word){xstrdup(start), .expands = !word_is_fixed(word)};
    vec_push(&wrapping->scripts, (Args){&wrapping->cut, 1});
}

/* The short option that a long one stands for, where that matters, else '-'. NUL if it takes no
 * value. Any start of a long option will do. */
static char long_option_letter(const Wrapper *wrapper, const char *word) {
    LIST_EACH (name, wrapper->valued_names) {
        if (strncmp(word, name, strcspn(word, "=")) != 0)
            continue;
        if (list_has(LIST("--call", "--command", "--exec", "--split-string"), name))
            return wrapper->script_letter;
        return streq(name, "--chdir") || streq(name, "--wd") ? wrapper->folder_letter : '-';
    }
    return '\0';
}

/* Returns how many words the option at the start of `rest` takes up. */
static size_t read_option(Wrapping *wrapping, const Wrapper *wrapper, Args rest) {
    const char *word = rest.data[0].text, *value;
    char letter;
    if (word[1] == '-') {
        letter = long_option_letter(wrapper, word);
        value = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
    } else {
        value = word + 1 + strcspn(word + 1, wrapper->valued);
        letter = *value;
        value = letter && value[1] ? value + 1 : NULL;
    }
    if (!letter)
        return 1;
    wrapping->moves |= letter == wrapper->folder_letter;
    if (letter == wrapper->script_letter && (value || rest.count > 1))
        add_cut_script(wrapping, &rest.data[!value], value ? value : rest.data[1].text);
    if (letter == 'S' && streq(wrapper->program, "env"))
        wrapping->unknown = "env -S splits its text by rules of its own";
    return value ? 1 : 2;
}

/* How many words spell the wrapper's name, or 0 if they do not. */
static size_t name_words(const Wrapper *wrapper, Args args) {
    size_t at = 0;
    for (const char *name = wrapper->program; *name; name += *name == ' ', at++) {
        Str wanted = {name, strcspn(name, " ")};
        if (at == args.count ||
            !str_equal(wanted, str(at ? args.data[at].text : args_program(args))))
            return 0;
        name += wanted.len;
    }
    return at;
}

static void read_wrapper(Wrapping *wrapping, const Wrapper *wrapper, Args args) {
    size_t at = name_words(wrapper, args), operands = wrapper->operands;
    bool options = true, has_options = false;
    while (at < args.count) {
        const Word *word = &args.data[at];
        if (options && streq(word->text, "--")) {
            options = false;
            at++;
        } else if (options && word->text[0] == '-') {
            has_options = true;
            at += read_option(wrapping, wrapper, args_from(args, at));
        } else if (operands) {
            operands--;
            at++;
        } else {
            break;
        }
    }
    size_t first = at;
    while ((wrapper->traits & ASSIGNS) && at < args.count && strchr(args.data[at].text, '='))
        at++;
    if (at > first)
        wrapping->assignments = (Args){args.data + first, at - first};
    for (size_t i = 1; i < MIN(at, args.count); i++)
        if (args.data[i].splits && wrapper->operands != SIZE_MAX)
            wrapping->unknown = "a word before the wrapped command may become several";
    if (at < args.count && (wrapper->traits & JOINS))
        vec_push(&wrapping->scripts, args_from(args, at));
    else if (at < args.count)
        vec_push(&wrapping->commands, args_from(args, at));
    wrapping->transparent =
        (wrapper->traits & ALWAYS_PLAIN) || ((wrapper->traits & PLAIN) && !has_options);
    wrapping->same_shell = wrapper->traits & SAME_SHELL;
    wrapping->vouches = wrapper->traits & VOUCHES;
    wrapping->adds_words = wrapper->traits & ADDS_WORDS;
    wrapping->shell = wrapping->same_shell ? NULL : "sh";
}

bool may_name_stdin(const char *path) {
    return starts_with(path, "/dev/") || starts_with(path, "/proc/");
}

static void read_shell(Wrapping *wrapping, Args args) {
    bool inline_text = false, from_stdin = false;
    size_t at = 1;
    wrapping->shell = args_program(args);
    wrapping->transparent = list_has(LIST("sh", "bash", "dash"), wrapping->shell);
    for (; at < args.count && strchr("-+", args.data[at].text[0]) && args.data[at].text[0]; at++) {
        const char *word = args.data[at].text;
        bool is_short = word[1] != '-';
        if (list_has(LIST("--version", "--help"), word))
            return;
        inline_text |= is_short && strchr(word, 'c');
        from_stdin |= is_short && strchr(word, 's');
        /* Others, such as -l and -i, run start-up files first. */
        wrapping->transparent &= word[0] == '-' && !word[1 + strspn(word + 1, "ceuxo")];
        if ((is_short && strpbrk(word, "oO")) || list_has(LIST("--rcfile", "--init-file"), word))
            at++;
    }
    const Word *operand = at < args.count ? &args.data[at] : NULL;
    if (inline_text && operand)
        vec_push(&wrapping->scripts, (Args){operand, 1});
    else if (inline_text ||
             (operand && operand->expands && (operand->splits || !operand->fixed_start)))
        wrapping->unknown = "it runs shell text that is put together when it runs";
    else
        wrapping->reads_stdin = from_stdin || !operand || may_name_stdin(operand->text);
    wrapping->transparent &= inline_text;
}

static void read_find(Wrapping *wrapping, Args args) {
    for (size_t at = 1; at < args.count; at++) {
        const char *action = args.data[at].text;
        if (!list_has(LIST("-exec", "-execdir", "-ok", "-okdir"), action))
            continue;
        size_t first = ++at;
        while (at < args.count && !streq(args.data[at].text, ";") &&
               !(streq(args.data[at].text, "+") && streq(args.data[at - 1].text, "{}")))
            at++;
        if (at > first)
            vec_push(&wrapping->commands, (Args){args.data + first, at - first});
        wrapping->moves |= strstr(action, "dir") != NULL;
    }
    wrapping->adds_words = true;
}

/* Text that this shell keeps, and runs at some other time. */
static void read_deferred(Wrapping *wrapping, Args args, bool alias) {
    wrapping->moves = true;
    for (size_t at = 1; at < args.count; at++) {
        const char *sign = strchr(args.data[at].text, '=');
        if (alias && sign) {
            add_cut_script(wrapping, &args.data[at], sign + 1);
            wrapping->unknown = "it defines an alias, which can stand in for a program";
        } else if (!alias && args.data[at].text[0] != '-') {
            vec_push(&wrapping->scripts, (Args){args.data + at, 1});
            return;
        }
    }
}

static void read_git(Wrapping *wrapping, Args args) {
    for (size_t at = 2; at < args.count; at++)
        if (streq(args.data[at - 1].text, "-c") &&
            strncasecmp(args.data[at].text, "alias.", 6) == 0)
            wrapping->unknown = "it defines an alias, which can stand in for a program";
}

bool wrapping_find(Wrapping *wrapping, Args args) {
    const char *program = args_program(args);
    if (streq(program, "command") && args.count > 1 &&
        list_has(LIST("-v", "-V"), args.data[1].text))
        return false;
    for (size_t i = 0; i < COUNT(wrappers); i++)
        if (name_words(&wrappers[i], args))
            read_wrapper(wrapping, &wrappers[i], args);
    if (list_has(LIST("sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish"), program))
        read_shell(wrapping, args);
    else if (streq(program, "find"))
        read_find(wrapping, args);
    else if (streq(program, "trap") || streq(program, "alias"))
        read_deferred(wrapping, args, streq(program, "alias"));
    else if (streq(program, "git"))
        read_git(wrapping, args);
    else if (streq(program, "parallel"))
        wrapping->unknown = "parallel puts its commands together when it runs";
    else if ((streq(program, "source") || streq(program, ".")) && args.count > 1)
        wrapping->reads_stdin = may_name_stdin(args.data[1].text);
    /* ./env is whatever the project put there. */
    wrapping->transparent &= streq(program, args.data[0].text);
    return wrapping->commands.count || wrapping->scripts.count || wrapping->reads_stdin ||
           wrapping->unknown;
}
