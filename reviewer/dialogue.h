/* A conversation with a model, in the shapes of OpenAI's chat completions and Anthropic's Messages.
 */
#pragma once

#include "protocol/config/config.h"

typedef struct Turn {
    const char *role;
    char *content;
} Turn;

/* The first turn is the system's. */
typedef VEC(Turn) Dialogue;

void dialogue_clear(Dialogue *dialogue);
/* `role` is not copied. */
void dialogue_add(Dialogue *dialogue, const char *role, Str content);
/* As a JSON array of {role, content}, from turn `first`. */
void dialogue_put_json(const Dialogue *dialogue, size_t first, Buf *out);
void dialogue_put_request(const Dialogue *dialogue, ReviewApi api, const char *model, Buf *out);

typedef enum Answer {
    ANSWER_TEXT,
    ANSWER_FLAWED, /* cut short, or more than text: the model may try again */
    ANSWER_BROKEN, /* not that API's answer at all */
} Answer;

/* Appends what the model said to `text`. */
Answer dialogue_read_answer(ReviewApi api, Str body, Buf *text, Error *error);
/* Appends the message in an error's body, if there is one. */
void dialogue_read_error(Str body, Buf *message);
