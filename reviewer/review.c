#include "reviewer/review.h"

#include "protocol/base/clock.h"
#include "protocol/json/splice.h"
#include "protocol/shell/resolve.h"
#include "reviewer/coverage.h"
#include "reviewer/prompt.h"
#include "reviewer/reply.h"

#define MAX_REASON_BYTES 1000
#define MAX_COMMAND_BYTES (16 * KIB) /* in the record */

struct Review {
    Reviewer *reviewer;
    const Message_command_judge *request;
    void (*done)(void *context);
    void *context;

    ReviewSettings settings;
    RequestForm form;
    char *cwd;
    uint64_t started, limit_ms;
    Timer *timer; /* the deadline, and then the call of `done` */
    Timer *pause; /* that the server asked for */
    Post *post;
    Prompter prompter;
    Dialogue dialogue;
    EvidenceSet evidence_set;
    unsigned rounds, retries, calls;
    bool refused_file, listed_folder;
    size_t sent_bytes;   /* in the last request */
    Strings check_words; /* in the last request */
    Usage usage;         /* of the last answer */
    const char *doubt;   /* why a verdict was not taken. Later requests then have check words */
    Usage doubted;

    ReviewOutcome outcome;
    const char *verdict, *risk;
    Buf reason;
    uint64_t duration_ms;
};

static void record(const Review *review) {
    SCOPED(Buf) fields = {0};
    review_put_json(review, false, &fields);
    store_record(review->reviewer->store, (Message_record){.event = "review",
                                                           .caller = review->request->caller,
                                                           .run = review->request->run,
                                                           .intent = review->request->intent,
                                                           .call_id = review->request->call_id,
                                                           .fields = buf_str(&fields)});
}

/* `reason` may be foreign text. */
static void conclude(Review *review, ReviewOutcome outcome, const char *reason) {
    review->outcome = outcome;
    review->duration_ms = clock_ms() - review->started;
    redact_text_head(review->prompter.redactor, &review->reason, str(reason), MAX_REASON_BYTES);
    post_cancel(&review->post);
    timer_stop(review->pause);
    review->reviewer->reviews--;
    record(review);
    timer_start(review->timer, 0);
}

static PRINTF(2, 3) void give_up(Review *review, const char *format, ...) {
    SCOPED(Buf) reason = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&reason, format, args);
    va_end(args);
    conclude(review, REVIEWED_UNAVAILABLE, buf_text(&reason));
}

static void on_timer(void *context) {
    Review *review = context;
    if (review->outcome == REVIEWED_NOT)
        give_up(review, "the model gave no verdict within timeouts.review, %g s",
                (double)review->limit_ms / 1000);
    else
        review->done(review->context);
}

static uint64_t time_left(const Review *review) {
    uint64_t spent = clock_ms() - review->started;
    return review->limit_ms - MIN(review->limit_ms, spent);
}

static bool must_conclude(const Review *review, unsigned call) {
    return review->rounds == REVIEW_MAX_ROUNDS || call == REVIEW_MAX_CALLS;
}

static void on_answer(void *context, const Message_http_answer *answer);

/* Tells the model so in the last turn, which may be sent more than once. */
static void demand_conclusion(Review *review) {
    static const char demand[] = "\nYou must conclude now: no more files can be read. Unless you "
                                 "cannot tell, reply with \"action\":\"verdict\".";
    Turn *last = &review->dialogue.data[review->dialogue.count - 1];
    if (str_equal(str_tail(str(last->content), strlen(demand)), str(demand)))
        return;
    AUTO_FREE char *before = last->content;
    last->content = xprintf("%s%s", before, demand);
}

static void send_dialogue(void *context) {
    Review *review = context;
    SCOPED(Buf) body = {0};
    SCOPED(Dialogue) sent = {0};
    const bool concludes = must_conclude(review, review->calls + 1);
    if (concludes)
        demand_conclusion(review);
    /* Anthropic's API refuses bounds, and check words need a longer reason. */
    if (review->form.schema)
        review->form.schema =
            reply_schema(!concludes, review->form.api != REVIEW_ANTHROPIC && !review->doubt);
    dialogue_gather(&sent, &review->dialogue, review->doubt);
    strings_clear(&review->check_words);
    if (review->doubt)
        coverage_challenge(&sent, &review->check_words);
    review->sent_bytes = dialogue_bytes(&sent);
    if (!coverage_may_fit(review->sent_bytes, review->settings.context_tokens)) {
        give_up(review,
                "the command and its evidence, %zu bytes, do not fit in review.contextTokens, %zu",
                review->sent_bytes, review->settings.context_tokens);
        return;
    }
    dialogue_put_request(&sent, &review->form, &body);
    Error error;
    /* A little over the deadline, which then gives the clearer reason. */
    review->post =
        connectors_post(review->reviewer->connectors, review->request->connector, buf_str(&body),
                        time_left(review) + 1000, on_answer, review, &error);
    if (review->post)
        review->calls++;
    else if (error.code == ERROR_TOO_LARGE)
        give_up(review, "the request is too large to send to the review model");
    else
        give_up(review, "the connector to the review model is not running");
}

static void ask(Review *review, const Buf *message) {
    dialogue_add(&review->dialogue, "user", buf_str(message));
    send_dialogue(review);
}

static void read_files(Review *review, List paths) {
    const Reviewer *reviewer = review->reviewer;
    SCOPED(Buf) message = {0};
    if (must_conclude(review, review->calls)) {
        give_up(review, "the model asked for more files when it had to conclude");
        return;
    }
    review->rounds++;
    bool missed = false, found = false;
    LIST_EACH (asked, paths) {
        SCOPED(Buf) text = {0};
        bool repeat;
        AUTO_FREE char *path = starts_with(asked, "~/") ? path_join(reviewer->ctx.home, asked + 2)
                                                        : path_join(review->cwd, asked);
        const EvidenceFile *file =
            evidence_set_add(&review->evidence_set, path, reviewer->ctx.workspace,
                             reviewer->protections, &text, &repeat);
        review->refused_file |= file->state == FILE_REFUSED;
        missed |= file->state == FILE_ABSENT;
        found |= file->state == FILE_READ;
        prompt_put_file(&review->prompter, &message, file, buf_str(&text), repeat);
    }
    /* Or it would spend its rounds on guessing. */
    if (missed && !review->listed_folder) {
        SCOPED(Strings) names = {0};
        evidence_list_folder(&names, review->cwd, reviewer->ctx.workspace, reviewer->protections);
        prompt_put_names(&review->prompter, &message, strings_list(&names));
        review->listed_folder = true;
    }
    /* A small model otherwise asks for the same file again, in every round. */
    if (found && !must_conclude(review, review->calls + 1))
        buf_puts(&message,
                 "\nIf that runs a file of the project that you have not read, ask for it. "
                 "Otherwise say what it does, and reply with \"action\":\"verdict\".");
    ask(review, &message);
}

/* If it did not, the review has ended or the model has been asked again. */
static bool had_everything(Review *review, ModelReply *reply) {
    SCOPED(Buf) message = {0};
    const bool challenged = review->doubt;
    if (challenged ? coverage_proven(reply->reason, strings_list(&review->check_words),
                                     review->doubted, review->usage)
                   : !(review->doubt = coverage_doubt(
                           review->sent_bytes, review->settings.context_tokens, review->usage)))
        return true;
    if (challenged || review->calls == REVIEW_MAX_CALLS) {
        give_up(review,
                "the model did not show that it had the command and all the evidence, %zu bytes, "
                "and %s. Give it a larger context: OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size "
                "for llama.cpp",
                review->sent_bytes, review->doubt);
        return false;
    }
    review->doubted = review->usage;
    buf_puts(&message, "Read all of this once more, and give your verdict.");
    ask(review, &message);
    return false;
}

static void take_verdict(Review *review, ModelReply *reply) {
    /* Any other verdict lets nothing run. */
    if (reply->safe && reply->risk <= RISK_MEDIUM && !had_everything(review, reply))
        return;
    const char *unread = review->refused_file        ? "a file that it asked for was refused"
                         : review->prompter.redacted ? "text that looks secret was kept from it"
                                                     : NULL;
    review->verdict = reply->safe ? "safe" : "unsafe";
    review->risk = risk_name(reply->risk);
    if (!reply->safe || reply->risk > RISK_MEDIUM) {
        conclude(review,
                 !reply->safe && reply->risk == RISK_CRITICAL ? REVIEWED_DENY : REVIEWED_ASK,
                 reply->reason);
    } else if (unread) {
        AUTO_FREE char *reason = xprintf("the model said safe, but %s: %s", unread, reply->reason);
        conclude(review, REVIEWED_ASK, reason);
    } else {
        conclude(review, REVIEWED_ALLOW, reply->reason);
    }
}

static bool may_retry(const Review *review) {
    return review->retries < REVIEW_MAX_RETRIES && review->calls < REVIEW_MAX_CALLS;
}

static void retry(Review *review, const char *flaw) {
    SCOPED(Buf) message = {0};
    if (!may_retry(review)) {
        give_up(review, "the model gave no valid reply in %u calls; of the last, %s", review->calls,
                flaw);
        return;
    }
    review->retries++;
    buf_printf(&message,
               "That reply is refused: %s. Reply with exactly one of the three JSON "
               "objects, and nothing else.",
               flaw);
    ask(review, &message);
}

/* Thinking counts against the limit too. One that the user has set is kept. */
static void take_cut(Review *review, Error *error) {
    if (review->settings.max_tokens)
        error_set(error, "it was cut short at review.maxTokens, %zu", review->settings.max_tokens);
    else
        dialogue_raise_limit(&review->form, review->usage.written);
}

static void take_text(Review *review, ModelAnswer answer, Str said, Error *error) {
    SCOPED(ModelReply) reply = {0};
    /* What was cut may be all thinking, and would only fill the context. */
    const Str text = answer == ANSWER_CUT ? str("(cut short)") : reply_after_thinking(said);
    if (answer == ANSWER_CUT)
        take_cut(review, error);
    /* Anthropic's API refuses a turn that is blank. */
    bool blank = strspn(text.data, " \t\r\n") >= text.len;
    dialogue_add(&review->dialogue, "assistant",
                 blank ? str("(nothing)") : str_head(text, REPLY_MAX_BYTES));
    if (answer != ANSWER_TEXT || !reply_parse(&reply, text, error))
        retry(review, error->text);
    else if (reply.kind == REPLY_READ)
        read_files(review, strings_list(&reply.paths));
    else if (reply.kind == REPLY_VERDICT)
        take_verdict(review, &reply);
    else
        give_up(review, "the model could not judge it: %s", reply.reason);
}

/* Whether the same turns are sent again, later or in another form. */
static bool send_again(Review *review, const Message_http_answer *answer) {
    const uint64_t status = answer->status;
    const uint64_t seconds = answer->retry_after ?: 1; /* not every busy server names a time */
    if (!may_retry(review))
        return false;
    if ((status == 429 || status == 503 || status == 529) && seconds <= time_left(review) / 1000)
        timer_start(review->pause, seconds * 1000);
    else if ((status == 400 || status == 422 || status == 500) &&
             dialogue_mend_form(&review->form, answer->body))
        timer_start(review->pause, 0);
    else
        return false;
    review->retries++;
    return true;
}

static void on_answer(void *context, const Message_http_answer *answer) {
    Review *review = context;
    SCOPED(Buf) text = {0};
    Error error;
    review->post = NULL;
    if (answer->status == 0) {
        give_up(review, "the model did not answer: %s", answer->problem);
    } else if (answer->status != 200) {
        if (send_again(review, answer))
            return;
        dialogue_read_error(answer->body, &text);
        give_up(review, "the model's server answered HTTP %u%s%s", (unsigned)answer->status,
                text.len ? ": " : "", buf_text(&text));
    } else {
        ModelAnswer read = dialogue_read_answer(review->form.api, answer->body, &text, &error);
        review->usage = dialogue_read_usage(review->form.api, answer->body);
        if (read == ANSWER_BROKEN)
            give_up(review, "%s", error.text);
        else if (read == ANSWER_REFUSED)
            give_up(review, "the model, or a filter before it, refused to judge it%s%s",
                    text.len ? ": " : "", buf_text(&text));
        else
            take_text(review, read, buf_str(&text), &error);
    }
}

CommandInput input_of(const Message_command_judge *request) {
    return (CommandInput){request->input, request->input_flags, request->job[0] != '\0',
                          request->input_seen, request->folders};
}

static void open_dialogue(Review *review, const Command *command) {
    const Message_command_judge *request = review->request;
    SCOPED(Buf) instructions = {0};
    SCOPED(Buf) message = {0};
    prompt_put_instructions(&review->prompter, &instructions);
    dialogue_add(&review->dialogue, "system", buf_str(&instructions));
    prompt_put_command(&review->prompter, &message,
                       &(CommandLine){request->command, request->shell, .input = input_of(request)},
                       command, review->reviewer->ctx.workspace);
    ask(review, &message);
}

Review *review_start(Reviewer *reviewer, const Message_command_judge *request,
                     const Command *command, const Redactor *redactor, uint64_t started,
                     void (*done)(void *context), void *context) {
    const ReviewSettings *settings = &reviewer->config->review;
    Review *review = NEW(Review);
    *review = (Review){reviewer,
                       request,
                       done,
                       context,
                       .settings = *settings,
                       .form = {.api = reviewer->config->review_api,
                                .model = request->model,
                                .effort = settings->effort,
                                .schema = settings->unstructured ? NULL : reply_schema(true, false),
                                .max_tokens = settings->max_tokens},
                       .cwd = xstrdup(command->cwd),
                       .started = started,
                       .limit_ms = reviewer->config->timeouts.review,
                       .timer = timer_new(on_timer, review),
                       .pause = timer_new(send_dialogue, review),
                       .verdict = "unavailable"};
    prompter_init(&review->prompter, redactor);
    timer_start(review->timer, time_left(review));
    if (++reviewer->reviews > REVIEW_MAX_AT_ONCE)
        give_up(review, "%d other reviews are going on", REVIEW_MAX_AT_ONCE);
    else if (!request->connector[0] && request->problem[0])
        give_up(review, "%s", request->problem);
    else if (review->form.api == REVIEW_NONE)
        give_up(review, "the config has no \"review\" model");
    else
        open_dialogue(review, command);
    return review;
}

void review_free(Review *review) {
    if (!review)
        return;
    if (review->outcome == REVIEWED_NOT)
        give_up(review, "the call ended before the review did");
    timer_free(review->timer);
    timer_free(review->pause);
    dialogue_clear(&review->dialogue);
    strings_clear(&review->check_words);
    evidence_set_clear(&review->evidence_set);
    buf_clear(&review->reason);
    free(review->cwd);
    free(review);
}

ReviewOutcome review_outcome(const Review *review, const char **reason) {
    *reason = buf_text(&review->reason);
    return review->outcome;
}

void review_evidence(const Review *review, Strings *evidence) {
    evidence_set_describe(&review->evidence_set, evidence);
}

void review_put_json(const Review *review, bool with_dialogue, Buf *out) {
    SCOPED(Buf) command = {0};
    redact_text_head(review->prompter.redactor, &command, str(review->request->command),
                     MAX_COMMAND_BYTES);
    buf_putc(out, '{');
    json_add_string(out, "command", buf_str(&command));
    json_add_text(out, "model", review->request->model);
    json_add_number(out, "rounds", review->rounds);
    json_add_number(out, "model_calls", review->calls);
    if (with_dialogue) {
        json_put_key(out, "dialogue");
        dialogue_put_json(&review->dialogue, 0, out);
    }
    json_put_key(out, "files");
    evidence_set_put_json(&review->evidence_set, out);
    json_add_text(out, "verdict", review->verdict);
    json_add_text(out, "risk", review->risk);
    json_add_string(out, "reason", buf_str(&review->reason));
    json_add_text(out, "outcome",
                  review->outcome == REVIEWED_ALLOW  ? "allow"
                  : review->outcome == REVIEWED_DENY ? "deny"
                                                     : "ask");
    json_add_number(out, "duration_ms", review->duration_ms);
    buf_putc(out, '}');
}
