/* A stateless server's `subscriptions/listen`. If the server ends it, it is opened again. */
#pragma once

#include "broker/daemon/upstream/request.h"

/* `filter` is the members of `notifications`. `reopened` is optional, and runs after each gap. It
 * belongs to the server's present process, and does nothing once that has ended. */
Subscription *subscription_new(Upstream *upstream, Str filter, void (*reopened)(Upstream *));
/* Tells the server. */
void subscription_free(Subscription *subscription);
/* Whether a notification with these params came on it. Accepts a NULL subscription. */
bool subscription_carried(const Subscription *subscription, const Json *params);
/* The server sent notifications/cancelled for this id, which may be no subscription's. */
void subscriptions_take_cancel(Upstream *upstream, const Json *id);
