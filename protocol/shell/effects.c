/* What well-known programs do to their arguments. Any other's are taken as files that it reads. */
#include "protocol/shell/analysis.h"

#include "protocol/config/pattern.h"

/* `letters` are short options, and `name` a long one or any start of it. */
static bool has_option(Args args, const char *letters, const char *name) {
    for (size_t i = 1; i < args.count && !streq(args.data[i].text, "--"); i++) {
        const char *word = args.data[i].text;
        if (is_option(&args.data[i]) &&
            (word[1] == '-' ? strncmp(word, name, strcspn(word, "=")) == 0
                            : strpbrk(word, letters) != NULL))
            return true;
    }
    return false;
}

static bool has_word(Args args, List words) {
    for (size_t i = 1; i < args.count; i++)
        if (list_has(words, args.data[i].text))
            return true;
    return false;
}

static const List exclusions = LIST("--exclude", "--exclude-dir", "--ignore", "--ignore-dir",
                                    "--ignore-glob", "--ignore-pattern", "--hide");

/* Whether word `at` is the value of an option that leaves files out. */
static bool is_excluded(Args args, size_t at) {
    const char *program = args_program(args), *option = args.data[at - 1].text;
    if (list_has(exclusions, option))
        return at < 2 || !list_has(LIST("-e", "--regexp"), args.data[at - 2].text);
    return (streq(option, "-x") && list_has(LIST("diff", "zip"), program)) ||
           (streq(option, "-I") && list_has(LIST("ls", "tree"), program)) ||
           (streq(option, "-E") && streq(program, "fd")) ||
           (streq(option, "-e") && streq(program, "git") && has_word(args, LIST("clean")));
}

/* Marks the words that name a file only to leave it out, or to ask whether an env file is there. */
static void mark_names(Effects *effects, Args args) {
    const char *program = args_program(args);
    const bool is_git = streq(program, "git") && args.count > 1;
    const bool opens_none =
        list_has(LIST("ls", "stat", "test", "[", "[[", "basename", "dirname"), program) ||
        (is_git && list_has(LIST("check-ignore", "ls-files", "status"), args.data[1].text));
    bool options = true, zip_list = false;
    for (size_t i = 1; i < args.count; i++) {
        const char *word = args.data[i].text;
        AUTO_FREE char *option = str_dup((Str){word, strcspn(word, "=")});
        const bool excluded =
            options && !is_option(&args.data[i]) && (zip_list || is_excluded(args, i));
        const bool negated = is_git ? starts_with(word, ":!") || starts_with(word, ":^") ||
                                          starts_with(word, ":(exclude")
                                    : word[0] == '!' && streq(program, "rg");
        zip_list = excluded && streq(program, "zip");
        options &= !streq(word, "--");
        if (effects->uses[i] != USE_READ)
            continue;
        if (options && list_has(exclusions, option) && !path_climbs(word))
            effects->uses[i] = USE_TEXT;
        else if (excluded || negated || (opens_none && starts_with(path_name(word), ".env")))
            effects->uses[i] = USE_NAME;
    }
}

/* Gives `use` to each operand from word `first` on. Returns where the last one is, or 0. */
static size_t mark_operands(Effects *effects, Args args, size_t first, Use use) {
    const bool takes_exclusions = list_has(LIST("git", "rsync"), args_program(args));
    size_t last = 0;
    bool options = true;
    for (size_t i = first; i < args.count; i++) {
        if (options && is_option(&args.data[i]))
            options = !streq(args.data[i].text, "--");
        else if (!options || !takes_exclusions || !is_excluded(args, i))
            effects->uses[last = i] = use;
    }
    return last;
}

static size_t first_operand(Args args) {
    size_t at = 1;
    while (at < args.count && is_option(&args.data[at]))
        at++;
    return at;
}

static void copy_effects(Effects *effects, Args args, Use source) {
    size_t last = mark_operands(effects, args, 1, source);
    for (size_t i = 2; i < args.count; i++)
        if (streq(args.data[i - 1].text, "-t") ||
            streq(args.data[i - 1].text, "--target-directory"))
            last = i;
        else if (starts_with(args.data[i - 1].text, "--target-directory="))
            last = i - 1;
    if (last)
        effects->uses[last] = USE_WRITE;
}

static void git_effects(Effects *effects, Args args) {
    size_t at = 1;
    while (at < args.count && is_option(&args.data[at]))
        at += 1 +
              list_has(LIST("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"),
                       args.data[at].text);
    if (at >= args.count)
        return;
    Args rest = args_from(args, at);
    for (size_t i = at + 1; i < args.count; i++)
        if (list_has(LIST("-m", "-am", "--message", "--grep"), args.data[i - 1].text))
            effects->uses[i] = USE_TEXT;
    if (streq(rest.data[0].text, "clean"))
        effects->deletion = "clean";
    else if (streq(rest.data[0].text, "rm"))
        effects->deletion = "rm";
    if (effects->deletion)
        effects->deletes_here = !mark_operands(effects, args, at + 1, USE_PRUNE);
}

static void find_effects(Effects *effects, Args args) {
    List filters =
        LIST("-name", "-iname", "-path", "-ipath", "-wholename", "-regex", "-iregex", "-empty");
    if (has_word(args, LIST("-delete")))
        effects->deletion = "-delete";
    bool removes = effects->deletion || has_word(args, LIST("rm"));
    size_t at = 1;
    while (at < args.count && list_has(LIST("-H", "-L", "-P"), args.data[at].text))
        at++;
    size_t first = at;
    bool filtered = has_word(args, filters);
    for (; at < args.count && !strchr("-(!", args.data[at].text[0]); at++) {
        bool whole = !filtered && (args.data[at].home || args.data[at].text[0] == '/');
        effects->uses[at] = !removes ? USE_READ : whole ? USE_DELETE : USE_PRUNE;
    }
    effects->deletes_here = removes && at == first;
    for (; at < args.count; at++)
        if (list_has(filters, args.data[at - 1].text))
            effects->uses[at] = USE_TEXT;
}

static void rsync_effects(Effects *effects, Args args) {
    size_t last = mark_operands(effects, args, 1, USE_READ);
    for (size_t i = 1; i < args.count; i++)
        if (starts_with(args.data[i].text, "--del"))
            effects->deletion = "--delete";
        else if (starts_with(args.data[i].text, "--remove-s"))
            effects->deletion = "--remove-source-files";
    if (last)
        effects->uses[last] = effects->deletion ? USE_DELETE : USE_WRITE;
}

static bool names_device(Args args) {
    for (size_t i = 1; i < args.count; i++)
        if (starts_with(args.data[i].text, "/dev/") || !word_is_fixed(&args.data[i]))
            return true;
    return false;
}

/* The first operand is a pattern or a script, unless an option gave that. */
static void mark_pattern(Effects *effects, Args args) {
    size_t at = first_operand(args);
    if (at < args.count && !has_option(args, "f", "--files") &&
        !has_option(args, "e", "--regexp") && !has_option(args, "e", "--expression"))
        effects->uses[at] = USE_TEXT;
}

Effects effects_of(Args args) {
    static const char *const removers[] = {"rm",     "rmdir", "unlink",    "shred",
                                           "rimraf", "trash", "trash-put", NULL};
    const char *program = args_program(args);
    Effects effects = {xrealloc(NULL, args.count, sizeof(Use))};
    bool prints = list_has(LIST("echo", "printf", "eval"), program);
    for (size_t i = 0; i < args.count; i++)
        effects.uses[i] = (i == 0 ? !strchr(args.data[0].text, '/') : prints) ? USE_TEXT : USE_READ;
    LIST_EACH (remover, removers)
        if (streq(program, remover))
            effects.deletion = remover;

    if (effects.deletion) {
        mark_operands(&effects, args, 1, USE_DELETE);
        if (has_word(args, LIST("--no-preserve-root")))
            effects.catastrophe = "wiping the system or the home folder";
    } else if (list_has(LIST("tee", "touch", "truncate", "mkdir", "mkfifo"), program)) {
        mark_operands(&effects, args, 1, USE_WRITE);
    } else if (list_has(LIST("chmod", "chown", "chgrp"), program)) {
        mark_operands(&effects, args, 1,
                      has_option(args, "R", "--recursive") ? USE_RETAG : USE_WRITE);
    } else if (list_has(LIST("cp", "ln", "install", "mv"), program)) {
        copy_effects(&effects, args, streq(program, "mv") ? USE_MOVE : USE_READ);
    } else if (list_has(LIST("sed", "grep", "egrep", "fgrep", "rg"), program)) {
        if (streq(program, "sed") && has_option(args, "i", "--in-place"))
            mark_operands(&effects, args, 1, USE_WRITE);
        mark_pattern(&effects, args);
    } else if (streq(program, "dd")) {
        for (size_t i = 1; i < args.count; i++)
            if (starts_with(args.data[i].text, "of="))
                effects.uses[i] = USE_WRITE;
    } else if (starts_with(program, "mkfs") ||
               list_has(LIST("mke2fs", "mkswap", "wipefs", "blkdiscard", "fdisk", "sfdisk",
                             "sgdisk", "parted"),
                        program)) {
        effects.catastrophe = names_device(args) ? "writing to a disk" : NULL;
    } else if (streq(program, "git")) {
        git_effects(&effects, args);
    } else if (streq(program, "find")) {
        find_effects(&effects, args);
    } else if (streq(program, "rsync")) {
        rsync_effects(&effects, args);
    }
    mark_names(&effects, args);
    return effects;
}
