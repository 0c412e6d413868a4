/*
 * The broker of global servers lets many workspaces' brokers share one process. Each of them talks
 * to a shared proxy here, which looks like that server, in the legacy era. The proxy decides
 * nothing and records nothing: the workspace's broker does.
 */
#pragma once

#include "broker/daemon/upstream/pool.h"

/* Takes `bindings`, which has the one server. */
void shared_proxy_open(Message_session_open *message, Bindings *bindings);
void shared_proxy_close(uint64_t session);
void shared_proxies_poll(void);
