#include "supervisor/monitor/beside.h"

#include "protocol/base/file.h"
#include "protocol/policy/beside.h"
#include "protocol/policy/rule_match.h"
#include "protocol/shell/resolve.h"
#include "supervisor/launcher/plan/plan.h"
#include "supervisor/monitor/asking.h"
#include "supervisor/monitor/caller.h"
#include "supervisor/monitor/rules.h"

#include <errno.h>
#include <fcntl.h>

#define MAX_ASKED 1024
#define MAX_ARGUMENT_BYTES (256 * KIB)

/* A launch is asked about each folder once. Its later calls simply fail. */
static Map asked;

/* As it is spelt, since the sandbox has none of its links. The reviewer judges the real one. */
static char *path_of(const Request *request, bool *is_folder) {
    const HandedCall *call = request->call;
    const __u64 *arguments = request->notice.data.args;
    char text[PATH_MAX], folder[PATH_MAX] = "/";
    if (caller_read_text(request->thread, arguments[call->path - 1], text, sizeof(text)))
        return NULL;
    if (text[0] != '/') {
        const int length = caller_path(
            request->thread, call->folder ? (int)arguments[call->folder - 1] : AT_FDCWD, folder);
        if (length <= 0 || folder[0] != '/')
            return NULL;
        folder[length] = '\0';
    }
    *is_folder = call->kind == HANDED_MKDIR || (text[0] && text[strlen(text) - 1] == '/');
    AUTO_FREE char *joined = path_join(folder, text);
    return resolve_dots(joined);
}

/* Such a folder has what it needs, or is read-only on purpose, as a toolchain is. An earlier
 * command's may have left its mount point in the sandbox's own /tmp, which shows nothing. */
static bool is_shown(const char *folder) {
    const Place *place = place_around(folder);
    const uint64_t mount = mount_of(AT_FDCWD, folder);
    return mount && (path_within(folder, rules_context()->home) || !place ||
                     place->mount != mount || places_lie_below(folder));
}

/* Such as ~/go, of which the private home has its own. A workspace may still lie there. */
static bool is_programs(const WorkspaceContext *ctx, const char *folder) {
    AUTO_FREE char *parent = path_parent(ctx->workspace);
    return path_within(folder, ctx->home) &&
           home_name_is_programs(folder + strlen(ctx->home) + 1) &&
           (streq(parent, ctx->home) || !path_within(folder, parent));
}

static bool is_denied(Rule *const *rules, size_t count, const char *path) {
    for (size_t i = 0; i < count; i++)
        if (rules[i]->effect == EFFECT_DENY && rules[i]->access == FILES_WRITTEN &&
            rule_names_written(rules[i], rules_context()->workspace, rules_context()->home, path))
            return true;
    return false;
}

static bool is_forbidden(const Author *author, const char *path) {
    const Config *config = rules_config();
    const LaunchRules *own = rules_of(author);
    AUTO(Protections) *protections = protections_new(config, rules_context());
    return protections_check(protections, path, true, false) ||
           is_denied(config->rules.data, config->rules.count, path) ||
           is_denied(own->of_agent.data, own->of_agent.count, path);
}

/* A new folder is made before the repeat, so that it can be mounted. Without -T, these two would
 * then put their source into it, rather than in its place. */
static bool would_nest(pid_t thread) {
    AUTO_FREE char *file = xprintf("/proc/%d/cmdline", thread);
    SCOPED(Buf) words = {0};
    if (!file_read(file, MAX_ARGUMENT_BYTES, &words, IGNORE_ERROR) ||
        !list_has(LIST("cp", "mv"), path_name(buf_text(&words))))
        return false;
    for (const char *word = words.data; word < words.data + words.len; word += strlen(word) + 1)
        if (streq(word, "--no-target-directory") ||
            (strchr(word, '/') && streq(strrchr(word, '/'), "/.")) ||
            (word[0] == '-' && word[1] != '-' && strchr(word, 'T')))
            return false;
    return true;
}

static bool may_ask(const Author *author) {
    return author->kind == AUTHOR_COMMAND && monitor.namespaces && !monitor.launch.read_only;
}

Answer beside_check(const Request *request, const Found *at) {
    return !found_is_watched(at) && may_ask(request->author) &&
                   path_is_beside(rules_context(), at->entry.path)
               ? beside_ask(request, 0)
               : 0;
}

Answer beside_ask(const Request *request, Answer otherwise) {
    const Author *author = request->author;
    const WorkspaceContext *ctx = rules_context();
    if (!may_ask(author))
        return otherwise;
    bool is_folder = false;
    AUTO_FREE char *path = path_of(request, &is_folder);
    if (!path || path_within(path, ctx->workspace) || !path_is_beside(ctx, path))
        return otherwise;
    AUTO_FREE char *folder = path_beside_top(ctx, path);
    const bool is_whole = streq(path, folder);
    if ((is_whole && !is_folder) || is_shown(folder) || is_programs(ctx, folder) ||
        is_forbidden(author, path))
        return otherwise;
    AUTO_FREE char *key = xprintf("%ju %s", (uintmax_t)author->id, folder);
    if (asked.count == MAX_ASKED)
        map_clear(&asked);
    if (map_put(&asked, str(key), &asked))
        return -EACCES;
    if (is_whole && request->call->kind == HANDED_MKDIR && would_nest(request->thread)) {
        author_note(author,
                    "Postern refused a write to a folder beside the workspace. To ask the user, "
                    "repeat the command with -T and the copy's whole name, as in `cp -rT a ../b`.");
        return -EACCES;
    }
    asking_put(&(Question){
        author, request->thread, BOUNDARY_PATH, folder,
        .shown = "The sandbox cannot write there, unless it is in commands.sandbox.write.",
        .may_save = true});
    return ANSWER_NONE;
}
