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
/* The whole text must be one of them, bare or in one code fence. The error is for the model. */
bool reply_parse(ModelReply *reply, Str text, Error *error);
