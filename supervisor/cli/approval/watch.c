/*
 * `postern approve --watch`: one request at a time, one key each.
 *
 * A key counts only while its prompt is on the screen, and a prompt appears only after the keyboard
 * has been quiet. So nothing typed ahead, held down, pasted or meant for a request that has just
 * been withdrawn can approve a call.
 */
#include "protocol/base/clock.h"
#include "supervisor/cli/approval/pending.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/signals.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

typedef enum PromptStage {
    STAGE_IDLE,
    STAGE_CHOOSING,
    STAGE_CONFIRMING, /* a rule is shown, to be saved or not */
    STAGE_SENT,
} PromptStage;

typedef struct ApprovalWatch {
    Link *link;
    Requests requests;
    PromptStage stage;
    char *id;  /* of the request on the screen */
    bool live; /* as it was last shown */
    Choice choice;
    bool prompting, quitting;
    uint64_t prompt_at;
} ApprovalWatch;

static void watch_clear(ApprovalWatch *watch) {
    link_free(watch->link);
    requests_clear(&watch->requests);
    free(watch->id);
}
DEFINE_SCOPED(ApprovalWatch, watch_clear)

static bool wants_key(const ApprovalWatch *watch) {
    return watch->stage == STAGE_CHOOSING || watch->stage == STAGE_CONFIRMING;
}

static void end_prompt(ApprovalWatch *watch) {
    if (watch->prompting)
        say_nothing();
    watch->prompting = false;
}

static void enter(ApprovalWatch *watch, PromptStage stage) {
    end_prompt(watch);
    fflush(stdout);
    watch->stage = stage;
    watch->prompt_at = clock_ms() + QUIET_MS;
}

static void show_next(ApprovalWatch *watch) {
    if (watch->requests.count == 0) {
        enter(watch, STAGE_IDLE);
        say("Waiting for requests; q quits.");
        return;
    }
    const Message_approval_item *item = &watch->requests.data[0].item;
    free(watch->id);
    watch->id = xstrdup(item->id);
    say_nothing();
    watch->live = item->live;
    request_show_with_note(item);
    enter(watch, STAGE_CHOOSING);
}

static void show_prompt(ApprovalWatch *watch) {
    const Message_approval_item *item = requests_find(&watch->requests, watch->id);
    tcflush(STDIN_FILENO, TCIFLUSH);
    if (watch->stage == STAGE_CONFIRMING)
        fputs(SAVE_QUESTION, stdout);
    else
        printf("%s%s  [q] quit > ", request_choices(item),
               watch->requests.count > 1 ? "  [s] skip" : "");
    watch->prompting = true;
}

static void send_choice(ApprovalWatch *watch, Choice choice) {
    watch->choice = choice;
    enter(watch, STAGE_SENT);
    link_send(watch->link, approval_decide, .id = watch->id, .choice = choice);
}

static void skip(ApprovalWatch *watch) {
    PendingApproval first = watch->requests.data[0];
    vec_remove(&watch->requests, 0);
    vec_push(&watch->requests, first);
    end_prompt(watch);
    show_next(watch);
}

static void take_key(ApprovalWatch *watch, char key) {
    const Message_approval_item *item = requests_find(&watch->requests, watch->id);
    if (key > ' ' && key <= '~')
        putchar(key);
    if (watch->stage == STAGE_CONFIRMING) {
        if (key == 'y')
            send_choice(watch, watch->choice);
        else
            enter(watch, STAGE_CHOOSING);
    } else if (key == 'y' || key == 'n') {
        send_choice(watch, key == 'y' ? CHOICE_ONCE : CHOICE_DENY);
    } else if ((key == 'r' || key == 'w') && !request_once_only(item)) {
        watch->choice = key == 'r' ? CHOICE_RUN : CHOICE_WORKSPACE;
        end_prompt(watch);
        request_show_grant(item, watch->choice);
        enter(watch, STAGE_CONFIRMING);
    } else if (key == 's' && watch->requests.count > 1) {
        skip(watch);
    } else {
        enter(watch, STAGE_CHOOSING);
    }
}

static void read_keys(ApprovalWatch *watch) {
    char keys[256];
    ssize_t got = read(STDIN_FILENO, keys, sizeof(keys));
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0 || (got == 1 && (keys[0] == 'q' || keys[0] == CEOF)))
        watch->quitting = true;
    else if (got == 1 && watch->prompting)
        take_key(watch, keys[0]);
    else
        enter(watch, watch->stage);
}

/* A request that nothing waits for gives way to a live one. */
static void follow_shown(ApprovalWatch *watch, bool another_came) {
    const Message_approval_item *item = requests_find(&watch->requests, watch->id);
    const bool gives_way =
        item && !item->live && watch->requests.data[0].item.live && (another_came || watch->live);
    if (item && item->live == watch->live && !gives_way)
        return;
    end_prompt(watch);
    if (!item)
        say("Request %s was decided elsewhere, or has expired.", watch->id);
    else if (item->live)
        say("The call of request %s is waiting.", watch->id);
    else
        say("The call of request %s is no longer waiting. An approval is kept for its repeat.",
            watch->id);
    if (!item || gives_way) {
        show_next(watch);
    } else {
        watch->live = item->live;
        enter(watch, watch->stage);
    }
}

static void take_message(ApprovalWatch *watch, const Message *message) {
    requests_follow(&watch->requests, message);
    if (watch->stage == STAGE_IDLE && watch->requests.count > 0) {
        putchar('\a');
        show_next(watch);
    } else if (wants_key(watch)) {
        follow_shown(watch, message->type != MESSAGE_approval_gone);
    } else if (message->type == MESSAGE_done && watch->stage == STAGE_SENT) {
        if (message->done.ok)
            request_show_outcome(watch->id, watch->live, watch->choice, message->done.text);
        else
            say("Not done: %s.", message->done.text);
        show_next(watch);
    }
}

static bool watch_loop(ApprovalWatch *watch, int signals, Error *error) {
    show_next(watch);
    while (!watch->quitting || watch->stage == STAGE_SENT) {
        const Message *message = link_wait(watch->link, 0, error);
        if (message) {
            take_message(watch, message);
            continue;
        }
        if (error->code != ERROR_TIMED_OUT)
            return false;
        uint64_t now = clock_ms();
        bool prompt_due = wants_key(watch) && !watch->prompting;
        int wait = prompt_due ? (int)(watch->prompt_at - MIN(watch->prompt_at, now)) : -1;
        struct pollfd watched[] = {{signals, POLLIN, 0},
                                   {watch->quitting ? -1 : STDIN_FILENO, POLLIN, 0},
                                   {link_fd(watch->link), POLLIN, 0}};
        fflush(stdout);
        int ready = TEMP_FAILURE_RETRY(poll(watched, COUNT(watched), wait));
        if (ready < 0)
            return error_errno(error, "cannot wait");
        if (watched[0].revents)
            break;
        if (watched[1].revents)
            read_keys(watch);
        else if (ready == 0)
            show_prompt(watch);
    }
    return true;
}

static bool start_watching(Link *link, void *requests, Error *error) {
    requests_clear(requests);
    return requests_fetch(requests, link, (Message_approvals_list){.watch = true}, error);
}

int watch_main(const Options *options) {
    SCOPED(ApprovalWatch) watch = {0};
    Error error;
    struct termios before;
    if (tcgetattr(STDIN_FILENO, &before) < 0 || !isatty(STDOUT_FILENO)) {
        error_set(&error, "--watch needs a terminal; in a script, use `postern pending --json` and "
                          "`postern approve ID`");
        return fail(&error);
    }
    watch.link = connect_starting(options, false, start_watching, &watch.requests, &error);
    if (!watch.link)
        return fail(&error);

    struct termios keys = before;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    /* Calls would go on waiting for a watcher that is suspended. */
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;
    int signals = signals_hold();
    bool ok = (tcsetattr(STDIN_FILENO, TCSAFLUSH, &keys) == 0 ||
               error_errno(&error, "cannot set up the terminal")) &&
              watch_loop(&watch, signals, &error);
    end_prompt(&watch);
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
    signals_release(signals);
    return ok ? EXIT_SUCCESS : fail(&error);
}
