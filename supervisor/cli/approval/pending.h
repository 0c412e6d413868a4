/* A call that waits for a person, and how it is put before them. */
#pragma once

#include "protocol/ipc/control.h"

/* An `approval_item` that outlives its message. */
typedef struct PendingApproval {
    Message_approval_item item;
    Strings texts, paths;
} PendingApproval;

typedef VEC(PendingApproval) Requests;

void requests_add(Requests *requests, const Message_approval_item *item);
void requests_remove(Requests *requests, const char *id);
/* It lasts until the list changes. */
const Message_approval_item *requests_find(const Requests *requests, const char *id);
void requests_clear(Requests *requests);
DEFINE_SCOPED(Requests, requests_clear)
/* Adds those that are open now. With `watch`, the link then carries each change. */
bool requests_fetch(Requests *requests, Link *link, bool watch, Error *error);

/* Shows all of it: an approver must never decide on a part. */
void request_show(const Message_approval_item *item);
/* NULL if a rule may be saved for it. Otherwise why not. */
const char *request_once_only(const Message_approval_item *item);
/* Shows the rule that this choice would save, and how far it would reach. */
void request_show_grant(const Message_approval_item *item, Choice choice);
/* Says what a decision came to. */
void request_show_outcome(const char *id, Choice choice, const char *grant_id);
