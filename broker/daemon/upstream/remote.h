/*
 * What a remote server's connector says in place of a reply: an error with one more top-level
 * member, FAILURE_KEY. The connector takes such members out of all that the server writes, and a
 * local server's are not read.
 */
#pragma once

#include "broker/daemon/upstream/request.h"

/* False if the line just parsed is no such failure. Otherwise `reply` is filled in and points into
 * `problem`, and the server may have been stopped. */
bool remote_take_failure(Upstream *upstream, const Rpc *rpc, Reply *reply, Error *problem);
