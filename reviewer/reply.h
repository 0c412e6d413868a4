/* The three replies that a review model may give. */
#pragma once

#include "protocol/base/text.h"

#define REPLY_MAX_BYTES (16 * KIB)
#define REPLY_MAX_PATHS 64

typedef enum ModelReplyKind {
    REPLY_READ,
    REPLY_VERDICT,
    REPLY_UNAVAILABLE,
} ModelReplyKind;

typedef enum Risk {
    RISK_LOW,
    RISK_MEDIUM,
    RISK_HIGH,
    RISK_CRITICAL,
} Risk;

const char *risk_name(Risk risk);

typedef struct ModelReply {
    ModelReplyKind kind;
    Strings paths;
    bool safe;
    Risk risk;
    char *reason;
} ModelReply;

void reply_clear(ModelReply *reply);
DEFINE_SCOPED(ModelReply, reply_clear)
/* The replies as JSON Schema, for structured output. OpenAI's API takes no choice of shapes at the
 * top, so the reply is the one member "reply" of an object. `bounded` limits the reason and the
 * paths, in which a small model repeats itself until its tokens run out. */
const char *reply_schema(bool may_read, bool bounded);
/* What follows a reasoning model's thinking, where its server has left that in the text. */
Str reply_after_thinking(Str text);
/* The whole text must be one of them, by itself or as the schema has it, bare or in one code fence.
 * The error is for the model. */
bool reply_parse(ModelReply *reply, Str text, Error *error);
