/* `postern trust`: shows what a project's settings would change, and passes on a person's word. */
#include "protocol/base/file.h"
#include "protocol/config/config_file.h"
#include "protocol/config/expand.h"
#include "protocol/config/layout.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <strings.h>
#include <termios.h>
#include <unistd.h>

typedef VEC(const Json *) Layers; /* one key's value in each block that has it, outermost first */

static void layers_clear(Layers *layers) {
    vec_clear(layers);
}
DEFINE_SCOPED(Layers, layers_clear)

static char *one_line(const Json *value) {
    Buf text = {0};
    json_put_compact(&text, value);
    return buf_take(&text);
}

static void show_server(const Config *before, const Json *key, const Json *entry) {
    AUTO_FREE char *name = json_cstring(key);
    say("  %s the server %s:", config_server(before, name) ? "Replaces" : "Adds", name);
    say_json("      ", entry);
}

static void show_value(const char *path, const Json *value, const Layers *earlier) {
    const Json *old = earlier->count ? earlier->data[earlier->count - 1] : NULL;
    if (value->type == JSON_ARRAY) {
        JSON_EACH (item, value) {
            AUTO_FREE char *text = one_line(item);
            say("  Adds to %s: %s", path, text);
        }
    } else if (!old || !json_equal(old, value)) {
        AUTO_FREE char *text = one_line(value);
        /* The user's own variables may be secrets. */
        AUTO_FREE char *was = old && !starts_with(path, "commands.env") ? one_line(old) : NULL;
        const bool shows_old = was && old->type != JSON_OBJECT;
        say("  Sets %s to %s%s%s", path, text, old ? ", in place of " : "",
            shows_old ? was
            : old     ? "yours"
                      : "");
    }
}

static void show_object(const Config *before, const char *path, const Json *object,
                        const Layers *earlier) {
    JSON_EACH_MEMBER (key, value, object) {
        AUTO_FREE char *name = json_cstring(key);
        AUTO_FREE char *inner = xprintf("%s%s%s", path, path[0] ? "." : "", name ?: "");
        SCOPED(Layers) layers = {0};
        VEC_EACH (layer, earlier)
            if (name && json_get(*layer, name))
                vec_push(&layers, json_get(*layer, name));
        if (list_has(server_sections, path))
            show_server(before, key, value);
        else if (key_is_note(key) && !streq(path, "commands.env"))
            continue;
        else if (value->type == JSON_OBJECT && value->count > 0)
            show_object(before, inner, value, &layers);
        else
            show_value(inner, value, &layers);
    }
}

static void warn_of_reach(const Config *before, const Config *after, const Json *project) {
    SCOPED(Buf) text = {0};
    if (project)
        json_put_canonical(&text, project);
    if (after->mode == MODE_FULL && before->mode != MODE_FULL)
        say("warning: calls would run without asking");
    if (!after->commands_sandbox.enabled && before->commands_sandbox.enabled)
        say("warning: commands would have no sandbox, and could do all that you can");
    if (after->commands_sandbox.network && !before->commands_sandbox.network)
        say("warning: commands would reach the whole network");
    VEC_EACH (server, &after->servers)
        LIST_EACH (section, server_sections)
            if (!server->sandbox.enabled && json_get(json_get(project, section), server->name))
                say("warning: the server %s would have no sandbox, and could do all that you can",
                    server->name);
    if (strstr(buf_text(&text), "\"$") || strstr(buf_text(&text), "${") ||
        strstr(buf_text(&text), "\"envFile\""))
        say("warning: it reads your variables or files, and gives them to whatever it names");
}

/* Fails for a text that is not valid, or that goes above the guardrails. */
static bool show_changes(const Options *options, const char *workspace, Str text, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    const bool named = config_path_named(options->config);
    AUTO_FREE char *path = state_dir ? options_served_config(options, state_dir, error) : NULL;
    AUTO_FREE char *home = path ? home_choose(error) : NULL;
    AUTO(ConfigFile) *file = home ? config_file_load(path, !named, error) : NULL;
    AUTO(Config) *before = file ? config_new(file, workspace, home, error) : NULL;
    AUTO(Config) *after = before && config_file_add_project(file, workspace, text, false, error)
                              ? config_new(file, workspace, home, error)
                              : NULL;
    SCOPED(Layers) blocks = {0};
    if (!after)
        return false;
    JSON_EACH (block, config_blocks(before))
        vec_push(&blocks, block);
    say("For agents in %s, " PROJECT_FILE " does this:", workspace);
    show_object(before, "", file->project.root, &blocks);
    warn_of_reach(before, after, file->project.root);
    return true;
}

static bool agrees(const Options *options, Error *error) {
    char answer[16];
    fflush(stdout);
    if (options->yes)
        return true;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(error, "nothing was trusted. To go ahead, repeat with --yes");
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("Trust it? [y/N] ", stdout);
    fflush(stdout);
    return (fgets(answer, sizeof(answer), stdin) &&
            (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0)) ||
           error_set(error, "nothing was trusted");
}

static bool read_project(const char *workspace, Buf *text, Error *error) {
    AUTO_FREE char *path = path_join(workspace, PROJECT_FILE);
    if (!path_exists(workspace, PROJECT_FILE))
        return error_set(error, "there is no %s", path);
    if (!read_regular(path, PROJECT_MAX_BYTES, text))
        return error_set(error, "%s must be a file that you can read, no link, and at most %zu KiB",
                         path, PROJECT_MAX_BYTES / KIB);
    return text->len > 0 || error_set(error, "%s is empty", path);
}

static bool send_word(Link *link, void *context, Error *error) {
    const Message_project_trust *word = context;
    link_send(link, project_trust, word->workspace, word->text);
    return answer_expect(link, MESSAGE_done, error);
}

int trust_main(const Options *options) {
    const bool revokes = options->word_count > 0;
    SCOPED(Buf) text = {0};
    Error error;
    if (revokes && !streq(options->words[0], "revoke"))
        usage_error(options, "unexpected argument \"%s\"", options->words[0]);
    AUTO_FREE char *workspace = options_workspace(options, &error);
    /* The bytes that were shown are the ones that are trusted, whatever the file holds by then. */
    if (!workspace || (!revokes && !(read_project(workspace, &text, &error) &&
                                     show_changes(options, workspace, buf_str(&text), &error) &&
                                     agrees(options, &error))))
        return fail(&error);
    AUTO(Link) *link = connect_starting(
        options, false, send_word, &(Message_project_trust){workspace, buf_str(&text)}, &error);
    if (!link)
        return fail(&error);
    say(revokes ? "This folder's " PROJECT_FILE " is not trusted."
                : "Trusted. After any edit only its present restrictions hold, until you trust it "
                  "again.");
    return EXIT_SUCCESS;
}
