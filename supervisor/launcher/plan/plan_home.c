/*
 * Where a sandbox's home is, and what of the user's own shows in it.
 *
 * A command's or an agent's private home lies at the user's real home path, since package managers
 * write that path into a project, and the user and the agent take turns there. A server has no such
 * need, keeps its home at SANDBOX_HOME, and sees none of the user's packages.
 */
#include "protocol/config/pattern.h"
#include "supervisor/launcher/plan/logins.h"
#include "supervisor/launcher/plan/user_places.h"

#include <fnmatch.h>

#include "supervisor/launcher/plan/look.h"

#define MAX_SETTINGS_BYTES MIB
#define PNPM_STORE ".local/share/pnpm/store"

/* clang-format off */
/* Only folders of downloaded packages. A tool's logins and logs lie beside them, not in them. */
static const List caches = LIST(
    ".npm/_cacache", ".cache/pnpm", ".cache/node/corepack", ".cache/node-gyp", ".cache/yarn",
    ".yarn/berry/cache", ".bun/install/cache", ".cache/deno/npm", ".cache/puppeteer",
    ".cache/pip", ".cache/uv", ".cache/pypoetry/artifacts", ".cache/pypoetry/virtualenvs",
    ".local/share/virtualenvs", ".cache/pre-commit", ".cargo/registry", ".cargo/git", "go/pkg/mod",
    ".gradle/caches/modules-2", ".gradle/wrapper", ".gradle/jdks", ".m2/wrapper", ".ivy2/cache",
    ".cache/coursier", ".nuget/packages", ".gem/ruby", ".local/share/gem/ruby",
    ".cache/composer/files", ".pub-cache/hosted", ".conan2/p");
/* Installed programs, which their own managers add to. */
static const List runtimes = LIST(
    ".rustup", ".cargo/bin", "go/bin", ".local/share/uv/python", ".local/share/uv/tools");
/* Playwright keeps browser profiles, with their cookies, beside these. */
static const List playwright_browsers = LIST("chromium", "firefox-", "webkit-", "ffmpeg-");

typedef void (*LoginStripper)(Buf *out, const char *text);
static const struct {
    const char *usual;
    LoginStripper strip;
} tool_settings[] = {
    {".cargo/config.toml", logins_strip_table}, {".cargo/config", logins_strip_table},
    {".config/pip/pip.conf", logins_strip_table}, {".pip/pip.conf", logins_strip_table},
    {".config/uv/uv.toml", logins_strip_table}, {".config/go/env", logins_strip_table},
};
/* clang-format on */

bool home_name_is_programs(const char *name) {
    return name[0] == '.' || streq(name, "go") || starts_with(name, "go/");
}

static bool home_is_private(const Plan *plan) {
    return !plan_writable(plan, plan->home);
}

static void add_alias(Plan *plan, const char *source, const char *place) {
    if (streq(source, place) || !home_is_private(plan) || plan_shows(plan, place))
        return;
    strings_add(&plan->alias_sources, source);
    strings_add(&plan->alias_places, place);
}

/* A grant that the user wrote is meant for the real files. */
static bool is_granted_for_writing(const Plan *plan, const char *path) {
    const char *granted = plan_writable(plan, path);
    if (!granted)
        return false;
    if (!streq(granted, plan->launch->workspace) || !path_within(plan->user_home, granted))
        return true;
    return path_within_any(path, plan->launch->write);
}

/* Shows the user's folder `path` at its real path, and also at `usual` in the home, unless that is
 * NULL. With a `list`, it is copy on write. False if there is no such folder to show. */
static bool show_folder(Plan *plan, const char *path, const char *usual, Strings *list) {
    SCOPED(Trace) trace = {0};
    if (!plan_trace(plan, path, &trace) || !S_ISDIR(trace.status.st_mode) ||
        folder_is_broad(trace.path, plan->bounds))
        return false;
    /* Another user's files cannot be copied up. A runtime for the whole machine is only read. */
    const bool own = trace.status.st_uid == plan->launch->uid;
    if (!own && (list == &plan->caches || path_within(trace.path, plan->user_home)))
        return false;
    if (list && own && !is_granted_for_writing(plan, trace.path))
        strings_add_once(list, trace.path);
    AUTO_FREE char *place = usual ? path_join(plan->home, usual) : xstrdup(path);
    add_alias(plan, trace.path, place);
    strings_add(&plan->read, trace.path);
    return true;
}

static void show_usual(Plan *plan, List usuals, Strings *list) {
    LIST_EACH (usual, usuals) {
        AUTO_FREE char *path = places_find(plan, usual);
        show_folder(plan, path, usual, list);
    }
}

static void show_playwright(Plan *plan) {
    AUTO_FREE char *path = places_find(plan, ".cache/ms-playwright");
    SCOPED(Trace) trace = {0};
    DIR *folder = plan_trace(plan, path, &trace) ? look_opendir(trace.path) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        LIST_EACH (start, playwright_browsers) {
            AUTO_FREE char *usual = path_join(".cache/ms-playwright", entry->d_name);
            if (starts_with(entry->d_name, start))
                show_usual(plan, LIST(usual), NULL);
        }
    if (folder)
        closedir(folder);
}

static size_t count_protections(const Plan *plan, const char *path) {
    size_t count = 0;
    LIST_EACH (pattern, strings_list(&plan->hidden_globs))
        count += fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    return count;
}

/* A file that `holds_logins` is on the built-in list of secrets. Any other protection is the
 * user's own, and keeps the whole file out. */
static void read_settings(const Plan *plan, const char *usual, bool holds_logins,
                          LoginStripper strip, Buf *out) {
    AUTO_FREE char *path = places_find(plan, usual);
    SCOPED(Trace) trace = {0};
    SCOPED(Buf) text = {0};
    if (plan_trace(plan, path, &trace) && !plan_writable(plan, trace.path) &&
        trace.status.st_uid == plan->launch->uid &&
        count_protections(plan, trace.path) <= holds_logins &&
        look_read(trace.path, MAX_SETTINGS_BYTES, &text))
        strip(out, buf_text(&text));
}

/* The copy lies with the sandbox's other settings, and the home gets a link to it. */
static void add_settings(Plan *plan, const char *usual, const Buf *text) {
    if (!text->len || !home_is_private(plan))
        return;
    AUTO_FREE char *target = xprintf(SANDBOX_USERS_SETTINGS "%s", usual);
    for (char *slash; (slash = strchr(target + strlen(SANDBOX_USERS_SETTINGS), '/'));)
        *slash = '-';
    plan_add_file(plan, path_name(target), buf_text(text));
    strings_add_owned(&plan->links, path_join(plan->home, usual));
    strings_add(&plan->targets, target);
}

/* The absolute path that `text` gives between `start` and one of the bytes in `ends`, or NULL. */
static char *named_folder(const Plan *plan, const char *text, const char *start, const char *ends) {
    const char *at = strstr(text, start);
    if (!at)
        return NULL;
    at += strlen(start);
    at += strspn(at, "= \t\n\"'");
    size_t length = strcspn(at, ends);
    while (length && strchr(" \t\r\n/", at[length - 1]))
        length--;
    AUTO_FREE char *value = str_dup((Str){at, length});
    LIST_EACH (home, LIST("~/", "${HOME}/", "${user.home}/"))
        if (starts_with(value, home))
            return path_join(plan->user_home, value + strlen(home));
    return value[0] == '/' ? steal(&value) : NULL;
}

/* For a project on another file system than the home, pnpm keeps a store near the top of that. */
static char *usual_pnpm_store(const Plan *plan) {
    SCOPED(Trace) home = {0};
    char *store = places_find(plan, PNPM_STORE);
    AUTO_FREE char *folder = xstrdup(plan->launch->workspace);
    trace_path(&home, plan->user_home);
    for (; *folder; *strrchr(folder, '/') = '\0') {
        SCOPED(Trace) trace = {0};
        if (!trace_path(&trace, folder) || trace.status.st_dev == home.status.st_dev)
            break;
        if (look_exists(folder, ".pnpm-store")) {
            free(store);
            store = path_join(folder, ".pnpm-store");
        }
    }
    return store;
}

/* pnpm notes its store's path in node_modules, and refuses to go on with another. Left to itself,
 * it would choose another here, since no hard link reaches from the home into the workspace. */
static void show_npm_and_pnpm(Plan *plan) {
    SCOPED(Buf) npm = {0};
    SCOPED(Buf) pnpm = {0};
    SCOPED(Buf) both = {0};
    SCOPED(Buf) yaml = {0};
    read_settings(plan, ".npmrc", true, logins_strip_npmrc, &npm);
    read_settings(plan, ".config/pnpm/rc", false, logins_strip_npmrc, &pnpm);
    buf_printf(&both, "\n%s%s", buf_text(&npm), buf_text(&pnpm));
    AUTO_FREE char *store =
        named_folder(plan, buf_text(&both), "\nstore-dir", "\n\"'") ?: usual_pnpm_store(plan);
    AUTO_FREE char *private = path_join(plan->home, PNPM_STORE);
    if (!show_folder(plan, store, NULL, &plan->caches))
        add_alias(plan, private, store);
    buf_printf(&pnpm, "store-dir=%s\n", store);
    buf_printf(&yaml, "storeDir: |-\n  %s\n", store);
    add_settings(plan, ".npmrc", &npm);
    add_settings(plan, ".config/pnpm/rc", &pnpm);
    add_settings(plan, ".config/pnpm/config.yaml", &yaml);
}

static void show_maven(Plan *plan) {
    SCOPED(Buf) settings = {0};
    read_settings(plan, ".m2/settings.xml", true, logins_strip_maven, &settings);
    AUTO_FREE char *moved = named_folder(plan, buf_text(&settings), "<localRepository>", "<");
    AUTO_FREE char *private = path_join(plan->home, ".m2/repository");
    if (!moved)
        show_usual(plan, LIST(".m2/repository"), &plan->caches);
    else if (!show_folder(plan, moved, NULL, &plan->caches))
        add_alias(plan, private, moved);
    add_settings(plan, ".m2/settings.xml", &settings);
}

static bool runs(const Plan *plan, const char *word) {
    LIST_EACH (argument, plan->launch->argv)
        if (strstr(argument, word))
            return true;
    return false;
}

/* Where a grant shows the real home, the private one cannot lie there too. A command that may write
 * the real one then has that as its own. An agent must find its private settings. */
static const char *choose_home(const Plan *plan) {
    const LaunchSpec *launch = plan->launch;
    const char *home = plan->user_home;
    if (!launch->command || home[0] != '/' || list_has(LIST("/", "/tmp", "/etc"), home) ||
        path_within_any(home, LIST("/proc", "/dev", "/sys")))
        return SANDBOX_HOME;
    return !plan_shows(plan, home) || (plan_writable(plan, home) && !launch->agent) ? home
                                                                                    : SANDBOX_HOME;
}

void plan_home(Plan *plan) {
    plan->home = xstrdup(choose_home(plan));
    if (plan->launch->command || runs(plan, "playwright"))
        show_playwright(plan);
    if (!plan->launch->command) {
        if (runs(plan, "puppeteer"))
            show_usual(plan, LIST(".cache/puppeteer"), &plan->caches);
        return;
    }
    show_usual(plan, caches, &plan->caches);
    show_usual(plan, runtimes, &plan->runtimes);
    show_npm_and_pnpm(plan);
    show_maven(plan);
    for (size_t i = 0; i < COUNT(tool_settings); i++) {
        SCOPED(Buf) text = {0};
        read_settings(plan, tool_settings[i].usual, false, tool_settings[i].strip, &text);
        add_settings(plan, tool_settings[i].usual, &text);
    }
    strings_add(&plan->env, "UV_LINK_MODE=copy"); /* or it warns of that at each install */
    if (!home_is_private(plan)) /* the real one would override what covers for masked files */
        strings_add(&plan->env, "GIT_CONFIG_GLOBAL=" SANDBOX_HOME "/.gitconfig");
}

static bool is_in_sight(const Plan *plan, const char *path) {
    return plan_shows(plan, path) && !path_within_any(path, strings_list(&plan->hidden));
}

static void keep_in_sight(const Plan *plan, Strings *paths) {
    SCOPED(Strings) before = *paths;
    *paths = (Strings){0};
    LIST_EACH (path, strings_list(&before))
        if (is_in_sight(plan, path))
            strings_add(paths, path);
}

static void alias_below(Plan *plan, const char *link, const char *target, List shown) {
    LIST_EACH (path, shown) {
        const char *rest = path_after(path, target);
        AUTO_FREE char *place = rest ? path_join(link, rest) : NULL;
        SCOPED(Trace) trace = {0};
        if (!place || list_has(strings_list(&plan->alias_places), place))
            continue;
        if (trace_path(&trace, path) && S_ISDIR(trace.status.st_mode)) {
            add_alias(plan, path, place);
        } else {
            strings_add(&plan->links, place);
            strings_add(&plan->targets, path);
        }
    }
}

/* Where ~/.local is a link to another disk, the same link would leave programs no ~/.local to
 * write. So it is a folder of the private home, and what is shown behind the link appears in it. */
static void unlink_dot_folders(Plan *plan) {
    SCOPED(Strings) links = plan->links;
    SCOPED(Strings) targets = plan->targets;
    plan->links = plan->targets = (Strings){0};
    for (size_t i = 0; i < links.count; i++) {
        const char *link = links.data[i], *name = path_after(link, plan->home);
        SCOPED(Trace) trace = {0};
        if (name && home_name_is_programs(name) && !plan_shows(plan, link) &&
            trace_path(&trace, link) && S_ISDIR(trace.status.st_mode) &&
            !plan_shows(plan, trace.path)) {
            alias_below(plan, link, trace.path, strings_list(&plan->read));
            alias_below(plan, link, trace.path, strings_list(&plan->write));
        } else if (!name || !list_has(strings_list(&plan->alias_places), link)) {
            strings_add(&plan->links, link);
            strings_add(&plan->targets, targets.data[i]);
        }
    }
}

void plan_home_settle(Plan *plan) {
    keep_in_sight(plan, &plan->caches);
    keep_in_sight(plan, &plan->runtimes);
    unlink_dot_folders(plan);
}
