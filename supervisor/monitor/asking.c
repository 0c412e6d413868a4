#include "supervisor/monitor/asking.h"

#include "supervisor/monitor/rules.h"

#include <errno.h>

#define MAX_SHOWN_BYTES (4 * KIB)

typedef struct Waiting {
    TAILQ_ENTRY(Waiting) entry;
    uint64_t id, author;
    Question question;
    char *target, *reason;
    Parked *parked;
} Waiting;

static TAILQ_HEAD(, Waiting) all = TAILQ_HEAD_INITIALIZER(all);

void asking_put(const Question *question) {
    Waiting *waiting = NEW(Waiting);
    AUTO_FREE char *shown = str_dup(str_head(str(question->shown), MAX_SHOWN_BYTES));
    *waiting = (Waiting){.author = question->author->id,
                         .question = *question,
                         .target = xstrdup(question->target),
                         .reason = str_dup(str(question->reason)),
                         .parked = request_park()};
    waiting->question.target = waiting->target;
    waiting->question.reason = waiting->question.shown = waiting->reason;
    waiting->question.detail = NULL;
    waiting->id = monitor_next_question();
    TAILQ_INSERT_TAIL(&all, waiting, entry);
    link_send(monitor.link, boundary_ask, .id = waiting->id, .launch = waiting->author,
              .kind = question->kind, .targets = LIST(question->target),
              .details = question->detail ? LIST(question->detail) : NULL, .reason = shown,
              .may_save = question->may_save);
}

bool asking_message(const Message *message) {
    if (message->type != MESSAGE_boundary_answer)
        return false;
    const Message_boundary_answer *answer = &message->boundary_answer;
    Waiting *waiting;
    TAILQ_FOREACH (waiting, &all, entry)
        if (waiting->id == answer->id)
            break;
    if (!waiting)
        return false;
    TAILQ_REMOVE(&all, waiting, entry);
    Question *question = &waiting->question;
    if ((question->author = author_find(waiting->author)) && question->answered)
        question->answered(question, answer->allowed);
    /* The broker tells of a command's or a server's refusals. An agent has only its run's end. */
    if (question->author && question->author->kind == AUTHOR_AGENT && answer->reason[0])
        author_note(question->author, answer->reason);
    if (question->author && answer->allowed)
        parked_retry(waiting->parked);
    else
        parked_refuse(waiting->parked, EACCES);
    free(waiting->target);
    free(waiting->reason);
    free(waiting);
    return true;
}
