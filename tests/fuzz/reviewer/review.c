/* What a review model's server answers, and the reply inside it. */
#include "reviewer/dialogue.h"
#include "reviewer/reply.h"
#include "tests/fuzz/fuzz.h"

static void check_reply(Str said) {
    const Str text = reply_after_thinking(said);
    SCOPED(ModelReply) reply = {0}, twice = {0};
    if (!reply_parse(&reply, text, IGNORE_ERROR))
        return;
    assert(reply.reason && (reply.kind == REPLY_READ) == (reply.paths.count > 0));
    assert(reply.paths.count <= REPLY_MAX_PATHS && reply.risk <= RISK_CRITICAL);
    if (reply.safe) {
        SCOPED(JsonDoc) doc = {0};
        const char *first = memchr(text.data, '{', text.len),
                   *last = memrchr(text.data, '}', text.len);
        const Json *root = fuzz_must_parse(&doc, (Str){first, (size_t)(last - first) + 1});
        root = json_get(root, "reply") ?: root;
        assert(reply.kind == REPLY_VERDICT && json_string_is(json_get(root, "verdict"), "safe"));
    }
    /* A second verdict, as a command could talk a model into quoting, is never passed over. */
    SCOPED(Buf) both = {0};
    buf_put(&both, said);
    buf_put(&both, said);
    assert(!reply_parse(&twice, reply_after_thinking(buf_str(&both)), IGNORE_ERROR));
}

/* What the model said goes back to it in the next request. */
static void check_next_request(ReviewApi api, Str said) {
    Dialogue dialogue = {0};
    SCOPED(Buf) request = {0};
    SCOPED(JsonDoc) doc = {0};
    dialogue_add(&dialogue, "system", str("Judge."));
    dialogue_add(&dialogue, "assistant", said);
    dialogue_put_request(&dialogue, &(RequestForm){api, "model", "low", reply_schema(true, true)},
                         &request);
    const Json *messages = json_get(fuzz_must_parse(&doc, buf_str(&request)), "messages");
    assert(messages->count == (api == REVIEW_OPENAI ? 2 : 1));
    dialogue_clear(&dialogue);
}

FUZZ(input) {
    SCOPED(Buf) problem = {0};
    dialogue_read_error(input, &problem);
    dialogue_mend_form(&(RequestForm){.schema = "{}", .max_tokens = 1}, input);
    check_reply(input);
    for (ReviewApi api = REVIEW_OPENAI; api <= REVIEW_ANTHROPIC; api++) {
        SCOPED(Buf) text = {0};
        if (dialogue_read_answer(api, input, &text, IGNORE_ERROR) == ANSWER_BROKEN)
            continue;
        check_reply(buf_str(&text));
        check_next_request(api, buf_str(&text));
    }
}
