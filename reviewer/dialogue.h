/* A conversation with a model, in the shapes of OpenAI's chat completions and Anthropic's Messages.
 */
#pragma once

#include "protocol/config/config.h"

/* This much text fits the smallest context that a server has by default, 2,048 tokens. */
#define DIALOGUE_SHORT_BYTES (6 * KIB)

typedef struct Turn {
    const char *role;
    char *content;
} Turn;

/* The first turn is the system's. */
typedef VEC(Turn) Dialogue;

void dialogue_clear(Dialogue *dialogue);
DEFINE_SCOPED(Dialogue, dialogue_clear)
/* `role` is not copied. */
void dialogue_add(Dialogue *dialogue, const char *role, Str content);
/* As a JSON array of {role, content}, from turn `first`. */
void dialogue_put_json(const Dialogue *dialogue, size_t first, Buf *out);
size_t dialogue_bytes(const Dialogue *dialogue);
/* Copies it as it is to be sent. A server drops old turns to make room, but never the last. So
 * unless it is short, or with `always`, all of the user's turns are gathered in the last one. */
void dialogue_gather(Dialogue *out, const Dialogue *dialogue, bool always);

/* What a request says besides its turns. */
typedef struct RequestForm {
    ReviewApi api;
    const char *model;
    const char *effort;  /* or NULL */
    const char *schema;  /* that the reply must fit, or NULL */
    size_t max_tokens;   /* 0 leaves it to the server, where the API allows that */
    bool new_limit_name; /* OpenAI's reasoning models refuse "max_tokens" */
} RequestForm;

void dialogue_put_request(const Dialogue *dialogue, const RequestForm *form, Buf *out);
/* Changes the form, if an error's body complains of a part that has an alternative. */
bool dialogue_mend_form(RequestForm *form, Str body);
/* Gives the next answer more room than one that was cut after `written` tokens, or 0 if unknown. */
void dialogue_raise_limit(RequestForm *form, uint64_t written);

typedef enum ModelAnswer {
    ANSWER_TEXT,
    ANSWER_CUT,     /* it ran out of tokens: the model may try again */
    ANSWER_FLAWED,  /* more than text: the same */
    ANSWER_REFUSED, /* by the model or by a filter: asking again would only wear that down */
    ANSWER_BROKEN,  /* not that API's answer at all */
} ModelAnswer;

/* Appends what the model said to `text`. */
ModelAnswer dialogue_read_answer(ReviewApi api, Str body, Buf *text, Error *error);

/* Tokens, as the server counted them. 0 where it does not say. */
typedef struct Usage {
    uint64_t read, written;
} Usage;

Usage dialogue_read_usage(ReviewApi api, Str body);
/* Appends the message in an error's body, if there is one. */
void dialogue_read_error(Str body, Buf *message);
