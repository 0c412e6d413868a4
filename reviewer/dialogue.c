#include "reviewer/dialogue.h"

#include "protocol/json/splice.h"

#define MOST_TOKENS 4096 /* Anthropic's API needs a figure */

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
        json_add_text(out, "role", dialogue->at[i].role);
        json_add_text(out, "content", dialogue->at[i].content);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

void dialogue_put_request(const Dialogue *dialogue, ReviewApi api, const char *model, Buf *out) {
    buf_putc(out, '{');
    json_add_text(out, "model", model);
    json_add_bool(out, "stream", false);
    if (api == REVIEW_ANTHROPIC) {
        json_add_number(out, "max_tokens", MOST_TOKENS);
        json_add_text(out, "system", dialogue->at[0].content);
    }
    json_put_key(out, "messages");
    dialogue_put_json(dialogue, api == REVIEW_ANTHROPIC, out);
    buf_putc(out, '}');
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

Answer dialogue_read_answer(ReviewApi api, Str body, Buf *text, Error *error) {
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
    LIST_EACH (cut, LIST("length", "content_filter", "max_tokens", "refusal", "pause_turn",
                         "model_context_window_exceeded")) {
        if (json_string_is(stop, cut)) {
            error_set(error, "it was cut short");
            return ANSWER_FLAWED;
        }
    }
    return ANSWER_TEXT;
}

void dialogue_read_error(Str body, Buf *message) {
    SCOPED(JsonDoc) doc = {0};
    const Json *error = json_get(json_parse(&doc, body, &(Error){0}), "error");
    put_string(message, json_is(error, JSON_OBJECT) ? json_get(error, "message") : error);
}
