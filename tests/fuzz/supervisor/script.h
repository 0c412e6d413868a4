/*
 * Well-typed messages from words. Each field of the table takes the next word, and any word will
 * do. "$", like a missing word, is what the peer last heard in a field of that name, and "$2" what
 * it heard two before that. "_" is empty, commas part a list, and "@" is the scratch folder, which
 * no text can lead out of. No text has a "Z", so a secret with one can only be the config's.
 */
#pragma once

#include "tests/fuzz/supervisor/stage.h"

typedef struct Script {
    Peer *peer;
    Str words;
    Strings texts;
    VEC(Strings) lists;
} Script;

static void script_clear(Script *script) {
    strings_clear(&script->texts);
    VEC_EACH (list, &script->lists)
        strings_clear(list);
    vec_clear(&script->lists);
}
DEFINE_SCOPED(Script, script_clear)

static size_t last_digit(Str word) {
    unsigned digit = word.len ? (unsigned)(word.data[word.len - 1] - '0') : 0;
    return digit <= 9 ? digit : 0;
}

static const char *recall(const Peer *peer, const char *field, size_t skip) {
    for (size_t i = peer ? peer->heard.count : 0; i-- > 0;) {
        const char *value = list_value(LIST(peer->heard.data[i]), field);
        if (value && skip-- == 0)
            return value;
    }
    return "";
}

static const char *script_spell(Script *script, Str word) {
    Buf text = {0};
    for (const char *at = word.data; at < word.data + word.len; at++) {
        if (*at == '@')
            buf_printf(&text, "%s/", fuzz_scratch());
        else if (!strchr("/~Z", *at) && word.len > (*at == '_') &&
                 (*at != '.' || !text.len || text.data[text.len - 1] != '.'))
            buf_putc(&text, *at);
    }
    strings_add_owned(&script->texts, buf_take(&text));
    return script->texts.data[script->texts.count - 1];
}

static const char *script_text(Script *script, const char *field) {
    Str word = fuzz_take_until(&script->words, " ");
    return !word.len || word.data[0] == '$' ? recall(script->peer, field, last_digit(word))
                                            : script_spell(script, word);
}

static List script_list(Script *script) {
    Strings *list = vec_push(&script->lists, (Strings){0});
    for (Str rest = fuzz_take_until(&script->words, " "); rest.len;)
        strings_add(list, script_spell(script, fuzz_take_until(&rest, ",")));
    return strings_list(list);
}

static int script_fd(void) {
    int ends[2];
    assert(link_pair(ends, IGNORE_ERROR));
    close_fd(&ends[1]);
    return ends[0];
}

/* A word that names no message of this role still picks one, so that no mutation is wasted. */
static MessageType script_type(Role role, Str word) {
    MessageType allowed[MESSAGE_TYPES];
    size_t count = 0, sum = 0;
    for (MessageType type = 0; type < MESSAGE_TYPES; type++) {
        const MessageRule *rule = message_rule(type);
        if (!(rule->from & role) || !(rule->to & ROLE_SUPERVISOR))
            continue;
        if (str_equal(word, str(rule->name)))
            return type;
        allowed[count++] = type;
    }
    for (size_t i = 0; i < word.len; i++)
        sum += (uint8_t)word.data[i];
    assert(count > 0);
    return allowed[sum % count];
}

#define MESSAGE(name, from, to, cap, fields)                                                       \
    case MESSAGE_##name: {                                                                         \
        UNUSED __auto_type body = &message->name;                                                  \
        fields break;                                                                              \
    }

#define U64(field) body->field = strtoull(script_text(script, #field), NULL, 10);
#define BOOL(field) body->field = script_text(script, #field)[0] & 1;
#define TEXT(field) body->field = script_text(script, #field);
#define BYTES(field) body->field = str(script_text(script, #field));
#define TEXTS(field) body->field = script_list(script);
#define FD(field) body->field = script_fd();
static void script_fill(Script *script, Message *message) {
    switch (message->type) { /* NOLINTBEGIN(bugprone-branch-clone) */
#include "protocol/ipc/table.def"
    case MESSAGE_TYPES:
        abort();
    } /* NOLINTEND(bugprone-branch-clone) */
}
#undef U64
#undef BOOL
#undef TEXT
#undef BYTES
#undef TEXTS
#undef FD

#define U64(field) strings_add_owned(&peer->heard, xprintf(#field "=%ju", (uintmax_t)body->field));
#define TEXT(field) strings_add_owned(&peer->heard, xprintf(#field "=%s", body->field));
#define BOOL(field)
#define BYTES(field)
#define TEXTS(field)
#define FD(field)
static void peer_remember(Peer *peer, const Message *message) {
    switch (message->type) { /* NOLINTBEGIN(bugprone-branch-clone) */
#include "protocol/ipc/table.def"
    case MESSAGE_TYPES:
        abort();
    } /* NOLINTEND(bugprone-branch-clone) */
}
