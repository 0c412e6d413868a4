#include "supervisor/cli/approval/difference.h"

#include "protocol/base/map.h"
#include "supervisor/cli/output.h"

/* Matching members takes quadratic time, so a wider object is shown whole. */
#define MAX_MATCHED_MEMBERS 1000

void changes_clear(Changes *changes) {
    vec_clear(changes);
}

static bool same(const Json *a, const Json *b) {
    return a && b ? json_equal(a, b) : a == b;
}

static const Json *instructions_of(const Json *catalog) {
    const Json *instructions = json_get(catalog, "instructions");
    return json_is(instructions, JSON_STRING) ? instructions : NULL;
}

void changes_find(Changes *changes, const Json *before, const Json *after) {
    SCOPED(Map) unmatched = {0};
    SCOPED(Buf) scratch = {0};
    if (!same(instructions_of(before), instructions_of(after)))
        vec_push(changes, (Change){NULL, instructions_of(before), instructions_of(after)});
    JSON_EACH (tool, json_get(before, "tools"))
        map_put(&unmatched, json_string(json_get(tool, "name"), &scratch), (void *)tool);
    JSON_EACH (tool, json_get(after, "tools")) {
        const Json *name = json_get(tool, "name");
        const Json *old = map_remove(&unmatched, json_string(name, &scratch));
        if (!same(old, tool))
            vec_push(changes, (Change){name, old, tool});
    }
    JSON_EACH (tool, json_get(before, "tools"))
        if (map_remove(&unmatched, json_string(json_get(tool, "name"), &scratch)))
            vec_push(changes, (Change){json_get(tool, "name"), tool, NULL});
    /* A page has a catalog to itself. */
    const Json *app = json_first(json_get(after, "apps"), JSON_ARRAY);
    if (app)
        vec_push(changes, (Change){json_get(app, "name"),
                                   json_first(json_get(before, "apps"), JSON_ARRAY), app, true});
}

static const char *change_kind(const Change *change) {
    return !change->before ? "new" : !change->after ? "removed" : "changed";
}

static const char *subject_of(const Change *change) {
    return change->is_app ? "app" : change->tool ? "tool" : "instructions";
}

static bool can_match_members(const Json *value) {
    return value && value->type == JSON_OBJECT && value->count <= MAX_MATCHED_MEMBERS;
}

static void show_values(Buf *where, const Json *before, const Json *after);

static void show_member(Buf *where, const Json *key, const Json *before, const Json *after) {
    SCOPED(Buf) scratch = {0};
    size_t mark = where->len;
    if (mark > 0)
        buf_putc(where, '.');
    buf_put_visible(where, json_string(key, &scratch));
    show_values(where, before, after);
    buf_resize(where, mark);
}

static void show_values(Buf *where, const Json *before, const Json *after) {
    SCOPED(Buf) scratch = {0};
    if (same(before, after))
        return;
    if (can_match_members(before) && can_match_members(after)) {
        JSON_EACH_MEMBER (key, value, before)
            show_member(where, key, value, json_get_str(after, json_string(key, &scratch)));
        JSON_EACH_MEMBER (key, value, after)
            if (!json_get_str(before, json_string(key, &scratch)))
                show_member(where, key, NULL, value);
        return;
    }
    if (where->len > 0)
        say("    %s", buf_text(where));
    if (before)
        say_json("    - ", before);
    if (after)
        say_json("    + ", after);
}

void change_show(const Change *change) {
    SCOPED(Buf) where = {0};
    if (change->tool)
        say("  %s %s %.*s", change_kind(change), subject_of(change),
            STR_FORMAT(json_raw(change->tool)));
    else
        say("  %s instructions", change_kind(change));
    show_values(&where, change->before, change->after);
}

void change_put_json(const Change *change, Buf *out) {
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "what", subject_of(change));
    json_add_raw(out, "name", json_raw(change->tool));
    json_add_text(out, "change", change_kind(change));
    json_add_raw(out, "before", json_raw(change->before));
    json_add_raw(out, "after", json_raw(change->after));
    buf_putc(out, '}');
}
