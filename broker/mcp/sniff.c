#include "broker/mcp/sniff.h"

#include "protocol/json/json.h"

static const Json *take_token(Sniff *sniff, JsonDoc *doc) {
    Str token = {sniff->token, sniff->token_len};
    sniff->token_len = 0;
    return token.len <= SNIFF_MAX_ID ? json_parse(doc, token, IGNORE_ERROR) : NULL;
}

static void end_key(Sniff *sniff) {
    SCOPED(JsonDoc) doc = {0};
    const Json *key = take_token(sniff, &doc);
    sniff->in_value = true;
    sniff->in_id = json_string_is(key, "id") && !sniff->id[0];
    sniff->has_method |= json_string_is(key, "method");
}

static void end_value(Sniff *sniff) {
    SCOPED(JsonDoc) doc = {0};
    const Json *id = sniff->in_id ? take_token(sniff, &doc) : NULL;
    if (id && (id->type == JSON_STRING || id->type == JSON_NUMBER))
        memcpy(sniff->id, id->data, id->len);
    sniff->token_len = 0;
    sniff->in_value = sniff->in_id = false;
}

/* Whether the byte was punctuation between the top-level members. */
static bool feed_structure(Sniff *sniff, char byte) {
    bool top = sniff->depth == 1, closes = byte == '}' || byte == ']';
    if (byte == '"')
        sniff->in_string = true;
    else if (byte == '{' || byte == '[')
        return sniff->depth++ == 0;
    else if (closes && sniff->depth > 0)
        sniff->depth--;

    if (top && byte == ':' && !sniff->in_value)
        end_key(sniff);
    else if (top && (byte == ',' || closes))
        end_value(sniff);
    else
        return false;
    return true;
}

void sniff_feed(Sniff *sniff, Str bytes) {
    for (size_t i = 0; i < bytes.len; i++) {
        char byte = bytes.data[i];
        if (sniff->in_string) {
            sniff->in_string = sniff->after_backslash || byte != '"';
            sniff->after_backslash = !sniff->after_backslash && byte == '\\';
        } else if (feed_structure(sniff, byte)) {
            continue;
        }
        if (sniff->depth > 0 && sniff->token_len <= SNIFF_MAX_ID)
            sniff->token[sniff->token_len++] = byte;
    }
}
