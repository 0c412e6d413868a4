#include "auditd/query/options.h"

#include "protocol/base/clock.h"
#include "protocol/base/time_parse.h"

#include <getopt.h>
#include <unistd.h>

const char options_usage[] =
    "usage: postern audit export [FILTER...] [--format FORMAT] [--sort ORDER] [--limit N]\n"
    "       postern audit tail [FILTER...] [--format FORMAT] [-n N] [-f]\n"
    "       postern audit show ID [--json] [--attachment NUMBER|NAME] [--workspace DIR]\n"
    "       postern audit verify [BUNDLE] [--key FILE] [--checkpoint FILE] [--json]\n"
    "       postern audit verify --feed FILE... [--key FILE] [--partial] [--max-silence AGE] "
    "[--json]\n"
    "       postern audit key [--rotate [--key FILE]] [--json]\n"
    "       postern audit checkpoint [--json]\n"
    "       postern audit stats [FILTER...] [--by tool|server|user|run|workspace|host|log] "
    "[--json]\n"
    "       postern audit suggest [FILTER...] [--replay CONFIG] [--json]\n"
    "       postern audit reset-state\n"
    "\n"
    "export   prints records. FORMAT is jsonl, csv, ocsf, syslog, text or bundle;\n"
    "         ORDER is oldest, newest or duration (slowest first)\n"
    "tail     prints the last 10 records, and with -f each new one\n"
    "show     tells the story of a call or a run\n"
    "verify   checks the log, or a bundle (the whole log with its proof), against the public key\n"
    "         and a checkpoint that `key` and `checkpoint` printed earlier. With --feed it checks\n"
    "         a collector's copy of any number of machines' logs\n"
    "key      prints the log's public key; with --rotate, the new one that it goes on with\n"
    "stats    counts calls, refusals and timeouts, and suggests timeouts\n"
    "suggest  proposes rules from past approvals and refusals, or shows which past\n"
    "         decisions CONFIG would change. It applies nothing\n"
    "reset-state  lets Postern go on without its pins, grants and keys, once state.db is gone\n"
    "All take --state-dir DIR. With --from FILE..., export, show, stats and suggest read feeds or\n"
    "bundles in place of the store. With --read-only, a copied store is read and left as it is.\n"
    "\n"
    "Filters, of which all must match:\n"
    "  --since TIME, --until TIME   an age (90s, 15m, 2h, 7d), a date or time in UTC (2026-01-15,\n"
    "                               2026-01-15T10:00:00Z) or a day (today, yesterday, tuesday)\n"
    "  --on DAY                     all of that day\n"
    "  --workspace DIR, --user NAME, --run ID, --call ID, --event NAME\n"
    "  --server NAME, --tool NAME, --status STATUS, --effect TYPE, --approver NAME\n"
    "  --target PATH, --contains TEXT, --after SEQ, --before SEQ, --host NAME, --log ID\n";

/* Above every character that getopt_long() returns for itself. */
#define FIRST_CODE 256

/* Names of options are without their dashes. */
static const List switches = LIST("json", "follow", "help", "partial", "rotate", "read-only");
static const List valued = LIST("state-dir", "config", "key", "checkpoint", "attachment", "format",
                                "by", "replay", "lines", "feed", "from", "max-silence");
static const List for_every_verb = LIST("state-dir", "config", "json", "read-only");

static const struct {
    const char *name;
    List options;
    bool takes_filters, takes_id;
} verbs[VERBS] = {
    [VERB_EXPORT] = {"export", LIST("format", "sort", "limit", "from"), .takes_filters = true},
    [VERB_TAIL] = {"tail", LIST("format", "lines", "follow"), .takes_filters = true},
    [VERB_SHOW] = {"show", LIST("attachment", "workspace", "host", "log", "from"),
                   .takes_id = true},
    [VERB_VERIFY] = {"verify", LIST("key", "checkpoint", "feed", "partial", "max-silence"),
                     .takes_id = true},
    [VERB_KEY] = {"key", LIST("rotate", "key")},
    [VERB_CHECKPOINT] = {"checkpoint"},
    [VERB_STATS] = {"stats", LIST("by", "from"), .takes_filters = true},
    [VERB_SUGGEST] = {"suggest", LIST("replay", "from"), .takes_filters = true},
    [VERB_RESET_STATE] = {"reset-state"},
};

static const char **text_option(AuditOptions *options, const char *name) {
    return streq(name, "state-dir")    ? &options->state_dir
           : streq(name, "config")     ? &options->config
           : streq(name, "checkpoint") ? &options->checkpoint
           : streq(name, "attachment") ? &options->attachment
           : streq(name, "format")     ? &options->format_name
           : streq(name, "by")         ? &options->by
           : streq(name, "replay")     ? &options->replay
                                       : NULL;
}

static bool take_silence(AuditOptions *options, const char *value, Error *error) {
    int64_t since;
    if (!time_parse(value, &since))
        return error_set(error, "--max-silence takes an age such as 15m or 7d, not \"%s\"", value);
    options->max_silence_ms = MAX((int64_t)clock_wall_ms() - since, 1);
    return true;
}

static bool take_option(AuditOptions *options, const char *name, const char *value, Error *error) {
    const char **text = text_option(options, name);
    options->json |= streq(name, "json");
    options->follow |= streq(name, "follow");
    options->help |= streq(name, "help");
    options->partial |= streq(name, "partial");
    options->rotate |= streq(name, "rotate");
    options->read_only |= streq(name, "read-only");
    if (list_has(LIST("key", "feed", "from"), name)) {
        strings_add(streq(name, "key") ? &options->keys : &options->feeds, value);
        return true;
    }
    if (streq(name, "max-silence"))
        return take_silence(options, value, error);
    if (text)
        *text = value;
    if (text || list_has(switches, name))
        return true;
    if (streq(name, "lines")) {
        options->lines = strtoll(value, NULL, 10);
        return (*value && !value[strspn(value, "0123456789")]) ||
               error_set(error, "-n takes a whole number, not \"%s\"", value);
    }
    AUTO_FREE char *real = streq(name, "workspace") ? realpath(value, NULL) : NULL;
    return query_set(&options->query, name, real ? real : value, error);
}

static bool take_word(AuditOptions *options, const char *word, Error *error) {
    /* As a shell's pattern gives them. */
    if (options->verb != VERB_NONE && options->feeds.count > 0 &&
        (options->id || options->verb != VERB_SHOW)) {
        strings_add(&options->feeds, word);
        return true;
    }
    if (options->verb != VERB_NONE) {
        if (options->id || !verbs[options->verb].takes_id)
            return error_set(error, "unexpected argument \"%s\"", word);
        options->id = word;
        return true;
    }
    for (AuditVerb verb = VERB_NONE + 1; verb < VERBS; verb++)
        if (streq(word, verbs[verb].name))
            options->verb = verb;
    return options->verb != VERB_NONE || streq(word, "audit") ||
           error_set(error, "there is no command \"audit %s\"", word);
}

static bool verb_takes(AuditVerb verb, const char *name) {
    bool is_filter = list_has(query_names, name) && !list_has(LIST("sort", "limit"), name);
    return list_has(for_every_verb, name) || list_has(verbs[verb].options, name) ||
           (is_filter && verbs[verb].takes_filters);
}

static bool choose_format(AuditOptions *options, Error *error) {
    bool for_a_person = options->verb == VERB_TAIL && !options->json && isatty(STDOUT_FILENO);
    options->format = for_a_person ? FORMAT_TEXT : FORMAT_JSONL;
    return !options->format_name || format_named(options->format_name, &options->format) ||
           error_set(error,
                     "--format takes one of jsonl, csv, ocsf, syslog, text, bundle, not \"%s\"",
                     options->format_name);
}

static bool check_proof_options(const AuditOptions *options, Error *error) {
    bool has_feed = options->verb == VERB_VERIFY && options->feeds.count > 0;
    if (has_feed && (options->id || options->checkpoint))
        return error_set(error, "--feed takes the place of a bundle, and has its own checkpoints");
    if (!has_feed && (options->partial || options->max_silence_ms))
        return error_set(error, "--partial and --max-silence need --feed");
    return options->verb != VERB_KEY || options->keys.count <= options->rotate ||
           error_set(error, "key takes --key once, and only with --rotate");
}

static bool check_together(AuditOptions *options, List given, Error *error) {
    if (options->verb == VERB_NONE)
        return error_set(error, "expected a command");
    LIST_EACH (name, given)
        if (!verb_takes(options->verb, name))
            return error_set(error, "%s does not take --%s", verbs[options->verb].name, name);
    if (options->verb == VERB_SHOW && !options->id)
        return error_set(error, "show needs the id of a call or a run");
    if (options->by &&
        !list_has(LIST("tool", "server", "user", "run", "workspace", "host", "log"), options->by))
        return error_set(
            error, "--by takes one of tool, server, user, run, workspace, host, log, not \"%s\"",
            options->by);
    if (options->attachment && options->json)
        return error_set(error, "--attachment prints raw bytes, so it excludes --json");
    if (options->read_only && (options->rotate || options->verb == VERB_RESET_STATE))
        return error_set(error, "that changes the store, so it excludes --read-only");
    if (!check_proof_options(options, error))
        return false;
    if (options->feeds.count > 0) {
        options->own_after = options->query.after;
        options->own_before = options->query.before;
        options->query.after = options->query.before = 0;
        options->copy = options->format_name && streq(options->format_name, "copy");
    }
    options->bundle = options->format_name && streq(options->format_name, "bundle");
    if (options->bundle && options->feeds.count > 0)
        return error_set(error, "a bundle is made from a store, so it takes no --from");
    LIST_EACH (name, given)
        if (options->bundle && (list_has(query_names, name) || options->verb != VERB_EXPORT))
            return error_set(error, "a bundle proves the whole log, so only an export with no "
                                    "filter, order or limit makes one");
    return options->bundle || options->copy || choose_format(options, error);
}

/* For getopt_long(). An option's code is FIRST_CODE plus its place. */
static struct option *table_new(void) {
    const List groups[] = {switches, valued, query_names};
    VEC(struct option) table = {0};
    for (size_t i = 0; i < COUNT(groups); i++)
        LIST_EACH (name, groups[i]) {
            int has_value = groups[i] == switches ? no_argument : required_argument;
            int code = FIRST_CODE + (int)table.count;
            vec_push(&table, (struct option){name, has_value, NULL, code});
        }
    vec_push(&table, (struct option){0});
    return table.data;
}

static const char *name_of(const struct option *table, int code) {
    return code == 'f'   ? "follow"
           : code == 'h' ? "help"
           : code == 'n' ? "lines"
                         : table[code - FIRST_CODE].name;
}

static bool refuse_option(const struct option *table, int code, const char *word, Error *error) {
    if (code == ':')
        return error_set(error, "--%s needs a value", name_of(table, optopt));
    if (optopt >= FIRST_CODE)
        return error_set(error, "--%s takes no value", name_of(table, optopt));
    return optopt ? error_set(error, "there is no option -%c", optopt)
                  : error_set(error, "there is no option %.*s", (int)strcspn(word, "="), word);
}

bool audit_options_parse(AuditOptions *options, int argc, char **argv, Error *error) {
    const int word = 1; /* what the "-" makes it return for one */
    AUTO_FREE struct option *table = table_new();
    SCOPED(Strings) given = {0};
    options->lines = -1;
    for (int code; (code = getopt_long(argc, argv, "-:fhn:", table, NULL)) >= 0;) {
        if (code == '?' || code == ':')
            return refuse_option(table, code, argv[optind - 1], error);
        if (code != word)
            strings_add(&given, name_of(table, code));
        if (code == word ? !take_word(options, optarg, error)
                         : !take_option(options, name_of(table, code), optarg, error))
            return false;
        if (options->help)
            return true;
    }
    for (int i = optind; i < argc; i++) /* those after "--" */
        if (!take_word(options, argv[i], error))
            return false;
    return check_together(options, strings_list(&given), error);
}

void options_clear(AuditOptions *options) {
    query_clear(&options->query);
    strings_clear(&options->keys);
    strings_clear(&options->feeds);
}
