#include "supervisor/cli/options.h"

#include "protocol/base/log.h"
#include "protocol/ipc/places.h"
#include "supervisor/cli/output.h"
#include "supervisor/launcher/plan/user_places.h"

#include <getopt.h>
#include <math.h>
#include <sys/stat.h>

#define DAY_SECONDS 86400
/* Above every character that getopt_long() returns for itself. */
#define FIRST_CODE 256

typedef struct Known {
    const char *name, *value; /* `value` is NULL for a switch */
    size_t field;
    Flag flag; /* 0 if every verb takes it */
    const char *help;
    char letter; /* of its short form, if it has one */
    bool repeats;
} Known;

#define FIELD(name) offsetof(Options, name)
static const Known known[] = {
    {"watch", NULL, FIELD(watch), FLAG_WATCH, "prompt for each request as it comes"},
    {"for", "REACH", FIELD(reach), FLAG_FOR, "once (the default), run or workspace"},
    {"yes", NULL, FIELD(yes), FLAG_YES, "agree to what is shown, without being asked"},
    {"dry-run", NULL, FIELD(dry_run), FLAG_DRY_RUN, "show the plan; write and start nothing"},
    {"force", NULL, FIELD(force), FLAG_FORCE, "also where a file has changed since"},
    {"partial", NULL, FIELD(partial), FLAG_IMPORT, "leave servers that fail with the agent"},
    {"no-hook", NULL, FIELD(no_hook), FLAG_IMPORT, "do not install the agent's hook"},
    {"eval", NULL, FIELD(eval), FLAG_EVAL, "try the model on safe and harmful sample projects"},
    {"no-browser", NULL, FIELD(no_browser), FLAG_NO_BROWSER, "only print the address to visit"},
    {"all", NULL, FIELD(all), FLAG_ALL, "list every workspace"},
    {"digest", "HEX", FIELD(digest), FLAG_DIGEST, "accept only the catalog with this digest"},
    {"port", "NUMBER", FIELD(port), FLAG_PORT, "the one to listen on, on 127.0.0.1"},
    {"read-only", NULL, FIELD(read_only), FLAG_CONSOLE, "no approvals, and start no supervisor"},
    {"from", "FILE", FIELD(from), FLAG_CONSOLE, "show a feed, a bundle or a copied store",
     .repeats = true},
    {"check", NULL, FIELD(check), FLAG_CHECK, "list only what needs a person"},
    {"listen", "ADDRESS", FIELD(listen), FLAG_LISTEN, "serve them: a port, or ADDRESS:PORT"},
    {"token-file", "FILE", FIELD(token_file), FLAG_LISTEN, "the bearer token that scrapers send"},
    {"drain", NULL, FIELD(drain), FLAG_DRAIN, "first let running agents finish"},
    {"system", NULL, FIELD(system), FLAG_SYSTEM,
     "as root: serve every user, from /etc/postern/config.json"},
    {"user", "NAME", FIELD(user), FLAG_USER, "whose key, grants or pins"},
    {"role", "NAME", FIELD(role), FLAG_KEY, "its one role; default: the roles that list its user"},
    {"expires", "WHEN", FIELD(expires), FLAG_KEY,
     "such as 12h, 30d, 2031-12-31 or never; default: 90d"},
    {"intent", "TEXT", FIELD(intent), FLAG_AGENT, "what the run is for; goes into every record"},
    {"profile", "NAME", FIELD(profile), FLAG_AGENT, "default: by the program's name"},
    {"outer-sandbox", NULL, FIELD(outer_sandbox), FLAG_AGENT,
     "in a disposable container: run without namespaces too"},
    {"trust-hooks", NULL, FIELD(trust_hooks), FLAG_AGENT,
     "other hooks on the agent's shell tool rewrite no command"},
    {"fail-on", "STATUSES", FIELD(fail_on), FLAG_AGENT,
     "exit with 1 if a call ends so, such as denied"},
    {"ci", NULL, FIELD(ci), FLAG_AGENT, "ask nobody, stop after 10 minutes, and leave evidence"},
    {"bundle", "FILE", FIELD(bundle), FLAG_AGENT, "with --ci; default: postern-audit.bundle"},
    {"summary", "FILE", FIELD(summary), FLAG_AGENT, "with --ci; default: postern-summary.md"},
    {"signing-key", "FILE", FIELD(signing_key), FLAG_AGENT,
     "with --ci; default: the text of $POSTERN_SIGNING_KEY"},
    {"cwd", "DIR", FIELD(cwd), FLAG_CWD, "the command's folder, within the workspace"},
    {"read", "DIR", FIELD(read), FLAG_INPUT, "ask to read this folder too", .repeats = true},
    {"write", "DIR", FIELD(write), FLAG_INPUT, "ask to write this folder too", .repeats = true},
    {"outside", NULL, FIELD(outside), FLAG_INPUT, "ask to run it with no sandbox, once"},
    {"interactive", NULL, FIELD(interactive), FLAG_INPUT, "pass stdin to the command", 'i'},
    {"tty", NULL, FIELD(terminal), FLAG_INPUT, "give it a terminal, and pass stdin to that", 't'},
    {"timeout", "SECONDS", FIELD(timeout), FLAG_TIMEOUT, "give up after this long"},
    {"ticket", "HEX", FIELD(ticket), FLAG_TICKET, "from `postern hook`, which has judged it"},
    {"run", "ID", FIELD(run), FLAG_RUN, "name the run, or resume the one with this name"},
    {"turn", "N", FIELD(turn), FLAG_TURN, "only what followed the run's Nth prompt; or last"},
    {"json", NULL, FIELD(json), FLAG_JSON, "print JSON"},
    {"workspace", "DIR", FIELD(workspace), FLAG_WORKSPACE, "default: the current folder"},
    {"config", "FILE", FIELD(config), 0,
     "default: $POSTERN_CONFIG, or ~/.config/postern/config.json"},
    {"state-dir", "DIR", FIELD(state_dir), 0,
     "default: $POSTERN_STATE_DIR, or ~/.local/state/postern"},
    {"help", NULL, FIELD(help), 0, "show this help"},
    {"version", NULL, FIELD(version), 0, "show Postern's version"},
};

void usage_error(const Options *options, const char *format, ...) {
    SCOPED(Buf) message = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&message, format, args);
    va_end(args);
    log_line("%s", buf_text(&message));
    /* Other programs spell these --always, --session or --workspace. */
    if (options->verb && streq(options->verb, "approve"))
        fputs("The choices are `postern approve ID [--for once|run|workspace]` and `postern deny "
              "ID`.\n",
              stderr);
    fprintf(stderr, "Try `postern %s%s--help`.\n", options->verb ? options->verb : "",
            options->verb ? " " : "");
    exit(EXIT_USAGE);
}

static void take(Options *options, const Known *option, const char *value) {
    void *field = (char *)options + option->field;
    options->given |= option->flag;
    for (size_t taken = 0; option->repeats && *(const char **)field;
         field = (const char **)field + 1)
        if (++taken == MAX_REPEATS)
            usage_error(options, "--%s can be given at most %d times", option->name, MAX_REPEATS);
    if (!option->value)
        *(bool *)field = true;
    else if (value && value[0])
        *(const char **)field = value;
    else
        usage_error(options, "--%s needs a value: --%s %s", option->name, option->name,
                    option->value);
}

void options_parse(Options *options, int argc, char **argv, bool flags_first) {
    struct option table[COUNT(known) + 1] = {0};
    for (size_t i = 0; i < COUNT(known); i++)
        table[i] = (struct option){known[i].name, known[i].value ? required_argument : no_argument,
                                   NULL, FIRST_CODE + (int)i};
    int dashes = 1;
    while (dashes < argc && !streq(argv[dashes], "--"))
        dashes++;
    optind = 0;
    for (int code;
         (code = getopt_long(argc, argv, flags_first ? "+:hit" : ":hit", table, NULL)) >= 0;) {
        for (size_t i = 0; i < COUNT(known); i++)
            if (known[i].letter == code)
                code = FIRST_CODE + (int)i;
        if (code == 'h')
            options->help = true;
        else if (code >= FIRST_CODE)
            take(options, &known[code - FIRST_CODE], optarg);
        else if (code == ':')
            take(options, &known[optopt - FIRST_CODE], NULL);
        else if (optopt >= FIRST_CODE)
            usage_error(options, "--%s takes no value", known[optopt - FIRST_CODE].name);
        else if (optopt)
            usage_error(options, "unknown option -%c", optopt);
        else
            usage_error(options, "unknown option %s", argv[optind - 1]);
    }
    options->words = (List)argv + optind;
    options->word_count = (size_t)(argc - optind);
    options->words_after_dashes = MIN((size_t)MAX(argc - dashes - 1, 0), options->word_count);
}

void options_limit(const Options *options, unsigned allowed) {
    for (size_t i = 0; i < COUNT(known); i++)
        if (options->given & ~allowed & known[i].flag)
            usage_error(options, "--%s does not apply here", known[i].name);
}

void options_describe(unsigned flags) {
    SCOPED(Table) table = {.indent = 2};
    for (size_t i = 0; i < COUNT(known); i++) {
        if (known[i].flag && !(known[i].flag & flags))
            continue;
        AUTO_FREE char *form = known[i].letter
                                   ? xprintf("--%s, -%c", known[i].name, known[i].letter)
                                   : xprintf("--%s %s", known[i].name, known[i].value ?: "");
        table_add(&table, LIST(form, known[i].help));
    }
    table_print(&table);
}

uint64_t options_timeout_ms(const Options *options, unsigned max_days) {
    if (!options->timeout)
        return 0;
    char *end;
    double seconds = strtod(options->timeout, &end);
    if (*end || !(seconds > 0 && seconds <= max_days * DAY_SECONDS))
        usage_error(options, "--timeout takes a number of seconds above 0, up to %u (%u day%s)",
                    max_days * DAY_SECONDS, max_days, max_days == 1 ? "" : "s");
    return (uint64_t)ceil(seconds * 1000);
}

char *options_workspace(const Options *options, Error *error) {
    const char *given = options->workspace ? options->workspace : ".";
    AUTO_FREE char *path = realpath(given, NULL);
    struct stat status;
    if (path && given[0] == '/' && !streq(given, path))
        setenv(SPELT_WORKSPACE_VARIABLE, given, 1);
    if (!path || stat(path, &status) < 0)
        error_errno(error, "cannot use %s as a workspace",
                    options->workspace ? given : "the current folder");
    else if (!S_ISDIR(status.st_mode))
        error_set(error, "cannot use %s as a workspace: it is not a folder", given);
    else
        return steal(&path);
    return NULL;
}

char *options_served_config(const Options *options, const char *state_dir, Error *error) {
    return !config_path_named(options->config) && state_is_system(state_dir)
               ? xstrdup(SYSTEM_CONFIG)
               : config_path_choose(options->config, error);
}
