#include "broker/question.h"

static TAILQ_HEAD(, Question) questions = TAILQ_HEAD_INITIALIZER(questions);

uint64_t question_open(Question *question, Role peer, void (*answered)(void *, Message *),
                       void *context) {
    static uint64_t last_id;
    question_close(question);
    *question = (Question){++last_id, peer, answered, context};
    TAILQ_INSERT_TAIL(&questions, question, entry);
    return question->id;
}

void question_close(Question *question) {
    if (question->id)
        TAILQ_REMOVE(&questions, question, entry);
    question->id = 0;
}

bool questions_deliver(Role peer, uint64_t id, Message *answer) {
    TAILQ_EACH_SAFE (question, &questions, entry) {
        if (question->id == id && question->peer == peer) {
            question->answered(question->context, answer);
            break;
        }
    }
    return true;
}

void questions_abandon(Role peer) {
    /* An answer may close other questions, so each search starts over. */
    for (;;) {
        Question *question = TAILQ_FIRST(&questions);
        while (question && question->peer != peer)
            question = TAILQ_NEXT(question, entry);
        if (!question)
            return;
        question_close(question);
        question->answered(question->context, NULL);
    }
}
