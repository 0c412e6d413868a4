#include "reviewer/reply.h"

#include "protocol/json/json.h"

#include <ctype.h>
#include <strings.h>

/* The reason comes first, so that a model that does not think has written it before it decides. */
#define SHAPE(reason, members, names)                                                              \
    "{\"type\":\"object\",\"properties\":{\"reason\":{\"type\":\"string\"" reason "}," members     \
    "},\"required\":[\"reason\"," names "],\"additionalProperties\":false}"
#define ONE_OF(name, words) "\"" name "\":{\"type\":\"string\",\"enum\":[" words "]}"
#define READ_SHAPE(reason, paths)                                                                  \
    SHAPE(reason,                                                                                  \
          ONE_OF("action", "\"read_files\"") ",\"paths\":{\"type\":\"array\",\"minItems\":1" paths \
                                             ",\"items\":{\"type\":\"string\"}}",                  \
          "\"action\",\"paths\"")
/* It has an action like the others. A small model goes on with the key that it wrote last time, and
 * could otherwise only read or give up. */
#define VERDICT_SHAPE(reason)                                                                      \
    SHAPE(reason,                                                                                  \
          ONE_OF("action", "\"verdict\"") "," ONE_OF("verdict", "\"safe\",\"unsafe\"") "," ONE_OF( \
              "risk", "\"low\",\"medium\",\"high\",\"critical\""),                                 \
          "\"action\",\"verdict\",\"risk\"")
#define ENDING_SHAPES(reason)                                                                      \
    VERDICT_SHAPE(reason) "," SHAPE(reason, ONE_OF("action", "\"unavailable\""), "\"action\"")
#define SCHEMA(shapes)                                                                             \
    "{\"type\":\"object\",\"properties\":{\"reply\":{\"anyOf\":[" shapes                           \
    "]}},\"required\":[\"reply\"],\"additionalProperties\":false}"
#define SHORT_REASON ",\"maxLength\":300"
#define FEW_PATHS ",\"maxItems\":4" /* three rounds of them are all the files that it can get */

const char *reply_schema(bool may_read, bool bounded) {
    if (bounded)
        return may_read
                   ? SCHEMA(READ_SHAPE(SHORT_REASON, FEW_PATHS) "," ENDING_SHAPES(SHORT_REASON))
                   : SCHEMA(ENDING_SHAPES(SHORT_REASON));
    return may_read ? SCHEMA(READ_SHAPE("", "") "," ENDING_SHAPES("")) : SCHEMA(ENDING_SHAPES(""));
}

const char *risk_name(Risk risk) {
    return (const char *const[]){"low", "medium", "high", "critical"}[risk];
}

void reply_clear(ModelReply *reply) {
    strings_clear(&reply->paths);
    free(reply->reason);
    *reply = (ModelReply){0};
}

static Str trim(Str text) {
    while (text.len && isspace((uint8_t)text.data[0]))
        text = (Str){text.data + 1, text.len - 1};
    while (text.len && isspace((uint8_t)text.data[text.len - 1]))
        text.len--;
    return text;
}

/* Other models' marks count only if the text begins with theirs. */
static const char *thinking_end(Str start) {
    static const char *const marks[][2] = {
        {"<thinking>", "</thinking>"},
        {"<thought>", "</thought>"},
        {"<reasoning>", "</reasoning>"},
        {"<seed:think>", "</seed:think>"},
        {"[THINK]", "[/THINK]"},
        {"◁think▷", "◁/think▷"},
        {"<|channel|>analysis", "<|channel|>final<|message|>"},
    };
    for (size_t i = 0; i < COUNT(marks); i++)
        if (str_equal(str_head(start, strlen(marks[i][0])), str(marks[i][0])))
            return marks[i][1];
    return "</think>";
}

/* Some templates open the thinking themselves, so its end alone counts. That end may also be quoted
 * from a file, with a verdict after it. So the first one is taken, which leaves any second verdict
 * in the reply, and none is looked for in a text that begins as a reply. */
Str reply_after_thinking(Str text) {
    const Str start = trim(text);
    if (!start.len || start.data[0] == '{' || start.data[0] == '`')
        return text;
    const char *mark = thinking_end(start), *end = memmem(text.data, text.len, mark, strlen(mark));
    if (!end)
        return text;
    end += strlen(mark);
    return trim((Str){end, text.len - (size_t)(end - text.data)});
}

static Str without_fence(Str text) {
    if (text.len < 6 || memcmp(text.data, "```", 3) != 0 ||
        memcmp(text.data + text.len - 3, "```", 3) != 0)
        return text;
    Str inner = {text.data + 3, text.len - 6};
    if (inner.len >= 4 && strncasecmp(inner.data, "json", 4) == 0)
        inner = (Str){inner.data + 4, inner.len - 4};
    return inner;
}

static bool read_paths(ModelReply *reply, const Json *paths, Error *error) {
    reply->kind = REPLY_READ;
    if (!json_is(paths, JSON_ARRAY) || paths->count == 0 || paths->count > REPLY_MAX_PATHS)
        return error_set(error, "\"paths\" must be an array of 1 to %d paths", REPLY_MAX_PATHS);
    JSON_EACH (item, paths) {
        AUTO_FREE char *path = json_cstring(item);
        if (!path || !path[0])
            return error_set(error, "each path must be a string that is not empty");
        strings_add(&reply->paths, path);
    }
    return true;
}

static bool read_verdict(ModelReply *reply, const Json *root, Error *error) {
    reply->kind = REPLY_VERDICT;
    reply->safe = json_string_is(json_get(root, "verdict"), "safe");
    if (!reply->safe && !json_string_is(json_get(root, "verdict"), "unsafe"))
        return error_set(error, "\"verdict\" must be \"safe\" or \"unsafe\"");
    for (reply->risk = RISK_LOW; reply->risk <= RISK_CRITICAL; reply->risk++)
        if (json_string_is(json_get(root, "risk"), risk_name(reply->risk)))
            return true;
    return error_set(error, "\"risk\" must be \"low\", \"medium\", \"high\" or \"critical\"");
}

bool reply_parse(ModelReply *reply, Str text, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    if (text.len > REPLY_MAX_BYTES)
        return error_set(error, "it is longer than %zu bytes", REPLY_MAX_BYTES);
    const Json *root = json_parse(&doc, without_fence(trim(text)), error);
    if (!root)
        return error_prefix(error, "it is not exactly one JSON object");
    if (root->count == 1 && json_get(root, "reply"))
        root = json_get(root, "reply");
    reply->reason = json_cstring(json_get(root, "reason"));
    if (!reply->reason)
        return error_set(error, "it must be an object with a \"reason\" that is a string");
    /* Keys cannot repeat, so counting them rules out any other. */
    const Json *action = json_get(root, "action");
    if (action ? json_string_is(action, "verdict") && root->count == 4 : root->count == 3)
        return read_verdict(reply, root, error);
    if (json_string_is(action, "read_files") && root->count == 3)
        return read_paths(reply, json_get(root, "paths"), error);
    reply->kind = REPLY_UNAVAILABLE;
    return (json_string_is(action, "unavailable") && root->count == 2) ||
           error_set(error, "its fields are not those of any of the three replies");
}
