/* Someone whom a listener has identified. Their calls run under the listener's account. */
#pragma once

#include "protocol/base/text.h"

#define CALLER_MAX_NAME_BYTES 256
#define CALLER_MAX_NAMES 256
/* Of the saved form of an API key; see supervisor/cli/token.c. */
#define API_KEY_VERSION 1
#define API_KEY_PREFIX "postern_"

/* A zeroed one is nobody but the account itself. */
typedef struct Caller {
    char *user;
    Strings groups, roles;
    bool roles_alone; /* it holds no role by its user or groups */
} Caller;

/* An empty `user` is the account itself. */
void caller_init(Caller *caller, const char *user, List groups, List roles, bool roles_alone);
void caller_clear(Caller *caller);
/* Not empty or long, and with nothing invisible in it. */
bool caller_name_valid(const char *name);

/* To and from the fields that messages have for one. */
#define CALLER_FIELDS(from)                                                                        \
    .caller = (from)->user, .groups = strings_list(&(from)->groups),                               \
    .roles = strings_list(&(from)->roles), .roles_alone = (from)->roles_alone
#define caller_take(to, message)                                                                   \
    caller_init(to, (message)->caller, (message)->groups, (message)->roles, (message)->roles_alone)
