#include "auditd/query/suggest/suggest.h"

#include "auditd/db/record.h"
#include "auditd/query/suggest/changes.h"
#include "auditd/query/suggest/suggestion.h"
#include "protocol/ipc/control.h"
#include "protocol/json/splice.h"

#define SUGGEST_FORMAT 1
#define MAX_EXAMPLES 3
#define MAX_CHANGES_SHOWN 20

static const struct {
    const char *key, *heading;
} kinds[KINDS] = {
    {"false_alarms", "Likely false alarms"},
    {"undecided", "Undecided: add these rules only if you want the calls"},
    {"overreach", "Real overreach: no rule is suggested"},
    {"contained", "Contained: these rules keep them unasked under \"unmatched\": \"ask\""},
};

Replay *suggest_prepare(const AuditOptions *options, Error *error) {
    AUTO_FREE char *path =
        config_path_choose(options->replay ? options->replay : options->config, error);
    bool optional = !options->replay && !config_path_named(options->config);
    return path ? replay_new(path, optional, error) : NULL;
}

static void put_rules_json(Buf *out, const Strings *rules) {
    VEC_EACH (rule, rules)
        json_add_spliced(out, str(*rule));
}

static void put_suggestion_json(Buf *out, const Suggestion *suggestion) {
    SCOPED(JsonDoc) doc = {0};
    json_add_spliced(out, str("{"));
    json_add_text(out, "workspace", suggestion->workspace);
    json_add_number(out, "count", suggestion->count);
    json_add_text(out, "why", suggestion->why);
    json_add_text(out, "note", suggestion->note);
    json_open(out, "rules", '[');
    put_rules_json(out, &suggestion->rules);
    buf_puts(out, "],\"examples\":[");
    VEC_EACH (sample, &suggestion->samples) {
        const Json *call = record_parse(&doc, str(sample->line), IGNORE_ERROR);
        json_add_spliced(out, str("{"));
        LIST_EACH (key, LIST("call_id", "server", "tool_name", "tool_args"))
            json_add_raw(out, key, json_raw(json_get(call, key)));
        buf_putc(out, '}');
    }
    buf_puts(out, "]}");
}

static void put_line(Buf *out, const char *before, const char *text) {
    buf_puts(out, before);
    buf_put_visible(out, str(text));
    buf_putc(out, '\n');
}

static void put_suggestion_text(Buf *out, const Suggestion *suggestion) {
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *head =
        xprintf("%zu time%s in %s: %s", suggestion->count, suggestion->count == 1 ? "" : "s",
                suggestion->workspace, suggestion->why);
    put_line(out, "  ", head);
    for (size_t i = 0; i < MIN(suggestion->samples.count, MAX_EXAMPLES); i++) {
        buf_puts(out, "      ");
        changes_put_call(out,
                         record_parse(&doc, str(suggestion->samples.data[i].line), IGNORE_ERROR));
        buf_putc(out, '\n');
    }
    VEC_EACH (rule, &suggestion->rules)
        put_line(out, "    + ", *rule);
    if (suggestion->note)
        put_line(out, "    ", suggestion->note);
}

static void put_suggestions(Buf *out, const Suggestions *suggestions, bool json) {
    for (SuggestionKind kind = 0; kind < KINDS; kind++) {
        size_t count = 0;
        if (json)
            json_open(out, kinds[kind].key, '[');
        else
            buf_printf(out, "%s\n", kinds[kind].heading);
        VEC_EACH (suggestion, suggestions)
            if ((*suggestion)->kind == kind) {
                count++;
                (json ? put_suggestion_json : put_suggestion_text)(out, *suggestion);
            }
        buf_puts(out, json ? "]" : count ? "\n" : "  None.\n\n");
    }
}

/* The rules for the false alarms, each once, by workspace. */
typedef struct Proposal {
    Buf *out;
    Replay *replay;
    bool json;
    Map by_workspace;
    size_t workspaces;
} Proposal;

static void put_workspace(Str workspace, void *value, void *context) {
    Proposal *proposal = context;
    Strings *rules = value;
    Buf *out = proposal->out;
    AUTO_FREE char *folder = str_dup(workspace);
    SCOPED(Buf) key = {0};
    replay_add_rules(proposal->replay, folder, strings_list(rules));
    json_put_string(&key, workspace);
    buf_puts(&key, ": {\"permissions\": {\"rules\": [");
    if (proposal->json) {
        json_add_spliced(out, buf_str(&key));
        put_rules_json(out, rules);
        buf_puts(out, "]}}");
    } else {
        put_line(out, "    ", buf_text(&key));
        VEC_EACH (rule, rules) {
            AUTO_FREE char *line = xprintf("%s%s", *rule, rule[1] ? "," : "");
            put_line(out, "      ", line);
        }
        buf_puts(out, ++proposal->workspaces < proposal->by_workspace.count ? "    ]}},\n"
                                                                            : "    ]}}\n");
    }
    strings_clear(rules);
}

/* Prints it, and adds its rules to the replay. */
static void put_proposal(Buf *out, const Suggestions *suggestions, Replay *replay, bool json) {
    Proposal proposal = {out, replay, json};
    VEC_EACH (each, suggestions) {
        const Suggestion *suggestion = *each;
        if (suggestion->kind != KIND_FALSE_ALARM || suggestion->rules.count == 0 ||
            suggestion->by_hand)
            continue;
        if (!map_get(&proposal.by_workspace, str(suggestion->workspace)))
            map_put(&proposal.by_workspace, str(suggestion->workspace), NEW(Strings));
        Strings *rules = map_get(&proposal.by_workspace, str(suggestion->workspace));
        VEC_EACH (rule, &suggestion->rules)
            strings_add_once(rules, *rule);
    }
    bool any = proposal.by_workspace.count > 0;
    buf_puts(out, json  ? ",\"config\":{\"workspaces\":{"
                  : any ? "To end the false alarms, add this to the config:\n  \"workspaces\": {\n"
                        : "");
    map_each(&proposal.by_workspace, put_workspace, &proposal);
    buf_puts(out, json  ? "}}"
                  : any ? "  }\n\nReplay of the config with those rules\n"
                        : "Replay of the config\n");
    map_free_values(&proposal.by_workspace);
}

bool suggest(StoreReader *reader, const AuditOptions *options, Replay *replay, Error *error) {
    SCOPED(Suggestions) suggestions = {0};
    Buf *out = &reader->out;
    if (!options->replay &&
        !suggestions_learn(&suggestions, reader, &options->query, replay, error))
        return false;
    if (options->json)
        buf_printf(out, "{\"schema_version\":%d", SUGGEST_FORMAT);
    if (!options->replay) {
        put_suggestions(out, &suggestions, options->json);
        put_proposal(out, &suggestions, replay, options->json);
    }
    if (!changes_print(reader, options, replay,
                       options->json || options->replay ? 0 : MAX_CHANGES_SHOWN, error))
        return false;
    buf_puts(out, options->json ? "}\n" : "");
    return true;
}
