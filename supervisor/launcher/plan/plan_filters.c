/*
 * Git is told to pass each mask through a filter that gives back what was committed. But a
 * repository's own .gitattributes outranks that, and a filter that it names, as git-crypt's, would
 * turn the mask into a change. So each such filter is wrapped, by a setting that outranks the
 * repository's config in turn.
 */
#include "supervisor/launcher/plan/gitconfig.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/launcher/plan/plan.h"

#include "supervisor/launcher/plan/look.h"

#define WRAPPERS PLAN_GIT_LIST "filters"
#define MAX_FILTERS 64

typedef struct Wrappers {
    Strings attributes, names; /* the files that have been read, and the filters in them */
    Strings tops;
    Buf masks; /* a shell pattern, by their paths from their work trees */
} Wrappers;

static void wrappers_clear(Wrappers *wrappers) {
    strings_clear(&wrappers->attributes);
    strings_clear(&wrappers->names);
    strings_clear(&wrappers->tops);
    buf_clear(&wrappers->masks);
}
DEFINE_SCOPED(Wrappers, wrappers_clear)

static bool is_shown_file(const Plan *plan, const char *path) {
    SCOPED(Trace) trace = {0};
    return trace_path(&trace, path) && plan_shows(plan, trace.path) &&
           !path_within_any(trace.path, strings_list(&plan->hidden));
}

/* Whatever its patterns are: a wrapper changes nothing for other files. */
static void read_attributes(const Plan *plan, Wrappers *wrappers, const char *folder,
                            const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    SCOPED(Buf) text = {0};
    if (list_has(strings_list(&wrappers->attributes), path))
        return;
    strings_add(&wrappers->attributes, path);
    if (!is_shown_file(plan, path) || !look_read(path, GITCONFIG_MAX_BYTES, &text))
        return;
    for (char *rest = text.data, *word; (word = strsep(&rest, " \t\r\n"));)
        if (starts_with(word, "filter=") && wrappers->names.count < MAX_FILTERS)
            strings_add_once(&wrappers->names, word + strlen("filter="));
}

static char *git_folder_of(const char *top) {
    AUTO_FREE char *own = git_pointer_read(top, ".git", "gitdir: ") ?: path_join(top, ".git");
    return git_pointer_read(own, "commondir", "") ?: steal(&own);
}

static void add_mask(const Plan *plan, Wrappers *wrappers, const char *path) {
    AUTO_FREE char *top = plan_work_tree(plan, path);
    if (!top)
        return;
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *git_folder = git_folder_of(top);
    for (; path_within(folder, top); *strrchr(folder, '/') = '\0')
        read_attributes(plan, wrappers, folder, ".gitattributes");
    read_attributes(plan, wrappers, git_folder, "info/attributes");
    strings_add_once(&wrappers->tops, top);
    buf_puts(&wrappers->masks, wrappers->masks.len ? "|'" : "'");
    for (const char *at = path + strlen(top) + 1; *at; at++)
        buf_printf(&wrappers->masks, *at == '\'' ? "'\\'%c" : *at == '%' ? "%%%c" : "%c", *at);
    buf_putc(&wrappers->masks, '\'');
}

static void find_clean(GitConfigReader *reader, const char *name, char **command) {
    while (gitconfig_next(reader)) {
        if (!streq(buf_text(&reader->key), "filter.clean") ||
            !streq(buf_text(&reader->subsection), name))
            continue;
        free(*command);
        *command = xstrdup(buf_text(&reader->value));
    }
}

/* The last of the user's settings, as the sandbox has them, and the repositories' own. */
static char *clean_command(const Plan *plan, const Wrappers *wrappers, const char *name) {
    char *command = NULL;
    for (size_t i = 0; i < plan->file_names.count; i++) {
        SCOPED(GitConfigReader) reader = {0};
        if (!starts_with(plan->file_names.data[i], "git-config-"))
            continue;
        gitconfig_open_text(&reader, str(plan->file_texts.data[i]));
        find_clean(&reader, name, &command);
    }
    LIST_EACH (top, strings_list(&wrappers->tops)) {
        SCOPED(GitConfigReader) reader = {0};
        AUTO_FREE char *git_folder = git_folder_of(top);
        AUTO_FREE char *config = path_join(git_folder, "config");
        if (is_shown_file(plan, config) && gitconfig_open(&reader, config))
            find_clean(&reader, name, &command);
    }
    return command;
}

void plan_filters(Plan *plan) {
    SCOPED(Wrappers) wrappers = {0};
    SCOPED(Buf) config = {0};
    for (size_t i = 0; i < plan->hidden.count; i++)
        if (!streq(plan->mask_shapes.data[i], "0")) /* git skips those that it does not track */
            add_mask(plan, &wrappers, plan->hidden.data[i]);
    LIST_EACH (name, strings_list(&wrappers.names)) {
        AUTO_FREE char *own = clean_command(plan, &wrappers, name);
        AUTO_FREE char *wrapper =
            xprintf("case %%f in %s) test -w %%f || exec git cat-file blob :%%f;; esac\n%s",
                    buf_text(&wrappers.masks), own && *own ? own : "cat");
        gitconfig_put_key(&config, "filter.clean", name, wrapper);
    }
    if (!config.len)
        return;
    plan_add_file(plan, WRAPPERS, buf_text(&config));
    strings_add(&plan->env,
                "GIT_CONFIG_PARAMETERS='include.path=" SANDBOX_SETTINGS "/" WRAPPERS "'");
}
