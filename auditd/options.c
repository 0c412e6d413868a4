#include "auditd/options.h"

#include "protocol/runtime/clock.h"

#include <time.h>

const char options_usage[] =
    "usage: postern audit export [FILTER...]\n"
    "       postern audit show ID [--json] [--attachment NUMBER|NAME] [--workspace DIR]\n"
    "\n"
    "export prints the audit log as JSON Lines. show tells the story of a call or a run.\n"
    "Both take --state-dir DIR.\n"
    "\n"
    "Filters, of which all must match:\n"
    "  --since TIME, --until TIME   an age (90s, 15m, 2h, 7d), or a date and time in UTC\n"
    "                               (2026-01-15, 2026-01-15T10:00:00Z)\n"
    "  --workspace DIR, --user NAME, --run ID, --call ID, --event NAME\n"
    "  --server NAME, --tool NAME, --status STATUS, --effect TYPE, --approver NAME\n";

typedef struct FilterFlag {
    const char *flag, *condition;
    List choices;
} FilterFlag;

static const FilterFlag filter_flags[] = {
    {"--since", "time >= ?"},
    {"--until", "time < ?"},
    {"--user", "user = ?"},
    {"--run", "run = ?"},
    {"--call", "call_id = ?"},
    {"--event", "event = ?"},
    {"--server", "server = ?"},
    {"--tool", "tool = ?"},
    {"--approver", "approver = ?"},
    {"--status", "status = ?",
     LIST("ok", "tool_error", "invalid_arguments", "denied", "needs_approval", "failed", "timeout",
          "cancelled", "unknown")},
    {"--effect", "effect = ?", LIST("none", "file_write", "file_delete", "command", "external")},
};

static bool parse_age(const char *text, int64_t *wall_ms) {
    static const char units[] = "smhdw";
    static const int64_t seconds[] = {1, 60, 3600, 86400, 604800};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
    if (digits == 0 || digits > 9 || !unit || text[digits + 1])
        return false;
    *wall_ms = (int64_t)clock_wall_ms() - strtoll(text, NULL, 10) * seconds[unit - units] * 1000;
    return true;
}

static bool parse_date(const char *text, int64_t *wall_ms) {
    LIST_EACH (format, LIST("%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d")) {
        struct tm date = {0};
        const char *rest = strptime(text, format, &date);
        int ms = 0, day = date.tm_mday;
        if (!rest)
            continue;
        if (*rest == '.')
            for (int scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10)
                ms += (*rest - '0') * scale;
        *wall_ms = (int64_t)timegm(&date) * 1000 + ms;
        return (!*rest || streq(rest, "Z")) && date.tm_mday == day; /* not February 30 */
    }
    return false;
}

static bool check_choice(const FilterFlag *flag, const char *value, Error *error) {
    SCOPED(Buf) choices = {0};
    if (!flag->choices || list_has(flag->choices, value))
        return true;
    LIST_EACH (choice, flag->choices)
        buf_printf(&choices, "%s%s", choices.len ? ", " : "", choice);
    return error_set(error, "%s takes one of %s, not \"%s\"", flag->flag, buf_text(&choices),
                     value);
}

static bool add_filter(Options *options, const FilterFlag *flag, const char *value, Error *error) {
    Filter filter = {flag->condition, SQL_TEXT(value)};
    int64_t wall_ms;
    VEC_EACH (earlier, &options->filters)
        if (earlier->condition == flag->condition)
            return error_set(error, "%s is given twice", flag->flag);
    if (starts_with(flag->condition, "time ")) {
        if (!parse_age(value, &wall_ms) && !parse_date(value, &wall_ms))
            return error_set(error,
                             "%s takes an age such as 2h or a date such as 2026-01-15, "
                             "not \"%s\"",
                             flag->flag, value);
        filter.value = SQL_INT(wall_ms);
    }
    vec_push(&options->filters, filter);
    return check_choice(flag, value, error);
}

static bool take_option(Options *options, const char *flag, const char *value, Error *error) {
    const FilterFlag *filter = NULL;
    for (size_t i = 0; i < COUNT(filter_flags); i++)
        if (streq(flag, filter_flags[i].flag))
            filter = &filter_flags[i];
    if (!filter &&
        !list_has(LIST("--state-dir", "--config", "--workspace", "--attachment", "--format"), flag))
        return error_set(error, "there is no option %s", flag);
    if (!value)
        return error_set(error, "%s needs a value", flag);
    if (filter)
        return add_filter(options, filter, value, error);
    if (streq(flag, "--format") && !streq(value, "jsonl"))
        return error_set(error, "this version has only the format jsonl");
    if (streq(flag, "--state-dir"))
        options->state_dir = value;
    if (streq(flag, "--attachment"))
        options->attachment = value;
    if (streq(flag, "--workspace")) {
        free(options->workspace);
        options->workspace = realpath(value, NULL);
        options->workspace = options->workspace ? options->workspace : xstrdup(value);
    }
    return true;
}

static bool take_word(Options *options, const char *word, Error *error) {
    if (!options->verb && streq(word, "audit"))
        return true;
    if (options->id || (options->verb && !streq(options->verb, "show")))
        return error_set(error, "unexpected argument \"%s\"", word);
    if (options->verb)
        options->id = word;
    else if (list_has(LIST("export", "show"), word))
        options->verb = word;
    else
        return error_set(error, "this version has no command \"audit %s\"", word);
    return true;
}

static bool check_together(const Options *options, Error *error) {
    if (!options->verb)
        return error_set(error, "expected export or show");
    if (streq(options->verb, "export"))
        return !options->attachment || error_set(error, "--attachment belongs to show");
    if (!options->id)
        return error_set(error, "show needs the id of a call or a run");
    if (options->attachment && options->json)
        return error_set(error, "--attachment prints raw bytes, so it excludes --json");
    return options->filters.count == 0 || error_set(error, "filters belong to export");
}

bool options_parse(Options *options, char **arguments, Error *error) {
    bool flags_ended = false;
    for (const char *word; (word = *arguments); arguments++) {
        if (flags_ended || word[0] != '-') {
            if (!take_word(options, word, error))
                return false;
        } else if (streq(word, "--")) {
            flags_ended = true;
        } else if (streq(word, "--json")) {
            options->json = true;
        } else if (streq(word, "--help") || streq(word, "-h")) {
            return options->help = true;
        } else {
            const char *sign = strchrnul(word, '=');
            AUTO_FREE char *flag = str_dup((Str){word, (size_t)(sign - word)});
            if (!take_option(options, flag, *sign ? sign + 1 : *++arguments, error))
                return false;
        }
    }
    return check_together(options, error);
}

void options_clear(Options *options) {
    free(steal(&options->workspace));
    vec_clear(&options->filters);
}
