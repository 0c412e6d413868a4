/* The JSON index, and all that is written from it: splices, other spellings and redactions. */
#include "protocol/redact/redact.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "Zq7-planted"

/* cJSON is an independent reader, but it refuses lone surrogates and very long numbers. */
static void check_against_cjson(const Json *node, const cJSON *other) {
    AUTO_FREE char *text = json_cstring(node);
    assert(json_is(node, JSON_STRING) == cJSON_IsString(other));
    assert(json_is_true(node) == cJSON_IsTrue(other));
    assert(json_is(node, JSON_NULL) == cJSON_IsNull(other));
    assert(!text || streq(text, other->valuestring));
    assert(!json_is(node, JSON_NUMBER) || json_double(node, 0) == other->valuedouble);
    assert(node->count == (size_t)cJSON_GetArraySize(other));
    other = other->child;
    JSON_EACH (item, node) {
        check_against_cjson(item, other);
        other = other->next;
    }
    JSON_EACH_MEMBER (key, value, node) {
        SCOPED(Buf) scratch = {0};
        assert(json_get_str(node, json_string(key, &scratch)) == value);
        check_against_cjson(value, other);
        other = other->next;
    }
}

static void check_numbers(const Json *root) {
    const Json *before = NULL;
    for (const Json *node = root; node < root + root->span; node++) {
        if (node->type != JSON_NUMBER)
            continue;
        if (before && json_double(before, 0) < json_double(node, 0))
            assert(json_number_compare(before, node) < 0 && json_number_compare(node, before) > 0);
        before = node;
    }
}

static void check_spellings(const Json *root) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) compact = {0}, canonical = {0}, again = {0}, spliced = {0}, pretty = {0};
    json_put_compact(&compact, root);
    assert(json_equal(root, fuzz_must_parse(&doc, buf_str(&compact))));
    assert(!memchr(compact.data, '\n', compact.len));

    json_put_canonical(&canonical, root);
    assert(json_equal(root, fuzz_must_parse(&doc, buf_str(&canonical))));
    json_put_canonical(&again, doc.nodes.data);
    assert(str_equal(buf_str(&canonical), buf_str(&again)));

    buf_putc(&spliced, '{');
    json_add_members(&spliced, root, LIST("id"));
    json_add_raw(&spliced, "id", json_raw(json_get(root, "id")));
    buf_putc(&spliced, '}');
    assert(root->type != JSON_OBJECT || json_equal(root, fuzz_must_parse(&doc, buf_str(&spliced))));

    json_put_pretty(&pretty, root, 0);
    assert(!strchr(pretty.data, '\x1b') && !strstr(pretty.data, "\xc2\x9b"));
}

static void check_redacted_json(const Redactor *parent, const Json *root) {
    static const RedactLimits limits[] = {
        {0}, {8, 0}, {24, 64}, {0, 40, .unhashed = true}, {8, 64, .to_read = true}};
    AUTO(Redactor) *redactor = redactor_new(parent);
    redactor_learn(redactor, root);
    for (size_t i = 0; i < COUNT(limits); i++) {
        SCOPED(Buf) out = {0}, scratch = {0};
        SCOPED(JsonDoc) doc = {0};
        redact_json(redactor, &out, root, limits[i]);
        fuzz_must_parse(&doc, buf_str(&out));
        assert(!memchr(out.data, '\n', out.len));
        VEC_EACH (node, &doc.nodes) {
            Str text = json_string(node, &scratch);
            assert(limits[i].to_read || !text.len ||
                   !memmem(text.data, text.len, SECRET, strlen(SECRET)));
        }
    }
}

static void check_text(const Redactor *redactor, Str input) {
    SCOPED(Buf) out = {0}, head = {0}, quoted = {0};
    SCOPED(JsonDoc) doc = {0};
    if (!redact_text(redactor, &out, input))
        assert(str_equal(buf_str(&out), input));
    assert(!memmem(buf_text(&out), out.len, SECRET, strlen(SECRET)));
    redact_text_head(redactor, &head, input, input.len / 2);
    assert(!memmem(buf_text(&head), head.len, SECRET, strlen(SECRET)));
    json_put_string(&quoted, input);
    assert(json_is(fuzz_must_parse(&doc, buf_str(&quoted)), JSON_STRING));
}

FUZZ(input) {
    static Redactor *redactor;
    if (!redactor) {
        AUTO_FREE char *print = secret_fingerprint(str(SECRET));
        redactor = redactor_new(NULL);
        redactor_add_fingerprints(redactor, LIST(print));
    }
    check_text(redactor, input);

    SCOPED(JsonDoc) doc = {0}, moved = {0};
    const Json *root = json_parse(&doc, input, IGNORE_ERROR);
    /* Strings are scanned in blocks, and how much text is left must not change the verdict. */
    SCOPED(Buf) padded = {0};
    buf_printf(&padded, "%7s", "");
    buf_put(&padded, input);
    buf_printf(&padded, "%130s", "");
    assert(!root == !json_parse(&moved, buf_str(&padded), IGNORE_ERROR));
    if (!root) {
        assert(doc.fault_at <= input.len);
        return;
    }
    uint32_t unused;
    for (Str rest = input; rest.len;)
        assert(fuzz_take(&rest, utf8_decode(rest, &unused)).len > 0);
    AUTO(cJSON) *other = cJSON_ParseWithOpts(padded.data, NULL, true);
    if (other)
        check_against_cjson(root, other);
    check_numbers(root);
    check_spellings(root);
    check_redacted_json(redactor, root);
}
