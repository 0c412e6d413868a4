#include "supervisor/cli/approval/pending.h"

#include "protocol/ipc/boundary.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"

/* Before every line of foreign text, so that none can pass for one of Postern's own. */
#define MARGIN "    | "
#define FEW_LINES 10
#define NOT_LIVE "The call is no longer waiting."

static PendingApproval request_copy(const Message_approval_item *item) {
    PendingApproval request = {.item = *item};
    Message_approval_item *own = &request.item;
    const char **texts[] = {&own->id,     &own->workspace, &own->user,      &own->scope,
                            &own->server, &own->tool,      &own->arguments, &own->cwd,
                            &own->reason, &own->grant,     &own->kind,      &own->question};
    List *lists[] = {&own->paths, &own->targets, &own->details};
    for (size_t i = 0; i < COUNT(texts); i++) {
        strings_add(&request.texts, *texts[i]);
        *texts[i] = request.texts.data[i];
    }
    for (size_t i = 0; i < COUNT(lists); i++) {
        strings_add_all(&request.lists[i], *lists[i]);
        *lists[i] = strings_list(&request.lists[i]);
    }
    return request;
}

static void request_clear(PendingApproval *request) {
    strings_clear(&request->texts);
    for (size_t i = 0; i < COUNT(request->lists); i++)
        strings_clear(&request->lists[i]);
}

/* After the others that are as live as it. */
static void insert(Requests *requests, PendingApproval request) {
    vec_push(requests, request);
    for (size_t i = requests->count - 1;
         request.item.live && i > 0 && !requests->data[i - 1].item.live; i--) {
        requests->data[i] = requests->data[i - 1];
        requests->data[i - 1] = request;
    }
}

static bool take_out(Requests *requests, const char *id, PendingApproval *request) {
    for (size_t i = 0; i < requests->count; i++) {
        if (streq(requests->data[i].item.id, id)) {
            *request = requests->data[i];
            vec_remove(requests, i);
            return true;
        }
    }
    return false;
}

void requests_follow(Requests *requests, const Message *message) {
    PendingApproval request;
    if (message->type == MESSAGE_approval_item) {
        insert(requests, request_copy(&message->approval_item));
    } else if (message->type == MESSAGE_approval_gone &&
               take_out(requests, message->approval_gone.id, &request)) {
        request_clear(&request);
    } else if (message->type == MESSAGE_approval_live &&
               take_out(requests, message->approval_live.id, &request)) {
        request.item.live = message->approval_live.live;
        insert(requests, request);
    }
}

const Message_approval_item *requests_find(const Requests *requests, const char *id) {
    VEC_EACH (request, requests)
        if (streq(request->item.id, id))
            return &request->item;
    return NULL;
}

void requests_clear(Requests *requests) {
    VEC_EACH (request, requests)
        request_clear(request);
    vec_clear(requests);
}

bool requests_fetch(Requests *requests, Link *link, Message_approvals_list list, Error *error) {
    const Message *message;
    link_send_message(link, &(Message){.type = MESSAGE_approvals_list, .approvals_list = list});
    while ((message = answer_next(link, ANSWER_WAIT_MS, error)) && message->type != MESSAGE_done)
        requests_follow(requests, message);
    return message != NULL;
}

static void show_arguments(const char *text) {
    SCOPED(JsonDoc) doc = {0};
    const Json *value = json_parse(&doc, str(text), IGNORE_ERROR);
    if (value)
        say_json(MARGIN, value);
    else
        say_lines(MARGIN, str(text));
}

static size_t lines_in(const char *text) {
    size_t count = 1;
    for (; *text; text++)
        count += text[0] == '\n' && text[1];
    return count;
}

static void show_command(const Message_approval_item *item, Table *table) {
    size_t bytes = strlen(item->arguments), lines = lines_in(item->arguments);
    AUTO_FREE char *size = xprintf("%zu line%s, %zu bytes", lines, lines == 1 ? "" : "s", bytes);
    say_lines(MARGIN, str(item->arguments));
    if (lines > 1 || bytes > KIB)
        table_add(table, LIST("Length", size));
    if (item->cwd[0])
        table_add(table, LIST("Folder", item->cwd));
}

/* A detail may hold foreign text, such as a ref's name, so each stays on its one line. */
static void show_boundary(const Message_approval_item *item, Table *table) {
    say("Request %s: %s", item->id, item->question);
    LIST_EACH (detail, item->details) {
        SCOPED(Buf) line = {0};
        buf_put_visible(&line, str(detail));
        say_lines("    * ", buf_str(&line));
    }
    if (item->server[0]) {
        table_add(table, LIST("Server", item->server));
    } else if (item->arguments[0]) {
        if (!streq(item->kind, boundary_kind_name(BOUNDARY_OUTSIDE)))
            say("  for the command");
        show_command(item, table);
        if (lines_in(item->arguments) > FEW_LINES || strlen(item->arguments) > KIB)
            table_add_prose(table, "Asks to", item->question);
    }
}

/* The facts come last, so that long arguments cannot push them off the screen. */
void request_show(const Message_approval_item *item) {
    SCOPED(Table) table = {.indent = 2};
    AUTO_FREE char *tool = xprintf("%s, of the server %s", item->tool, item->server);
    if (item->kind[0]) {
        show_boundary(item, &table);
    } else if (item->server[0]) {
        say("Request %s: call %s with", item->id, item->tool);
        show_arguments(item->arguments);
        table_add(&table, LIST("Tool", tool));
    } else {
        say("Request %s: run the command", item->id);
        show_command(item, &table);
    }
    LIST_EACH (path, item->paths)
        table_add(&table, LIST(item->deletion ? "Deletes" : "Path", path));
    table_add(&table, LIST("User", item->user));
    table_add(&table, LIST("Workspace", item->workspace));
    table_add(&table, LIST("Run", item->scope));
    table_add_prose(&table, "Reason", item->reason);
    if (!item->live)
        table_add_prose(&table, "State", NOT_LIVE " An approval is kept for its repeat.");
    table_print(&table);
}

void request_show_with_note(const Message_approval_item *item) {
    request_show(item);
    if (request_once_only(item))
        say("  Note: %s.", request_once_only(item));
}

const char *request_choices(const Message_approval_item *item) {
    return request_once_only(item) ? "Allow?  [y] once  [n] deny"
                                   : "Allow?  [y] once  [r] this run  [w] workspace  [n] deny";
}

const char *request_once_only(const Message_approval_item *item) {
    if (item->deletion)
        return "a deletion can only be approved once";
    return item->grant[0] ? NULL
                          : "no saved rule can cover this call, so it can only be approved once";
}

void request_show_grant(const Message_approval_item *item, Choice choice) {
    if (choice == CHOICE_WORKSPACE)
        say("This rule would hold in %s until you revoke it:", item->workspace);
    else if (streq(item->scope, SCOPE_COMMAND_LINE))
        say("This rule would hold for an hour, for `postern call` and `postern exec` in %s:",
            item->workspace);
    else
        say("This rule would hold for the run %s:", item->scope);
    say_lines(MARGIN, str(item->grant));
}

void request_show_outcome(const char *id, bool live, Choice choice, const char *grant_id) {
    if (choice != CHOICE_DENY && !live)
        say(NOT_LIVE " Nothing runs until it is repeated.");
    if (choice == CHOICE_DENY)
        say("Denied %s.", id);
    else if (choice == CHOICE_ONCE)
        say("Approved %s, once.", id);
    else
        say("Approved %s, and saved the rule. `postern grants revoke %s` takes it back.", id,
            grant_id);
}
