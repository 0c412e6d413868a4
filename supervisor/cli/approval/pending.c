#include "supervisor/cli/approval/pending.h"

#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"

/* Before every line of foreign text, so that none can pass for one of Postern's own. */
#define MARGIN "    | "

void requests_add(Requests *requests, const Message_approval_item *item) {
    PendingApproval *request = vec_push(requests, (PendingApproval){.item = *item});
    Message_approval_item *own = &request->item;
    const char **texts[] = {&own->id,   &own->workspace, &own->user, &own->scope,  &own->server,
                            &own->tool, &own->arguments, &own->cwd,  &own->reason, &own->grant};
    for (size_t i = 0; i < COUNT(texts); i++) {
        strings_add(&request->texts, *texts[i]);
        *texts[i] = request->texts.data[i];
    }
    strings_add_all(&request->paths, item->paths);
    own->paths = strings_list(&request->paths);
}

static void request_clear(PendingApproval *request) {
    strings_clear(&request->texts);
    strings_clear(&request->paths);
}

void requests_remove(Requests *requests, const char *id) {
    for (size_t i = 0; i < requests->count; i++) {
        if (streq(requests->data[i].item.id, id)) {
            request_clear(&requests->data[i]);
            vec_remove(requests, i);
            return;
        }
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

bool requests_fetch(Requests *requests, Link *link, bool watch, Error *error) {
    const Message *message;
    link_send(link, approvals_list, .watch = watch);
    while ((message = answer_next(link, ANSWER_WAIT_MS, error)) && message->type != MESSAGE_done)
        if (message->type == MESSAGE_approval_item)
            requests_add(requests, &message->approval_item);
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

/* The facts come last, so that long arguments cannot push them off the screen. */
void request_show(const Message_approval_item *item) {
    SCOPED(Table) table = {.indent = 2};
    size_t bytes = strlen(item->arguments), lines = lines_in(item->arguments);
    AUTO_FREE char *size = xprintf("%zu line%s, %zu bytes", lines, lines == 1 ? "" : "s", bytes);
    AUTO_FREE char *tool = xprintf("%s, of the server %s", item->tool, item->server);
    if (item->server[0]) {
        say("Request %s: call %s with", item->id, item->tool);
        show_arguments(item->arguments);
        table_add(&table, LIST("Tool", tool));
    } else {
        say("Request %s: run the command", item->id);
        say_lines(MARGIN, str(item->arguments));
        if (lines > 1 || bytes > KIB)
            table_add(&table, LIST("Length", size));
        table_add(&table, LIST("Folder", item->cwd));
    }
    LIST_EACH (path, item->paths)
        table_add(&table, LIST(item->deletion ? "Deletes" : "Path", path));
    table_add(&table, LIST("User", item->user));
    table_add(&table, LIST("Workspace", item->workspace));
    table_add(&table, LIST("Run", item->scope));
    table_add_prose(&table, "Reason", item->reason);
    table_print(&table);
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

void request_show_outcome(const char *id, Choice choice, const char *grant_id) {
    if (choice == CHOICE_DENY)
        say("Denied %s.", id);
    else if (choice == CHOICE_ONCE)
        say("Approved %s, once.", id);
    else
        say("Approved %s, and saved the rule. `postern grants revoke %s` takes it back.", id,
            grant_id);
}
