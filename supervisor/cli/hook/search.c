/*
 * Keeps protected files out of an agent's own search. The broker judges the folder, and says what
 * is protected. The hook, which may look at files, finds those below the folder. It then adds them
 * to the search's exclusions or, where the tool has none, refuses a search that would read one.
 */
#include "protocol/config/protect.h"
#include "supervisor/cli/hook/call.h"

#include <dirent.h>
#include <sys/stat.h>

/* They all end up on one command line. */
#define MAX_EXCLUDED 1000

typedef struct Walk {
    const Protections *protections;
    SearchKind kind;
    const char *include; /* a SEARCH_REFUSED tool's one glob, or NULL */
    Strings found, folder_links;
} Walk;

static void add_texts(Strings *out, const Json *list) {
    JSON_EACH (item, list)
        strings_add_owned(out, json_cstring(item) ?: xstrdup(""));
}

static Protections *read_protections(const Json *told, const char *workspace, const char *home) {
    Config config = {.allow_env_files = json_is_true(json_get(told, "allowEnvFiles"))};
    WorkspaceContext ctx = {.workspace = (char *)workspace, .home = (char *)home};
    add_texts(&config.protect, json_get(told, "protect"));
    add_texts(&ctx.own, json_get(told, "own"));
    Protections *protections = protections_new(&config, &ctx);
    strings_clear(&config.protect);
    strings_clear(&ctx.own);
    return protections;
}

static bool has_part_ending(const char *path, const char *ending) {
    for (const char *at = path; (at = strcasestr(at, ending)); at++)
        if (!*ending || strchr("/", at[strlen(ending)]))
            return true;
    return false;
}

/* Gemini CLI hands the glob to ripgrep, git, grep or its own matcher, which all differ. So only its
 * ending is believed, as in "*.c" or "*.{c,h}", and that may also name a folder. */
static bool may_include(const char *glob, const char *path) {
    if (!glob || strpbrk(glob, "!:\\()[]#"))
        return true;
    AUTO_FREE char *copy = xstrdup(glob);
    char *choices = copy, *stem = strsep(&choices, "{"), *close = NULL;
    if (choices && (strpbrk(choices, "{*?/") || strstr(choices, "..") ||
                    !(close = strchr(choices, '}')) || close[1]))
        return true;
    if (close)
        *close = '\0';
    for (char *wild; (wild = strpbrk(stem, "*?/"));)
        stem = wild + 1;
    do {
        AUTO_FREE char *ending = xprintf("%s%s", stem, strsep(&choices, ",") ?: "");
        if (streq(ending, ".") || streq(ending, "..") || has_part_ending(path, ending))
            return true;
    } while (choices);
    return false;
}

static bool is_hidden(const Walk *walk, const char *path) {
    return protections_check(walk->protections, path, false, false);
}

static void walk_folder(Walk *walk, const char *path);

static void walk_entry(Walk *walk, const char *path, unsigned char type) {
    struct stat status;
    if (type == DT_UNKNOWN && lstat(path, &status) == 0)
        type = IFTODT(status.st_mode);
    AUTO_FREE char *target = type == DT_LNK ? realpath(path, NULL) : NULL;
    bool hidden = is_hidden(walk, path) || (target && is_hidden(walk, target));
    if (type == DT_DIR && (!hidden || walk->kind == SEARCH_REFUSED)) {
        walk_folder(walk, path);
    } else if ((hidden || target) && stat(path, &status) == 0) {
        /* An empty file, as a masked one is, has nothing to show. */
        if (hidden && (status.st_size > 0 || S_ISDIR(status.st_mode)) &&
            may_include(walk->include, path))
            strings_add_once(&walk->found, path);
        else if (!hidden && S_ISDIR(status.st_mode))
            strings_add(&walk->folder_links, path);
    }
}

static void walk_folder(Walk *walk, const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; walk->found.count <= MAX_EXCLUDED && (entry = readdir(folder));) {
        AUTO_FREE char *below = path_join(path, entry->d_name);
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            walk_entry(walk, below, entry->d_type);
    }
    closedir(folder);
}

/* A glob can pass through a link to a folder, which gives what was found a second name. */
static void add_linked_names(Walk *walk) {
    size_t count = walk->found.count;
    VEC_EACH (link, &walk->folder_links) {
        AUTO_FREE char *target = count ? realpath(*link, NULL) : NULL;
        for (size_t i = 0; target && i < count; i++)
            if (path_within(walk->found.data[i], target))
                strings_add_owned(&walk->found,
                                  xprintf("%s%s", *link, walk->found.data[i] + strlen(target)));
    }
}

/* Agents split globs at spaces and commas, and differ on escapes. A wildcard serves them all. */
static void put_glob(Buf *out, const char *path) {
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        if (*at < 0x80)
            buf_putc(out, *at <= ' ' || strchr(",{}[]()*?!\\|", *at) ? '?' : (char)*at);
        else if (at == (const unsigned char *)path || at[-1] < 0x80)
            buf_putc(out, '*');
    }
}

/* It names no decision, so the agent still asks whatever it would have asked. */
static void open_rewrite(Buf *answer, const HookCall *call, const char *input, const char *key) {
    buf_putc(answer, '{');
    json_open(answer, "hookSpecificOutput", '{');
    json_add_text(answer, "hookEventName", call->agent->tool_event);
    json_open(answer, input, '{');
    json_add_members(answer, call->input, LIST(key));
}

/* ripgrep sees a path from wherever it was started, which is one of `starts`. This is the end that
 * all those readings share. */
static const char *shared_end(const char *path, List starts) {
    size_t skipped = 0;
    LIST_EACH (start, starts)
        if (path_within(path, start) && !streq(path, start))
            skipped = MAX(skipped, strlen(start));
    return path + skipped + (path[skipped] == '/');
}

/* ripgrep's last glob wins. */
static void exclude_by_glob(Buf *answer, const HookCall *call, List found, List starts) {
    SCOPED(Buf) globs = {0};
    AUTO_FREE char *given = json_cstring(json_get(call->input, "glob"));
    buf_puts(&globs, given ?: "");
    LIST_EACH (path, found) {
        buf_puts(&globs, globs.len ? " !**/" : "!**/");
        put_glob(&globs, shared_end(path, starts));
    }
    open_rewrite(answer, call, "updatedInput", "glob");
    json_add_text(answer, "glob", buf_text(&globs));
    buf_puts(answer, "}}}\n");
}

/* opencode hands ripgrep one glob. Where the model gave none, that one can exclude. */
static void exclude_by_one_glob(Buf *answer, const HookCall *call, List found, List starts) {
    SCOPED(Buf) glob = {0};
    LIST_EACH (path, found) {
        buf_puts(&glob, glob.len ? "," : "!**/{");
        put_glob(&glob, shared_end(path, starts));
    }
    buf_putc(&glob, '}');
    open_rewrite(answer, call, "updatedInput", call->tool->patterns);
    json_add_text(answer, call->tool->patterns, buf_text(&glob));
    buf_puts(answer, "}}}\n");
}

static void exclude_by_list(Buf *answer, const HookCall *call, List found) {
    SCOPED(Strings) globs = {0};
    add_texts(&globs, json_get(call->input, "exclude"));
    LIST_EACH (path, found) {
        SCOPED(Buf) glob = {0};
        put_glob(&glob, path);
        strings_add(&globs, buf_text(&glob));
        strings_add_owned(&globs, xprintf("%s/**", buf_text(&glob)));
    }
    open_rewrite(answer, call, "tool_input", "exclude");
    json_add_list(answer, "exclude", strings_list(&globs));
    buf_puts(answer, "}}}\n");
}

/* The broker is asked for the file itself, so that the log has the refusal. */
static bool refuse(const HookCall *call, const char *path, Error *error) {
    SCOPED(Buf) arguments = {0};
    SCOPED(Buf) meta = {0};
    buf_putc(&arguments, '{');
    json_add_text(&arguments, "path", path);
    buf_putc(&arguments, '}');
    json_add_text(&meta, "postern/access", "read");
    free(hook_submit(call, call->tool->name, buf_str(&arguments), &meta, error));
    if (call->tool->search != SEARCH_REFUSED)
        return error_set(error,
                         "this search would pass over %d protected files. Search a smaller "
                         "folder, or name the files",
                         MAX_EXCLUDED);
    return error_set(error,
                     "this search would read a protected file. Set \"%s\" to the kinds of "
                     "file that you want, such as \"*.{js,md}\", or \"%s\" to a folder "
                     "that has no protected file",
                     call->tool->patterns, call->tool->folder);
}

bool hook_guard_search(const HookCall *call, List paths, const char *reply, Buf *answer,
                       Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Strings) starts = {0};
    const Json *told =
        json_get(json_get(json_parse(&doc, str(reply), error), "structuredContent"), "protected");
    AUTO_FREE char *workspace = json_cstring(json_get(told, "workspace"));
    AUTO_FREE char *home = json_cstring(json_get(told, "home"));
    if (!workspace || !home)
        return error_set(error, "the broker did not say what is protected. Run `postern stop`");
    AUTO(Protections) *protections = read_protections(told, workspace, home);
    SearchKind kind = call->tool->search;
    AUTO_FREE char *include =
        kind == SEARCH_REFUSED ? json_cstring(json_get(call->input, call->tool->patterns)) : NULL;
    if (kind == SEARCH_REFUSED && streq(call->agent->name, "opencode") && !str(include).len)
        kind = SEARCH_EXCLUDE_ONE_GLOB;
    Walk walk = {protections, kind, include};
    LIST_EACH (path, paths) {
        AUTO_FREE char *full = path_is_in_home(path) ? xprintf("%s%s", home, path + 1) : NULL;
        AUTO_FREE char *real = realpath(full ?: path, NULL);
        if (!real || (starts.count && path_within(real, starts.data[0])))
            continue;
        strings_add(&starts, real);
        walk_folder(&walk, real);
    }
    if (kind == SEARCH_EXCLUDE_LIST)
        add_linked_names(&walk);
    SCOPED(Strings) found = walk.found;
    strings_clear(&walk.folder_links);
    if (found.count == 0)
        return true;
    if (kind == SEARCH_REFUSED && found.count <= MAX_EXCLUDED && starts.count == 1 &&
        streq(call->agent->name, "gemini") &&
        hook_search_skips(call, starts.data[0], strings_list(&found)))
        return true;
    if (kind == SEARCH_REFUSED || found.count > MAX_EXCLUDED)
        return refuse(call, found.data[0], error);
    AUTO_FREE char *cwd = json_cstring(json_get(call->event, "cwd"));
    strings_add_owned(&starts, realpath(cwd, NULL) ?: xstrdup(cwd));
    strings_add(&starts, workspace);
    if (kind == SEARCH_EXCLUDE_GLOB)
        exclude_by_glob(answer, call, strings_list(&found), strings_list(&starts));
    else if (kind == SEARCH_EXCLUDE_ONE_GLOB)
        exclude_by_one_glob(answer, call, strings_list(&found), strings_list(&starts));
    else
        exclude_by_list(answer, call, strings_list(&found));
    return true;
}
