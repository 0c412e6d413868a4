/* A call that waits for a person, and how it is put before them. */
#pragma once

#include "protocol/ipc/control.h"

/* An `approval_item` that outlives its message. */
typedef struct PendingApproval {
    Message_approval_item item;
    Strings texts, lists[3];
} PendingApproval;

/* Longer than the delay before a held key repeats. */
#define QUIET_MS 700
#define SAVE_QUESTION "Save it?  [y] yes  [n] no > "

/* The live ones, for which a call or a program waits now, come first. */
typedef VEC(PendingApproval) Requests;

/* Takes in what a message of the supervisor's says about the queue, if anything. */
void requests_follow(Requests *requests, const Message *message);
/* It lasts until the list changes. */
const Message_approval_item *requests_find(const Requests *requests, const char *id);
void requests_clear(Requests *requests);
/* Adds those that are open now. For a watcher, the link then carries each change. */
bool requests_fetch(Requests *requests, Link *link, Message_approvals_list list, Error *error);

/* Shows all of it: an approver must never decide on a part. */
void request_show(const Message_approval_item *item);
/* The same, and why it cannot be saved, if so. */
void request_show_with_note(const Message_approval_item *item);
/* The question, and the keys that answer it. */
const char *request_choices(const Message_approval_item *item);
/* NULL if a rule may be saved for it. Otherwise why not. */
const char *request_once_only(const Message_approval_item *item);
/* Shows the rule that this choice would save, and how far it would reach. */
void request_show_grant(const Message_approval_item *item, Choice choice);
/* Says what a decision came to. */
void request_show_outcome(const char *id, bool live, Choice choice, const char *grant_id);
