#include "supervisor/monitor/guard/git_config.h"

#include "protocol/base/map.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"

#define MAX_WORDS_BYTES 600

/* A "*" stands for a subsection. */
/* clang-format off */
static const List plain_keys = LIST(
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.ignorecase", "core.symlinks", "core.autocrlf", "core.eol", "core.safecrlf",
    "core.quotepath", "core.precomposeunicode", "core.abbrev", "core.whitespace", "core.longpaths",
    "core.compression", "core.commentchar", "core.untrackedcache", "core.splitindex",
    "core.commitgraph", "core.preloadindex", "core.sparsecheckout", "core.sparsecheckoutcone",
    "extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig",
    "extensions.relativeworktrees", "index.sparse", "index.version", "feature.manyfiles",
    "user.name", "user.email", "user.useconfigonly", "author.name", "author.email",
    "committer.name", "committer.email", "init.defaultbranch",
    "branch.*.merge", "branch.*.rebase", "branch.*.description", "branch.*.gh-merge-base",
    "branch.*.vscode-merge-base", "branch.autosetupmerge", "branch.autosetuprebase", "branch.sort",
    "remote.*.fetch", "remote.*.tagopt", "remote.*.prune", "remote.*.promisor",
    "remote.*.partialclonefilter", "remote.*.gh-resolved",
    "submodule.active", "submodule.*.active", "submodule.*.branch", "submodule.*.ignore",
    "pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "push.followtags",
    "fetch.prune", "fetch.prunetags", "merge.ff", "merge.conflictstyle", "merge.renames",
    "rebase.autostash", "rebase.autosquash", "rebase.updaterefs", "rerere.enabled",
    "rerere.autoupdate", "commit.gpgsign", "commit.verbose", "commit.cleanup", "tag.gpgsign",
    "tag.sort", "diff.algorithm", "diff.renames", "diff.renamelimit", "diff.colormoved",
    "log.date", "log.decorate", "status.short", "status.branch", "status.showuntrackedfiles",
    "gc.auto", "gc.autodetach", "maintenance.auto", "apply.whitespace",
    "lfs.repositoryformatversion", "lfs.*.access", "lfs.*.locksverify");
/* clang-format on */

/* What matters of a config. Each line is a setting, in words. */
typedef struct Summary {
    Strings steering; /* in order, since the last of a key wins */
    Map remotes;      /* by name: a Buf of the lines that say where it is */
    Map submodules;   /* the same */
    Strings work_trees;
    bool broken;
} Summary;

static void free_lines(Str name UNUSED, void *lines, void *context UNUSED) {
    buf_clear(lines);
    free(lines);
}

static void summary_clear(Summary *summary) {
    strings_clear(&summary->steering);
    strings_clear(&summary->work_trees);
    map_each(&summary->remotes, free_lines, NULL);
    map_each(&summary->submodules, free_lines, NULL);
    map_clear(&summary->remotes);
    map_clear(&summary->submodules);
}
DEFINE_SCOPED(Summary, summary_clear)

/* Git hands an address of any other form to a program that the address names. */
static bool is_plain_address(const char *url) {
    const size_t word = strcspn(url, ":/");
    if (url[0] == '-' || starts_with(url + word, "::") || strchr(url, '\n'))
        return false;
    if (!starts_with(url + word, "://"))
        return true;
    AUTO_FREE char *scheme = str_dup((Str){url, word});
    return list_has(LIST("https", "http", "ssh", "git", "file"), scheme);
}

/* Where git wants a remote's name it takes an address too. */
static bool is_remote_name(const char *name) {
    return streq(name, ".") || (*name && !strchr("-.~", *name) && !strpbrk(name, ":/\n"));
}

static bool is_plain(const char *key, const char *section, const char *value) {
    if (streq(key, "branch.*.remote"))
        return is_remote_name(value);
    if (streq(key, "submodule.*.update"))
        return list_has(LIST("checkout", "rebase", "merge", "none"), value);
    return list_has(plain_keys, key) || list_has(LIST("color", "advice", "column"), section);
}

/* No two settings have the same words. */
static char *put_in_words(const GitConfigReader *reader, const char *name) {
    SCOPED(Buf) words = {0};
    buf_printf(&words, "%s.", buf_text(&reader->section));
    if (reader->has_subsection) {
        buf_put_shell_word(&words, buf_text(&reader->subsection));
        buf_putc(&words, '.');
    }
    buf_puts(&words, name);
    if (reader->has_value) {
        buf_putc(&words, '=');
        buf_put_shell_word(&words, buf_text(&reader->value));
    }
    return buf_take(&words);
}

static void add_line(Map *map, Str name, const char *line) {
    Buf *lines = map_get(map, name);
    if (!lines)
        map_put(map, name, lines = NEW(Buf));
    buf_printf(lines, "%s%s", lines->len ? ", " : "", line);
}

static void summarize(Summary *summary, Str text, bool is_for_worktree) {
    SCOPED(GitConfigReader) reader = {0};
    for (gitconfig_open_text(&reader, text); gitconfig_next(&reader);) {
        const char *section = buf_text(&reader.section), *value = buf_text(&reader.value);
        const char *name = buf_text(&reader.key) + reader.section.len + 1;
        const char *subsection = buf_text(&reader.subsection);
        AUTO_FREE char *key = xprintf("%s.%s%s", section, reader.has_subsection ? "*." : "", name);
        if (is_plain(key, section, value))
            continue;
        AUTO_FREE char *line = put_in_words(&reader, name);
        const bool is_address = !is_for_worktree && is_plain_address(value);
        if (is_address && is_remote_name(subsection) &&
            (streq(key, "remote.*.url") || streq(key, "remote.*.mirror")))
            add_line(&summary->remotes, str(subsection), line);
        else if (is_address && streq(key, "submodule.*.url"))
            add_line(&summary->submodules, str(subsection), line);
        else if (streq(key, "core.worktree"))
            strings_add(&summary->work_trees, value);
        else
            strings_add(&summary->steering, line);
    }
    summary->broken = reader.broken;
}

typedef struct Comparison {
    const GitConfigContext *context;
    const Map *now;
    bool of_remotes;
    Buf *words;
} Comparison;

static void add_words(Buf *words, const char *verb, const char *what) {
    buf_printf(words, "%s%s %s", words->len ? ", and " : "", verb, what);
}

/* A remote that could be removed could be added again, with another address. `git submodule deinit`
 * removes a submodule's, which .gitmodules decides anyway. */
static void compare_address(Str name, void *before, void *context) {
    const Comparison *comparison = context;
    const Buf *after = map_get(comparison->now, name);
    AUTO_FREE char *remote = str_dup(name);
    if (after ? str_equal(buf_str(before), buf_str(after)) : !comparison->of_remotes)
        return;
    if (!comparison->of_remotes ||
        !comparison->context->is_own_remote(comparison->context->context, remote))
        add_words(comparison->words, after ? "set" : "remove", buf_text(after ?: before));
}

static void compare_steering(const Strings *old, const Strings *now, Buf *words) {
    size_t start = 0, old_end = old->count, end = now->count;
    while (start < MIN(old_end, end) && streq(old->data[start], now->data[start]))
        start++;
    while (start < MIN(old_end, end) && streq(old->data[old_end - 1], now->data[end - 1]))
        old_end--, end--;
    for (size_t i = start; i < end; i++)
        add_words(words, "set", now->data[i]);
    for (size_t i = start; i < old_end; i++)
        add_words(words, "remove", old->data[i]);
}

char *git_config_compare(Str old, Str text, const GitConfigContext *context) {
    SCOPED(Summary) before = {0};
    SCOPED(Summary) after = {0};
    SCOPED(Buf) words = {0};
    summarize(&before, old, context->is_for_worktree);
    summarize(&after, text, context->is_for_worktree);
    if (before.broken || after.broken)
        add_words(&words, "hold", "lines that Postern cannot read");
    compare_steering(&before.steering, &after.steering, &words);
    map_each(&before.remotes, compare_address,
             &(Comparison){context, &after.remotes, true, &words});
    map_each(&before.submodules, compare_address,
             &(Comparison){context, &after.submodules, false, &words});
    const Strings *trees = &after.work_trees;
    const char *tree = trees->count ? trees->data[trees->count - 1] : NULL;
    const bool stays = tree && before.work_trees.count &&
                       streq(tree, before.work_trees.data[before.work_trees.count - 1]);
    if (tree && !stays && !context->is_work_tree(context->context, tree))
        add_words(&words, "set core.worktree to", tree);
    if (words.len <= MAX_WORDS_BYTES)
        return words.len ? buf_take(&words) : NULL;
    return xprintf("%.*s... and more", STR_FORMAT(str_head(buf_str(&words), MAX_WORDS_BYTES)));
}

typedef struct Additions {
    const Map *before;
    Strings *names;
} Additions;

static void add_if_new(Str name, void *lines UNUSED, void *context) {
    const Additions *additions = context;
    if (!map_get(additions->before, name))
        strings_add_owned(additions->names, str_dup(name));
}

void git_config_new_remotes(Str old, Str text, Strings *names) {
    SCOPED(Summary) before = {0};
    SCOPED(Summary) after = {0};
    summarize(&before, old, false);
    summarize(&after, text, false);
    map_each(&after.remotes, add_if_new, &(Additions){&before.remotes, names});
}
