/* An agent's file tools. Whatever a tool calls its paths, the broker gets them as "path". */
#include "protocol/base/uri.h"
#include "protocol/ipc/control.h"
#include "protocol/policy/path_args.h"
#include "supervisor/cli/hook/call.h"
#include "supervisor/launcher/plan/plan.h"

#include <sys/stat.h>
#include <unistd.h>

/* Unicode's White_Space, which Codex trims from a patch's headers. */
static bool is_space(uint32_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r') || c == 0x85 || c == 0xa0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x2029 || c == 0x202f ||
           c == 0x205f || c == 0x3000;
}

static char *trim(char *line) {
    char *start = NULL, *end = line;
    uint32_t c;
    size_t size;
    for (Str rest = str(line); rest.len && (size = utf8_decode(rest, &c)); rest.len -= size) {
        if (!is_space(c)) {
            start = start ? start : line;
            end = line + size;
        }
        rest.data = line += size;
    }
    *end = '\0';
    return start ? start : end;
}

/* A line of context that looks like a header counts too, so that no header can be missed. */
static bool add_patched(const HookCall *call, Strings *paths, bool *deletes, Error *error) {
    List headers =
        LIST("*** Delete File: ", "*** Add File: ", "*** Update File: ", "*** Move to: ");
    AUTO_FREE char *patch = hook_text(call->input, call->tool->file, error);
    if (!patch)
        return false;
    for (char *rest = patch, *line; (line = strsep(&rest, "\n"));) {
        line = trim(line);
        LIST_EACH (header, headers) {
            if (!starts_with(line, header))
                continue;
            strings_add_owned(paths, hook_path(call->folder, line + strlen(header)));
            *deletes |= header == headers[0];
        }
    }
    return paths->count > 0 || error_set(error, "the patch names no file");
}

static bool add_pattern(const HookCall *call, const Json *pattern, Strings *paths, Error *error) {
    AUTO_FREE char *text = json_cstring(pattern);
    if (text && text[0] && text[0] != '!')
        strings_add_owned(paths, hook_path(call->folder, text));
    return text || error_set(error, "\"%s\" must be text with no NUL", call->tool->patterns);
}

/* A glob is judged as if it were a path, which catches one that names a protected place. */
static bool add_searched(const HookCall *call, Strings *paths, Error *error) {
    const char *key = call->tool->patterns;
    const Json *patterns = key ? json_get(call->input, key) : NULL;
    struct stat status;
    strings_add(paths, call->folder);
    if (!patterns || json_is(patterns, JSON_NULL) ||
        (stat(call->folder, &status) == 0 && !S_ISDIR(status.st_mode)))
        return true;
    JSON_EACH (pattern, patterns)
        if (!add_pattern(call, pattern, paths, error))
            return false;
    return json_is(patterns, JSON_ARRAY) || add_pattern(call, patterns, paths, error);
}

static bool add_paths(const HookCall *call, Strings *paths, bool *deletes, Error *error) {
    if (call->tool->kind == TOOL_PATCH)
        return add_patched(call, paths, deletes, error);
    if (!call->tool->file)
        return add_searched(call, paths, error);
    AUTO_FREE char *file = hook_text(call->input, call->tool->file, error);
    if (file)
        strings_add_owned(paths, hook_path(call->folder, file));
    return file;
}

/* Gemini CLI decodes %XX in a path, and not always just once. Each reading is judged. */
static bool add_decoded(Strings *paths, Error *error) {
    for (size_t i = 0; i < paths->count; i++) {
        SCOPED(Buf) decoded = {0};
        percent_decode(&decoded, str(paths->data[i]));
        if (!streq(buf_text(&decoded), paths->data[i]))
            strings_add(paths, buf_text(&decoded));
        if (paths->count > PATH_ARGS_MAX)
            return error_set(error, "it has more than %d paths", PATH_ARGS_MAX);
    }
    return true;
}

/* It also guesses at a relative path, even by a search. So it is given the one that was judged. */
static void put_judged_path(Buf *answer, const HookCall *call, const char *path) {
    if (!call->tool->file || json_string_is(json_get(call->input, call->tool->file), path))
        return;
    buf_putc(answer, '{');
    json_open(answer, "hookSpecificOutput", '{');
    json_add_text(answer, "hookEventName", call->agent->tool_event);
    json_open(answer, "tool_input", '{');
    json_add_text(answer, call->tool->file, path);
    json_add_members(answer, call->input, LIST(call->tool->file));
    buf_puts(answer, "}}}\n");
}

/* Where the agent has its model keep plans and notes, and read long outputs. */
static void add_own_folders(const HookAgent *agent, Buf *meta) {
    SCOPED(Strings) folders = {0};
    AUTO_FREE char *home = home_choose(IGNORE_ERROR);
    AUTO_FREE char *temporary = realpath(getenv("TMPDIR") ?: "/tmp", NULL);
    if (home && streq(agent->name, "gemini"))
        strings_add_owned(&folders, xprintf("%s/.gemini/tmp", home));
    if (home && streq(agent->name, "opencode")) {
        strings_add_owned(&folders, xprintf("%s/.local/share/opencode/plans", home));
        strings_add_owned(&folders, xprintf("%s/.local/share/opencode/tool-output", home));
    }
    if (home && temporary && streq(agent->name, "claude")) {
        strings_add_owned(&folders, xprintf("%s/.claude/plans", home));
        strings_add_owned(&folders, xprintf("%s/.claude/projects", home));
        strings_add_owned(&folders, xprintf("%s/claude-%u", temporary, getuid()));
    }
    if (run_socket()) /* the agent's sandbox has the run's own */
        strings_add_all(&folders, LIST("/tmp", temporary));
    json_add_list(meta, "postern/folders", strings_list(&folders));
}

/* A search of a folder would read the masked files in it. */
static bool meets_mask(const Plan *plan, List paths) {
    LIST_EACH (path, paths) {
        AUTO_FREE char *whole = path_with_home(path, plan->user_home);
        AUTO_FREE char *real = realpath(whole, NULL);
        LIST_EACH (masked, real ? strings_list(&plan->hidden) : NULL)
            if (path_within(real, masked) || path_within(masked, real))
                return true;
    }
    return false;
}

/* What a command's sandbox would show of the system and the toolchains, if `paths` lie there. */
static void add_readable(const HookCall *call, List paths, Buf *meta) {
    const char *workspace = call->options->workspace;
    bool outside = false;
    LIST_EACH (path, paths) {
        AUTO_FREE char *real = realpath(path, NULL);
        outside |= !path_within(real ?: path, workspace);
    }
    AUTO_FREE char *home = outside ? home_choose(IGNORE_ERROR) : NULL;
    const LaunchSpec command = {.argv = LIST("/bin/sh"),
                                .env = (List)environ,
                                .cwd = workspace,
                                .uid = geteuid(),
                                .gid = getegid(),
                                .user_home = home,
                                .home = "",
                                .command = true,
                                .sandbox = true,
                                .indexed = "/", /* the project's secrets are not needed here */
                                .workspace = workspace};
    SCOPED(Plan) plan = {0};
    SCOPED(Strings) readable = {0};
    if (!home || !plan_make(&plan, &command, false, IGNORE_ERROR) || meets_mask(&plan, paths))
        return;
    /* The config says what is secret in a repository around the workspace, and is not known here.
     * Under `postern run` the agent's own sandbox has those masks. */
    LIST_EACH (folder, strings_list(&plan.read))
        if (run_socket() || !plan.repository || !path_within(folder, plan.repository))
            strings_add(&readable, folder);
    json_add_list(meta, "postern/readable", strings_list(&readable));
}

bool hook_file(const HookCall *call, Buf *answer, Error *error) {
    SCOPED(Strings) paths = {0};
    SCOPED(Buf) arguments = {0};
    SCOPED(Buf) line = {0};
    SCOPED(Buf) meta = {0};
    SCOPED(JsonDoc) doc = {0};
    bool deletes = false, gemini = streq(call->agent->name, "gemini");
    if (!add_paths(call, &paths, &deletes, error) || (gemini && !add_decoded(&paths, error)))
        return false;
    if (gemini)
        put_judged_path(answer, call, paths.data[0]);
    buf_putc(&arguments, '{');
    if (paths.count == 1)
        json_add_text(&arguments, "path", paths.data[0]);
    else
        json_add_list(&arguments, "path", strings_list(&paths));
    json_put_compact(&line, call->input);
    json_add_members(&arguments, json_parse(&doc, buf_str(&line), error), LIST("path"));
    buf_putc(&arguments, '}');
    json_add_text(&meta, "postern/access",
                  deletes                         ? "delete"
                  : call->tool->kind == TOOL_READ ? "read"
                                                  : "write");
    add_own_folders(call->agent, &meta);
    if (call->tool->kind == TOOL_READ)
        add_readable(call, strings_list(&paths), &meta);
    AUTO_FREE char *reply = hook_submit(call, call->tool->name, buf_str(&arguments), &meta, error);
    /* Under `postern run`, the sandbox's monitor journals it. */
    if (reply && call->tool->kind != TOOL_READ && !run_socket())
        return hook_journal(call, strings_list(&paths), reply, error);
    return reply && (call->tool->search == SEARCH_NONE ||
                     hook_guard_search(call, strings_list(&paths), reply, answer, error));
}
