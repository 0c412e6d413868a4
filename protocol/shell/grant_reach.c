#include "protocol/shell/grant_reach.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"

/* Their arguments are commands for something else, or say what to wipe or end. */
static const char never_granted[] =
    "crontab dd dropdb dropuser kill killall mariadb mongo mongosh mysql nc pkill psql redis-cli "
    "scp sftp sqlite3 ssh truncate";

/* What they remove is the project's own build output or dependencies, so a grant may name that. */
static const char project_tools[] = "bundle cargo composer dotnet go gradle just make mvn ninja "
                                    "npm pip pip3 pnpm poetry uv yarn";
/* One command line may name several targets. */
static const char target_runners[] = "gradle gradlew just make mvn mvnw ninja";

static const char destroying_words[] =
    "abandon clean clear clobber del delete destroy discard distclean drain drop erase flush "
    "flushall force kill mrproper nuke prune purge remove reset restore revert rm rmi rollback "
    "strip terminate truncate undo uninstall unpublish wipe";

static const char forcing_options[] =
    "accept-data-loss auto-approve clean delete destroy discard drop force hard mirror overwrite "
    "prune purge remove reset volumes wipe";

/* Any grant for the program covers these actions. */
static const char mild_actions[] =
    "all assemble build check checks compile describe diff get help info inspect lint list logs ls "
    "package ps show status test verify view";

/* Short options, and further long ones, that force or that reach beyond the project. */
static const struct {
    const char *programs;
    OptionSet options;
} wide_options[] = {
    {"bzip2 cp gunzip gzip install ln mv xz zstd", {"f", ""}},
    {"chgrp chmod chown patch", {"R", "recursive reverse"}},
    {"docker-compose", {"v", "rmi"}},
    {"hg", {"Cf", ""}},
    {"kubectl oc", {"", "all"}},
    {"npm pnpm yarn", {"fg", "global location"}},
    {"tar", {"U", "recursive-unlink unlink-first to-command"}},
    {"terraform tofu", {"", "replace"}},
    {"unzip", {"o", ""}},
    {"zip", {"dm", "move"}},
};

/* With other options these send, and not only fetch. */
static const struct {
    const char *name;
    OptionSet options;
} fetchers[] = {
    {"curl",
     {"fiIkLsSvA:H:m:o:w:", "compressed connect-timeout= fail head header= include location "
                            "max-time= output= retry= show-error silent verbose write-out="}},
    {"wget", {"qSvO:T:", "quiet server-response spider timeout= tries="}},
    {"gh api", {"iH:q:t:", "header= include jq= paginate silent slurp template="}},
};

/* After these two words it takes a third to name an action. NULL stands for any second word. */
static const struct {
    const char *programs, *groups;
} grouped[] = {
    {"aws gcloud gh", NULL},
    {"docker podman", "builder buildx compose container context image network system volume"},
    {"helm", "plugin repo"},
    {"kubectl", "rollout"},
    {"npm pip pip3 pnpm uv yarn", "access cache dist-tag owner pip token tool"},
    {"terraform", "state workspace"},
};

bool is_among(Str word, const char *words) {
    for (const char *at = words; *at; at += strspn(at, " ")) {
        Str each = {at, strcspn(at, " ")};
        if (str_equal(each, word))
            return true;
        at += each.len;
    }
    return false;
}

bool may_spell_option(const char *word, const char *name) {
    size_t length = starts_with(word, "--") ? strcspn(word + 2, "=") : 0;
    return length > 0 && strncmp(word + 2, name, MIN(length, strlen(name))) == 0;
}

/* How many words the option takes up, or 0 if it is not in the set. */
static size_t option_words(const char *word, OptionSet set) {
    if (word[1] == '-') {
        Str name = {word + 2, strcspn(word + 2, "=")};
        AUTO_FREE char *valued = xprintf("%.*s=", STR_FORMAT(name));
        if (is_among(str(valued), set.names))
            return name.data[name.len] ? 1 : 2;
        return is_among(name, set.names);
    }
    for (const char *letter = word + 1; *letter; letter++) {
        const char *known = *letter == ':' ? NULL : strchr(set.letters, *letter);
        if (!known)
            return 0;
        if (known[1] == ':')
            return letter[1] ? 1 : 2;
    }
    return 1;
}

bool options_are_in(Args args, OptionSet set, Strings *operands) {
    bool options = true;
    for (size_t at = 1, taken; at < args.count; at += taken) {
        const char *word = args.data[at].text;
        options &= !streq(word, "--");
        bool is_operand = !options || !is_option(&args.data[at]);
        if (is_operand)
            strings_add(operands, word);
        if (!(taken = is_operand ? 1 : option_words(word, set)))
            return false;
    }
    return true;
}

static bool is_action(const char *word) {
    return word[0] != '-' && word[0] && strlen(word) <= 32 && !word[strspn(word, LOWER "-:")];
}

/* Such as `delete`, `delete-bucket` and `db:drop`, but no path and no sentence. */
static bool names_destruction(const char *word) {
    for (const char *at = is_action(word) ? word : ""; *at; at += strspn(at, "-:")) {
        Str piece = {at, strcspn(at, "-:")};
        if (is_among(piece, destroying_words))
            return true;
        at += piece.len;
    }
    return false;
}

static bool has_option_of(const char *word, OptionSet set) {
    if (word[1] != '-' && strpbrk(word, set.letters))
        return true;
    for (const char *at = set.names; *at; at += strspn(at, " ")) {
        AUTO_FREE char *name = str_dup((Str){at, strcspn(at, " ")});
        /* Go programs, terraform among them, take a long option after one dash. */
        if (may_spell_option(word, name) || starts_with(word + 1, name))
            return true;
        at += strlen(name);
    }
    return false;
}

static bool is_wide_option(Args args, const char *word) {
    const char *program = args_program(args);
    if (is_among(str(program), "docker podman") && streq(args.data[1].text, "compose"))
        program = "docker-compose";
    for (size_t i = 0; i < COUNT(wide_options); i++)
        if (is_among(str(program), wide_options[i].programs) &&
            has_option_of(word, wide_options[i].options))
            return true;
    return has_option_of(word, (OptionSet){"", forcing_options});
}

/* Its operands name files, tests or packages, so `drop` or `clean-css` is no action there. */
static bool takes_names(Args args) {
    const char *program = args_program(args);
    return is_among(str(program), "chmod cp jest ln mkdir mv pytest tee touch vitest") ||
           (args.count > 1 && is_among(str(program), "cargo go npm pip pip3 pnpm poetry uv yarn") &&
            is_among(str(args.data[1].text), "add install test"));
}

/* `named` words are in the grant, so the person saw them. */
static bool forces_or_destroys(Args args, size_t named) {
    const char *program = args_program(args);
    bool only_names = takes_names(args);
    bool own_targets = is_among(str(program), project_tools);
    for (size_t i = 1; i < args.count; i++) {
        const char *word = args.data[i].text;
        bool seen = i < named && own_targets && !streq(word, "unpublish");
        if (is_option(&args.data[i]) ? is_wide_option(args, word)
                                     : !seen && !only_names && names_destruction(word))
            return true;
    }
    return false;
}

/* `make test` does not stand for `make test deploy`. */
static bool names_more_targets(Args args, size_t named) {
    for (size_t i = named; is_among(str(args_program(args)), target_runners) && i < args.count; i++)
        if (is_action(args.data[i].text) && !is_among(str(args.data[i].text), mild_actions) &&
            !is_among(str(args.data[i - 1].text), "-C -f -p -pl -x"))
            return true;
    return false;
}

/* NULL unless the first `named` words are those of a fetcher. */
static const OptionSet *fetcher_options(Args args, size_t named) {
    AUTO_FREE char *name = named == 2 ? xprintf("%s %s", args_program(args), args.data[1].text)
                                      : xstrdup(args_program(args));
    for (size_t i = 0; i < COUNT(fetchers); i++)
        if (streq(name, fetchers[i].name))
            return &fetchers[i].options;
    return NULL;
}

static bool names_group(Args args) {
    for (size_t i = 0; i < COUNT(grouped); i++)
        if (is_among(str(args_program(args)), grouped[i].programs))
            return !grouped[i].groups || is_among(str(args.data[1].text), grouped[i].groups);
    return false;
}

/* How many words name the action of a group, or 0 if no grant may. */
static size_t action_words(Args args) {
    if (args.count == 2)
        return 2;
    if (!is_action(args.data[2].text) || is_among(str(args.data[2].text), "exec run"))
        return 0;
    /* gcloud nests to any depth, so only an action that is known ends its name. */
    if (!streq(args_program(args), "gcloud"))
        return 3;
    for (size_t at = 2; at < args.count && is_action(args.data[at].text); at++)
        if (is_among(str(args.data[at].text), mild_actions))
            return at + 1;
    return 0;
}

static size_t proposed_words(Args args, size_t named, const Places *places) {
    SCOPED(Strings) operands = {0};
    const OptionSet *fetching = fetcher_options(args, named);
    if (is_among(str(args_program(args)), never_granted))
        return 0;
    if (is_among(str(args_program(args)), "git hub yadm"))
        return args.count > 1 && git_form_is_everyday(args_from(args, 1), places) ? 2 : 0;
    if (fetching)
        return options_are_in(args, *fetching, &operands) ? named : 0;
    if (named == 2 && names_group(args))
        named = action_words(args);
    return named && !forces_or_destroys(args, named) && !names_more_targets(args, named) ? named
                                                                                         : 0;
}

GrantReach grant_reach(Args args, const Places *places) {
    if (program_runs_module(args)) {
        const GrantReach module = grant_reach(args_from(args, 2), places);
        return module.proposed ? (GrantReach){module.proposed + 2, module.min + 2} : module;
    }
    size_t named = program_grant_words(args);
    size_t proposed = named ? proposed_words(args, named, places) : 0;
    bool mild = proposed > 1 && is_among(str(args.data[proposed - 1].text), mild_actions);
    return (GrantReach){proposed, mild ? 1 : proposed};
}
