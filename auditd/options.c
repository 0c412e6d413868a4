#include "auditd/options.h"

#include <unistd.h>

const char options_usage[] =
    "usage: postern audit export [FILTER...] [--format FORMAT] [--sort ORDER] [--limit N]\n"
    "       postern audit tail [FILTER...] [--format FORMAT] [-n N] [-f]\n"
    "       postern audit show ID [--json] [--attachment NUMBER|NAME] [--workspace DIR]\n"
    "       postern audit verify [BUNDLE] [--key FILE] [--checkpoint FILE] [--json]\n"
    "       postern audit key|checkpoint [--json]\n"
    "       postern audit stats [FILTER...] [--by tool|server|user|run|workspace] [--json]\n"
    "       postern audit suggest [FILTER...] [--replay CONFIG] [--json]\n"
    "\n"
    "export   prints records. FORMAT is jsonl, csv, ocsf, syslog, text or bundle;\n"
    "         ORDER is oldest, newest or duration (slowest first)\n"
    "tail     prints the last 10 records, and with -f each new one\n"
    "show     tells the story of a call or a run\n"
    "verify   checks the log, or a bundle (the whole log with its proof), against the public key\n"
    "         and a checkpoint that `key` and `checkpoint` printed earlier\n"
    "stats    counts calls, refusals and timeouts, and suggests timeouts\n"
    "suggest  proposes rules from past approvals and refusals, or shows which past\n"
    "         decisions CONFIG would change. It applies nothing\n"
    "All take --state-dir DIR.\n"
    "\n"
    "Filters, of which all must match:\n"
    "  --since TIME, --until TIME   an age (90s, 15m, 2h, 7d), a date or time in UTC (2026-01-15,\n"
    "                               2026-01-15T10:00:00Z) or a day (today, yesterday, tuesday)\n"
    "  --on DAY                     all of that day\n"
    "  --workspace DIR, --user NAME, --run ID, --call ID, --event NAME\n"
    "  --server NAME, --tool NAME, --status STATUS, --effect TYPE, --approver NAME\n"
    "  --target PATH, --contains TEXT, --after SEQ, --before SEQ\n";

#define FILTERS "FILTERS"

typedef struct Verb {
    const char *name;
    List flags; /* besides --state-dir, --config and --json */
    bool takes_id;
} Verb;

static const Verb verbs[] = {
    {"export", LIST(FILTERS, "--format", "--sort", "--limit")},
    {"tail", LIST(FILTERS, "--format", "--lines", "--follow")},
    {"show", LIST("--attachment", "--workspace"), true},
    {"verify", LIST("--key", "--checkpoint"), true},
    {"key"},
    {"checkpoint"},
    {"stats", LIST(FILTERS, "--by")},
    {"suggest", LIST(FILTERS, "--replay")},
};

static const Verb *verb_named(const char *name) {
    for (size_t i = 0; name && i < COUNT(verbs); i++)
        if (streq(name, verbs[i].name))
            return &verbs[i];
    return NULL;
}

static const char **text_option(Options *options, const char *flag) {
    return streq(flag, "--state-dir")    ? &options->state_dir
           : streq(flag, "--config")     ? &options->config
           : streq(flag, "--key")        ? &options->key
           : streq(flag, "--checkpoint") ? &options->checkpoint
           : streq(flag, "--attachment") ? &options->attachment
           : streq(flag, "--format")     ? &options->format_name
           : streq(flag, "--by")         ? &options->by
           : streq(flag, "--replay")     ? &options->replay
                                         : NULL;
}

static bool is_query_flag(const char *flag) {
    return starts_with(flag, "--") && query_knows(flag + 2);
}

static bool take_option(Options *options, const char *flag, const char *value, Error *error) {
    const char **text = text_option(options, flag);
    if (!text && !is_query_flag(flag) && !streq(flag, "--lines"))
        return error_set(error, "there is no option %s", flag);
    if (!value)
        return error_set(error, "%s needs a value", flag);
    if (text) {
        *text = value;
        return true;
    }
    if (streq(flag, "--lines")) {
        options->lines = strtoll(value, NULL, 10);
        return (*value && !value[strspn(value, "0123456789")]) ||
               error_set(error, "-n takes a whole number, not \"%s\"", value);
    }
    AUTO_FREE char *real = streq(flag, "--workspace") ? realpath(value, NULL) : NULL;
    return query_set(&options->query, flag + 2, real ? real : value, error);
}

static bool take_word(Options *options, const char *word, Error *error) {
    if (!options->verb && streq(word, "audit"))
        return true;
    if (options->id || (options->verb && !verb_named(options->verb)->takes_id))
        return error_set(error, "unexpected argument \"%s\"", word);
    if (options->verb)
        options->id = word;
    else if (verb_named(word))
        options->verb = word;
    else
        return error_set(error, "there is no command \"audit %s\"", word);
    return true;
}

static bool verb_takes(const Verb *verb, const char *flag) {
    bool filter = is_query_flag(flag) && !list_has(LIST("--sort", "--limit"), flag);
    return list_has(LIST("--state-dir", "--config"), flag) || list_has(verb->flags, flag) ||
           (filter && list_has(verb->flags, FILTERS));
}

static bool choose_format(Options *options, Error *error) {
    bool for_a_person = streq(options->verb, "tail") && !options->json && isatty(STDOUT_FILENO);
    options->format = for_a_person ? FORMAT_TEXT : FORMAT_JSONL;
    return !options->format_name || format_named(options->format_name, &options->format) ||
           error_set(error,
                     "--format takes one of jsonl, csv, ocsf, syslog, text, bundle, not \"%s\"",
                     options->format_name);
}

static bool check_together(Options *options, List flags, Error *error) {
    const Verb *verb = verb_named(options->verb);
    if (!verb)
        return error_set(error, "expected a command");
    LIST_EACH (flag, flags)
        if (!verb_takes(verb, flag))
            return error_set(error, "%s does not take %s", verb->name, flag);
    if (streq(verb->name, "show") && !options->id)
        return error_set(error, "show needs the id of a call or a run");
    if (options->by && !list_has(LIST("tool", "server", "user", "run", "workspace"), options->by))
        return error_set(error, "--by takes one of tool, server, user, run, workspace, not \"%s\"",
                         options->by);
    if (options->attachment && options->json)
        return error_set(error, "--attachment prints raw bytes, so it excludes --json");
    options->bundle = options->format_name && streq(options->format_name, "bundle");
    LIST_EACH (flag, flags)
        if (options->bundle && (is_query_flag(flag) || !streq(verb->name, "export")))
            return error_set(error, "a bundle proves the whole log, so only an export with no "
                                    "filter, order or limit makes one");
    return options->bundle || choose_format(options, error);
}

bool options_parse(Options *options, char **arguments, Error *error) {
    SCOPED(Strings) flags = {0};
    bool flags_ended = false;
    options->lines = -1;
    for (const char *word; (word = *arguments); arguments++) {
        if (flags_ended || word[0] != '-' || !word[1]) {
            if (!take_word(options, word, error))
                return false;
        } else if (streq(word, "--")) {
            flags_ended = true;
        } else if (streq(word, "--json")) {
            options->json = true;
        } else if (streq(word, "--follow") || streq(word, "-f")) {
            options->follow = true;
            strings_add(&flags, "--follow");
        } else if (streq(word, "--help") || streq(word, "-h")) {
            return options->help = true;
        } else {
            const char *sign = strchrnul(word, '=');
            char *flag = streq(word, "-n") ? xstrdup("--lines")
                                           : str_dup((Str){word, (size_t)(sign - word)});
            strings_add_owned(&flags, flag);
            if (!take_option(options, flag, *sign ? sign + 1 : *++arguments, error))
                return false;
        }
    }
    return check_together(options, strings_list(&flags), error);
}

void options_clear(Options *options) {
    query_clear(&options->query);
}
