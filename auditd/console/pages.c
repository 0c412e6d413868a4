/*
 * Open pages. Each is sent a line of JSON for every notification, and watches the approval queue
 * over a link of its own. So calls wait for a person exactly while a page is open.
 */
#include "auditd/console/pages.h"

#include "auditd/console/console.h"
#include "auditd/console/log.h"
#include "protocol/base/clock.h"
#include "protocol/ipc/control.h"

/* A browser keeps six connections to a host, and the pages need some for their questions. */
#define MAX_PAGES 4
#define TICK_MS 500

typedef enum PageStage {
    STAGE_APART,
    STAGE_CONNECTING,
    STAGE_LISTING,
    STAGE_WATCHING,
    STAGE_DECIDING,
} PageStage;

typedef struct Page {
    uint64_t id;
    PageStream stream;
    Timer *tick;
    Link *supervisor;
    PageStage stage;
    bool behind; /* it has not taken all that it was sent */
    int64_t last_seq;
    Error problem; /* the last that it was told */
} Page;

static Page *pages[MAX_PAGES];

static Page **page_slot(uint64_t id) {
    for (size_t i = 0; i < MAX_PAGES; i++)
        if ((pages[i] ? pages[i]->id : 0) == id)
            return &pages[i];
    return NULL;
}

static Page *page_find(uint64_t id) {
    Page **slot = page_slot(id);
    return slot ? *slot : NULL;
}

static Buf notification_of(const char *kind) {
    Buf notification = {0};
    buf_putc(&notification, '{');
    json_add_text(&notification, "kind", kind);
    return notification;
}

static void set_behind(Page *page, bool behind) {
    page->behind = behind;
    if (page->supervisor)
        link_pause(page->supervisor, behind);
}

static void tell(Page *page, Buf *notification) {
    buf_puts(notification, "}\n");
    stream_send(&page->stream, buf_str(notification));
    set_behind(page, true);
}

static void tell_text(Page *page, const char *kind, const char *text) {
    SCOPED(Buf) notification = notification_of(kind);
    json_add_text(&notification, "text", text);
    tell(page, &notification);
}

static void tell_request(Page *page, const Message_approval_item *item) {
    SCOPED(Buf) notification = notification_of("request");
    SCOPED(Buf) quoted = {0};
    SCOPED(JsonDoc) doc = {0};
    json_open(&notification, "request", '{');
    json_add_text(&notification, "id", item->id);
    json_add_number(&notification, "created", item->created);
    json_add_text(&notification, "workspace", item->workspace);
    json_add_text(&notification, "user", item->user);
    json_add_text(&notification, "run", streq(item->scope, SCOPE_COMMAND_LINE) ? "" : item->scope);
    json_add_text(&notification, "server", item->server);
    json_add_text(&notification, "tool", item->tool);
    json_add_text(&notification, "cwd", item->cwd);
    json_add_list(&notification, "paths", item->paths);
    json_add_text(&notification, "reason", item->reason);
    json_add_bool(&notification, "deletion", item->deletion);
    json_add_text(&notification, "rule", item->grant);
    json_add_bool(&notification, "live", item->live);
    json_add_text(&notification, "kind", item->kind);
    json_add_text(&notification, "question", item->question);
    json_add_list(&notification, "targets", item->targets);
    json_add_list(&notification, "details", item->details);
    const Json *arguments =
        item->server[0] ? json_parse(&doc, str(item->arguments), IGNORE_ERROR) : NULL;
    if (!arguments) {
        json_put_string(&quoted, str(item->arguments));
        arguments = json_parse(&doc, buf_str(&quoted), IGNORE_ERROR);
    }
    json_add_arguments(&notification, arguments);
    buf_putc(&notification, '}');
    tell(page, &notification);
}

void pages_tell_export_failed(uint64_t number, const char *problem) {
    for (size_t i = 0; i < MAX_PAGES; i++) {
        SCOPED(Buf) notification = notification_of("export-failed");
        json_add_number(&notification, "number", number);
        json_add_text(&notification, "text", problem[0] ? problem : "the command was ended");
        if (pages[i])
            tell(pages[i], &notification);
    }
}

void page_unconnected(uint64_t id, const char *problem) {
    Page *page = page_find(id);
    if (!page)
        return;
    page->stage = STAGE_APART;
    link_free(steal(&page->supervisor));
    if (!streq(page->problem.text, problem))
        tell_text(page, "apart", problem);
    error_set(&page->problem, "%s", problem);
}

static bool on_message(void *context, Message *message) {
    Page *page = context;
    if (message->type == MESSAGE_approval_item) {
        tell_request(page, &message->approval_item);
    } else if (message->type == MESSAGE_approval_gone) {
        tell_text(page, "gone", message->approval_gone.id);
    } else if (message->type == MESSAGE_approval_live) {
        tell_text(page, message->approval_live.live ? "live" : "left", message->approval_live.id);
    } else if (message->type == MESSAGE_done) {
        const char *outcome = message->done.ok ? "decided" : "undecided";
        tell_text(page, page->stage == STAGE_LISTING ? "watching" : outcome, message->done.text);
        page->stage = STAGE_WATCHING;
    }
    return true;
}

static void on_closed(void *context, const char *fault) {
    page_unconnected(((Page *)context)->id, fault ?: "Postern is not running");
}

void page_connected(uint64_t id, int link) {
    Page *page = page_find(id);
    if (!page || page->supervisor) {
        close_fd(&link);
        return;
    }
    page->supervisor =
        link_new(link, ROLE_CLI, ROLE_SUPERVISOR, &(LinkHandler){on_message, on_closed, page});
    page->stage = STAGE_LISTING;
    page->problem.text[0] = '\0';
    link_send(page->supervisor, approvals_list, .watch = true);
}

static void page_connect(Page *page, bool start) {
    page->stage = STAGE_CONNECTING;
    link_send(console.parent, console_connect, .page = page->id, .start = start);
}

static void on_tick(void *context) {
    Page *page = context;
    int64_t last;
    timer_start(page->tick, TICK_MS);
    /* Only the opening of a page starts a supervisor, so that `postern stop` holds. */
    if (page->stage == STAGE_APART)
        page_connect(page, false);
    if (page->behind ||
        !database_number(console.audit_log, "SELECT max(seq) FROM records", NULL, &last,
                         IGNORE_ERROR) ||
        last == page->last_seq)
        return;
    page->last_seq = last;
    tell_text(page, "grown", "");
}

static void on_drained(void *page) {
    set_behind(page, false);
}

static void on_gone(void *context) {
    Page *page = context;
    *(Page **)must(page_slot(page->id)) = NULL;
    link_free(page->supervisor);
    timer_free(page->tick);
    free(page);
}

void serve_events(PageRequest *asked) {
    static uint64_t last_id;
    Page **slot = page_slot(0);
    if (!slot) {
        reply_problem(asked->request, HTTP_CONFLICT, "Too many of the console's pages are open.");
        return;
    }
    Page *page = *slot = NEW(Page);
    page->id = ++last_id;
    page->stream = (PageStream){asked->request, "application/x-ndjson", on_drained, on_gone, page};
    page->tick = timer_new(on_tick, page);
    stream_open(&page->stream);
    AUTO_FREE char *id = xprintf("%llu", (unsigned long long)page->id);
    SCOPED(Buf) hello = notification_of("hello");
    json_add_text(&hello, "text", id);
    json_add_text(&hello, "restriction", log_source.restriction);
    json_add_text(&hello, "source", log_source.name);
    tell(page, &hello);
    page_connect(page, true);
    timer_start(page->tick, TICK_MS);
}

/* The supervisor holds the rules for a decision. Its answer comes as a notification. */
void serve_decide(PageRequest *asked) {
    Page *page = page_find((uint64_t)parameter_number(asked, "page"));
    const char *id = parameter_text(asked, "id");
    Choice choice = 0;
    while (choice < CHOICES && !streq(choice_name(choice), parameter_text(asked, "choice")))
        choice++;
    if (choice == CHOICES || !run_id_valid(id)) {
        reply_problem(asked->request, HTTP_BADREQUEST, "that is no decision");
    } else if (!page || page->stage != STAGE_WATCHING) {
        reply_problem(asked->request, HTTP_CONFLICT, "this page cannot decide just now");
    } else {
        page->stage = STAGE_DECIDING;
        link_send(page->supervisor, approval_decide, .id = id, .choice = choice);
        reply_bytes(asked->request, HTTP_OK, "application/json", str("{}"));
    }
}
