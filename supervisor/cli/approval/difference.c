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

/* The walk through a change, to each innermost value that differs. */
typedef struct Comparison {
    void (*visit)(const char *where, const Json *before, const Json *after, Buf *out);
    Buf *out;
    Buf where;
} Comparison;

static void compare_values(Comparison *walk, const Json *before, const Json *after);

static void compare_member(Comparison *walk, const Json *key, const Json *before,
                           const Json *after) {
    SCOPED(Buf) scratch = {0};
    size_t mark = walk->where.len;
    if (mark > 0)
        buf_putc(&walk->where, '.');
    buf_put_visible(&walk->where, json_string(key, &scratch));
    compare_values(walk, before, after);
    buf_resize(&walk->where, mark);
}

static void compare_values(Comparison *walk, const Json *before, const Json *after) {
    SCOPED(Buf) scratch = {0};
    if (same(before, after))
        return;
    if (!can_match_members(before) || !can_match_members(after)) {
        walk->visit(buf_text(&walk->where), before, after, walk->out);
        return;
    }
    JSON_EACH_MEMBER (key, value, before)
        compare_member(walk, key, value, json_get_str(after, json_string(key, &scratch)));
    JSON_EACH_MEMBER (key, value, after)
        if (!json_get_str(before, json_string(key, &scratch)))
            compare_member(walk, key, NULL, value);
}

static void compare(const Change *change, Comparison walk) {
    compare_values(&walk, change->before, change->after);
    buf_clear(&walk.where);
}

static void show_difference(const char *where, const Json *before, const Json *after,
                            Buf *out UNUSED) {
    if (where[0])
        say("    %s", where);
    if (before)
        say_json("    - ", before);
    if (after)
        say_json("    + ", after);
}

void change_show(const Change *change) {
    if (change->tool)
        say("  %s %s %.*s", change_kind(change), subject_of(change),
            STR_FORMAT(json_raw(change->tool)));
    else
        say("  %s instructions", change_kind(change));
    compare(change, (Comparison){show_difference});
}

/* As text, so that a reader who parses numbers as doubles still sees every digit. */
static void add_side(Buf *out, const char *name, const Json *value) {
    SCOPED(Buf) pretty = {0};
    if (!value)
        return;
    json_put_pretty(&pretty, value, 0);
    json_add_string(out, name, buf_str(&pretty));
}

static void put_difference(const char *where, const Json *before, const Json *after, Buf *out) {
    json_add_spliced(out, str("{"));
    json_add_text(out, "where", where);
    add_side(out, "before", before);
    add_side(out, "after", after);
    buf_putc(out, '}');
}

void change_put_json(const Change *change, Buf *out) {
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "what", subject_of(change));
    json_add_raw(out, "name", json_raw(change->tool));
    json_add_text(out, "change", change_kind(change));
    json_add_raw(out, "before", json_raw(change->before));
    json_add_raw(out, "after", json_raw(change->after));
    json_open(out, "differences", '[');
    compare(change, (Comparison){put_difference, out});
    buf_puts(out, "]}");
}
