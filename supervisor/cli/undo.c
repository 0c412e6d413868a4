/* postern undo: shows a plan, asks, and has a process that outlives a kill carry it out. */
#include "supervisor/journal/undo/undo.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/cli/changes/change_list.h"
#include "supervisor/cli/changes/page_choice.h"
#include "supervisor/cli/changes/page_plan.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/undo_plan.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/journal/account.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define REPORT_BYTES (128 * KIB)

typedef struct UndoCommand {
    const Options *options;
    ChosenChanges chosen;
    UndoPlan plan;
    Link *link;
    int lock;
    Uuid id;
    UndoLimits limits;
} UndoCommand;

static void undo_command_clear(UndoCommand *command) {
    undo_plan_clear(&command->plan);
    chosen_changes_clear(&command->chosen);
    link_free(command->link);
    close_fd(&command->lock);
}
DEFINE_SCOPED(UndoCommand, undo_command_clear)

/* ---- The log ---- */

static bool await_done(Link *link, Error *error) {
    return answer_expect(link, MESSAGE_done, error);
}

static bool ask_limits(Link *link, void *context, Error *error) {
    UndoCommand *command = context;
    link_send(link, undo_limits_get);
    const Message *answer = answer_expect(link, MESSAGE_undo_limits, error);
    if (answer)
        command->limits.keep_ms = answer->undo_limits.keep_ms;
    return answer && await_done(link, error);
}

static bool report(UndoCommand *command, UndoStage stage, const char *id, List paths,
                   Error *error) {
    const Selection *selection = &command->chosen.selection;
    const char *of = selection->call ?: selection->run;
    link_send(command->link, undo_report, .workspace = command->chosen.workspace, .id = id,
              .stage = stage, .of = stage == UNDO_BEGIN ? of : "",
              .forced = stage == UNDO_BEGIN && command->options->force, .paths = paths,
              .by_console = command->options->by_console);
    return await_done(command->link, error);
}

/* Returns once every path that is about to change is on record. */
static bool record_begin(UndoCommand *command, Error *error) {
    SCOPED(Strings) paths = {0};
    size_t bytes = 0;
    VEC_EACH (step, &command->plan.steps) {
        const NetChange *change = step->change;
        strings_add(&paths, change->path);
        if (change->op == NET_RENAME)
            strings_add(&paths, change->from);
        bytes += strlen(change->path) + (change->op == NET_RENAME ? strlen(change->from) : 0) + 8;
        if (bytes < REPORT_BYTES && step + 1 < command->plan.steps.data + command->plan.steps.count)
            continue;
        if (!report(command, UNDO_BEGIN, command->id.text, strings_list(&paths), error))
            return false;
        strings_clear(&paths);
        bytes = 0;
    }
    link_send(command->link, flush_all);
    return await_done(command->link, error);
}

/* ---- The work ---- */

/* With no `plan`, it rolls that undo back. */
static bool work(const UndoCommand *command, const char *id, const UndoPlan *plan, Error *error) {
    const ChosenChanges *chosen = &command->chosen;
    AUTO_CLOSE int folder = journal_enter(chosen->state_dir, chosen->workspace, error);
    const Undo undo = {folder, {chosen->workspace, command->limits}, id};
    SCOPED(Strings) left = {0};
    if (folder < 0)
        return false;
    if (plan)
        return undo_apply(&undo, chosen->journal, plan, command->options->force, error);
    const bool done = undo_roll_back(&undo, &left, error);
    LIST_EACH (path, strings_list(&left))
        log_line("%s was left as it is, since it has changed meanwhile", path);
    return done;
}

/* The worker has a session of its own, so that Ctrl-C or a closed terminal does not stop it half
 * way. It shares the lock, so the next undo waits for it. */
static bool work_apart(const UndoCommand *command, const char *id, const UndoPlan *plan,
                       Error *error) {
    Error *told =
        mmap(NULL, sizeof(Error), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (told == MAP_FAILED)
        return error_errno(error, "cannot start a process");
    signal(SIGCHLD, SIG_DFL);
    fflush(stdout);
    const pid_t worker = fork();
    if (worker == 0) {
        static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGIO, SIGXFSZ};
        for (size_t i = 0; i < COUNT(ignored); i++)
            signal(ignored[i], SIG_IGN);
        setsid();
        _exit(work(command, id, plan, told) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    if (worker < 0 || TEMP_FAILURE_RETRY(waitpid(worker, &status, 0)) < 0)
        error_errno(error, "cannot start a process");
    else if (!WIFEXITED(status))
        error_set(error, "the undo was killed");
    else
        error_set_code(error, told->code, "%.*s", (int)sizeof(told->text), told->text);
    munmap(told, sizeof(Error));
    return status == 0;
}

static bool connect_once(UndoCommand *command, Error *error) {
    if (!command->link)
        command->link = connect_starting(command->options, false, ask_limits, command, error);
    return command->link;
}

/* It goes ahead even if the log cannot be written: the undo that it completes is on record. */
static bool roll_back(UndoCommand *command, const char *id, Error *error) {
    const bool connected = connect_once(command, IGNORE_ERROR);
    if (!connected)
        command->limits.keep_ms = INT64_MAX;
    if (!work_apart(command, id, NULL, error))
        return error_prefix(error, "an undo is half done, and `postern undo` will try again to "
                                   "roll it back");
    if (connected)
        report(command, UNDO_ROLLED_BACK, id, NULL, IGNORE_ERROR);
    return true;
}

static bool carry_out(UndoCommand *command, Error *error) {
    command->id = uuid_new();
    if (!connect_once(command, error) || !record_begin(command, error))
        return error_prefix(error, "nothing was undone, since that could not be recorded");
    if (work_apart(command, command->id.text, &command->plan, error)) {
        report(command, UNDO_DONE, command->id.text, NULL, IGNORE_ERROR);
        return true;
    }
    const Error cause = *error;
    AUTO_FREE char *unfinished = undo_unfinished(command->chosen.journal);
    if (!unfinished)
        report(command, UNDO_ROLLED_BACK, command->id.text, NULL, IGNORE_ERROR);
    else if (!roll_back(command, unfinished, error))
        return error_prefix(error, "%s", cause.text);
    *error = cause;
    return error_prefix(error, "nothing was undone");
}

/* ---- The person ---- */

/* A sandbox cannot reach the journal anyway. This also stops a command that was given none. */
static bool started_by_postern(void) {
    for (long pid = getppid(); pid > 0;) {
        AUTO_FREE char *path = xprintf("/proc/%ld/stat", pid);
        SCOPED(Buf) stat = {0};
        const char *end =
            file_read(path, 4 * KIB, &stat, IGNORE_ERROR) ? strrchr(buf_text(&stat), ')') : NULL;
        if (end && strstr(buf_text(&stat), "(postern-launche)"))
            return true;
        pid = end && strlen(end) > 4 ? strtol(end + 4, NULL, 10) : 0;
    }
    return false;
}

static bool agrees(const UndoCommand *command, Error *error) {
    char answer[16];
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || command->options->json)
        return error_set(error, "nothing was undone. To go ahead, repeat with --yes");
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("Undo this? [y/N] ", stdout);
    fflush(stdout);
    return (fgets(answer, sizeof(answer), stdin) &&
            (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0)) ||
           error_set(error, "nothing was undone");
}

/* Reads the journal under the lock, after any undo that was cut short is rolled back. */
static bool choose(UndoCommand *command, Error *error) {
    ChosenChanges *chosen = &command->chosen;
    if (!changes_open(chosen, command->options, error))
        return false;
    if (!journal_exists(chosen->journal))
        return changes_select(chosen, command->options, error);
    if ((command->lock = undo_lock(chosen->journal, error)) < 0)
        return false;
    AUTO_FREE char *unfinished = undo_unfinished(chosen->journal);
    if (unfinished && command->options->dry_run)
        return error_set(error, "an undo was cut short. `postern undo` will first roll it back");
    if (unfinished && !roll_back(command, unfinished, error))
        return false;
    if (unfinished)
        log_line("rolled back an undo that was cut short");
    journal_free(chosen->journal);
    return (chosen->journal = journal_open(chosen->state_dir, chosen->workspace, error)) &&
           changes_select(chosen, command->options, error);
}

static bool undo(UndoCommand *command, Error *error) {
    const Options *options = command->options;
    const UndoPlan *plan = &command->plan;
    if (!options->json)
        undo_plan_print(plan, &command->chosen);
    if (plan->conflicts && !options->force)
        return error_set(error,
                         "nothing was undone, because of %zu conflict%s. Name other paths after "
                         "--, or go ahead with --force: what that overwrites is saved too",
                         plan->conflicts, plan->conflicts == 1 ? "" : "s");
    if (options->dry_run || !undo_plan_acts(plan))
        return true;
    if ((!options->yes && !agrees(command, error)) || !carry_out(command, error)) {
        command->id = (Uuid){0};
        return false;
    }
    if (!options->json)
        say("Done. To take this back: postern undo %s", command->id.text);
    return true;
}

static bool make_plan(UndoCommand *command, Error *error) {
    if (started_by_postern())
        return error_set(error, "only a person can undo, from outside the sandbox");
    if (!choose(command, error))
        return false;
    if (command->chosen.selection.run)
        undo_plan(command->chosen.journal, &command->chosen.selection, &command->plan);
    return true;
}

/* The page first asks for the plan, with --dry-run, and then for the undo that has that digest. */
int page_undo_main(const Options *options) {
    SCOPED(UndoCommand) command = {.options = options, .lock = -1};
    SCOPED(Buf) out = {0};
    Error error;
    if (!page_may_see(options, &error) || !make_plan(&command, &error))
        return fail(&error);
    buf_putc(&out, '{');
    if (options->dry_run || !streq(options->digest, page_plan_digest(&command.plan).hex))
        page_plan_add(&out, &command.plan, &command.chosen);
    else if (!undo(&command, &error))
        return fail(&error);
    json_add_text(&out, "undo_id", command.id.text[0] ? command.id.text : NULL);
    buf_putc(&out, '}');
    print_json(buf_str(&out));
    return EXIT_SUCCESS;
}

int undo_main(const Options *options) {
    SCOPED(UndoCommand) command = {.options = options, .lock = -1};
    const Selection *selection = &command.chosen.selection;
    Error error;
    if (!make_plan(&command, &error))
        return fail(&error);
    const bool ok = undo(&command, &error);
    if (options->json) {
        SCOPED(Buf) out = {0};
        buf_putc(&out, '{');
        json_add_text(&out, "run", selection->run);
        json_add_text(&out, "call_id", selection->call);
        undo_plan_json(&command.plan, &out);
        json_add_text(&out, "undo_id", command.id.text[0] ? command.id.text : NULL);
        buf_putc(&out, '}');
        print_json(buf_str(&out));
    }
    fflush(stdout);
    return ok ? EXIT_SUCCESS : fail(&error);
}
