#include "supervisor/cli/run/profile.h"
#include "supervisor/cli/agent_rules/agent_rules.h"

#include "protocol/base/log.h"
#include "protocol/config/source.h"
#include "protocol/json/splice.h"
#include "supervisor/cli/run/sign_in.h"
#include "supervisor/cli/run/toml.h"
#include "supervisor/launcher/plan/trace.h"

#include <dirent.h>

#define MAX_COPIED_BYTES (8 * MIB)
#define TOO_LARGE "its settings are over 8 MiB"
#define MAX_DEPTH 8

static void profile_names(Strings *out, const Json *list) {
    JSON_EACH (item, list)
        strings_add_owned(out, json_cstring(item));
}

static bool holds(const Json *list, const Json *value) {
    JSON_EACH (item, list)
        if (json_equal(item, value))
            return true;
    return false;
}

static void put_joined(Buf *out, const Json *base, const Json *over) {
    buf_putc(out, '[');
    JSON_EACH (item, over) {
        json_put_comma(out);
        json_put_compact(out, item);
    }
    JSON_EACH (item, base) {
        if (holds(over, item))
            continue;
        json_put_comma(out);
        json_put_compact(out, item);
    }
    buf_putc(out, ']');
}

void profile_put_merged(Buf *out, const Json *base, const Json *over, List replaced) {
    SCOPED(Strings) names = {0};
    buf_putc(out, '{');
    JSON_EACH_MEMBER (key, value, over)
        strings_add_owned(&names, json_cstring(key));
    json_add_members(out, base, strings_list(&names));
    LIST_EACH (name, strings_list(&names)) {
        const Json *value = json_get(over, name);
        const Json *old = list_has(replaced, name) ? NULL : json_get(base, name);
        json_put_key(out, name);
        if (json_is(value, JSON_OBJECT))
            profile_put_merged(out, old, value, replaced);
        else if (json_is(value, JSON_ARRAY))
            put_joined(out, old, value);
        else
            json_put_compact(out, value);
    }
    buf_putc(out, '}');
}

/* The word that names the agent itself, behind a program that only starts it. */
static size_t agent_word(List words) {
    size_t at = 0;
    if (list_has(LIST("npx", "bunx", "node"), path_name(words[0])))
        for (at = 1; words[at] && words[at][0] == '-';)
            at++;
    return words[at] ? at : 0;
}

static char *name_behind(List words, size_t at) {
    JSON_EACH_MEMBER (key, profile, agent_profiles()) {
        AUTO_FREE char *name = json_cstring(key);
        AUTO_FREE char *package = json_cstring(json_get(profile, "package"));
        if (package && (streq(path_name(words[at]), name) || strstr(words[at], package)))
            return steal(&name);
    }
    return xstrdup(path_name(words[0]));
}

size_t profile_first_argument(const char *name, List words) {
    const size_t at = agent_word(words);
    AUTO_FREE char *found = name_behind(words, at);
    return streq(found, name) ? at + 1 : 0;
}

char *profile_choose(const char *chosen, List words, Strings *argv) {
    const size_t at = agent_word(words);
    char *found = name_behind(words, at);
    SCOPED(Strings) extra = {0};
    /* A wrapper that was given a profile by name may not take the agent's arguments. */
    if (!chosen || streq(chosen, found))
        profile_names(&extra, json_get(agent_profile(found), "args"));
    for (size_t i = 0; words[i]; i++) {
        strings_add(argv, words[i]);
        LIST_EACH (argument, i == at ? strings_list(&extra) : NULL)
            if (!list_has(words, argument))
                strings_add(argv, argument);
    }
    if (!chosen)
        return found;
    free(found);
    return xstrdup(chosen);
}

typedef struct Gathering {
    Buf *out;
    const char *home, *workspace;
    size_t rule_bytes; /* of `out`; the rules do not count against the copies' limit */
} Gathering;

/* A link that an agent could have made must not fetch it a file from outside. */
static bool find_own(const Gathering *gathering, const char *name, Trace *trace) {
    AUTO_FREE char *path = path_join(gathering->home, name);
    if (!trace_path(trace, path))
        return false;
    LIST_EACH (link, strings_list(&trace->links))
        if (path_within(link, gathering->workspace))
            return false;
    return true;
}

static void leave_out(const char *name, const char *why) {
    log_line("~/%s is not copied for the agent: %s", name, why);
}

/* False for what is no text file. One that is too large gets a warning. */
static bool read_text(const char *name, const char *path, Buf *text) {
    bool whole = read_regular(path, MAX_COPIED_BYTES, text);
    if (strlen(buf_text(text)) != text->len)
        return false;
    if (text->len > MAX_COPIED_BYTES)
        leave_out(name, TOO_LARGE);
    return whole;
}

static void add_copy(const Gathering *gathering, const char *name, Str text) {
    const size_t before = gathering->out->len;
    json_put_comma(gathering->out);
    json_put_string(gathering->out, str(name));
    buf_putc(gathering->out, ':');
    json_put_string(gathering->out, text);
    if (gathering->out->len - gathering->rule_bytes + strlen("}}") > MAX_COPIED_BYTES) {
        buf_resize(gathering->out, before);
        leave_out(name, TOO_LARGE);
    }
}

static void copy_tree(const Gathering *gathering, const char *name, unsigned depth) {
    SCOPED(Trace) trace = {0};
    SCOPED(Buf) text = {0};
    if (!find_own(gathering, name, &trace))
        return;
    if (depth > MAX_DEPTH) {
        leave_out(name, "it lies more than " SPELL(MAX_DEPTH) " levels deep");
        return;
    }
    if (read_text(name, trace.path, &text))
        add_copy(gathering, name, buf_str(&text));
    DIR *folder = opendir(trace.path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *below = path_join(name, entry->d_name);
        if (entry->d_name[0] != '.' && !streq(entry->d_name, "node_modules"))
            copy_tree(gathering, below, depth + 1);
    }
    if (folder)
        closedir(folder);
}

/* `keep` holds at the top, and `omit` at every depth. */
static void put_filtered(Buf *out, const Json *object, const Json *keep, List omit) {
    SCOPED(Strings) kept = {0};
    profile_names(&kept, keep);
    buf_putc(out, '{');
    JSON_EACH_MEMBER (key, value, object) {
        AUTO_FREE char *name = json_cstring(key);
        if (!name || list_has(omit, name) || (keep && !list_has(strings_list(&kept), name)))
            continue;
        json_put_comma(out);
        buf_printf(out, "%.*s:", STR_FORMAT(json_raw(key)));
        if (json_is(value, JSON_OBJECT))
            put_filtered(out, value, NULL, omit);
        else
            json_put_compact(out, value);
    }
    buf_putc(out, '}');
}

static void copy_settings(const Gathering *gathering, const char *name, const Json *how) {
    SCOPED(Trace) trace = {0};
    SCOPED(Strings) omit = {0};
    SCOPED(Buf) text = {0};
    SCOPED(Buf) filtered = {0};
    Source source = {0};
    Error error;
    profile_names(&omit, json_get(how, "omit"));
    if (!find_own(gathering, name, &trace))
        return;
    if (path_ends_with(name, ".toml") && read_regular(trace.path, SOURCE_MAX_BYTES, &text))
        toml_omit(&filtered, buf_str(&text), strings_list(&omit), true);
    else if (source_load(&source, trace.path, true, &error))
        put_filtered(&filtered, source.root, json_get(how, "keep"), strings_list(&omit));
    else
        log_line("%s; so it is not copied for the agent", error.text);
    if (filtered.len > 0)
        add_copy(gathering, name, buf_str(&filtered));
    source_clear(&source);
}

/* The agent's HOME is another, so Read(~/x) has to name the user's outright. */
static void put_refusal(Buf *out, const Json *entry, const char *home) {
    AUTO_FREE char *text = json_cstring(entry);
    if (!text)
        return;
    const char *path = text + strcspn(text, "(");
    AUTO_FREE char *outright = starts_with(path, "(~/") && !starts_with(text, "Bash")
                                   ? xprintf("%.*s(/%s%s", (int)(path - text), text, home, path + 2)
                                   : NULL;
    json_put_comma(out);
    json_put_string(out, str(outright ?: text));
}

/* The private copy of a file may be old, and the user may have forbidden more since. */
static void put_refusals(const Gathering *gathering, const char *name, const Json *wanted) {
    SCOPED(Source) source = {0};
    Buf *out = gathering->out;
    AUTO_FREE char *in_home = xprintf("~/%s", name);
    AUTO_FREE char *path = agent_path(gathering->home, in_home, NULL);
    if (!wanted || !source_load(&source, path, true, IGNORE_ERROR))
        return;
    json_open(out, name, '{');
    JSON_EACH_MEMBER (key, lists, wanted) {
        SCOPED(Strings) names = {0};
        AUTO_FREE char *section = json_cstring(key);
        profile_names(&names, lists);
        json_open(out, section, '{');
        LIST_EACH (list, strings_list(&names)) {
            const Json *entries = json_get(json_get(source.root, section), list);
            if (!entries)
                continue;
            json_open(out, list, '[');
            JSON_EACH (entry, entries)
                put_refusal(out, entry, gathering->home);
            buf_putc(out, ']');
        }
        buf_putc(out, '}');
    }
    buf_putc(out, '}');
}

static void copy_trees(const Gathering *gathering, const Json *list) {
    SCOPED(Strings) paths = {0};
    profile_names(&paths, list);
    LIST_EACH (path, strings_list(&paths))
        copy_tree(gathering, path, 0);
}

void profile_gather(Buf *out, const char *name, const char *home, const char *workspace,
                    bool trust_hooks) {
    Gathering gathering = {out, home, workspace};
    const Json *profile = agent_profile(name);
    buf_putc(out, '{');
    json_add_text(out, "profile", name);
    const size_t rules_start = out->len;
    json_add_bool(out, "trustHooks", trust_hooks);
    sign_in_add_providers(out, name, home);
    json_open(out, "refusals", '{');
    JSON_EACH_MEMBER (key, how, json_get(profile, "settings")) {
        AUTO_FREE char *file = json_cstring(key);
        put_refusals(&gathering, file, json_get(how, "refusals"));
    }
    buf_putc(out, '}');
    json_open(out, "recopies", '{');
    copy_trees(&gathering, json_get(profile, "recopy"));
    buf_putc(out, '}');
    gathering.rule_bytes = out->len - rules_start;
    json_open(out, "copies", '{');
    JSON_EACH_MEMBER (key, how, json_get(profile, "settings")) {
        AUTO_FREE char *file = json_cstring(key);
        copy_settings(&gathering, file, how);
    }
    copy_trees(&gathering, json_get(profile, "copy"));
    buf_puts(out, "}}");
}
