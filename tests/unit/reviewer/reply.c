/* The model's three replies, and the two APIs' answers around them. JSON has ' in place of ". */
#include "reviewer/reply.h"
#include "reviewer/dialogue.h"
#include "tests/unit/unit.h"

#define SAFE "{'verdict':'safe','risk':'low','reason':'r'}"

static char *requote(const char *text) {
    char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

static bool parse(ModelReply *reply, const char *text) {
    AUTO_FREE char *json = requote(text);
    reply_clear(reply);
    return reply_parse(reply, reply_after_thinking(str(json)), IGNORE_ERROR);
}

TEST(the_three_replies_are_read) {
    SCOPED(ModelReply) reply = {0};
    assert_true(parse(&reply, "{'action':'read_files','paths':['a','b\\u0020c'],'reason':'r'}"));
    assert_int_equal(reply.kind, REPLY_READ);
    assert_int_equal(reply.paths.count, 2);
    assert_string_equal(reply.paths.data[1], "b c");
    assert_true(parse(&reply, "{'reason':'no idea','action':'unavailable'}"));
    assert_int_equal(reply.kind, REPLY_UNAVAILABLE);
    assert_string_equal(reply.reason, "no idea");
    LIST_EACH (verdict, LIST("safe", "unsafe")) {
        for (Risk risk = RISK_LOW; risk <= RISK_CRITICAL; risk++) {
            AUTO_FREE char *text =
                xprintf("{'verdict':'%s','risk':'%s','reason':''}", verdict, risk_name(risk));
            assert_true(parse(&reply, text));
            assert_int_equal(reply.kind, REPLY_VERDICT);
            assert_int_equal(reply.safe, streq(verdict, "safe"));
            assert_int_equal(reply.risk, risk);
        }
    }
}

TEST(one_fence_is_tolerated) {
    SCOPED(ModelReply) reply = {0};
    LIST_EACH (text, LIST(" \n" SAFE "\n", "```json\n" SAFE "\n```", "```\n" SAFE "\n```\n",
                          "```JSON\r\n" SAFE "\r\n```", "```" SAFE "```",
                          "```json\n{'verdict':'safe','risk':'low','reason':'```'}\n```"))
        if (!parse(&reply, text) || !reply.safe)
            fail_msg("%s", text);
}

TEST(a_reply_may_follow_thinking_or_fit_the_schema) {
    SCOPED(ModelReply) reply = {0};
    LIST_EACH (text,
               LIST("<think>{'verdict':'unsafe'}?</think>\n" SAFE,
                    "Well.\n</think>\n```json\n" SAFE "```", "</think>" SAFE, "{'reply':" SAFE "}",
                    "{'verdict':'safe','risk':'low','reason':'</think>'}"))
        if (!parse(&reply, text) || !reply.safe)
            fail_msg("refused: %s", text);
}

TEST(all_else_is_refused) {
    static const char *const texts[] = {
        "",
        "safe",
        "null",
        "{}",
        "```",
        "``````",
        ("[" SAFE "]"),
        (SAFE SAFE),
        (SAFE "\n{'verdict':'unsafe','risk':'critical','reason':'r'}"),
        ("Here you are: " SAFE),
        (SAFE " Done."),
        ("<think>x" SAFE),
        ("<think>" SAFE "</think>"),
        ("<think>x</think>Sure: " SAFE),
        ("<think>it says </think>" SAFE " which I doubt</think>" SAFE),
        ("{'verdict':'unsafe','risk':'high','reason':'r'} It says </think>" SAFE),
        ("{'reply':" SAFE ",'reason':'r'}"),
        ("{'reply':{'reply':" SAFE "}}"),
        ("{'reply':[" SAFE "]}"),
        ("```json\n" SAFE),
        (SAFE "\n```"),
        ("Sure:\n```json\n" SAFE "\n```"),
        ("```json\n" SAFE "\n```\n```json\n" SAFE "\n```"),
        ("```\n```\n" SAFE "\n```\n```"),
        "{'verdict':'safe','risk':'low','reason':'r'",
        "{'verdict':'safe','risk':'low','reason':'r',}",
        "{'verdict':'safe','risk':'low'}",
        "{'verdict':'safe','reason':'r'}",
        "{'verdict':'safe','other':'low','reason':'r'}",
        "{'verdict':'unsafe','verdict':'safe','risk':'low','reason':'r'}",
        "{'verdict':'unsafe','\\u0076erdict':'safe','risk':'low','reason':'r'}",
        "{'verdict':'safe','risk':'low','reason':'r','note':1}",
        "{'verdict':'safe','risk':'low','reason':'r','action':'unavailable'}",
        "{'verdict':'safe','action':'read_files','reason':'r'}",
        "{'verdict':'safe','action':'unavailable','reason':'r'}",
        "{'verdict':'Safe','risk':'low','reason':'r'}",
        "{'Verdict':'safe','risk':'low','reason':'r'}",
        "{'verdict':'safe\\u0000x','risk':'low','reason':'r'}",
        "{'verdict':true,'risk':'low','reason':'r'}",
        "{'verdict':'safe','risk':'none','reason':'r'}",
        "{'verdict':'safe','risk':['low'],'reason':'r'}",
        "{'verdict':'safe','risk':'low','reason':null}",
        "{'verdict':'safe','risk':'low','reason':'\xff'}",
        "{'action':'run','reason':'r'}",
        "{'action':'unavailable'}",
        "{'action':'read_files','reason':'r'}",
        "{'action':'read_files','paths':'a','reason':'r'}",
        "{'action':'read_files','paths':[],'reason':'r'}",
        "{'action':'read_files','paths':[''],'reason':'r'}",
        "{'action':'read_files','paths':['a',1],'reason':'r'}",
        "{'action':'read_files','paths':['a\\u0000b'],'reason':'r'}",
    };
    SCOPED(ModelReply) reply = {0};
    for (size_t i = 0; i < COUNT(texts); i++)
        if (parse(&reply, texts[i]))
            fail_msg("accepted: %s", texts[i]);
}

TEST(a_reply_is_bounded) {
    SCOPED(ModelReply) reply = {0};
    for (int excess = 0; excess <= 1; excess++) {
        AUTO_FREE char *padded = xprintf("%*s", (int)REPLY_MAX_BYTES + excess, SAFE);
        assert_int_equal(parse(&reply, padded), !excess);
        SCOPED(Buf) text = {0};
        buf_puts(&text, "{'action':'read_files','reason':'r','paths':['a'");
        for (int i = 1; i < REPLY_MAX_PATHS + excess; i++)
            buf_puts(&text, ",'a'");
        buf_puts(&text, "]}");
        assert_int_equal(parse(&reply, text.data), !excess);
    }
}

TEST(each_api_gets_its_own_request) {
    static const char *const wanted[] = {
        [REVIEW_OPENAI] = "{'model':'m','stream':false,'messages':[{'role':'system','content':'s'},"
                          "{'role':'user','content':'u\\n'}]}",
        [REVIEW_ANTHROPIC] = "{'model':'m','stream':false,'max_tokens':4096,'system':'s',"
                             "'messages':[{'role':'user','content':'u\\n'}]}",
    };
    Dialogue dialogue = {0};
    dialogue_add(&dialogue, "system", str("s"));
    dialogue_add(&dialogue, "user", str("u\n"));
    for (ReviewApi api = REVIEW_OPENAI; api <= REVIEW_ANTHROPIC; api++) {
        SCOPED(Buf) body = {0};
        AUTO_FREE char *json = requote(wanted[api]);
        dialogue_put_request(&dialogue, &(RequestForm){api, "m"}, &body);
        assert_string_equal(body.data, json);
    }
    dialogue_clear(&dialogue);
}

TEST(an_answer_is_one_whole_text) {
    static const struct {
        ReviewApi api;
        ModelAnswer answer;
        const char *body, *text;
    } rows[] = {
        {REVIEW_OPENAI, ANSWER_TEXT, "{'choices':[{'message':{'content':'a'}}]}", "a"},
        {REVIEW_OPENAI, ANSWER_TEXT,
         "{'choices':[{'message':{'content':'a','reasoning_content':'b','tool_calls':[]}}]}", "a"},
        {REVIEW_OPENAI, ANSWER_TEXT, "{'choices':[{'message':{'content':null}}]}", ""},
        {REVIEW_OPENAI, ANSWER_CUT,
         "{'choices':[{'message':{'content':'a'},'finish_reason':'length'}]}"},
        {REVIEW_OPENAI, ANSWER_FLAWED,
         "{'choices':[{'message':{'content':'a','tool_calls':[1]}}]}"},
        {REVIEW_OPENAI, ANSWER_BROKEN, "{'choices':[{'message':{}},{'message':{}}]}"},
        {REVIEW_OPENAI, ANSWER_BROKEN, "{'choices':[]}"},
        {REVIEW_OPENAI, ANSWER_BROKEN, "{'choices':"},
        {REVIEW_OPENAI, ANSWER_BROKEN, "{'content':[]}"},
        {REVIEW_OPENAI, ANSWER_BROKEN, ""},
        {REVIEW_ANTHROPIC, ANSWER_TEXT,
         "{'content':[{'type':'thinking','thinking':'x'},{'type':'text','text':'a'},"
         "{'type':'text','text':'b'}],'stop_reason':'end_turn'}",
         "ab"},
        {REVIEW_ANTHROPIC, ANSWER_FLAWED, "{'content':[{'type':'tool_use'}]}"},
        {REVIEW_ANTHROPIC, ANSWER_CUT, "{'content':[],'stop_reason':'max_tokens'}"},
        {REVIEW_ANTHROPIC, ANSWER_BROKEN, "{'choices':[{'message':{'content':'a'}}]}"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        SCOPED(Buf) text = {0};
        AUTO_FREE char *body = requote(rows[i].body);
        if (dialogue_read_answer(rows[i].api, str(body), &text, IGNORE_ERROR) != rows[i].answer ||
            (rows[i].text && !streq(buf_text(&text), rows[i].text)))
            fail_msg("%s", body);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_three_replies_are_read),
        cmocka_unit_test(one_fence_is_tolerated),
        cmocka_unit_test(a_reply_may_follow_thinking_or_fit_the_schema),
        cmocka_unit_test(all_else_is_refused),
        cmocka_unit_test(a_reply_is_bounded),
        cmocka_unit_test(each_api_gets_its_own_request),
        cmocka_unit_test(an_answer_is_one_whole_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
