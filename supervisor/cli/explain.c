/* explain and review. Whatever the decision, showing it is a success. */
#include "protocol/config/rule.h"
#include "supervisor/cli/arguments.h"
#include "supervisor/cli/mcp.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/verbs.h"

static void add_field(Table *table, const char *label, const Json *object, const char *key) {
    SCOPED(Strings) texts = {0};
    const char *text = member_text(&texts, object, key);
    if (text[0])
        table_add_prose(table, label, text);
}

static void show_steps(const Json *steps) {
    SCOPED(Table) table = {0};
    if (!json_first(steps, JSON_ARRAY))
        return;
    table_add(&table, LIST("STEP", "OUTCOME", "DETAIL"));
    JSON_EACH (step, steps) {
        SCOPED(Strings) texts = {0};
        table_add(&table,
                  LIST(member_text(&texts, step, "step"), member_text(&texts, step, "outcome"),
                       member_text(&texts, step, "detail")));
    }
    table_print(&table);
    say_nothing();
}

static void show_decision(const Json *explanation) {
    SCOPED(Table) table = {0};
    show_steps(json_get(explanation, "steps"));
    add_field(&table, "Decision", explanation, "decision");
    add_field(&table, "Decided by", explanation, "decided_by");
    add_field(&table, "Rule", explanation, "rule");
    add_field(&table, "Reason", explanation, "reason");
    JSON_EACH (observed, json_get(explanation, "observed")) {
        SCOPED(Strings) texts = {0};
        AUTO_FREE char *words = xprintf("With %s: %s", member_text(&texts, observed, "rule"),
                                        member_text(&texts, observed, "would"));
        table_add_prose(&table, "Observed", words);
    }
    table_print(&table);
}

static void show_dialogue(const Json *dialogue) {
    SCOPED(Buf) scratch = {0};
    JSON_EACH (turn, dialogue) {
        const Json *role = json_get(turn, "role");
        if (json_string_is(role, "system"))
            continue;
        say(json_string_is(role, "assistant") ? "The model:" : "Postern:");
        say_lines("  | ", json_string(json_get(turn, "content"), &scratch));
        say_nothing();
    }
}

static void show_evidence(const Json *files) {
    SCOPED(Table) table = {0};
    if (!json_first(files, JSON_ARRAY))
        return;
    table_add(&table, LIST("FILE", "STATE", "SHA-256"));
    JSON_EACH (file, files) {
        SCOPED(Strings) texts = {0};
        table_add(&table,
                  LIST(member_text(&texts, file, "path"), member_text(&texts, file, "state"),
                       member_text(&texts, file, json_get(file, "sha256") ? "sha256" : "problem")));
    }
    table_print(&table);
    say_nothing();
}

static void show_review(const Json *review) {
    SCOPED(Table) table = {0};
    show_dialogue(json_get(review, "dialogue"));
    show_evidence(json_get(review, "files"));
    add_field(&table, "Model", review, "model");
    add_field(&table, "Model calls", review, "model_calls");
    add_field(&table, "Time (ms)", review, "duration_ms");
    add_field(&table, "Verdict", review, "verdict");
    add_field(&table, "Risk", review, "risk");
    add_field(&table, "Because", review, "reason");
    table_print(&table);
    say_nothing();
}

static void show_explanation(const Options *options, const Json *explanation) {
    if (options->json) {
        print_json(json_raw(explanation));
        return;
    }
    if (json_get(explanation, "review"))
        show_review(json_get(explanation, "review"));
    show_decision(explanation);
}

int explain_main(const Options *options) {
    Error error;
    AUTO_FREE char *arguments = arguments_of_tool(options);
    AUTO(Mcp) *mcp = mcp_open(options, &error);
    const Json *explanation =
        mcp ? mcp_explain(mcp, options->words[0], str(arguments), &error) : NULL;
    if (!explanation)
        return fail(&error);
    show_explanation(options, explanation);
    return EXIT_SUCCESS;
}

int review_main(const Options *options) {
    Error error;
    if (options->eval)
        return eval_main(options);
    if (options->word_count == 0)
        usage_error(options, "usage: postern review COMMAND... | --eval");
    AUTO_FREE char *arguments = arguments_of_command(options);
    AUTO(Mcp) *mcp = mcp_open(options, &error);
    const Json *explanation = mcp ? mcp_explain(mcp, COMMAND_TOOL, str(arguments), &error) : NULL;
    if (!explanation)
        return fail(&error);
    show_explanation(options, explanation);
    const Json *review = json_get(explanation, "review");
    if (!review && !options->json)
        say("The model was not asked: no verdict could change this.");
    return json_string_is(json_get(review, "verdict"), "unavailable") ? EXIT_FAILURE : EXIT_SUCCESS;
}
