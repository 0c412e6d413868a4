#include "supervisor/cli/run/pin.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/config/source.h"
#include "protocol/json/splice.h"
#include "supervisor/cli/hook/bypass.h"
#include "supervisor/cli/run/profile.h"
#include "supervisor/cli/run/toml.h"

#include <fcntl.h>
#include <unistd.h>

#define COMMAND_LINE "the command line"

/* One use of a flag, which takes `count` words from `at` on. */
typedef struct FlagUse {
    size_t at, count;
    const char *value;
} FlagUse;

/* Finds the next `--name VALUE` or `--name=VALUE`, or for a short flag also `-nVALUE`. */
static bool next_use(List words, const char *flag, FlagUse *use) {
    for (size_t i = use->at + use->count; words[i] && !streq(words[i], "--"); i++) {
        const char *rest = starts_with(words[i], flag) ? words[i] + strlen(flag) : NULL;
        if (!rest || (*rest && *rest != '=' && flag[1] == '-'))
            continue;
        *use = *rest ? (FlagUse){i, 1, rest + (*rest == '=')}
                     : (FlagUse){i, words[i + 1] ? 2 : 1, words[i + 1] ?: ""};
        return true;
    }
    return false;
}
#define EACH_USE(use, words, flag) for (FlagUse use = {0}; next_use(words, flag, &use);)

static FlagUse last_use(List words, const char *flag) {
    FlagUse last = {0};
    EACH_USE(use, words, flag)
    last = use;
    return last;
}

static void refuse_flags(BypassScan *scan, List words, List flags) {
    LIST_EACH (flag, flags)
        if (last_use(words, flag).value)
            bypass_add(scan, COMMAND_LINE, flag);
}

/* Arguments to put in place of `replaced`, which may be no words at all. */
typedef struct Pin {
    FlagUse replaced;
    Strings *words;
} Pin;

/* A rule's path that starts with one slash is relative to the file that holds the rule. */
static void put_anchored(Buf *out, const char *json, const char *folder) {
    SCOPED(Buf) quoted = {0};
    json_put_string(&quoted, str(folder));
    for (const char *at = json; *at; at++) {
        buf_putc(out, *at);
        LIST_EACH (tool, *at == '(' && at[1] == '/' && at[2] != '/'
                             ? LIST("\"Read(", "\"Edit(", "\"Write(")
                             : NULL)
            if (out->len >= strlen(tool) && streq(out->data + out->len - strlen(tool), tool))
                buf_printf(out, "/%.*s", (int)quoted.len - 2, quoted.data + 1);
    }
}

/* Claude Code reads only the last --settings, so the user's own are merged into Postern's. */
static bool pin_claude(Pin *pin, const Source *own, const char *folder, const Json *hooks,
                       Error *error) {
    SCOPED(Buf) ours = {0};
    SCOPED(Buf) merged = {0};
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    buf_putc(&ours, '{');
    json_add_members(&ours, hooks, NULL);
    json_add_bool(&ours, "disableAllHooks", false);
    json_add_bool(&ours, "disableSkillShellExecution", true);
    json_open(&ours, "env", '{');
    LIST_EACH (name, bypass_pinned_variables)
        json_add_text(&ours, name, getenv(name) ?: "");
    buf_puts(&ours, "}}");
    const Json *over = json_parse(&doc, buf_str(&ours), error);
    if (!over)
        return false;
    profile_put_merged(&merged, own->root, over, NULL);
    put_anchored(&text, merged.data, folder);
    /* In a file, since every user of the machine can read a command line. */
    AUTO_FREE char *path = path_join(getenv("TMPDIR") ?: "/tmp", "postern-settings-XXXXXX.json");
    AUTO_CLOSE int fd = mkostemps(path, strlen(".json"), O_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, buf_str(&text), error))
        return error_errno(error, "cannot write %s", path);
    strings_add_all(pin->words, LIST("--settings", path));
    return true;
}

static bool load_flag(Source *source, const char *flag, const char *value, Error *error) {
    return value[strspn(value, " \t\r\n")] == '{' ? source_parse(source, flag, str(value), error)
                                                  : source_load(source, value, false, error);
}

static bool prepare_claude(BypassScan *scan, Pin *pin, List words, const char *cwd,
                           const Json *hooks, Error *error) {
    SCOPED(Source) own = {0};
    const FlagUse settings = last_use(words, "--settings");
    const bool direct = scan->pinned;
    refuse_flags(scan, words, LIST("--bare", "--safe-mode"));
    EACH_USE(use, words, "--managed-settings") {
        SCOPED(Source) managed = {0};
        if (!load_flag(&managed, "--managed-settings", use.value, error))
            return false;
        bypass_scan_settings(scan, managed.path, managed.root);
    }
    EACH_USE(use, words, "--agents")
    if (strstr(use.value, "PreToolUse"))
        bypass_add_rival(scan, "--agents");
    EACH_USE(use, words, "--plugin-dir") {
        SCOPED(Source) plugin = {0};
        AUTO_FREE char *path = path_join(use.value, "hooks/hooks.json");
        if (source_load(&plugin, path, true, IGNORE_ERROR))
            bypass_scan_settings(scan, path, plugin.root);
    }
    if (settings.value) {
        if (!load_flag(&own, "--settings", settings.value, error))
            return false;
        bypass_scan_settings(scan, own.path, own.root);
        pin->replaced = settings;
        /* One value that Claude Code rejects would make it drop Postern's settings too. */
        scan->pinned = false;
    }
    const char *sources = last_use(words, "--setting-sources").value;
    if (!scan->pinned && sources && !strstr(sources, "user"))
        bypass_add(scan, COMMAND_LINE, "--setting-sources without user");
    if (!scan->pinned)
        refuse_flags(scan, words, LIST("--restricted"));
    AUTO_FREE char *file = own.path ? realpath(own.path, NULL) : NULL;
    AUTO_FREE char *folder = file ? path_parent(file) : xstrdup(cwd);
    return !direct || pin_claude(pin, &own, folder, hooks, error);
}

static void scan_codex_override(BypassScan *scan, const char *override) {
    SCOPED(Buf) json = {0};
    SCOPED(JsonDoc) doc = {0};
    /* Codex takes a value that is not TOML for a string, and so does this reader. */
    if (toml_to_json(&json, override, IGNORE_ERROR))
        bypass_scan_settings(scan, COMMAND_LINE, json_parse(&doc, buf_str(&json), IGNORE_ERROR));
    else if (starts_with(override + strspn(override, " "), "hooks"))
        bypass_add(scan, COMMAND_LINE, override);
}

static void prepare_codex(BypassScan *scan, Pin *pin, List words) {
    LIST_EACH (flag, LIST("-c", "--config"))
        EACH_USE(use, words, flag)
    scan_codex_override(scan, use.value);
    EACH_USE(use, words, "--disable")
    if (list_has(LIST("hooks", "codex_hooks"), use.value))
        bypass_add(scan, COMMAND_LINE, "--disable hooks");
    refuse_flags(scan, words, LIST("--remote", "--ignore-user-config"));
    if (!scan->pinned)
        return;
    /* A subcommand's --enable replaces all those before the subcommand. */
    const FlagUse enable = last_use(words, "--enable");
    if (enable.value)
        pin->replaced.at = enable.at;
    strings_add_all(pin->words, LIST("--enable", "hooks"));
}

bool pin_hook(Strings *argv, const char *agent, List words, const char *home, const Json *hooks,
              bool trust_hooks, Error *error) {
    const size_t first = profile_first_argument(agent, words);
    SCOPED(BypassScan)
    scan = {.agent = agent, .home = home, .under_run = true, .trust_hooks = trust_hooks};
    SCOPED(Strings) added = {0};
    Pin pin = {.replaced = {.at = first}, .words = &added};
    AUTO_FREE char *folder = getcwd(NULL, 0);
    if (!folder)
        return error_errno(error, "cannot find the current folder");
    scan.pinned = first && list_has(LIST("claude", "codex"), agent);
    if (streq(agent, "claude") && !prepare_claude(&scan, &pin, words, folder, hooks, error))
        return false;
    if (streq(agent, "opencode"))
        refuse_flags(&scan, words, LIST("--pure"));
    if (streq(agent, "codex")) {
        prepare_codex(&scan, &pin, words);
        const char *other = last_use(words, "--cd").value ?: last_use(words, "-C").value;
        AUTO_FREE char *real = other ? realpath(other, NULL) : NULL;
        if (real)
            bypass_scan_files(&scan, real);
    }
    bypass_scan_files(&scan, folder);
    LIST_EACH (cause, strings_list(&scan.found))
        log_line("%s", cause);
    for (size_t i = 0, count = list_count(words); i <= count; i++) {
        if (i == pin.replaced.at)
            strings_add_all(argv, strings_list(&added));
        if (i < count && (i < pin.replaced.at || i >= pin.replaced.at + pin.replaced.count))
            strings_add(argv, words[i]);
    }
    return scan.found.count == 0 || error_set(error, "Postern's hook would not hold");
}
