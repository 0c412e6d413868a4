/* `postern grants`: the rules that approvals have saved. */
#include "supervisor/cli/output.h"
#include "supervisor/cli/saved.h"
#include "supervisor/cli/verbs.h"

static void put_grant(Buf *out, const SavedEntry *grant) {
    SCOPED(Strings) texts = {0};
    SCOPED(JsonDoc) doc = {0};
    const char *rule = member_text(&texts, grant->value, "rule");
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "id", grant->key);
    json_add_text(out, "workspace", grant->workspace);
    json_add_members(out, grant->value, LIST("version", "id", "workspace", "rule"));
    json_add_raw(out, "rule", json_raw(json_parse(&doc, str(rule), IGNORE_ERROR)));
    buf_putc(out, '}');
}

static void show_grant(const SavedEntry *grant) {
    SCOPED(Strings) texts = {0};
    const char *run = member_text(&texts, grant->value, "run");
    say("%s  %s%s%s%s, saved by %s at %s", grant->key, run[0] ? "for the run " : "", run,
        run[0] ? " in " : "in ", grant->workspace, member_text(&texts, grant->value, "approver"),
        member_text(&texts, grant->value, "created"));
    say("          %s", member_text(&texts, grant->value, "rule"));
}

static bool list(const Options *options, const SavedEntries *grants, Error *error) {
    SCOPED(Buf) out = {0};
    AUTO_FREE char *workspace = options_workspace(options, error);
    size_t shown = 0;
    if (!workspace)
        return false;
    buf_putc(&out, '[');
    VEC_EACH (grant, grants) {
        if (!options->all && !streq(grant->workspace, workspace))
            continue;
        shown++;
        if (options->json)
            put_grant(&out, grant);
        else
            show_grant(grant);
    }
    buf_putc(&out, ']');
    if (options->json) {
        print_json(buf_str(&out));
        return true;
    }
    if (shown == 0)
        say("No grants are saved%s%s.", options->all ? "" : " for ", options->all ? "" : workspace);
    if (shown < grants->count)
        say("Other workspaces have %zu; `postern grants --all` lists them.", grants->count - shown);
    return true;
}

static bool revoke_all(const Options *options, Saved *saved, const SavedEntries *grants, List ids,
                       Error *error) {
    LIST_EACH (id, ids)
        if (!entries_find(grants, NULL, id))
            return error_set(error,
                             "there is no grant %s, so nothing was revoked; `postern grants --all` "
                             "lists yours, and another user's need --user",
                             id);
    LIST_EACH (id, ids) {
        const char *workspace = entries_find(grants, NULL, id)->workspace;
        store_write(saved->store,
                    (Message_state_write){
                        .space = SPACE_GRANT, .workspace = workspace, .key = id, .remove = true});
        if (!saved_commit(saved,
                          MESSAGE_OF(grant_revoked, .workspace = workspace, .id = id,
                                     .by_console = options->by_console),
                          error))
            return false;
        say("Revoked %s.", id);
    }
    return true;
}

int grants_main(const Options *options) {
    SCOPED(Saved) saved = {0};
    SCOPED(SavedEntries) grants = {0};
    Error error;
    bool revoking = options->word_count > 1 && streq(options->words[0], "revoke");
    if (!revoking && options->word_count > 0 &&
        (options->word_count > 1 || !streq(options->words[0], "list")))
        usage_error(options, "usage: postern grants, or postern grants revoke ID...");
    if (revoking)
        options_limit(options, FLAG_USER | FLAG_WORKSPACE);
    bool ok = saved_open(&saved, options, options->user, &error) &&
              saved_read(&saved, SPACE_GRANT, &grants, &error) &&
              (revoking ? revoke_all(options, &saved, &grants, options->words + 1, &error)
                        : list(options, &grants, &error));
    return ok ? EXIT_SUCCESS : fail(&error);
}
