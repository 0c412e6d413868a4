/*
 * One running sandbox's way out. The supervisor holds its egress listeners but accepts nothing: a
 * connector starts when the first connection waits, so a program that makes none costs none.
 */
#pragma once

#include "protocol/ipc/serving.h"
#include "supervisor/daemon/workspace/launch.h"

typedef struct Egress Egress;

/* NULL if the launch has no hosts or routes, and asks for none. `run` and `call_id` may be NULL. */
Egress *egress_new(const Workspace *workspace, Launch *launch, const char *run,
                   const char *call_id);
/* Its connector's last records are still taken. Accepts NULL. */
void egress_release(Egress *egress);
/* Releases it, and puts one in its place that has no connector yet, and no refusals. Each of these
 * five accepts NULL. */
void egress_renew(Egress **egress, bool keep_listeners);
/* Whom its records name from now on, and forgets the owners. `call_id` may be NULL. */
void egress_charge(Egress *egress, const char *run, const char *call_id);
/* The command with this launch id owns the connections that reach the proxy at its address. */
void egress_add_owner(Egress *egress, uint64_t launch_id, const char *run, const char *call_id);
/* Each connection is charged to the call that this page of a server names. */
void egress_follow(Egress *egress, int serving_page);
/* Holds it to the hosts that these guardrails allow. If those changed, its connections end. */
void egress_take_caps(Egress **egress, List caps);
void egress_forget_refusals(Egress *egress);
char *egress_proxy_address(uint64_t launch_id);
/* Adds what the launcher needs to open the egress listeners. Accepts NULL. */
void egress_describe(const Egress *egress, Message_launch *request);
/* False for a fault. */
bool egress_take_listener(Egress *egress, Message_egress_listener *egress_listener);
/* The first few reasons for which connections were refused. Accepts NULL. */
List egress_refusals(const Egress *egress);
