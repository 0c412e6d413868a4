#include "broker/daemon/core/hints.h"

#include "broker/daemon/core/broker.h"
#include "broker/daemon/core/pending_ipc.h"
#include "protocol/policy/diagnosis.h"

/* Of each end of each stream. */
#define READ_BYTES (8 * KIB)
#define MAX_PATHS 32
#define MAX_PATH_BYTES (4 * KIB)
#define WAIT_MS 1000

/* The broker can look at no file. So it diagnoses twice: to learn which paths matter, and again
 * with what the reviewer found there. */
struct Hints {
    Hints **owner;
    HintsDone *done;
    void *context;
    char *server, *command, *cwd, *problem;
    Buf output, presences;
    Strings granted, paths, changed, set_aside, refusals;
    Message_process_ended ended;
    PendingIpc ipc;
    Timer *timer;
};

static void hints_free(Hints *hints) {
    pending_ipc_close(&hints->ipc);
    timer_free(hints->timer);
    free(hints->server);
    free(hints->command);
    free(hints->cwd);
    free(hints->problem);
    buf_clear(&hints->output);
    buf_clear(&hints->presences);
    Strings *lists[] = {&hints->granted, &hints->paths, &hints->changed, &hints->set_aside,
                        &hints->refusals};
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_clear(lists[i]);
    free(hints);
}

void hints_cancel(Hints **pending) {
    if (*pending)
        hints_free(steal(pending));
}

static Presence look(void *context, const char *path) {
    Hints *hints = context;
    for (size_t i = 0; i < hints->paths.count; i++)
        if (streq(hints->paths.data[i], path))
            return i < hints->presences.len ? (Presence)hints->presences.data[i] : PRESENCE_NONE;
    if (hints->paths.count < MAX_PATHS && strlen(path) < MAX_PATH_BYTES)
        strings_add(&hints->paths, path);
    return PRESENCE_NONE;
}

static void find_notes(Hints *hints, Strings *notes) {
    const ServerConfig *server = hints->server ? config_server(broker.config, hints->server) : NULL;
    if (hints->server && (!server || server->remote))
        return;
    AUTO_FREE char *setting =
        server ? xprintf("mcpServers.%s.sandbox", server->name) : xstrdup("commands.sandbox");
    AUTO(Protections) *protections = protections_new(broker.config, &broker.ctx);
    diagnose(
        &(FailedProgram){.ctx = &broker.ctx,
                         .protections = protections,
                         .sandbox = server ? &server->sandbox : &broker.config->commands_sandbox,
                         .setting = setting,
                         .granted = strings_list(&hints->granted),
                         .command = hints->command,
                         .cwd = hints->cwd,
                         .status = hints->ended.status,
                         .refusals = strings_list(&hints->refusals),
                         .output = buf_str(&hints->output),
                         .look = look,
                         .context = hints},
        notes);
}

static void conclude(Hints *hints, List notes) {
    *hints->owner = NULL;
    strings_add_all(&hints->refusals, notes);
    hints->ended.problem = hints->problem;
    hints->ended.changed = strings_list(&hints->changed);
    hints->ended.set_aside = strings_list(&hints->set_aside);
    hints->ended.refusals = strings_list(&hints->refusals);
    hints->done(hints->context, &hints->ended);
    hints_free(hints);
}

static void on_answer(void *context, Message *answer) {
    Hints *hints = context;
    SCOPED(Strings) notes = {0};
    pending_ipc_close(&hints->ipc);
    if (answer && answer->type == MESSAGE_paths_found)
        buf_put(&hints->presences, answer->paths_found.presences);
    find_notes(hints, &notes);
    conclude(hints, strings_list(&notes));
}

static void on_late(void *context) {
    on_answer(context, NULL);
}

void hints_keep_ends(Buf *ends, Str bytes) {
    const size_t first = MIN(bytes.len, READ_BYTES - MIN(ends->len, READ_BYTES));
    buf_put(ends, (Str){bytes.data, first});
    buf_put(ends, str_tail((Str){bytes.data + first, bytes.len - first}, READ_BYTES));
    if (ends->len > 4 * READ_BYTES) {
        memmove(ends->data + READ_BYTES + 1, ends->data + ends->len - READ_BYTES, READ_BYTES);
        buf_resize(ends, 2 * READ_BYTES + 1);
    }
}

static void put_ends(Buf *output, Str stream) {
    const Str head = str_head(stream, stream.len > 2 * READ_BYTES ? READ_BYTES : stream.len);
    buf_put(output, head);
    buf_putc(output, '\n');
    if (head.len < stream.len)
        buf_put(output, str_tail(stream, READ_BYTES));
    buf_putc(output, '\n');
}

void hints_add(Hints **pending, const HintSubject *subject, const Message_process_ended *ended,
               HintsDone *done, void *context) {
    if (!ended->ran || ended->status == 0) {
        done(context, ended);
        return;
    }
    Hints *hints = *pending = NEW(Hints);
    *hints = (Hints){.owner = pending,
                     .done = done,
                     .context = context,
                     .server = subject->server ? xstrdup(subject->server) : NULL,
                     .command = xstrdup(subject->command ?: ""),
                     .cwd = path_join(broker.ctx.workspace, subject->cwd ?: ""),
                     .problem = xstrdup(ended->problem),
                     .ended = *ended,
                     .timer = timer_new(on_late, hints)};
    strings_add_all(&hints->granted, subject->granted);
    strings_add_all(&hints->changed, ended->changed);
    strings_add_all(&hints->set_aside, ended->set_aside);
    strings_add_all(&hints->refusals, ended->refusals);
    put_ends(&hints->output, subject->err);
    put_ends(&hints->output, subject->out);
    SCOPED(Strings) notes = {0};
    find_notes(hints, &notes);
    /* News of what was left running must not overtake the end. */
    if (!hints->paths.count || !broker.reviewer || ended->left_running) {
        conclude(hints, strings_list(&notes));
        return;
    }
    timer_start(hints->timer, WAIT_MS);
    link_send(broker.reviewer, paths_find,
              .id = pending_ipc_open(&hints->ipc, ROLE_REVIEWER, on_answer, hints),
              .paths = strings_list(&hints->paths));
}
