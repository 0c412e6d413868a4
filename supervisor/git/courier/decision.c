/* Whether a push may be sent: the rules first, and then a person. */
#include "supervisor/git/courier/courier.h"

#include "protocol/config/config.h"
#include "protocol/ipc/boundary.h"
#include "protocol/policy/command_glob.h"
#include "protocol/policy/command_rule.h"

#define BRANCHES "refs/heads/"
#define TAGS "refs/tags/"

typedef struct Decision {
    Courier *courier;
    Config *config;
    const Rule *deny, *ask;
    const char *denied; /* the line of `lines` that `deny` matched */
    Strings lines;      /* for the person and the record */
    Strings refs;
    size_t forced, deleted;
    bool only_branches;
} Decision;

static void decision_clear(Decision *decision) {
    config_free(decision->config);
    strings_clear(&decision->lines);
    strings_clear(&decision->refs);
}
DEFINE_SCOPED(Decision, decision_clear)

static bool read_rules(Decision *decision, Error *error) {
    const Courier *courier = decision->courier;
    if (!(decision->config = config_receive(buf_str(&courier->config), error)))
        return false;
    for (size_t i = 0; i + 1 < courier->agent_rules.count; i += 2) {
        SCOPED(JsonDoc) doc = {0};
        RuleError problem;
        const Json *source = json_parse(&doc, str(courier->agent_rules.data[i + 1]), error);
        Rule *rule = source ? rule_new(source, courier->agent_rules.data[i], &problem) : NULL;
        if (!rule)
            return error_set(error, "one of the agent's own rules is malformed");
        vec_push(&decision->config->rules, rule);
    }
    return true;
}

static void hold_against_rules(Decision *decision, List words) {
    SCOPED(Buf) text = {0};
    LIST_EACH (word, words)
        buf_printf(&text, text.len ? " %s" : "%s", word);
    VEC_EACH (each, &decision->config->rules) {
        const Rule *rule = *each,
                   **first = rule->effect == EFFECT_DENY ? &decision->deny : &decision->ask;
        if (rule->effect == EFFECT_ALLOW || !rule->command.count || *first)
            continue;
        if (command_rule_matches(rule, words) || command_glob_matches_text(rule, text.data))
            *first = rule;
    }
}

/* Rules are about words, so an update is held against them as each command that would make it. */
static void hold_spellings(Decision *decision, const char *remote, const char *ref, List options) {
    AUTO_FREE char *from_head = xprintf("HEAD:%s", ref);
    AUTO_FREE char *from_itself = xprintf("%s:%s", ref, ref);
    LIST_EACH (spec, LIST(ref, from_head, from_itself)) {
        hold_against_rules(decision, LIST("git", "push", remote, spec));
        LIST_EACH (option, options) {
            hold_against_rules(decision, LIST("git", "push", option, remote, spec));
            hold_against_rules(decision, LIST("git", "push", remote, spec, option));
        }
    }
}

static void hold_update(Decision *decision, const RefUpdate *update, bool forced) {
    const char *ref = update->ref;
    const char *name = starts_with(ref, BRANCHES) ? ref + strlen(BRANCHES)
                       : starts_with(ref, TAGS)   ? ref + strlen(TAGS)
                                                  : ref;
    List options = LIST(update->deletes ? "--delete"
                        : forced        ? "--force"
                                        : NULL,
                        update->deletes ? "-d" : "-f");
    SCOPED(Strings) remotes = {0};
    strings_add_all(&remotes, strings_list(&decision->courier->remote.names));
    strings_add_all(&remotes, LIST(decision->courier->address, decision->courier->url_text));
    LIST_EACH (remote, strings_list(&remotes)) {
        hold_spellings(decision, remote, ref, options);
        if (name[0] != '-' && name[0] != '+') /* or it would read as an option, or a force */
            hold_spellings(decision, remote, name, options);
    }
}

static void take_update(Decision *decision, const char *text, bool forced) {
    RefUpdate update;
    Buf line = {0};
    ref_update_parse(&update, text);
    forced &= !update.deletes;
    buf_put_visible(&line, str(update.ref));
    if (update.deletes)
        buf_printf(&line, ": deleted, was %s", update.old_id);
    else if (update.creates && !forced)
        buf_printf(&line, ": new, at %s", update.new_id);
    else
        buf_printf(&line, ": %s, %s -> %s", forced ? "forced" : "fast-forward", update.old_id,
                   update.new_id);
    strings_add_owned(&decision->lines, buf_take(&line));
    strings_add(&decision->refs, update.ref);
    decision->forced += forced;
    decision->deleted += update.deletes;
    decision->only_branches &= starts_with(update.ref, BRANCHES);
    hold_update(decision, &update, forced);
    if (decision->deny && !decision->denied)
        decision->denied = decision->lines.data[decision->lines.count - 1];
}

/* Some servers' file systems ignore case. */
static bool has_any(const Strings *refs, const Strings *names) {
    LIST_EACH (ref, strings_list(refs))
        LIST_EACH (name, strings_list(names))
            if (strcasecmp(ref, name) == 0)
                return true;
    return false;
}

/* Why an answer cannot be saved, and no saved one counts; or NULL. */
static char *why_only_once(const Decision *decision, const Push *push) {
    if (decision->forced)
        return xstrdup("It is forced, so commits on the remote can be lost");
    if (decision->deleted)
        return xstrdup("It deletes from the remote");
    if (decision->ask)
        return xprintf("The rule %s asks about it", decision->ask->name);
    if (!decision->only_branches)
        return xstrdup("It sets a tag, or another ref that is no branch");
    if (push->options.count)
        return xstrdup("It has options for the server");
    SCOPED(Strings) defaults = {0};
    SCOPED(Strings) aliases = {0};
    if (!service_ask_branches(decision->courier, strings_list(&decision->refs), &defaults,
                              &aliases))
        return xstrdup("The remote did not say which is its default branch");
    if (has_any(&decision->refs, &defaults))
        return xstrdup("It changes the remote's default branch");
    return has_any(&decision->refs, &aliases)
               ? xstrdup("There the branch is a name for another, which may be the default branch")
               : NULL;
}

static bool ask(const Decision *decision, const Push *push, Error *error) {
    Courier *courier = decision->courier;
    const Strings *names = &courier->remote.names;
    AUTO_FREE char *once = why_only_once(decision, push);
    SCOPED(Buf) reason = {0};
    buf_puts(&reason, "A push to the remote \"");
    buf_put_visible(&reason, str(names->count ? names->data[0] : "origin"));
    buf_printf(&reason, "\" cannot be undone.%s%s%s", once ? " " : "", once ?: "", once ? "." : "");
    if (!link_try_send(courier->supervisor,
                       MESSAGE_OF(boundary_ask, .id = 1, .kind = BOUNDARY_PUSH,
                                  .targets = LIST(courier->address),
                                  .details = strings_list(&decision->lines),
                                  .reason = buf_text(&reason), .may_save = !once),
                       error))
        return error_set(error,
                         "this push has too many refs to show a person; push fewer at a time");
    const Message *answer = link_wait(courier->supervisor, -1, error);
    if (!answer || answer->type != MESSAGE_boundary_answer)
        return error_set(error, "nobody could be asked about this push");
    return answer->boundary_answer.allowed ||
           error_set(error, "%s", answer->boundary_answer.reason);
}

bool courier_decide_push(Courier *courier, const Push *push, Str forced, Error *error) {
    SCOPED(Decision) decision = {.courier = courier, .only_branches = true};
    if (!read_rules(&decision, error))
        return false;
    for (size_t i = 0; i < push->updates.count; i++)
        take_update(&decision, push->updates.data[i], forced.data[i]);
    LIST_EACH (option, strings_list(&push->options)) {
        Buf line = {0};
        buf_puts(&line, "push option: ");
        buf_put_visible(&line, str(option));
        strings_add_owned(&decision.lines, buf_take(&line));
    }
    List lines = strings_list(&decision.lines);
    if (decision.deny)
        error_set(error, "this push is denied by the rule %s, and no approval lifts that: %s%s%s",
                  decision.deny->name, decision.denied, decision.deny->message ? ". " : "",
                  decision.deny->message ?: "");
    else if (ask(&decision, push, error))
        return courier_record(courier, lines, NULL, error);
    courier_record(courier, lines, error->text, IGNORE_ERROR);
    return false;
}
