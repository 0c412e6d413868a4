#include "supervisor/cli/console_requests.h"

#include "protocol/base/log.h"
#include "protocol/ipc/control.h"
#include "supervisor/cli/console_feeds.h"
#include "supervisor/cli/verbs.h"

#include <limits.h>

/* What a request reaches. Each is refused wherever the one before it is. */
typedef enum RequestReach {
    READS_LOG,
    READS_STATE,     /* refused with --from, whose records are of other machines */
    ASKS_SUPERVISOR, /* refused with --read-only too. It starts no supervisor */
    CHANGES_STATE,   /* it may start one */
} RequestReach;

typedef enum ArgumentUse {
    MAY_FLAG,  /* becomes --NAME=VALUE */
    MUST_FLAG, /* the same, and cannot be left out */
    MUST_WORD, /* becomes VALUE, after a "--" */
    MAY_WORD,  /* the same, and can be left out */
    SWITCH,    /* "1" becomes --NAME */
} ArgumentUse;

typedef struct RequestArgument {
    const char *name;
    ArgumentUse use;
    bool (*valid)(const char *value);
} RequestArgument;

typedef struct ConsoleRequest {
    const char *name;
    RequestReach reach;
    int (*main)(const Options *options); /* NULL for a command of postern-auditd */
    List words;                          /* how its command line starts */
    const RequestArgument *arguments;
} ConsoleRequest;

static bool is_text(const char *value) {
    return value[0];
}

static bool is_path(const char *value) {
    return value[0] == '/' && strlen(value) < PATH_MAX;
}

static bool is_hex(const char *value) {
    return value[0] && !value[strspn(value, "0123456789abcdef")];
}

static bool is_number(const char *value) {
    return value[0] && !value[strspn(value, "0123456789")];
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ARGUMENTS(...) ((const RequestArgument[]){__VA_ARGS__, {0}})
#define FILTER(name)                                                                               \
    { name, MAY_FLAG, is_text }
#define WORKSPACE                                                                                  \
    { "workspace", MUST_FLAG, is_path }
#define USER                                                                                       \
    { "user", MAY_FLAG, is_text }

/* Which changes are meant. "run" may be a call's id. */
#define CHANGES                                                                                    \
    USER, WORKSPACE, {"run", MUST_FLAG, run_id_valid}, {"turn", MAY_FLAG, is_number}, {            \
        "path", MAY_WORD, is_path                                                                  \
    }

static const ConsoleRequest requests[] = {
    {"verify", READS_LOG, NULL, WORDS("verify", "--json")},
    {"export", READS_LOG, NULL, WORDS("export"),
     ARGUMENTS(FILTER("format"), FILTER("since"), FILTER("until"), FILTER("on"), FILTER("after"),
               FILTER("before"), FILTER("limit"), FILTER("sort"), FILTER("event"), FILTER("user"),
               FILTER("workspace"), FILTER("server"), FILTER("tool"), FILTER("status"),
               FILTER("effect"), FILTER("approver"), FILTER("run"), FILTER("call"),
               FILTER("target"), FILTER("contains"), FILTER("host"), FILTER("log"))},

    {"grants", ASKS_SUPERVISOR, grants_main, WORDS("--all", "--json"), ARGUMENTS(USER)},
    {"revoke", CHANGES_STATE, grants_main, WORDS("revoke"),
     ARGUMENTS(USER, {"id", MUST_WORD, run_id_valid})},
    {"pins", ASKS_SUPERVISOR, pins_main, WORDS("--all", "--json"), ARGUMENTS(USER)},
    {"accept", CHANGES_STATE, pins_main, WORDS("accept"),
     ARGUMENTS(USER, WORKSPACE, {"digest", MUST_FLAG, is_hex}, {"server", MUST_WORD, is_text})},

    {"changes", READS_STATE, page_changes_main, NULL, ARGUMENTS(CHANGES)},
    {"diffs", READS_STATE, page_diffs_main, NULL,
     ARGUMENTS({"skip", MUST_WORD, is_number}, CHANGES)},
    {"undo-plan", ASKS_SUPERVISOR, page_undo_main, WORDS("--dry-run"), ARGUMENTS(CHANGES)},
    {"undo", CHANGES_STATE, page_undo_main, WORDS("--yes", "--json"),
     ARGUMENTS(CHANGES, {"digest", MUST_FLAG, is_hex}, {"force", SWITCH})},

    {"running", READS_STATE, page_running_main},
    {"status", READS_STATE, status_main, WORDS("--json")},
    {"stop-job", CHANGES_STATE, jobs_main, WORDS("stop"),
     ARGUMENTS({"id", MUST_WORD, run_id_valid})},
};

static const ConsoleRequest *request_named(const char *name) {
    for (size_t i = 0; i < COUNT(requests); i++)
        if (streq(requests[i].name, name))
            return &requests[i];
    return NULL;
}

const char *console_restriction(const ConsoleSource *source) {
    return source->feeds.count > 0 ? "--from" : source->options->read_only ? "--read-only" : NULL;
}

static bool check_pairs(const ConsoleRequest *request, List pairs, Error *error) {
    size_t known = 0;
    for (const RequestArgument *each = request->arguments; each && each->name; each++) {
        const char *value = list_value(pairs, each->name);
        if (!value && (each->use == MUST_FLAG || each->use == MUST_WORD))
            return error_set(error, "the request needs \"%s\"", each->name);
        if (value && !(each->use == SWITCH ? streq(value, "1") : each->valid(value)))
            return error_set(error, "the request's \"%s\" is malformed", each->name);
        known += value != NULL;
    }
    return known == list_count(pairs) ||
           error_set(error, "the request has an unknown or repeated argument");
}

static void add_pairs(Strings *arguments, const ConsoleRequest *request, List pairs) {
    SCOPED(Strings) words = {0};
    for (const RequestArgument *each = request->arguments; each && each->name; each++) {
        const char *value = list_value(pairs, each->name);
        if (value && (each->use == MUST_WORD || each->use == MAY_WORD))
            strings_add(&words, value);
        else if (value && each->use == SWITCH)
            strings_add_owned(arguments, xprintf("--%s", each->name));
        else if (value)
            strings_add_owned(arguments, xprintf("--%s=%s", each->name, value));
    }
    if (words.count)
        strings_add(arguments, "--");
    strings_add_all(arguments, strings_list(&words));
}

bool console_command_make(ConsoleCommand *command, const ConsoleSource *source, const char *name,
                          List pairs, Error *error) {
    const ConsoleRequest *request = request_named(name);
    Strings *arguments = &command->arguments;
    if (!request)
        return error_set(error, "there is no such request");
    if (console_restriction(source) &&
        request->reach >= (source->feeds.count > 0 ? READS_STATE : ASKS_SUPERVISOR))
        return error_set(error, "this console was started with %s", console_restriction(source));
    if (!check_pairs(request, pairs, error))
        return false;

    command->executable = request->main ? "postern" : "postern-auditd";
    command->changes = request->reach == CHANGES_STATE;
    if (request->main)
        strings_add_all(arguments, LIST(FOR_CONSOLE, request->name));
    strings_add_all(arguments, request->words);
    strings_add_all(arguments, LIST("--state-dir", source->state_dir));
    console_feeds_add(arguments, streq(name, "verify") ? "feed" : "from", &source->feeds);
    /* As everywhere with --from, a feed may begin later than its logs. */
    if (source->feeds.count > 0 && streq(name, "verify"))
        strings_add(arguments, "--partial");
    if (source->options->read_only)
        strings_add(arguments, "--read-only");
    if (source->options->config)
        strings_add_all(arguments, LIST("--config", source->options->config));
    add_pairs(arguments, request, pairs);
    return true;
}

void console_command_clear(ConsoleCommand *command) {
    strings_clear(&command->arguments);
}

int console_request_main(int argc, char **argv) {
    const ConsoleRequest *request = request_named(argv[0]);
    if (run_socket() || tools_socket())
        log_fatal(RUN_REFUSAL);
    if (!request || !request->main)
        log_fatal("this is a part of Postern: run `postern console`");
    Options options = {
        .verb = "console", .by_console = true, .starts_nothing = request->reach != CHANGES_STATE};
    options_parse(&options, argc, argv, false);
    return request->main(&options);
}
