/* `postern run`: has the supervisor start an agent in a sandbox, and stands in for it out here. */
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/agent_rules/agent_rules.h"
#include "supervisor/cli/agent_tools.h"
#include "supervisor/cli/changes/turns.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/run/delivery.h"
#include "supervisor/cli/run/farewell.h"
#include "supervisor/cli/run/job.h"
#include "supervisor/cli/run/profile.h"
#include "supervisor/cli/run/prompt.h"
#include "supervisor/cli/signals.h"
#include "supervisor/cli/verbs.h"
#include "supervisor/launcher/plan/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define EXIT_LATE 124 /* as timeout(1) has it */
#define EXIT_SIGNALLED 128
#define MAX_TIMEOUT_DAYS 30

typedef struct AgentHost {
    Message_agent_start request;
    const Options *options;
    Terminal terminal;
    Prompt *prompt; /* NULL where nobody can be asked here */
    Link *link;
    int signals, resizes;
    unsigned stopped_by; /* a signal */
    uint64_t resumed_ms; /* a named run's earlier calls were not this agent's */
    bool started, ended;
    int status;
    char *outcome;
} AgentHost;

static void conclude(AgentHost *host, int status, char *outcome) {
    free(host->outcome);
    host->outcome = outcome;
    host->status = status;
}

static void conclude_failed(AgentHost *host, const char *problem) {
    log_line("%s", problem);
    conclude(host, host->status ?: EXIT_FAILURE, xstrdup(problem));
}

static void leave_terminal(AgentHost *host) {
    prompt_free(steal(&host->prompt));
    terminal_close(&host->terminal);
}

static bool request_start(Link *link, void *context, Error *error) {
    AgentHost *host = context;
    /* First, so that even the agent's first call finds someone to ask. */
    prompt_free(steal(&host->prompt));
    if (host->terminal.can_cover && !host->request.ci && !host->request.outer_sandbox)
        host->prompt = prompt_new(&host->terminal, host->options, host->request.workspace);
    Message message = {.type = MESSAGE_agent_start, .agent_start = host->request};
    const MessageFds fds = message_fds(&message);
    for (size_t i = 0; i < fds.count; i++)
        if ((*fds.data[i] = fcntl(host->terminal.given[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return error_errno(error, "cannot hand over the agent's streams");
    link_send_message(link, &message);
    return answer_expect(link, MESSAGE_attached, error);
}

static void take_end(AgentHost *host, const Message_agent_ended *ended) {
    const int status = (int)ended->status;
    host->ended = true;
    leave_terminal(host);
    if (ended->late) {
        host->status = EXIT_LATE;
        conclude_failed(host, "the agent was ended at the run's time limit; --timeout sets it");
    } else if (host->stopped_by) {
        conclude(host, EXIT_SIGNALLED + (int)host->stopped_by,
                 xprintf("stopped by SIG%s", sigabbrev_np((int)host->stopped_by)));
    } else {
        conclude(host, status, xprintf("the agent exited with status %d", status));
    }
    LIST_EACH (refusal, status ? ended->refusals : NULL)
        log_line("%s", refusal);
    if (ended->problem[0])
        conclude_failed(host, ended->problem);
    LIST_EACH (path, ended->set_aside)
        log_line("%s is protected and was made during the run, so it was renamed to "
                 "NAME.set-aside-*; read it before you put it back",
                 path);
}

/* Ctrl-C comes here only where it is not typed into the agent's terminal. */
static void take_signal(AgentHost *host, int from, bool ci) {
    struct signalfd_siginfo signal;
    if (read(from, &signal, sizeof(signal)) != sizeof(signal))
        return;
    const unsigned number = signal.ssi_signo;
    if (number == SIGWINCH) {
        terminal_resize(&host->terminal);
        prompt_redraw(host->prompt);
        return;
    }
    bool stop = ci || number == SIGTERM || number == SIGHUP;
    if (stop)
        host->stopped_by = number;
    link_send(host->link, agent_signal, .number = number, .stop = stop);
}

static void count_turn(AgentHost *host, uint64_t wall_ms) {
    Error error;
    AUTO_FREE char *state_dir = state_dir_choose(host->options->state_dir, &error);
    if (state_dir && turn_mark(&(TurnLog){state_dir, host->request.workspace, host->request.run},
                               wall_ms, &error))
        return;
    terminal_set_raw(&host->terminal, false);
    log_line("this turn is not counted: %s", error.text);
}

/* False once the run is over. */
static bool take_messages(AgentHost *host) {
    Error error;
    const Message *message;
    while ((message = link_wait(host->link, 0, &error)) && message->type != MESSAGE_done) {
        if (message->type == MESSAGE_agent_ended) {
            take_end(host, &message->agent_ended);
        } else if (message->type == MESSAGE_agent_turn) {
            count_turn(host, message->agent_turn.wall_ms);
        } else if (message->type == MESSAGE_notice) {
            terminal_set_raw(&host->terminal, false);
            log_line("%s", message->notice.text);
        }
    }
    if (!message && error.code == ERROR_TIMED_OUT)
        return true;
    if (!host->ended) {
        leave_terminal(host);
        /* A runner may signal every process of the job, the supervisor included. */
        host->status = host->stopped_by ? EXIT_SIGNALLED + (int)host->stopped_by : 0;
        AUTO_FREE char *problem =
            xprintf("the run ended early: %s", message ? message->done.text : error.text);
        conclude_failed(host, problem);
    }
    return false;
}

/* Of two of poll()'s timeouts. */
static int sooner(int a, int b) {
    return a < 0 || b < 0 ? MAX(a, b) : MIN(a, b);
}

static void attend(AgentHost *host, bool ci) {
    while (take_messages(host)) {
        SCOPED(Buf) keys = {0};
        struct pollfd watched[4 + TERMINAL_WATCHES] = {{host->signals, POLLIN, 0},
                                                       {host->resizes, POLLIN, 0},
                                                       {link_fd(host->link), POLLIN, 0},
                                                       prompt_watch(host->prompt)};
        host->terminal.typing &= !host->ended;
        host->terminal.can_cover = host->prompt;
        terminal_set_raw(&host->terminal, !host->ended);
        const int wait =
            sooner(terminal_watch(&host->terminal, watched + 4), prompt_wait_ms(host->prompt));
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT(watched), wait)) < 0)
            log_fatal("cannot wait: %s", strerror(errno));
        for (size_t i = 0; i < 2; i++)
            if (watched[i].revents)
                take_signal(host, watched[i].fd, ci);
        terminal_copy(&host->terminal, watched + 4, &keys);
        prompt_serve(host->prompt, &host->terminal, buf_str(&keys));
    }
}

static int hold_resizes(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static void host_agent(AgentHost *host, const Options *options, const char *workspace,
                       uint64_t limit_ms) {
    SCOPED(Strings) argv = {0};
    SCOPED(Buf) settings = {0};
    Error error;
    AUTO_FREE char *name = profile_choose(options->profile, options->words, &argv);
    AUTO_FREE char *home = home_choose(&error);
    AUTO_CLOSE int resizes UNUSED = host->resizes = hold_resizes();
    SCOPED(Strings) rules = {0};
    if (home) {
        profile_gather(&settings, name, home, workspace, options->trust_hooks);
        agent_rules_for_judge(&rules, name, home, workspace, options->words, NULL);
    }
    AUTO_FREE char *program = program_find(argv.data[0], getenv("PATH"), workspace, IGNORE_ERROR);
    agent_tools_add_to_path(name, program);
    host->options = options;
    host->request = (Message_agent_start){.workspace = workspace,
                                          .run = options->run,
                                          .name = name,
                                          .argv = strings_list(&argv),
                                          .env = (List)environ,
                                          .umask = umask_get(),
                                          .intent = options->intent,
                                          .ci = options->ci,
                                          .outer_sandbox = options->outer_sandbox,
                                          .limit_ms = limit_ms,
                                          .agent_rules = strings_list(&rules),
                                          .settings = buf_str(&settings)};
    if (terminal_open(&host->terminal, &error) && home &&
        (host->link = connect_starting(options, true, request_start, host, &error)))
        attend(host, options->ci);
    else
        conclude_failed(host, error.text);
    leave_terminal(host);
    host->started = host->link;
    link_free(steal(&host->link));
}

/* A bit for each status. What waits for a person who is not there was denied all the same. */
static unsigned read_fail_on(const Options *options) {
    AUTO_FREE char *copy = options->fail_on ? xstrdup(options->fail_on) : NULL;
    unsigned statuses = 0;
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        if (streq(word, "ok") || !list_has(status_names, word))
            usage_error(options, "--fail-on takes statuses with commas between them, such as "
                                 "denied, timeout or failed");
        for (size_t i = 0; i < STATUSES; i++)
            if (streq(status_names[i], word) ||
                (streq(word, "denied") && streq(status_names[i], "needs_approval")))
                statuses |= 1U << i;
    }
    return statuses;
}

static void check_flags(const Options *options) {
    if (!options->ci && (options->bundle || options->summary || options->signing_key))
        usage_error(options, "--bundle, --summary and --signing-key need --ci");
    if (str(options->intent).len > INTENT_MAX_BYTES)
        usage_error(options, "--intent takes at most %zu bytes", INTENT_MAX_BYTES);
}

static void judge(AgentHost *host, const RunTally *tally, unsigned fail_on) {
    size_t count = 0;
    for (size_t i = 0; i < STATUSES; i++)
        count += fail_on >> i & 1 ? tally->calls[i] : 0;
    if (count == 0)
        return;
    AUTO_FREE char *problem = xprintf("%s, and %zu call%s matched --fail-on", host->outcome, count,
                                      count == 1 ? "" : "s");
    conclude_failed(host, problem);
}

static void tell_changes(const AgentHost *host, const Options *options, RunTally *tally) {
    SCOPED(ChosenChanges) chosen = {0};
    SCOPED(ChangeList) list = {0};
    Error error;
    if (!changes_choose_run(&chosen, options, host->resumed_ms, &error)) {
        log_line("cannot tell what this run changed: %s", error.text);
        return;
    }
    change_list_make(&list, &chosen);
    farewell_print(&list, options, host->resumed_ms > 0);
    tally_take_changes(tally, &list);
}

static void report(AgentHost *host, const Options *options, CiJob *job, unsigned fail_on) {
    SCOPED(RunTally) tally = {0};
    Error error;
    if (host->started)
        tell_changes(host, options, &tally);
    if (options->ci && host->started && !delivery_await(options, &error))
        conclude_failed(host, error.text);
    bool saved = !options->ci || job_save_bundle(job, options, &error);
    if (!saved && host->ended)
        conclude_failed(host, error.text);
    if ((saved || host->ended) && (options->ci || fail_on) &&
        !tally_run(&tally, options, host->resumed_ms, &error))
        conclude_failed(host, error.text);
    judge(host, &tally, fail_on);
    if (options->ci && !job_save_summary(job, options, host->outcome, &tally, &error))
        conclude_failed(host, error.text);
    else if (options->ci && saved)
        log_line("the audit bundle is %s, signed by %s", job->bundle, job->key);
}

int run_main(const Options *given) {
    const unsigned fail_on = read_fail_on(given);
    const uint64_t limit_ms = options_timeout_ms(given, MAX_TIMEOUT_DAYS);
    const Uuid id = uuid_new();
    Options options = *given;
    CiJob job = {.step_summary = -1};
    Error error;
    check_flags(given);
    options.run = given->run ?: id.text;
    /* Held to the end, so that no signal keeps the evidence from being written. */
    AgentHost host = {.signals = signals_hold(), .resumed_ms = given->run ? clock_wall_ms() : 0};
    AUTO_FREE char *workspace = options_workspace(given, &error);
    if (workspace && (options.ci ? job_open(&job, given, workspace, &error)
                                 : !fail_on || tally_is_possible(given, &error))) {
        options.state_dir = job.state_dir ?: given->state_dir;
        host_agent(&host, &options, workspace, limit_ms);
        report(&host, &options, &job, host.ended ? fail_on : 0);
    } else {
        conclude_failed(&host, error.text);
    }
    job_close(&job);
    free(host.outcome);
    return host.status;
}
