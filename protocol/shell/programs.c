/* The harmless set, and what else Postern knows about programs by their names. */
#include "protocol/shell/analysis.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* No option or operand makes these write a file or run anything. */
static const List always_harmless = LIST(
    "basename", "cat", "cmp", "comm", "cut", "dirname", "du", "echo", "egrep", "false", "fgrep",
    "grep", "head", "id", "ls", "md5sum", "nl", "nproc", "pwd", "readlink", "realpath", "sha1sum",
    "sha256sum", "stat", "tail", "tr", "true", "uname", "wc", "which", "whoami");

/* These are harmless with the options listed, and no others. */
static const struct {
    const char *program, *letters;
    List names;
    size_t max_operands;
} harmless_with[] = {
    {"diff", "abBiNqrsuUwy" DIGITS, LIST("--brief", "--recursive", "--unified"), SIZE_MAX},
    {"rg", "ABCcEeFgHhIiLlMmNnoqSsTtuvwx" DIGITS,
     LIST("--color", "--count", "--files", "--files-with-matches", "--fixed-strings", "--glob",
          "--hidden", "--ignore-case", "--line-number", "--max-count", "--no-heading", "--type"),
     SIZE_MAX},
    {"sort", "bdfghkMnrstuVz,:" DIGITS, LIST("--numeric-sort", "--reverse", "--unique"), SIZE_MAX},
    {"uniq", "cdiu", LIST("--count"), 1}, /* a second operand is its output */
};

static bool options_are_within(Args args, const char *letters, List names, size_t max_operands) {
    size_t operands = 0;
    for (size_t i = 1; i < args.count; i++) {
        const char *word = args.data[i].text;
        AUTO_FREE char *name = str_dup((Str){word, strcspn(word, "=")});
        /* With POSIXLY_CORRECT, all that follows an operand is one. */
        if (!is_option(&args.data[i]) || operands)
            operands++;
        if (is_option(&args.data[i]) &&
            (word[1] == '-' ? !list_has(names, name) : word[1 + strspn(word + 1, letters)] != '\0'))
            return false;
    }
    return operands <= max_operands;
}

static bool find_is_harmless(Args args) {
    List with_value = LIST("-name", "-iname", "-path", "-ipath", "-regex", "-type", "-maxdepth",
                           "-mindepth", "-size", "-mtime", "-mmin", "-newer", "-perm");
    List plain = LIST("-print", "-print0", "-prune", "-empty", "-not", "-o", "-or", "-a", "-and",
                      "-executable", "-ls");
    for (size_t i = 1; i < args.count; i++) {
        if (list_has(with_value, args.data[i].text))
            i++;
        else if (is_option(&args.data[i]) && !list_has(plain, args.data[i].text))
            return false;
    }
    return true;
}

bool program_only_reads(const char *program) {
    return list_has(always_harmless, program);
}

bool program_only_feeds(Args args, Args fed) {
    const size_t before = (size_t)(fed.data - args.data);
    if (streq(args.data[0].text, "find"))
        return streq(args.data[before - 1].text, "-exec") &&
               find_is_harmless((Args){args.data, before - 1}) &&
               find_is_harmless(args_from(args, before + fed.count));
    /* With -I, the input could also stand for the program's name. */
    for (size_t i = 1; i < before; i++)
        if (!list_has(LIST("-0", "-r", "-n", "-n1", "1", "-I{}"), args.data[i].text))
            return false;
    return streq(args.data[0].text, "xargs");
}

/* Only `sed -n 10,20p FILE...`. */
static bool sed_is_harmless(Args args) {
    if (args.count < 3 || !streq(args.data[1].text, "-n"))
        return false;
    const char *script = args.data[2].text;
    return streq(script + strspn(script, DIGITS ",$"), "p") &&
           options_are_within(args_from(args, 2), "", NULL, SIZE_MAX);
}

/* bash's `test -v` evaluates a subscript, which can run commands. */
static bool test_is_harmless(Args args) {
    for (size_t i = 1; i < args.count; i++)
        if (list_has(LIST("-v", "-R"), args.data[i].text))
            return false;
    return true;
}

bool program_inspects(Args args) {
    List names =
        LIST("--", "--all", "--author", "--branch", "--cached", "--check", "--color", "--date",
             "--decorate", "--exit-code", "--first-parent", "--follow", "--format", "--graph",
             "--grep", "--max-count", "--name-only", "--name-status", "--no-color", "--no-merges",
             "--numstat", "--oneline", "--patch", "--porcelain", "--pretty", "--quiet", "--reverse",
             "--short", "--shortstat", "--since", "--staged", "--stat", "--unified", "--until",
             "--untracked-files");
    if (!streq(args.data[0].text, "git"))
        return false;
    Args rest = args_from(args, args.count > 1 && streq(args.data[1].text, "--no-pager") ? 2 : 1);
    /* HEAD:.env names a file in a way that no hard limit has seen. */
    for (size_t i = 1; i < rest.count; i++)
        if (!is_option(&rest.data[i]) && strchr(rest.data[i].text, ':'))
            return false;
    return rest.count && list_has(LIST("status", "diff", "log", "show"), rest.data[0].text) &&
           options_are_within(rest, "bMnopsUuwz" DIGITS, names, SIZE_MAX);
}

bool program_is_harmless(Args args) {
    const char *program = args.data[0].text;
    /* A path glued to a short option, as in -f../x, is one that nothing has checked. */
    for (size_t i = 1; i < args.count; i++) {
        const char *word = args.data[i].text;
        if (word[0] == '-' && word[1] != '-' && strlen(word) > 3 && strpbrk(word, "./"))
            return false;
    }
    for (size_t i = 0; i < COUNT(harmless_with); i++)
        if (streq(program, harmless_with[i].program))
            return options_are_within(args, harmless_with[i].letters, harmless_with[i].names,
                                      harmless_with[i].max_operands);
    if (streq(program, "find"))
        return find_is_harmless(args);
    if (streq(program, "sed"))
        return sed_is_harmless(args);
    if (streq(program, "test") || streq(program, "["))
        return test_is_harmless(args);
    if (streq(program, "command"))
        return args.count == 3 && streq(args.data[1].text, "-v");
    return list_has(always_harmless, program);
}

/* These run whatever code their arguments hold or name. */
static bool is_interpreter(const char *program) {
    AUTO_FREE char *family = str_dup((Str){program, strcspn(program, DIGITS)});
    return list_has(LIST("ash", "awk", "bash", "bun", "bunx", "csh", "dash", "deno", "expect",
                         "fish", "gawk", "java", "ksh", "lua", "mawk", "node", "nodejs", "npx",
                         "perl", "php", "pwsh", "pypy", "python", "Rscript", "ruby", "sed", "sh",
                         "source", "tclsh", "tcsh", "ts-node", "tsx", "uvx", "zsh", "."),
                    family);
}

static bool is_python(const char *program) {
    return starts_with(program, "python") && !program[6 + strspn(program + 6, DIGITS ".")];
}

bool assignment_is_inert(const char *assignment, const char *program) {
    /* These choose no code to run, and are too common to ask about. */
    List names = LIST("CARGO_TERM_COLOR", "CGO_ENABLED", "CI", "COLUMNS", "DEBUG", "FORCE_COLOR",
                      "GIT_TERMINAL_PROMPT", "GOARCH", "GOOS", "LANG", "LC_ALL", "NO_COLOR",
                      "NODE_ENV", "PORT", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED",
                      "RUST_BACKTRACE", "RUST_LOG", "TERM", "TZ");
    AUTO_FREE char *name = str_dup((Str){assignment, strcspn(assignment, "=")});
    const char *value = assignment + strlen(name) + 1;
    /* These programs run the project's code anyway. */
    if (streq(name, "PYTHONPATH") && (is_python(program) || streq(program, "pytest")))
        return value[0] != '/' && !strstr(value, "..") &&
               !value[strspn(value, LOWER UPPER DIGITS "-._/")];
    return (list_has(names, name) && !strpbrk(value, "/$`")) ||
           list_has(
               LIST("GIT_EDITOR=true", "GIT_PAGER=cat", "GIT_SEQUENCE_EDITOR=true", "PAGER=cat"),
               assignment);
}

static bool has_subcommands(const char *program) {
    return list_has(LIST("apt", "apt-get", "aws", "bundle", "cargo", "composer", "conda", "docker",
                         "dotnet", "gcloud", "gem", "gh", "git", "go", "gradle", "helm", "hg",
                         "kubectl", "mvn", "npm", "pip", "pip3", "pnpm", "podman", "poetry",
                         "rustup", "svn", "systemctl", "terraform", "uv", "yarn"),
                    program);
}

const char *program_hint(const char *program) {
    if (is_interpreter(program))
        return "it runs a script or inline code";
    if (list_has(LIST("cargo", "cmake", "gradle", "make", "mvn", "ninja", "npm", "pip", "pip3",
                      "pnpm", "pytest", "yarn"),
                 program))
        return "it runs code that the project's own files choose";
    if (list_has(LIST("curl", "nc", "rsync", "scp", "ssh", "wget"), program))
        return "it uses the network";
    if (list_has(LIST("doas", "su", "sudo"), program))
        return "it asks for another user's privileges";
    return NULL;
}

static bool is_plain_name(const Word *word) {
    size_t length = strspn(word->text, LOWER "-:");
    return word_is_fixed(word) && length > 0 && length <= 20 && !word->text[length] &&
           !is_option(word);
}

/* As `test:e2e`. */
static bool is_script_name(const Word *word) {
    size_t length = strspn(word->text, LOWER DIGITS "-:_");
    return word_is_fixed(word) && length <= 32 && !word->text[length] && strspn(word->text, LOWER);
}

size_t program_name_words(Args args) {
    const char *program = args_program(args);
    bool targets = list_has(LIST("make", "ninja", "just"), program);
    if (args.count < 2 || !(targets || has_subcommands(program)) || !is_plain_name(&args.data[1]))
        return 1;
    /* `npm run` alone would be every script. */
    return args.count > 2 && streq(args.data[1].text, "run") && is_script_name(&args.data[2]) ? 3
                                                                                              : 2;
}

/* A short path down from the working folder, which no shell or program reads as anything else. */
static bool is_plain_path(const Word *word) {
    const char *text = word->text;
    return word_is_fixed(word) && text[0] && !strchr("/-", text[0]) && strlen(text) <= 64 &&
           !strstr(text, "..") && !text[strspn(text, LOWER UPPER DIGITS "-._/")];
}

/* These give all that follows a script's name to the script. */
static bool runs_named_script(Args args) {
    const char *suffix = args.count > 1 ? strrchr(args.data[1].text, '.') : NULL;
    return suffix && is_plain_path(&args.data[1]) &&
           list_has(LIST(".cjs", ".js", ".mjs", ".pl", ".py", ".rb", ".sh", ".ts"), suffix) &&
           (list_has(LIST("bash", "node", "perl", "ruby", "sh", "tsx"), args.data[0].text) ||
            (is_plain_path(args.data) && is_python(args_program(args))));
}

/* What these two words do is clear, though the first alone could do anything. */
static bool is_named_by_two_words(Args args) {
    if (args.count < 2 || !is_plain_path(args.data))
        return false;
    const char *program = args.data[0].text, *second = args.data[1].text;
    if (streq(program, "source") || streq(program, "."))
        return is_plain_path(&args.data[1]) && path_ends_with(second, "/bin/activate");
    if (args.count == 2 && streq(second, "--version"))
        return is_interpreter(args_program(args)) || has_subcommands(program);
    if (!streq(program, "node") || !streq(second, "--test"))
        return false;
    for (size_t i = 2; i < args.count; i++)
        if (is_option(&args.data[i]) && !starts_with(args.data[i].text, "--test-name-pattern"))
            return false;
    return true;
}

bool program_runs_module(Args args) {
    /* These run whatever their arguments say. */
    List open = LIST("asyncio", "cProfile", "code", "coverage", "IPython", "pdb", "profile",
                     "runpy", "timeit", "trace");
    return args.count > 2 && is_plain_path(args.data) && is_python(args_program(args)) &&
           streq(args.data[1].text, "-m") && is_plain_path(&args.data[2]) &&
           !list_has(open, args.data[2].text);
}

bool runner_is_plain(Args args, Args inner) {
    for (const Word *word = args.data + 1; word < inner.data; word++)
        if (is_option(word) && !list_has(LIST("--", "-y", "--yes", "--no-install"), word->text))
            return false;
    /* `npm exec` takes options of its own from anywhere before a "--". */
    return is_plain_path(args.data) &&
           (!streq(args_program(args), "npm") || streq(inner.data[-1].text, "--"));
}

static bool changes_the_shell(const char *program) {
    return list_has(LIST("alias", "declare", "enable", "export", "getopts", "hash", "let", "local",
                         "mapfile", "printf", "read", "readarray", "readonly", "set", "shopt",
                         "test", "typeset", "unset", "wait"),
                    program);
}

size_t program_grant_words(Args args) {
    const char *program = args_program(args);
    size_t named = program_name_words(args);
    if (runs_named_script(args) || is_named_by_two_words(args))
        return 2;
    if (!is_plain_path(args.data) || strlen(program) > 24 || is_interpreter(program) ||
        changes_the_shell(program) || streq(program, "find"))
        return 0;
    if (!has_subcommands(program))
        return named;
    if (named == 3)
        return list_has(LIST("docker", "podman", "poetry", "uv"), program) ? 0 : 3;
    return named == 2 && !list_has(LIST("config", "dlx", "exec", "run", "x"), args.data[1].text)
               ? 2
               : 0;
}

bool program_reads_files(const char *program) {
    return list_has(LIST(".", "ag", "awk", "base32", "base64", "bat", "cat", "cmp", "column",
                         "comm", "cp", "cut", "dd", "diff", "egrep", "expand", "fgrep", "file",
                         "find", "fmt", "fold", "gawk", "grep", "gzip", "head", "hexdump", "jq",
                         "less", "ln", "ls", "md5sum", "more", "mv", "nl", "od", "paste", "rev",
                         "rg", "rsync", "scp", "sed", "sha1sum", "sha256sum", "sort", "source",
                         "stat", "strings", "tac", "tail", "tar", "tree", "uniq", "wc", "xxd", "yq",
                         "zcat", "zip"),
                    program);
}
