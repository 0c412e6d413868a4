/* `postern pins`: catalogs that differ from the ones a person has accepted. */
#include "protocol/base/digest.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/approval/difference.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/saved.h"
#include "supervisor/cli/verbs.h"

#define SHORT_DIGEST 16

typedef struct Pins {
    Saved saved;
    SavedEntries accepted, held;
    char *workspace;
} Pins;

static void pins_clear(Pins *pins) {
    saved_close(&pins->saved);
    entries_clear(&pins->accepted);
    entries_clear(&pins->held);
    free(pins->workspace);
}
DEFINE_SCOPED(Pins, pins_clear)

/* The key of a page of MCP Apps goes on after a line break. */
static char *server_of(const SavedEntry *held) {
    return str_dup((Str){held->key, strcspn(held->key, "\n")});
}

static bool is_for(const Pins *pins, const SavedEntry *held, List servers) {
    AUTO_FREE char *server = server_of(held);
    return streq(held->workspace, pins->workspace) && (!servers[0] || list_has(servers, server));
}

static Changes changes_of(const Pins *pins, const SavedEntry *held) {
    Changes changes = {0};
    const SavedEntry *accepted = entries_find(&pins->accepted, held->workspace, held->key);
    changes_find(&changes, accepted ? accepted->value : NULL, held->value);
    return changes;
}

static void show_held(const Pins *pins, const SavedEntry *held) {
    SCOPED(Changes) changes = changes_of(pins, held);
    AUTO_FREE char *server = server_of(held);
    say("Server %s, in %s:", server, held->workspace);
    VEC_EACH (change, &changes)
        change_show(change);
}

/* The digest ties the acceptance to what was shown, whatever the server lists in between. */
static void show_how_to_accept(const Options *options, const Pins *pins, const SavedEntry *held) {
    SCOPED(Buf) command = {0};
    AUTO_FREE char *server = server_of(held);
    buf_puts(&command, "postern pins accept ");
    buf_put_shell_word(&command, server);
    if (options->user) {
        buf_puts(&command, " --user ");
        buf_put_shell_word(&command, options->user);
    }
    if (options->workspace || !streq(held->workspace, pins->workspace)) {
        buf_puts(&command, " --workspace ");
        buf_put_shell_word(&command, held->workspace);
    }
    say("To accept this: %s --digest %.*s", buf_text(&command), SHORT_DIGEST,
        digest_of(buf_str(&held->text)).hex);
}

static void put_held(Buf *out, const Pins *pins, const SavedEntry *held) {
    SCOPED(Changes) changes = changes_of(pins, held);
    AUTO_FREE char *server = server_of(held);
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "workspace", held->workspace);
    json_add_text(out, "server", server);
    json_add_text(out, "digest", digest_of(buf_str(&held->text)).hex);
    json_put_key(out, "changes");
    buf_putc(out, '[');
    VEC_EACH (change, &changes)
        change_put_json(change, out);
    buf_puts(out, "]}");
}

static void list(const Options *options, const Pins *pins) {
    SCOPED(Buf) out = {0};
    size_t shown = 0;
    buf_putc(&out, '[');
    VEC_EACH (held, &pins->held) {
        if (!options->all && !streq(held->workspace, pins->workspace))
            continue;
        if (options->json) {
            put_held(&out, pins, held);
            continue;
        }
        if (shown++ > 0)
            say_nothing();
        show_held(pins, held);
        show_how_to_accept(options, pins, held);
    }
    buf_putc(&out, ']');
    if (options->json) {
        print_json(buf_str(&out));
        return;
    }
    if (shown == 0)
        say("Nothing is held%s%s.", options->all ? "" : " in ",
            options->all ? "" : pins->workspace);
    if (shown < pins->held.count)
        say("Other workspaces hold %zu; `postern pins --all` shows them.",
            pins->held.count - shown);
}

static bool accept_held(const Options *options, Pins *pins, const SavedEntry *held, Error *error) {
    Digest digest = digest_of(buf_str(&held->text));
    Message_state_write change = {.workspace = held->workspace, .key = held->key};
    AUTO_FREE char *server = server_of(held);
    show_held(pins, held);
    change.space = SPACE_PIN;
    change.value = buf_str(&held->text);
    if (!store_write(pins->saved.store, change))
        return error_set(error, "the catalog of %s is too large to save", server);
    change.space = SPACE_HELD;
    change.value = (Str){0};
    change.remove = true;
    store_write(pins->saved.store, change);
    if (!saved_commit(&pins->saved,
                      MESSAGE_OF(pin_accepted, .workspace = held->workspace, .server = server,
                                 .sha256 = digest.hex, .by_console = options->by_console),
                      error))
        return false;
    if (streq(server, held->key))
        say("Accepted. New runs get these tools; a run that has begun keeps its own.");
    else
        say("Accepted. The page can be read again.");
    return true;
}

static bool accept_all(const Options *options, Pins *pins, List servers, Error *error) {
    size_t accepted = 0;
    if (pins->saved.store && !pins->saved.may_accept)
        return error_set(error, ONLY_APPROVERS ", with --user");
    LIST_EACH (server, servers) {
        bool has_any = false;
        VEC_EACH (held, &pins->held)
            has_any |= is_for(pins, held, LIST(server));
        if (!has_any)
            return error_set(error,
                             "nothing is held for the server %s in %s; `postern pins --all` shows "
                             "what is",
                             server, pins->workspace);
    }
    VEC_EACH (held, &pins->held) {
        if (!is_for(pins, held, servers) ||
            (options->digest && !starts_with(digest_of(buf_str(&held->text)).hex, options->digest)))
            continue;
        if (!accept_held(options, pins, held, error))
            return false;
        accepted++;
    }
    if (accepted == 0 && options->digest)
        return error_set(error,
                         "server %s now lists something else; look again with `postern pins`",
                         servers[0]);
    if (accepted == 0)
        list(options, pins);
    return true;
}

/* An approver may not be able to enter another user's workspace, and has its path from the list. */
static char *workspace_of(const Options *options, Error *error) {
    const bool is_absolute = options->workspace && options->workspace[0] == '/';
    return options_workspace(options, error) ?: is_absolute ? xstrdup(options->workspace) : NULL;
}

int pins_main(const Options *options) {
    SCOPED(Pins) pins = {0};
    Error error;
    bool accepting = options->word_count > 0 && streq(options->words[0], "accept");
    if (!accepting && options->word_count > 0 &&
        (options->word_count > 1 || !streq(options->words[0], "list")))
        usage_error(options, "usage: postern pins, or postern pins accept [SERVER...]");
    options_limit(options,
                  FLAG_USER | FLAG_WORKSPACE | (accepting ? FLAG_DIGEST : FLAG_JSON | FLAG_ALL));
    if (options->digest && (options->word_count != 2 || strlen(options->digest) < SHORT_DIGEST))
        usage_error(options, "--digest takes at least %d digits, and one server", SHORT_DIGEST);
    if (!(pins.workspace = workspace_of(options, &error)) ||
        !saved_open(&pins.saved, options, options->user, &error) ||
        !saved_read(&pins.saved, SPACE_HELD, &pins.held, &error) ||
        (pins.held.count > 0 && !saved_read(&pins.saved, SPACE_PIN, &pins.accepted, &error)))
        return fail(&error);
    if (accepting)
        return accept_all(options, &pins, options->words + 1, &error) ? EXIT_SUCCESS : fail(&error);
    list(options, &pins);
    return EXIT_SUCCESS;
}
