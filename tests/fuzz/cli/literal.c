/* Gemini CLI's policies and Codex's rules, which a cloned project can bring. */
#include "supervisor/cli/agent_rules/reader.h"
#include "tests/fuzz/fuzz.h"

static void check(const char *text, bool (*literal)(Buf *, const char *, Error *),
                  ReadSyntax *read) {
    SCOPED(Buf) json = {0};
    SCOPED(JsonDoc) doc = {0};
    SCOPED(AgentRules) rules = {0};
    Reader reader = {&rules, "/home/a", "file"};
    if (!literal(&json, text, IGNORE_ERROR))
        return;
    const Json *root = json_parse(&doc, buf_str(&json), IGNORE_ERROR);
    assert(root || doc.fault != JSON_FAULT_SYNTAX);
    read(&reader, root);
    reader_finish(&reader);
}

FUZZ(input) {
    AUTO_FREE char *text = str_dup(input);
    check(text, literal_read_toml, gemini_read_policies);
    check(text, literal_read_toml, codex_read_requirements);
    check(text, literal_read_calls, codex_read_rules);
}
