/*
 * The broker of global servers lets many workspaces' brokers share one process. To each it looks
 * like that server, in the legacy era. It decides nothing and records nothing: they do.
 */
#pragma once

#include "broker/daemon/upstream/pool.h"

/* Takes `bindings`, which has the one server. */
void shared_proxy_open(Message_session_open *message, Bindings *bindings);
void shared_proxy_close(uint64_t session);
void shared_proxies_poll(void);
