/* postern VERB: the command line. */
#include "protocol/base/log.h"
#include "protocol/config/suggest.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/console_requests.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/run/profile.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ANY UINT16_MAX
#define SESSION (FLAG_WORKSPACE | FLAG_RUN)

typedef enum WordStyle {
    WORDS_MIXED,   /* flags may come anywhere */
    WORDS_COMMAND, /* the first word ends the flags */
    WORDS_PASSED,  /* another executable reads them all */
} WordStyle;

typedef struct Verb {
    const char *name;
    int (*main)(const Options *options);
    unsigned flags;
    uint16_t min, max; /* words */
    const char *usage, *summary, *details;
    WordStyle words;
} Verb;

static const Verb verbs[] = {
    {"stdio", stdio_main, SESSION, 0, 0, "", "Be an agent's MCP server",
     "Speaks MCP on stdin and stdout. Starts a supervisor if none runs; that one exits when idle."},
    {"run", run_main, SESSION | FLAG_AGENT | FLAG_TIMEOUT, 1, ANY, "-- AGENT...",
     "Run a whole agent in a sandbox",
     "It gets the workspace, a private copy of its settings, and Postern as its MCP server. There\n"
     "are profiles for claude, codex, gemini and opencode. Passes on the agent's exit status, or\n"
     "exits with 124 at the time limit. For Bedrock or Vertex, the agent needs an entry in the\n"
     "config.",
     WORDS_COMMAND},
    {"tools", tools_main, SESSION | FLAG_JSON, 0, 0, "", "List the tools that an agent would see",
     "Waits for every server. Says on stderr which servers are off and which tools are withheld."},
    {"call", call_main, SESSION | FLAG_JSON, 1, 2, "TOOL [JSON]", "Call a tool as an agent would",
     "JSON is an object of arguments; - reads it from stdin. Exits with 1 on a tool error."},
    {"exec", exec_main, SESSION | FLAG_JSON | FLAG_CWD | FLAG_TIMEOUT | FLAG_TICKET | FLAG_INPUT, 1,
     ANY, "-- COMMAND...", "Run one gated command in the sandbox",
     "One word is shell text; several are a program and its arguments. Passes on the command's\n"
     "output as it comes, and its exit code. Exits with 1 if it was refused or cut short.",
     WORDS_COMMAND},
    {"jobs", jobs_main, SESSION | FLAG_JSON, 0, ANY, "[stop ID...]",
     "List or end the commands that are running",
     "Shows those of every workspace and run, unless you name one. That includes background jobs,\n"
     "and what a command left running. `stop` returns once a job's processes have all gone."},
    {"expose", expose_main, SESSION | FLAG_PORT, 1, 1, "PORT",
     "Open a port of a run's sandbox on 127.0.0.1",
     "Lets a browser reach a server that an agent started, until Ctrl-C. `postern jobs` shows\n"
     "the run. Without --run, it is the sandbox of the commands that name none.\n"
     "It listens on the same port, unless you give --port; 0 takes any free one."},
    {"hook", hook_main, SESSION | FLAG_TIMEOUT, 1, 1, "claude|codex|gemini|opencode",
     "Gate an agent's own shell and file tools",
     "The agent runs this before a tool call, with the call on stdin. A shell command is "
     "rewritten\n"
     "to run in the sandbox. A refusal or any error exits with 2, which blocks the call, and so\n"
     "does having no answer within --timeout (55 s)."},
    {"explain", explain_main, SESSION | FLAG_JSON, 1, 2, "TOOL [JSON]",
     "Show how a call would be decided",
     "Calls nothing and asks no model. For a command:\n"
     "  postern explain run_command '{\"command\":\"git push\"}'"},
    {"review", review_main, SESSION | FLAG_JSON | FLAG_CWD | FLAG_EVAL, 0, ANY,
     "COMMAND... | --eval", "Have the model review a command, without running it",
     "Shows the dialogue, the files that were read and the verdict. One word is shell text.",
     WORDS_COMMAND},
    {"changes", changes_main, SESSION | FLAG_JSON | FLAG_TURN, 0, ANY, "[ID] [-- PATH...]",
     "List the files that a run or a call changed",
     "Without ID, those of this workspace's last run that changed any. It sums up .git and "
     "ignored\n"
     "folders in a line each, unless you name them. --json lists every change."},
    {"diff", diff_main, SESSION | FLAG_TURN, 0, ANY, "[ID] [-- PATH...]",
     "Show those changes as a patch",
     "`git apply` takes it. It leaves out .git and ignored folders, unless you name them.\n"
     "Exits with 1 if a file's content is no longer to be had."},
    {"undo", undo_main, SESSION | FLAG_TURN | FLAG_YES | FLAG_DRY_RUN | FLAG_FORCE | FLAG_JSON, 0,
     ANY, "[ID] [-- PATH...]", "Take those changes back",
     "Shows the plan and asks. If a file has changed since, it touches nothing and exits with 1.\n"
     "An undo has an id too, so it can be undone."},
    {"pending", pending_main, FLAG_JSON, 0, 1, "[ID]", "List the calls that wait for a person",
     "With ID, shows that request in full."},
    {"approve", approve_main, FLAG_WATCH | FLAG_FOR | FLAG_YES, 0, 1, "ID | --watch",
     "Let a waiting call through",
     "An approval holds once, for the same call repeated. --for run and --for workspace show a\n"
     "narrow rule, and save it if you agree. A deletion can only be approved once."},
    {"deny", deny_main, 0, 1, 1, "ID", "Refuse a waiting call", "`postern pending` lists the ids."},
    {"grants", grants_main, FLAG_USER | FLAG_WORKSPACE | FLAG_JSON | FLAG_ALL, 0, ANY,
     "[revoke ID...]", "List or revoke saved approvals", "A revoked grant stops holding at once."},
    {"pins", pins_main, FLAG_USER | FLAG_WORKSPACE | FLAG_JSON | FLAG_ALL | FLAG_DIGEST, 0, ANY,
     "[accept [SERVER...]]", "Show or accept changes to servers' tools",
     "A tool that changed, or appeared, is withheld from new runs until it is accepted.\n"
     "`accept` alone takes every held server of the workspace."},
    {"login", login_main, FLAG_WORKSPACE | FLAG_NO_BROWSER, 1, 1, "SERVER",
     "Log in to a remote server with OAuth",
     "Opens $BROWSER, or the desktop's. With a browser on another machine, paste the address that\n"
     "it ends up at. The login also holds for agents that are running."},
    {"token", token_main, FLAG_USER | FLAG_KEY | FLAG_WORKSPACE | FLAG_JSON, 1, ANY,
     "create | list | revoke ID...", "Manage API keys for HTTP callers",
     "`create` prints the key, once; only its hash is kept. With --workspace it holds for that\n"
     "workspace's listeners, and without it for all. Revoking a key also ends its runs."},
    {"audit", audit_main, 0, 0, ANY, "ACTION...", "Read the audit log", NULL, WORDS_PASSED},
    {"console", console_main, FLAG_CONSOLE | FLAG_PORT, 0, 0, "",
     "See the log and approvals in a browser",
     "Prints a link that works once, and serves the page on loopback until Ctrl-C."},
    {"status", status_main, FLAG_JSON | FLAG_CHECK, 0, 0, "",
     "Show processes, servers, runs and protection",
     "Exits with 1 if no supervisor runs. With --check, it does so if anything needs a person."},
    {"metrics", metrics_main, FLAG_LISTEN, 0, 0, "", "Print metrics for Prometheus",
     "With --listen, serves them at /metrics until Ctrl-C. That needs --token-file beyond\n"
     "loopback, and for the system service. Starts no supervisor."},
    {"check", check_main, FLAG_WORKSPACE | FLAG_JSON, 0, 0, "", "Validate the config",
     "Also runs the rules' examples, and warns of servers that are off or at risk. Starts "
     "nothing.\n"
     "Exits with 1 on an error; warnings alone give 0."},
    {"trust", trust_main, FLAG_WORKSPACE | FLAG_YES, 0, 1, "[revoke]",
     "Put a project's .postern.json in force",
     "Shows what the file would change, and asks. Trust is for that content in that folder, so "
     "any\n"
     "edit needs it again. `revoke` takes it back."},
    {"import", import_main, FLAG_WORKSPACE | FLAG_YES | FLAG_DRY_RUN | FLAG_IMPORT, 0, ANY,
     "[AGENT|FILE...]", "Take over an agent's MCP servers",
     "Copies the servers into Postern's config and starts each once. Then offers to point the\n"
     "agent at Postern and to install its hook. Each file that changes is backed up.\n"
     "AGENT is claude, claude-desktop, cursor, vscode, gemini, opencode or codex. Default: all."},
    {"doctor", doctor_main, FLAG_JSON, 0, 0, "", "Show what this kernel offers",
     "Tries each sandbox feature, and checks the audit log. Exits with 1 if nothing could be\n"
     "sandboxed, an executable is missing, calls cannot be recorded or the store is damaged."},
    {"serve", serve_main, FLAG_SYSTEM, 0, 0, "", "Run the supervisor in the foreground",
     "Logs to stderr. SIGHUP reloads the config; SIGTERM and SIGINT stop it."},
    {"reload", reload_main, 0, 0, 0, "", "Reread the config",
     "If the new config has an error, the old one stays in force."},
    {"stop", stop_main, FLAG_DRAIN | FLAG_TIMEOUT, 0, 0, "", "Stop the supervisor",
     "Returns once every record is on disk and every process has gone.\n"
     "--drain tells running agents, takes no new ones, and waits for up to --timeout (120 s)."},
};

static void print_help(void) {
    SCOPED(Table) table = {.indent = 2};
    puts(
        "Usage: postern VERB [OPTION...]\n\n"
        "Stands between an AI agent and its MCP servers and shell commands: each call is checked,\n"
        "sandboxed and audited. Give an agent `postern stdio` as its one MCP server.\n");
    for (size_t i = 0; i < COUNT(verbs); i++) {
        AUTO_FREE char *form = xprintf("%s %s", verbs[i].name, verbs[i].usage);
        table_add(&table, LIST(form, verbs[i].summary));
    }
    table_print(&table);
    say_nothing();
    options_describe(0);
    puts("\n`postern VERB --help` says more. Exit status: 0 success, 1 failure, 2 wrong usage.");
}

static void print_verb_help(const Verb *verb) {
    printf("Usage: postern %s [OPTION...]%s%s\n\n%s.\n%s\n\n", verb->name,
           verb->usage[0] ? " " : "", verb->usage, verb->summary, verb->details);
    options_describe(verb->flags);
}

static const Verb *verb_find(const Options *options, const char *name) {
    const char *names[COUNT(verbs) + 1] = {0};
    for (size_t i = 0; i < COUNT(verbs); i++) {
        if (streq(verbs[i].name, name))
            return &verbs[i];
        names[i] = verbs[i].name;
    }
    const char *nearest = suggest_nearest(str(name), names);
    if (suggest_distance(str(name), nearest) <= 2)
        usage_error(options, "unknown verb \"%s\"; did you mean \"%s\"?", name, nearest);
    usage_error(options, "unknown verb \"%s\"", name);
}

static void check_usage(const Verb *verb, const Options *options) {
    options_limit(options, verb->flags);
    if (options->word_count < verb->min)
        usage_error(options, "usage: postern %s %s", verb->name, verb->usage);
    if (verb->max != ANY && options->word_count > verb->max)
        usage_error(options, "unexpected argument \"%s\"", options->words[verb->max]);
    if (options->run && !run_id_valid(options->run))
        usage_error(options, "a run's id is 1 to 64 letters, digits, dots, dashes or underscores");
}

static void drop_word(Options *options) {
    options->words++;
    options->word_count--;
}

static int dispatch(int argc, char **argv) {
    Options options = {0};
    const Verb *verb = NULL;
    options_parse(&options, argc, argv, true);
    if (options.word_count > 0 && streq(options.words[0], "help")) {
        options.help = true;
        drop_word(&options);
    }
    if (options.word_count > 0) {
        verb = verb_find(&options, options.words[0]);
        options.verb = verb->name;
        if (verb->words == WORDS_PASSED)
            drop_word(&options);
        else
            options_parse(&options, (int)options.word_count, (char **)options.words,
                          verb->words == WORDS_COMMAND);
    }
    if (options.version) {
        puts("postern " POSTERN_VERSION);
    } else if (!verb && options.help) {
        print_help();
    } else if (!verb) {
        usage_error(&options, "a verb is needed, such as stdio, tools or status");
    } else if (options.help && verb->details) {
        print_verb_help(verb);
    } else {
        check_usage(verb, &options);
        /* Any other would report on nothing. */
        if (tools_socket() && !list_has(LIST("tools", "call"), verb->name))
            log_fatal("a command with \"tools\" can use only `postern tools` and `postern call`");
        if (run_socket() && !session_verb_works_in_run(session_verb_named(verb->name)))
            log_fatal(RUN_REFUSAL);
        return verb->main(&options);
    }
    return EXIT_SUCCESS;
}

#ifdef __SANITIZE_ADDRESS__
/* The leak checker needs ptrace, which the sandbox of `postern run` refuses. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void) {
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}
#endif

int main(int argc, char **argv) {
    /* Otherwise a socket could be opened as stdin or stdout. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_FAILURE;
    if (argc > 4 && streq(argv[1], "--inside"))
        return inside_main(argv + 2);
    int status = argc > 2 && streq(argv[1], FOR_CONSOLE) ? console_request_main(argc - 2, argv + 2)
                 : argc > 0                              ? dispatch(argc, argv)
                                                         : EXIT_USAGE;
    if (fflush(stdout) != 0 || ferror(stdout))
        log_fatal("cannot write the output: %s", strerror(errno));
    return status;
}
