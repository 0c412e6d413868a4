/* A judgement may wait for the model and for the saved grants. After each wait it starts afresh,
 * so that the verdict rests on the config and the links as they are when it is given. */
#include "reviewer/judge.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/json/splice.h"
#include "protocol/policy/containment.h"
#include "protocol/policy/role.h"
#include "protocol/shell/findings.h"
#include "reviewer/review.h"
#include "reviewer/widening.h"

#define GRANTS_MAX_MS 2000
#define MAX_REASON_BYTES (4 * KIB)

typedef struct Judgement {
    TAILQ_ENTRY(Judgement) entry;
    Reviewer *reviewer;
    Message_command_judge request;
    Caller caller;
    Strings texts; /* that the request points to */
    Strings writable, readable, folders, read, write, approved;
    Buf input;
    Buf observed;      /* see observation_add() */
    Buf not_contained; /* why, in words for the model */
    uint64_t started;
    Redactor *redactor;
    Review *review;
    char *reviewed_cwd;
    VEC(Rule *) agent_rules;
    bool rules_broken; /* one of those could not be read */
    Grants grants;
    SavedFolders saved_folders;
    StoreWait *grants_wait;
    Timer *grants_timer; /* set once they have been asked for */
} Judgement;

static void advance(void *context);

static void judgement_free(Judgement *judgement) {
    TAILQ_REMOVE(&judgement->reviewer->judgements, judgement, entry);
    review_free(judgement->review);
    store_cancel(&judgement->grants_wait);
    timer_free(judgement->grants_timer);
    VEC_EACH (rule, &judgement->agent_rules)
        rule_free(*rule);
    vec_clear(&judgement->agent_rules);
    grants_clear(&judgement->grants);
    redactor_free(judgement->redactor);
    strings_clear(&judgement->texts);
    strings_clear(&judgement->writable);
    strings_clear(&judgement->folders);
    strings_clear(&judgement->readable);
    strings_clear(&judgement->read);
    strings_clear(&judgement->write);
    strings_clear(&judgement->approved);
    saved_folders_clear(&judgement->saved_folders);
    buf_clear(&judgement->input);
    buf_clear(&judgement->observed);
    buf_clear(&judgement->not_contained);
    caller_clear(&judgement->caller);
    free(judgement->reviewed_cwd);
    free(judgement);
}

/* Without its grants a command is only asked about, so a failure to read them is no error. */
static void on_grants(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    Judgement *judgement = context;
    judgement->grants_wait = NULL;
    timer_stop(judgement->grants_timer);
    if (problem)
        log_line("cannot read the saved grants: %s", problem);
    else
        grants_read(&judgement->grants, entries, count, judgement->request.scope);
    if (!problem &&
        !saved_folders_read(&judgement->saved_folders, entries, count, judgement->request.scope))
        judgement->reviewer->no_folders_at = judgement->request.grants_saved;
    advance(judgement);
}

static void on_grants_late(void *context) {
    Judgement *judgement = context;
    store_cancel(&judgement->grants_wait);
    on_grants(judgement, NULL, 0, "auditd did not answer");
}

static void ask_for_grants(Judgement *judgement) {
    judgement->grants_timer = timer_new(on_grants_late, judgement);
    timer_start(judgement->grants_timer,
                MIN(GRANTS_MAX_MS, judgement->reviewer->config->timeouts.review));
    judgement->grants_wait =
        store_read(judgement->reviewer->store, SPACE_GRANT, "", true, on_grants, judgement);
}

static void put_reason(Buf *out, const Judgement *judgement, const Command *command,
                       const Assessment *assessment, const Ruling *ruling) {
    SCOPED(Buf) text = {0};
    /* As the user would paste them into a list of rules. */
    Str rules = str(assessment->proposal);
    AUTO_FREE char *pasted =
        str_dup(rules.len && rules.data[0] == '[' ? (Str){rules.data + 1, rules.len - 2} : rules);
    AUTO_FREE char *reason = order_reason(&assessment->findings, ruling, pasted);
    buf_puts(&text, reason ? reason : "");
    if (ruling->wants_review && streq(ruling->decided_by, "review")) {
        buf_resize(&text, 0);
        buf_puts(&text, "In mode auto the review model would decide. `postern review` asks it, "
                        "without running the command.");
    } else if (streq(ruling->decided_by, "unmatched") && assessment->remark &&
               !assessment->proposal) {
        buf_printf(&text, " %s", assessment->remark);
    } else if (command->unknown && assessment->findings.could_deny &&
               ruling->rule == assessment->findings.could_deny->name) {
        buf_printf(&text, " What it runs is not known, because %s.", command->unknown);
    }
    if (streq(ruling->decided_by, "unmatched") && judgement->not_contained.len > 0)
        buf_printf(&text, " %s", buf_text(&judgement->not_contained));
    redact_text_head(judgement->redactor, out, buf_str(&text), MAX_REASON_BYTES);
}

static void put_report(Buf *out, const Judgement *judgement, const Findings *findings) {
    buf_putc(out, '{');
    json_put_key(out, "steps");
    order_decide(judgement->reviewer->config, findings, out);
    if (judgement->review) {
        json_put_key(out, "review");
        review_put_json(judgement->review, judgement->request.purpose == PURPOSE_REVIEW, out);
    }
    buf_putc(out, '}');
}

static void send_verdict(const Judgement *judgement, const Command *command,
                         const Assessment *assessment, const Widening *widening, Ruling *ruling) {
    SCOPED(Buf) reason = {0};
    SCOPED(Buf) report = {0};
    SCOPED(Strings) evidence = {0};
    put_reason(&reason, judgement, command, assessment, ruling);
    const bool read_only =
        !widening->outside &&
        assessment_needs_read_only(assessment, judgement->reviewer->config, ruling);
    AUTO_FREE char *words = buf_take(&reason);
    AUTO_FREE char *folder_rule = NULL;
    if (widening_decide(widening, ruling, &words, &folder_rule))
        redact_text_head(judgement->redactor, &reason, str(words), 2 * MAX_REASON_BYTES);
    else
        buf_puts(&reason, words);
    put_report(&report, judgement, &assessment->findings);
    if (judgement->review)
        review_evidence(judgement->review, &evidence);
    const Grant *grant = streq(ruling->decided_by, "grant") ? assessment->grant : NULL;
    Link *supervisor = judgement->reviewer->supervisor;
    if (!link_send(supervisor, command_verdict, .id = judgement->request.id,
                   .effect = ruling->effect, .decided_by = ruling->decided_by, .rule = ruling->rule,
                   .rule_id = ruling->by ? ruling->by->id : NULL,
                   .observed = buf_str(&judgement->observed), .reason = buf_text(&reason),
                   .about_data = assessment->about_data, .approver = grant ? grant->approver : "",
                   .grant_id = grant ? grant->id : "",
                   .grant = ruling->wants_grants && assessment->proposal ? assessment->proposal
                                                                         : folder_rule,
                   .deletion = command->deletion, .targets = strings_list(&command->targets),
                   .cwd = command->cwd, .evidence = strings_list(&evidence), .read_only = read_only,
                   .read = strings_list(&widening->read), .write = strings_list(&widening->write),
                   .beyond = strings_list(&widening->beyond),
                   .folder_grants = strings_list(&judgement->saved_folders.grant_ids),
                   .report = buf_str(&report), .input_rest = command->input.rest,
                   .input_held = command->input.held,
                   .folders = strings_list(&command->input.folders)))
        link_send(supervisor, command_verdict, .id = judgement->request.id, .effect = EFFECT_DENY,
                  .decided_by = "hard_limit", .rule = "command size",
                  .reason =
                      "The verdict on this command is too large to pass on. Split the command up.",
                  .report = str("{\"steps\":[]}"));
}

static bool needs_review(const Judgement *judgement, const Ruling *ruling) {
    if (judgement->review)
        return false;
    if (judgement->request.purpose == PURPOSE_REVIEW)
        return ruling->effect != EFFECT_DENY || streq(ruling->decided_by, "unmatched");
    return judgement->request.purpose == PURPOSE_RUN && ruling->wants_review;
}

static void add_review(const Judgement *judgement, const Command *command, Findings *findings) {
    findings->review = review_outcome(judgement->review, &findings->review_reason);
    if (findings->review != REVIEWED_DENY && !streq(command->cwd, judgement->reviewed_cwd)) {
        findings->hard_limit = "cwd changed during the review";
        findings->hard_detail = "Submit the command again.";
    }
}

static bool is_contained(Judgement *judgement) {
    const Message_command_judge *request = &judgement->request;
    buf_clear(&judgement->not_contained);
    return !request->outside &&
           containment_holds(judgement->reviewer->config, &judgement->reviewer->ctx,
                             (ContainmentFacts){request->missing, request->secret_in_env},
                             &judgement->not_contained);
}

static void advance(void *context) {
    Judgement *judgement = context;
    Reviewer *reviewer = judgement->reviewer;
    const Message_command_judge *request = &judgement->request;
    SCOPED(Command) command = {0};
    SCOPED(Assessment) assessment = {.findings.contained = is_contained(judgement)};
    const bool masked =
        reviewer->config->commands_sandbox.enabled && !request->outside && !request->missing[0];
    SCOPED(Buf) scratch = {0};
    SCOPED(Widening) widening = {0};
    SCOPED(Strings) writable = {0};
    if (request->grants_saved != reviewer->no_folders_at && !judgement->grants_timer) {
        ask_for_grants(judgement);
        return;
    }
    strings_add_all(&writable, request->writable);
    strings_add_all(&writable, strings_list(&judgement->saved_folders.write));
    command_analyse(&command,
                    &(CommandLine){request->command, request->shell, request->cwd, request->path,
                                   strings_list(&writable), input_of(request), masked,
                                   assessment.findings.contained},
                    &reviewer->ctx, reviewer->protections);
    widening_find(&widening,
                  &(WideningAsk){request, reviewer->config, &reviewer->ctx, reviewer->protections,
                                 &judgement->saved_folders},
                  &command);
    const WorkspaceContext ctx = workspace_context_with_caller(&reviewer->ctx, &judgement->caller);
    const char *text = request->job[0] && command.input.is_script ? NULL : request->command;
    assess(&assessment, &command, text, reviewer->config, &ctx, &judgement->grants);
    VEC_EACH (rule, &judgement->agent_rules)
        assess_agent_rule(&assessment, *rule, &command, text, reviewer->config, &ctx);
    /* For input that sets nothing off, the job's own command is no reason to ask again. */
    if (command.input.idle)
        assessment.findings.deny = assessment.findings.ask = NULL;
    if (request->job[0])
        assess_job_write(&assessment, request->input, reviewer->config, &ctx);
    if (judgement->rules_broken)
        assessment.findings.hard_limit = "one of the agent's own rules is malformed";
    if (redact_text(judgement->redactor, &scratch, str(assessment.proposal)))
        free(steal(&assessment.proposal));
    if (judgement->review)
        add_review(judgement, &command, &assessment.findings);

    Ruling ruling = order_decide(reviewer->config, &assessment.findings, NULL);
    const Findings *found = &assessment.findings;
    if (command.input.idle && !found->hard_limit && !found->role && !found->deny && !found->ask)
        ruling = (Ruling){.effect = EFFECT_ALLOW,
                          .decided_by = "harmless",
                          .rule = "input that sets nothing off yet"};
    if (ruling.wants_grants && !command.obstacle && !judgement->grants_timer) {
        ask_for_grants(judgement);
    } else if (needs_review(judgement, &ruling)) {
        judgement->reviewed_cwd = xstrdup(command.cwd);
        judgement->review = review_start(reviewer, request, &command, judgement->redactor,
                                         judgement->started, advance, judgement);
    } else {
        assess_observed(&assessment, &command, text, request->job[0] ? &request->input : NULL,
                        reviewer->config, &ctx, &judgement->observed);
        send_verdict(judgement, &command, &assessment, &widening, &ruling);
        judgement_free(judgement);
    }
}

static bool read_agent_rules(Judgement *judgement, List pairs) {
    for (; pairs && pairs[0]; pairs += 2) {
        Rule *rule = rule_of_agent(pairs[0], pairs[1]);
        if (!rule)
            return false;
        vec_push(&judgement->agent_rules, rule);
    }
    return true;
}

static List keep_list(Strings *kept, List list) {
    strings_add_all(kept, list);
    return strings_list(kept);
}

void judge_start(Reviewer *reviewer, const Message_command_judge *request) {
    Judgement *judgement = NEW(Judgement);
    Message_command_judge *own = &judgement->request;
    judgement->reviewer = reviewer;
    judgement->started = clock_ms();
    *own = *request;
    own->secrets = own->groups = own->roles = own->agent_rules = NULL;
    judgement->rules_broken = !read_agent_rules(judgement, request->agent_rules);
    own->writable = keep_list(&judgement->writable, request->writable);
    own->readable = keep_list(&judgement->readable, request->readable);
    own->folders = keep_list(&judgement->folders, request->folders);
    own->read = keep_list(&judgement->read, request->read);
    own->write = keep_list(&judgement->write, request->write);
    own->approved = keep_list(&judgement->approved, request->approved);
    buf_put(&judgement->input, request->input);
    own->input = buf_str(&judgement->input);
    caller_take(&judgement->caller, request);
    own->caller = judgement->caller.user;
    const char **texts[] = {&own->run,     &own->scope,  &own->call_id,   &own->command,
                            &own->cwd,     &own->shell,  &own->connector, &own->model,
                            &own->problem, &own->intent, &own->path,      &own->job,
                            &own->missing};
    for (size_t i = 0; i < COUNT(texts); i++) {
        strings_add(&judgement->texts, *texts[i]);
        *texts[i] = judgement->texts.data[i];
    }
    judgement->redactor = redactor_new(NULL);
    redactor_add_fingerprints(judgement->redactor, request->secrets);
    TAILQ_INSERT_TAIL(&reviewer->judgements, judgement, entry);
    advance(judgement);
}

void judge_forget(Reviewer *reviewer, uint64_t id) {
    TAILQ_EACH_SAFE (judgement, &reviewer->judgements, entry)
        if (judgement->request.id == id)
            judgement_free(judgement);
}

void judge_forget_all(Reviewer *reviewer) {
    TAILQ_EACH_SAFE (judgement, &reviewer->judgements, entry)
        judgement_free(judgement);
}
