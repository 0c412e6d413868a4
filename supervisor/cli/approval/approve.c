/* pending, approve ID and deny ID. */
#include "protocol/base/clock.h"
#include "supervisor/cli/approval/pending.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#define SUMMARY_BYTES 60

typedef struct Queue {
    Link *link;
    Requests requests;
} Queue;

static void queue_clear(Queue *queue) {
    link_free(queue->link);
    requests_clear(&queue->requests);
}
DEFINE_SCOPED(Queue, queue_clear)

/* The queue lives in the supervisor, so without one it is empty. */
static bool queue_open(Queue *queue, const Options *options, Error *error) {
    bool absent;
    queue->link = connect_running(options, &absent, error);
    if (!queue->link)
        return absent;
    return requests_fetch(&queue->requests, queue->link, (Message_approvals_list){0}, error) ||
           error->code == ERROR_CLOSED;
}

static const Message_approval_item *queue_find(Queue *queue, const Options *options, Error *error) {
    if (!queue_open(queue, options, error))
        return NULL;
    const Message_approval_item *item = requests_find(&queue->requests, options->words[0]);
    if (!item)
        error_set(error,
                  "no request %s is waiting: it was decided, or has expired. `postern pending` "
                  "lists those that are",
                  options->words[0]);
    return item;
}

static void put_request(Buf *out, const Message_approval_item *item) {
    SCOPED(JsonDoc) doc = {0};
    buf_putc(out, '{');
    json_add_text(out, "id", item->id);
    json_add_text(out, "created", timestamp_format(item->created).text);
    json_add_text(out, "workspace", item->workspace);
    json_add_text(out, "user", item->user);
    json_add_text(out, "run", item->scope);
    json_add_bool(out, "live", item->live);
    if (item->kind[0]) {
        json_add_text(out, "kind", item->kind);
        json_add_text(out, "question", item->question);
        json_add_list(out, "targets", item->targets);
        json_add_list(out, "details", item->details);
    }
    json_add_text(out, "tool", item->tool);
    if (!item->server[0]) {
        json_add_text(out, "command", item->arguments);
        json_add_text(out, "cwd", item->cwd);
    } else {
        json_add_text(out, "server", item->server);
        if (json_parse(&doc, str(item->arguments), IGNORE_ERROR))
            json_add_raw(out, "arguments", str(item->arguments));
        else
            json_add_text(out, "arguments", item->arguments);
    }
    json_add_list(out, "paths", item->paths);
    json_add_text(out, "reason", item->reason);
    json_add_bool(out, "deletion", item->deletion);
    json_add_raw(out, "grant", json_raw(json_parse(&doc, str(item->grant), IGNORE_ERROR)));
    buf_putc(out, '}');
}

static void show_queue(const Requests *requests) {
    SCOPED(Table) table = {0};
    if (requests->count == 0) {
        say("Nothing is waiting for approval.");
        return;
    }
    table_add(&table, LIST("ID", "AGE", "CALL", "USER", "WORKSPACE", "TOOL", "ARGUMENTS"));
    VEC_EACH (request, requests) {
        const Message_approval_item *item = &request->item;
        uint64_t now = clock_wall_ms();
        unsigned seconds = (unsigned)((now - MIN(now, item->created)) / 1000);
        AUTO_FREE char *age =
            seconds < 120 ? xprintf("%us", seconds) : xprintf("%um", seconds / 60);
        AUTO_FREE char *tool = xprintf("%s%s%s", item->server,
                                       item->server[0] && item->tool[0] ? "/" : "", item->tool);
        AUTO_FREE char *wish =
            xprintf("%s%s%s", item->question, item->question[0] && item->arguments[0] ? ": " : "",
                    item->arguments);
        AUTO_FREE char *summary =
            summary_of(str(wish), SUMMARY_BYTES + MIN(strlen(item->question), SUMMARY_BYTES));
        table_add(&table, LIST(item->id, age, item->live ? "waiting" : "not waiting", item->user,
                               item->workspace, tool, summary));
    }
    table_print(&table);
    say_nothing();
    say("`postern pending ID` shows one whole; `postern approve ID` or `postern deny ID` decides.");
}

static int show_one(const Options *options) {
    SCOPED(Queue) queue = {0};
    SCOPED(Buf) out = {0};
    Error error;
    const Message_approval_item *item = queue_find(&queue, options, &error);
    if (!item)
        return fail(&error);
    if (options->json) {
        put_request(&out, item);
        print_json(buf_str(&out));
    } else {
        request_show(item);
    }
    return EXIT_SUCCESS;
}

int pending_main(const Options *options) {
    SCOPED(Queue) queue = {0};
    SCOPED(Buf) out = {0};
    Error error;
    if (options->word_count > 0)
        return show_one(options);
    if (!queue_open(&queue, options, &error))
        return fail(&error);
    if (!options->json) {
        show_queue(&queue.requests);
        return EXIT_SUCCESS;
    }
    buf_putc(&out, '[');
    VEC_EACH (request, &queue.requests) {
        json_put_comma(&out);
        put_request(&out, &request->item);
    }
    buf_putc(&out, ']');
    print_json(buf_str(&out));
    return EXIT_SUCCESS;
}

static bool confirm_grant(const Options *options, Error *error) {
    char answer[16];
    fflush(stdout);
    if (options->yes)
        return true;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(error, "nothing was approved: to save this rule, repeat with --yes");
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("Save it? [y/N] ", stdout);
    fflush(stdout);
    return (fgets(answer, sizeof(answer), stdin) &&
            (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0)) ||
           error_set(error, "nothing was approved; the request is still waiting");
}

static int decide(const Options *options, Choice choice) {
    SCOPED(Queue) queue = {0};
    Error error;
    const Message_approval_item *item = queue_find(&queue, options, &error);
    if (!item)
        return fail(&error);
    if (choice != CHOICE_DENY)
        request_show(item);
    if (choice == CHOICE_RUN || choice == CHOICE_WORKSPACE) {
        if (request_once_only(item)) {
            error_set(&error, "%s: `postern approve %s`", request_once_only(item), item->id);
            return fail(&error);
        }
        request_show_grant(item, choice);
        if (!confirm_grant(options, &error))
            return fail(&error);
    }
    link_send(queue.link, approval_decide, .id = item->id, .choice = choice);
    const Message *answer = answer_expect(queue.link, MESSAGE_done, &error);
    if (!answer)
        return fail(&error);
    request_show_outcome(item->id, item->live, choice, answer->done.text);
    return EXIT_SUCCESS;
}

int approve_main(const Options *options) {
    if (options->watch == (options->word_count > 0))
        usage_error(options, "usage: postern approve ID, or postern approve --watch");
    if (options->watch) {
        options_limit(options, FLAG_WATCH);
        return watch_main(options);
    }
    for (Choice choice = CHOICE_ONCE; choice < CHOICES; choice++)
        if (!options->reach || streq(options->reach, choice_name(choice)))
            return decide(options, choice);
    usage_error(options, "--for takes once, run or workspace");
}

int deny_main(const Options *options) {
    return decide(options, CHOICE_DENY);
}
