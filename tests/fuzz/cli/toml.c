/* An agent's TOML settings: leaving names out never adds to them, whatever the text. */
#include "supervisor/cli/run/toml.h"
#include "tests/fuzz/fuzz.h"

FUZZ(input) {
    AUTO_FREE char *copy = fuzz_exact(input);
    const Str text = {copy, input.len};
    SCOPED(Buf) all = {0};
    SCOPED(Buf) without_top = {0};
    SCOPED(Buf) without_any = {0};
    toml_omit(&all, text, NULL, false);
    toml_omit(&without_top, text, LIST("mcp_servers"), false);
    toml_omit(&without_any, text, LIST("mcp_servers"), true);
    assert(without_any.len <= without_top.len && without_top.len <= all.len);
    assert(strstr(buf_text(&all), "mcp_servers") || strchr(buf_text(&all), '\\') ||
           without_any.len == all.len);
    assert(!starts_with(buf_text(&without_top), "\n[mcp_servers."));
    SCOPED(Buf) json = {0};
    assert(!toml_to_json(&json, buf_text(&all), IGNORE_ERROR) || json.data[0] == '{');
    SCOPED(Buf) removed = {0};
    SCOPED(Buf) added = {0};
    AUTO_FREE char *whole = str_dup(text);
    toml_remove(&removed, whole, LIST("mcp_servers", "a"));
    assert(removed.len <= text.len);
    assert(!toml_add(&added, whole, LIST("mcp_servers", "a"), false, "b = 1\n") ||
           added.len > strlen(whole));
}
