#include "reviewer/dialogue.h"

#include "protocol/json/splice.h"

#include <ctype.h>

/* Anthropic's API needs a figure. Every model takes the first, and every one that thinks the last.
 */
#define FIRST_MAX_TOKENS 4096
#define LAST_MAX_TOKENS 32000

void dialogue_clear(Dialogue *dialogue) {
    VEC_EACH (turn, dialogue)
        free(turn->content);
    vec_clear(dialogue);
}

void dialogue_add(Dialogue *dialogue, const char *role, Str content) {
    vec_push(dialogue, (Turn){role, str_dup(content)});
}

void dialogue_put_json(const Dialogue *dialogue, size_t first, Buf *out) {
    buf_putc(out, '[');
    for (size_t i = first; i < dialogue->count; i++) {
        json_put_comma(out);
        buf_putc(out, '{');
        json_add_text(out, "role", dialogue->data[i].role);
        json_add_text(out, "content", dialogue->data[i].content);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

size_t dialogue_bytes(const Dialogue *dialogue) {
    size_t bytes = 0;
    VEC_EACH (turn, dialogue)
        bytes += strlen(turn->content);
    return bytes;
}

void dialogue_gather(Dialogue *out, const Dialogue *dialogue, bool always) {
    SCOPED(Buf) all = {0};
    const bool gathers = always || dialogue_bytes(dialogue) > DIALOGUE_SHORT_BYTES;
    for (size_t i = 0; i < dialogue->count; i++) {
        const Turn *turn = &dialogue->data[i];
        Str content = str(turn->content);
        if (gathers && streq(turn->role, "user")) {
            buf_printf(&all, "%s%s", all.len ? "\n" : "", turn->content);
            /* A short command also stays in its place, where the first reply answers it. */
            if (i + 1 == dialogue->count)
                content = buf_str(&all);
            else if (i > 1 || content.len > KIB)
                content = str("(This is in my last message.)");
        }
        dialogue_add(out, turn->role, content);
    }
}

static void add_openai_form(const RequestForm *form, Buf *out) {
    if (form->max_tokens)
        json_add_number(out, form->new_limit_name ? "max_completion_tokens" : "max_tokens",
                        form->max_tokens);
    json_add_text(out, "reasoning_effort", form->effort);
    if (form->schema)
        buf_printf(out,
                   ",\"response_format\":{\"type\":\"json_schema\",\"json_schema\":"
                   "{\"name\":\"review\",\"strict\":true,\"schema\":%s}}",
                   form->schema);
}

static void add_anthropic_form(const RequestForm *form, Buf *out) {
    json_add_number(out, "max_tokens", form->max_tokens ?: FIRST_MAX_TOKENS);
    if (!form->effort && !form->schema)
        return;
    json_open(out, "output_config", '{');
    json_add_text(out, "effort", form->effort);
    if (form->schema) {
        json_put_key(out, "format");
        buf_printf(out, "{\"type\":\"json_schema\",\"schema\":%s}", form->schema);
    }
    buf_putc(out, '}');
}

void dialogue_put_request(const Dialogue *dialogue, const RequestForm *form, Buf *out) {
    const bool anthropic = form->api == REVIEW_ANTHROPIC;
    buf_putc(out, '{');
    json_add_text(out, "model", form->model);
    json_add_bool(out, "stream", false);
    if (anthropic) {
        add_anthropic_form(form, out);
        json_add_text(out, "system", dialogue->data[0].content);
    } else {
        add_openai_form(form, out);
    }
    json_put_key(out, "messages");
    dialogue_put_json(dialogue, anthropic, out);
    buf_putc(out, '}');
}

bool dialogue_mend_form(RequestForm *form, Str body) {
    AUTO_FREE char *words = str_dup(body);
    if (form->max_tokens && !form->new_limit_name && strstr(words, "max_completion_tokens")) {
        form->new_limit_name = true;
        return true;
    }
    LIST_EACH (part,
               LIST("format", "schema", "output_config", "structured", "grammar", "json mode")) {
        /* The first is also in "information". */
        for (const char *at = words; form->schema && (at = strcasestr(at, part)); at++) {
            if (at == words || !isalpha((uint8_t)at[-1])) {
                form->schema = NULL;
                return true;
            }
        }
    }
    return false;
}

void dialogue_raise_limit(RequestForm *form, uint64_t written) {
    const uint64_t had = form->max_tokens ?: written ?: FIRST_MAX_TOKENS;
    form->max_tokens = MAX(had, MIN(4 * MAX(had, FIRST_MAX_TOKENS / 4), LAST_MAX_TOKENS));
}

static void put_string(Buf *out, const Json *string) {
    SCOPED(Buf) scratch = {0};
    buf_put(out, json_string(string, &scratch));
}

/* All text is joined, so that a second object in another block cannot be passed over. */
static bool read_content(const Json *content, Buf *text) {
    bool only_text = true;
    put_string(text, content);
    JSON_EACH (block, content) {
        const Json *type = json_get(block, "type");
        if (json_string_is(type, "text"))
            put_string(text, json_get(block, "text"));
        else if (!json_string_is(type, "thinking") && !json_string_is(type, "redacted_thinking"))
            only_text = false;
    }
    return only_text;
}

/* Gateways pass on the words of the service behind them, in either case. */
static bool says_refused(const Json *stop) {
    AUTO_FREE char *word = json_cstring(stop);
    LIST_EACH (part, LIST("refus", "filter", "safety", "guardrail", "prohibited", "block",
                          "recitation", "spii", "sensitive", "moderat"))
        if (word && strcasestr(word, part))
            return true;
    return false;
}

static bool is_refusal(const Json *choice, const Json *message, const Json *stop) {
    const Json *refusal = json_get(message, "refusal");
    JSON_EACH (block, json_get(message, "content"))
        if (json_string_is(json_get(block, "type"), "refusal"))
            return true;
    JSON_EACH_MEMBER (kind, result, json_get(choice, "content_filter_results"))
        if (json_is_true(json_get(result, "filtered")))
            return true;
    return says_refused(stop) || says_refused(json_get(choice, "native_finish_reason")) ||
           says_refused(json_get(choice, "stop_reason")) ||
           (refusal && !json_is(refusal, JSON_NULL) && !json_is_false(refusal) &&
            !json_string_is(refusal, ""));
}

ModelAnswer dialogue_read_answer(ReviewApi api, Str body, Buf *text, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, body, error);
    if (!root) {
        error_prefix(error, "the model's server sent broken JSON");
        return ANSWER_BROKEN;
    }
    bool anthropic = api == REVIEW_ANTHROPIC;
    const Json *choices = json_get(root, "choices"), *choice = json_first(choices, JSON_ARRAY);
    const Json *message = anthropic ? root : json_get(choice, "message");
    const Json *stop =
        anthropic ? json_get(root, "stop_reason") : json_get(choice, "finish_reason");
    if (is_refusal(choice, message, stop)) {
        put_string(text, json_get(message, "refusal"));
        return ANSWER_REFUSED;
    }
    if (anthropic ? !json_is(json_get(root, "content"), JSON_ARRAY)
                  : !message || choices->count != 1) {
        error_set(error, "the answer does not hold one message in the shape of review.api \"%s\"",
                  anthropic ? "anthropic" : "openai");
        return ANSWER_BROKEN;
    }
    if (!read_content(json_get(message, "content"), text) ||
        json_first(json_get(message, "tool_calls"), JSON_ARRAY)) {
        error_set(error, "it holds something other than text");
        return ANSWER_FLAWED;
    }
    LIST_EACH (cut, LIST("length", "max_tokens", "pause_turn", "model_context_window_exceeded")) {
        if (json_string_is(stop, cut)) {
            error_set(error, "it was cut short");
            return ANSWER_CUT;
        }
    }
    return ANSWER_TEXT;
}

static uint64_t count_of(const Json *usage, const char *key) {
    double count = json_double(json_get(usage, key), 0);
    return count > 0 && count < UINT32_MAX ? (uint64_t)count : 0;
}

Usage dialogue_read_usage(ReviewApi api, Str body) {
    SCOPED(JsonDoc) doc = {0};
    const Json *usage = json_get(json_parse(&doc, body, IGNORE_ERROR), "usage");
    if (api != REVIEW_ANTHROPIC)
        return (Usage){count_of(usage, "prompt_tokens"), count_of(usage, "completion_tokens")};
    return (Usage){count_of(usage, "input_tokens") + count_of(usage, "cache_read_input_tokens") +
                       count_of(usage, "cache_creation_input_tokens"),
                   count_of(usage, "output_tokens")};
}

void dialogue_read_error(Str body, Buf *message) {
    SCOPED(JsonDoc) doc = {0};
    const Json *error = json_get(json_parse(&doc, body, IGNORE_ERROR), "error");
    put_string(message, json_is(error, JSON_OBJECT) ? json_get(error, "message") : error);
}
