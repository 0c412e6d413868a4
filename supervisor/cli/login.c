/* postern login. A connector does all of OAuth; this shows its address and brings back the answer.
 */
#include "protocol/base/clock.h"
#include "supervisor/cli/callback.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#define PERSON_WAIT_MS (10 * 60 * 1000)
#define CONNECTOR_WAIT_MS (5 * 60 * 1000)

typedef struct LoginOpening {
    Message request;
    char *redirect;
    int link;
} LoginOpening;

static bool open_login(Link *link, void *context, Error *error) {
    LoginOpening *opening = context;
    link_send_message(link, &opening->request);
    Message *answer = answer_expect(link, MESSAGE_login_opened, error);
    if (!answer)
        return false;
    opening->redirect = xstrdup(answer->login_opened.redirect);
    opening->link = steal_fd(&answer->login_opened.link);
    return true;
}

/* Without a display, xdg-open would start a text browser on this terminal. */
static void open_browser(const char *url) {
    const char *browser = getenv("BROWSER");
    if (!browser && (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY")))
        browser = "xdg-open";
    if (!browser || !browser[0])
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (posix_spawnp(&(pid_t){0}, browser, &actions, NULL,
                     (char *[]){(char *)browser, (char *)url, NULL}, environ) != 0)
        say("%s could not be started.", browser);
    posix_spawn_file_actions_destroy(&actions);
}

static void show_visit(const Options *options, const Message_login_visit *visit) {
    say("%s wants a login at %s%s%s. Open this address in a browser:", options->words[0],
        visit->issuer, visit->scope[0] ? ", with the scope " : "", visit->scope);
    say_nothing();
    say("%s", visit->url);
    say_nothing();
    say("If the browser is on another machine, its last page will not load. Paste that page's "
        "address here.");
    if (!options->no_browser && starts_with(visit->url, "http"))
        open_browser(visit->url);
}

static bool converse(const Options *options, Link *connector, Callback *callback, Visitor **visitor,
                     Error *error) {
    int typed = STDIN_FILENO;
    uint64_t until_ms = clock_ms() + PERSON_WAIT_MS;
    link_send(connector, login_begin, .redirect = callback->url);
    for (const Message *message; (message = link_wait(connector, CONNECTOR_WAIT_MS, error));) {
        if (message->type == MESSAGE_login_ended)
            return !message->login_ended.problem[0] ||
                   error_set(error, "%s", message->login_ended.problem);
        if (message->type == MESSAGE_login_visit)
            show_visit(options, &message->login_visit);
        else if (!*visitor)
            say("That address does not belong to this login. Paste all of it, with its code and "
                "state.");
        fflush(stdout);
        callback_answer(steal(visitor), false, "This is not the login that Postern waits for.\n");
        AUTO_FREE char *address =
            callback_wait(callback, &typed, link_fd(connector), until_ms, visitor, error);
        if (!address)
            return false;
        link_send(connector, login_return, .url = address);
    }
    return false;
}

int login_main(const Options *options) {
    Error error;
    AUTO_FREE char *workspace = options_workspace(options, &error);
    LoginOpening opening = {*MESSAGE_OF(login_open, options->words[0], workspace, (List)environ)};
    AUTO(Link) *supervisor =
        workspace ? connect_starting(options, true, open_login, &opening, &error) : NULL;
    if (!supervisor)
        return fail(&error);
    AUTO_FREE char *redirect = opening.redirect;
    AUTO(Link) *connector = link_new(opening.link, ROLE_CLI, ROLE_CONNECTOR, NULL);
    SCOPED(Callback) callback;
    Visitor *visitor = NULL;
    bool ok = callback_open(&callback, redirect, &error) &&
              converse(options, connector, &callback, &visitor, &error);
    link_free(steal(&connector));
    /* If the connector could not go on, the supervisor has the reason. */
    ok &= answer_expect(supervisor, MESSAGE_done, &error) != NULL;
    callback_answer(visitor, ok,
                    ok ? "Postern is logged in. You can close this page.\n"
                       : "The login failed. The terminal says why.\n");
    if (!ok) {
        error_prefix(&error, "cannot log in to %s", options->words[0]);
        return fail(&error);
    }
    say("Logged in to %s.", options->words[0]);
    return EXIT_SUCCESS;
}
