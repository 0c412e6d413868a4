#include "supervisor/launcher/plan/gitconfig.h"

#include "protocol/config/pattern.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/launcher/plan/guarded.h"
#include "supervisor/launcher/plan/logins.h"
#include "supervisor/launcher/plan/user_places.h"

#include "supervisor/launcher/plan/look.h"

#define MAX_CONFIG_FILES 256
#define MAX_INCLUDE_DEPTH 10 /* git's own */
#define MAX_LIST_BYTES MIB

/* clang-format off */
/* Other programs keep their tokens in sections of their own, so only git's are carried. */
static const List command_sections = LIST(
    "add", "advice", "alias", "am", "apply", "attr", "author", "blame", "branch", "checkout",
    "clean", "clone", "color", "column", "commit", "committer", "core", "diff", "feature", "fetch",
    "filter", "format", "gc", "gpg", "grep", "hook", "i18n", "index", "init", "lfs", "log",
    "mailinfo", "mailmap", "merge", "notes", "pack", "pretty", "protocol", "pull", "push", "rebase",
    "remote", "rerere", "revert", "safe", "stash", "status", "submodule", "tag", "trailer",
    "transfer", "user", "versionsort", "worktree");
/* What decides a commit's content. A server needs no more. */
static const List server_sections = LIST("core", "filter", "lfs", "safe");
/* These lead to a login, or to a daemon outside. */
static const List dropped_keys = LIST(
    "core.askpass", "core.sshcommand", "core.gitproxy", "core.fsmonitor", "remote.proxy");
static const List file_keys = LIST(
    "commit.template", "init.templatedir", "mailmap.file", "blame.ignorerevsfile",
    "diff.orderfile", "gpg.allowedsignersfile");
/* Those that can change or stop a commit or a push. */
static const List deciding_hooks = LIST(
    "pre-commit", "prepare-commit-msg", "commit-msg", "pre-merge-commit", "applypatch-msg",
    "pre-applypatch", "pre-rebase", "pre-push");

static const char unseen_hook[] =
    "#!/bin/sh\n"
    "echo \"postern: the hook $0 leads out of the sandbox: add its folder to sandbox.read\" >&2\n"
    "exit 1\n";
/* clang-format on */

/* One pass over the user's files. The first only shows what they name, and the second copies. */
typedef struct GitSettings {
    Plan *plan;
    bool copying;
    size_t configs, lists; /* how many copies have been named */
    Strings filters, hook_folders;
} GitSettings;

static void git_settings_clear(GitSettings *settings) {
    strings_clear(&settings->filters);
    strings_clear(&settings->hook_folders);
}
DEFINE_SCOPED(GitSettings, git_settings_clear)

static void put_quoted(Buf *out, const char *text) {
    buf_putc(out, '"');
    for (const char *at = text; *at; at++) {
        if (strchr("\\\"\n", *at))
            buf_putc(out, '\\');
        buf_putc(out, (char)(*at == '\n' ? 'n' : *at));
    }
    buf_putc(out, '"');
}

/* `key` is "section.name". `subsection` and `value` may be NULL. */
void gitconfig_put_key(Buf *out, const char *key, const char *subsection, const char *value) {
    const char *dot = strchr(key, '.');
    buf_printf(out, "[%.*s%s", (int)(dot - key), key, subsection ? " " : "");
    if (subsection)
        put_quoted(out, subsection);
    buf_printf(out, "]\n\t%s%s", dot + 1, value ? " = " : "");
    if (value)
        put_quoted(out, value);
    buf_putc(out, '\n');
}

static char *expand_path(const Plan *plan, const char *folder, const char *path) {
    return path_is_in_home(path) ? path_with_home(path, plan->user_home) : path_join(folder, path);
}

static bool is_outside_sandboxes(const Plan *plan, const char *path) {
    SCOPED(Trace) trace = {0};
    return plan_trace(plan, path, &trace) && !plan_writable(plan, trace.path);
}

/* Ignores and attributes quote differently; "?" means the same in both. */
static void put_masked(const Plan *plan, Buf *out, const char *ending) {
    LIST_EACH (path, strings_list(&plan->hidden)) {
        AUTO_FREE char *top = plan_work_tree(plan, path);
        if (!top)
            continue;
        for (const char *at = path + strlen(top); *at; at++)
            buf_putc(out, (unsigned char)*at <= ' ' || strchr("\\\"*[", *at) ? '?' : *at);
        buf_puts(out, ending);
    }
}

/* Copies the user's ignores or attributes, and adds the masked files: an untracked one is ignored,
 * and a tracked one is staged as what the index already has. */
static void copy_list(GitSettings *settings, Buf *out, const char *key, const char *path,
                      bool believed) {
    Plan *plan = settings->plan;
    SCOPED(Trace) trace = {0};
    SCOPED(Buf) text = {0};
    if (!settings->copying)
        return;
    reach_as_account(plan->launch);
    if (trace_path(&trace, path) && !path_within_any(trace.path, strings_list(&plan->hidden)) &&
        (plan_shows(plan, trace.path) || (believed && is_outside_sandboxes(plan, path))) &&
        look_read(trace.path, MAX_LIST_BYTES, &text))
        buf_putc(&text, '\n');
    reach_as_caller(plan->launch);
    put_masked(plan, &text,
               streq(key, "core.excludesfile") ? "\n" : " filter=postern-masked -diff\n");
    AUTO_FREE char *place = xprintf(PLAN_SETTINGS "/" PLAN_GIT_LIST "%zu", settings->lists++);
    plan_add_file(plan, path_name(place), buf_text(&text));
    gitconfig_put_key(out, key, NULL, place);
}

static void show_named(GitSettings *settings, const char *path, bool believed) {
    SCOPED(Trace) trace = {0};
    if (!settings->copying && believed && plan_trace(settings->plan, path, &trace) &&
        !folder_is_broad(trace.path, settings->plan->bounds))
        plan_read_traced(settings->plan, &trace);
}

static void note_hooks(GitSettings *settings, const char *value, bool believed) {
    const Plan *plan = settings->plan;
    AUTO_FREE char *folder = expand_path(plan, plan->repository ?: "/nonexistent", value);
    strings_add_once(&settings->hook_folders, folder);
    if (value[0] != '/' && !path_is_in_home(value))
        return;
    show_named(settings, folder, believed);
    LIST_EACH (name, deciding_hooks) { /* often links into a folder of dot files */
        AUTO_FREE char *hook = path_join(folder, name);
        show_named(settings, hook, believed);
    }
}

static void copy_plain(GitSettings *settings, Buf *out, const GitConfigReader *reader) {
    const char *key = buf_text(&reader->key), *section = buf_text(&reader->section);
    SCOPED(Buf) subsection = {0};
    SCOPED(Buf) value = {0};
    if (!settings->copying || !logins_strip_value(&subsection, buf_text(&reader->subsection)))
        return;
    if (!logins_strip_value(&value, buf_text(&reader->value))) {
        if (!list_has(LIST("filter", "alias", "hook", "trailer"), section))
            return;
        buf_puts(&value, streq(section, "alias") ? "!" : "");
        buf_puts(&value, "echo postern: this command holds a secret, and stays outside >&2; false");
    }
    gitconfig_put_key(out, key, reader->has_subsection ? buf_text(&subsection) : NULL,
                      reader->has_value ? buf_text(&value) : NULL);
}

static void note_filter(GitSettings *settings, const GitConfigReader *reader) {
    if (list_has(LIST("filter.clean", "filter.smudge", "filter.process"), buf_text(&reader->key)))
        strings_add_once(&settings->filters, buf_text(&reader->subsection));
}

/* Git outside obeys the user's settings in every repository. */
static void guard_named(const GitSettings *settings, const GitConfigReader *reader) {
    const char *key = buf_text(&reader->key), *value = buf_text(&reader->value);
    const bool names_hooks = streq(key, "core.hookspath");
    AUTO_FREE char *path = path_with_home(value, settings->plan->user_home);
    if (!settings->copying || (!names_hooks && !streq(key, "init.templatedir")))
        return;
    if (path[0] == '/')
        plan_guard(settings->plan, path);
    if (names_hooks)
        strings_add_owned(&settings->plan->guarded, xprintf(GUARDED_HOOKS "%s", path));
    else
        strings_add_owned(&settings->plan->guarded, xprintf(GUARDED_TEMPLATES "%s", path));
}

static void copy_setting(GitSettings *settings, Buf *out, const GitConfigReader *reader,
                         bool believed) {
    const Plan *plan = settings->plan;
    const char *key = buf_text(&reader->key), *value = buf_text(&reader->value);
    AUTO_FREE char *path = expand_path(plan, plan->repository ?: "/nonexistent", value);
    const bool names_file = value[0] == '/' || path_is_in_home(value);
    if (list_has(dropped_keys, key) ||
        !list_has(plan->launch->command ? command_sections : server_sections,
                  buf_text(&reader->section)))
        return;
    note_filter(settings, reader);
    if (streq(key, "core.hookspath"))
        note_hooks(settings, value, believed);
    else if (names_file && list_has(file_keys, key))
        show_named(settings, path, believed);

    if (list_has(LIST("core.excludesfile", "core.attributesfile"), key))
        copy_list(settings, out, key, path, believed && names_file);
    else if (names_file && (streq(key, "core.hookspath") || list_has(file_keys, key)))
        gitconfig_put_key(out, key, reader->has_subsection ? buf_text(&reader->subsection) : NULL,
                          path);
    else
        copy_plain(settings, out, reader);
}

/* "~/" and "./" in a condition would mean other folders to the copy. So would a link on the way,
 * which git outside sees in $PWD. */
static char *settle_condition(const Plan *plan, const char *folder, const char *condition) {
    const char *pattern = strchr(condition, ':');
    if (!starts_with(condition, "gitdir") || !pattern++)
        return xstrdup(condition);
    const bool in_home = starts_with(pattern, "~/");
    if (!in_home && !starts_with(pattern, "./"))
        return xstrdup(condition);
    AUTO_FREE char *base = glob_escape(in_home ? plan->user_home : folder);
    return xprintf("%.*s%s%s", (int)(pattern - condition), condition, base, pattern + 1);
}

/* The user's URL rules hold only in the workspace's repository, whose remotes are served from
 * outside. Elsewhere a rule that turns https into ssh would leave git with no way at all. */
static void include_url_rules(GitSettings *settings, Buf *out, const char *name, const Buf *rules) {
    Plan *plan = settings->plan;
    if (!rules->len || !plan->git_folder || !plan->launch->command)
        return;
    AUTO_FREE char *file = xprintf("%s-urls", name);
    AUTO_FREE char *folder = glob_escape(plan->git_folder);
    plan_add_file(plan, file, buf_text(rules));
    LIST_EACH (ending, LIST("", "/")) {
        AUTO_FREE char *condition = xprintf("gitdir:%s%s", folder, ending);
        gitconfig_put_key(out, "includeIf.path", condition, file);
    }
}

/* Copies a file, and has `out` include the copy under `condition`, which may be NULL. A file is
 * `believed` if no sandbox can write it, or any file that led to it. */
static void copy_config(GitSettings *settings, Buf *out, const char *condition, const char *path,
                        bool believed, int depth) {
    Plan *plan = settings->plan;
    SCOPED(GitConfigReader) reader = {0};
    SCOPED(Trace) trace = {0};
    SCOPED(Buf) copy = {0};
    SCOPED(Buf) url_rules = {0};
    if (settings->copying)
        plan_guard(plan, path);
    if (!trace_path(&trace, path) || !S_ISREG(trace.status.st_mode))
        return;
    believed &= is_outside_sandboxes(plan, path);
    AUTO_FREE char *name = xprintf("git-config-%zu", MIN(settings->configs, MAX_CONFIG_FILES));
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *real_folder = path_parent(trace.path);
    const bool opened = settings->configs++ < MAX_CONFIG_FILES && depth <= MAX_INCLUDE_DEPTH &&
                        gitconfig_open(&reader, trace.path);
    while (opened && gitconfig_next(&reader)) {
        if (streq(buf_text(&reader.section), "url"))
            copy_plain(settings, &url_rules, &reader);
        if (!list_has(LIST("include.path", "includeif.path"), buf_text(&reader.key))) {
            guard_named(settings, &reader);
            copy_setting(settings, &copy, &reader, believed);
            continue;
        }
        AUTO_FREE char *included = expand_path(plan, folder, buf_text(&reader.value));
        AUTO_FREE char *when = settle_condition(plan, real_folder, buf_text(&reader.subsection));
        SCOPED(Buf) plain = {0};
        if (logins_strip_value(&plain, when))
            copy_config(settings, &copy, reader.has_subsection ? buf_text(&plain) : NULL, included,
                        believed, depth + 1);
    }
    include_url_rules(settings, &copy, name, &url_rules);
    if (!opened || reader.broken) /* git stops at this line, as it would outside */
        buf_puts(&copy, "Postern could not read the file that this one stands for\n");
    if (!settings->copying || !copy.len)
        return;
    plan_add_file(plan, name, buf_text(&copy));
    gitconfig_put_key(out, condition ? "includeIf.path" : "include.path", condition, name);
}

static void copy_all(GitSettings *settings, Buf *out) {
    Plan *plan = settings->plan;
    AUTO_FREE char *folder = places_find(plan, ".config/git");
    AUTO_FREE char *ignores = path_join(folder, "ignore");
    AUTO_FREE char *attributes = path_join(folder, "attributes");
    AUTO_FREE char *in_folder = path_join(folder, "config");
    AUTO_FREE char *in_home = path_join(plan->user_home, ".gitconfig");
    const char *moved = places_get(plan, "GIT_CONFIG_GLOBAL");
    copy_list(settings, out, "core.excludesfile", ignores, true);
    copy_list(settings, out, "core.attributesfile", attributes, true);
    copy_config(settings, out, NULL, "/etc/gitconfig", true, 0);
    LIST_EACH (path, moved ? LIST(moved) : LIST(in_folder, in_home))
        copy_config(settings, out, NULL, path, true, 0);
}

void gitconfig_show_files(Plan *plan) {
    SCOPED(GitSettings) settings = {.plan = plan};
    SCOPED(Buf) unused = {0};
    plan_read(plan, "/etc/gitattributes");
    copy_all(&settings, &unused);
}

/* The repository's own config is shown as it is. */
static void note_repository(GitSettings *settings) {
    SCOPED(GitConfigReader) reader = {0};
    SCOPED(Trace) trace = {0};
    AUTO_FREE char *config = path_join(settings->plan->git_folder, "config");
    strings_add_owned(&settings->hook_folders, path_join(settings->plan->git_folder, "hooks"));
    if (!trace_path(&trace, config) || !plan_shows(settings->plan, trace.path) ||
        !gitconfig_open(&reader, trace.path))
        return;
    while (gitconfig_next(&reader)) {
        note_filter(settings, &reader);
        if (streq(buf_text(&reader.key), "core.hookspath"))
            note_hooks(settings, buf_text(&reader.value), false);
    }
}

static void stand_in_for_hooks(Plan *plan, const char *folder) {
    LIST_EACH (name, deciding_hooks) {
        AUTO_FREE char *hook = path_join(folder, name);
        SCOPED(Trace) trace = {0};
        if (!trace_path(&trace, hook) || !S_ISREG(trace.status.st_mode) ||
            !(trace.status.st_mode & 0111))
            continue;
        plan_keep_links(plan, &trace);
        if (plan_shows(plan, trace.path))
            continue;
        plan_add_file(plan, "unseen-hook", unseen_hook);
        strings_add(&plan->links, trace.path);
        strings_add(&plan->targets, SANDBOX_SETTINGS "/unseen-hook");
    }
}

void gitconfig_plan(Plan *plan) {
    SCOPED(GitSettings) settings = {.plan = plan, .copying = true};
    SCOPED(Buf) users = {0};
    SCOPED(Buf) config = {0};
    copy_all(&settings, &users);
    if (plan->git_folder)
        note_repository(&settings);
    LIST_EACH (folder, strings_list(&settings.hook_folders))
        stand_in_for_hooks(plan, folder);
    /* A required filter needs a command for each direction. */
    LIST_EACH (filter, strings_list(&settings.filters)) {
        gitconfig_put_key(&config, "filter.clean", filter, "cat");
        gitconfig_put_key(&config, "filter.smudge", filter, "cat");
    }
    buf_put(&config, buf_str(&users));
    LIST_EACH (filter, strings_list(&settings.filters))
        gitconfig_put_key(&config, "filter.required", filter, "true");
    /* The lists hold for every repository, and a mask is told from its namesakes by being
     * read-only. */
    buf_puts(&config, "[credential]\n\thelper =\n[filter \"postern-masked\"]\n"
                      "\tclean = test -w %f && test -d " SANDBOX_SETTINGS
                      " && exec cat || git cat-file blob :%f\n"
                      "\tsmudge = cat\n\trequired = true\n");
    plan_add_file(plan, "gitconfig", buf_text(&config));
}
