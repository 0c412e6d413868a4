/* One call that was handed over, from its arrival to its answer. */
#pragma once

#include "supervisor/launcher/enforce/handed_calls.h"
#include "supervisor/monitor/monitor.h"
#include "supervisor/monitor/resolve.h"

#include <linux/seccomp.h>

/* A call's result or negated errno, or one of these. */
typedef long Answer;
#define ANSWER_GO_ON LONG_MIN
#define ANSWER_NONE (LONG_MIN + 1)  /* it was answered already, or is parked */
#define ANSWER_LATER (LONG_MIN + 2) /* it would block, and is tried again */

typedef struct Request {
    int listener;
    struct seccomp_notif notice;
    const HandedCall *call;
    const Author *author;
    pid_t thread;
    int flags; /* with those that the call implies */
} Request;

/* ---- In requests.c ---- */

/* Takes the listener, and serves it from the loop. */
void requests_serve(int listener);
/* From now on, calls wait for good. */
void requests_stop(void);
/* Answers with a copy of `fd`. Returns ANSWER_NONE, or the error to answer with. */
Answer request_give(const Request *request, int fd, bool close_on_exec);
/* Frees the objection's sentence. Returns 0 if it allows. */
Answer request_heed(const Request *request, Objection objection);

/* ---- In calls.c ---- */

/* Completes a request that has its notice and author, and does it. */
Answer call_answer(Request *request);

/* The call's other arguments, from 0. */
uint64_t call_rest(const Request *request, unsigned index);
/* A lookup of `text` from the folder in this argument, which is counted as in HandedCall. */
Lookup call_lookup(const Request *request, unsigned folder, const char *text, Last last);
/* Reads and resolves the call's path, or its first if `from`. Each returns a negated errno. */
int call_find_name(const Request *request, bool from, Found *found);
/* The same for a file that must exist. `flags` are AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
int call_find_file(const Request *request, bool from, int flags, Found *found);

Change change_at(const Request *request, ChangeKind kind, const Found *at);
/* Takes the steps before the work, if `at` is watched. With 0, change_end() must follow. */
Answer change_begin(const Request *request, const Change *change, const Found *at);
/* Takes the step after it, and returns `result`. */
Answer change_end(const Change *change, const Found *at, Answer result);
/* A system call's result, as an answer. */
Answer outcome(long result);

/* ---- Each in the file of its kind ---- */

Answer answer_open(const Request *request);
Answer answer_make(const Request *request);
Answer answer_link(const Request *request);
Answer answer_rename(const Request *request);
Answer answer_unlink(const Request *request);
Answer answer_bind(const Request *request);
Answer answer_attribute(const Request *request);
Answer answer_exec(const Request *request);
