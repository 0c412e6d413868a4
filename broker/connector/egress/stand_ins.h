/*
 * DNS for programs that ignore proxies. No name is resolved: each gets a stand-in address on the
 * sandbox's loopback, and a connection to that address is then a connection to that name.
 */
#pragma once

#include "protocol/base/map.h"
#include "protocol/config/hosts.h"

/* A zeroed one is empty. */
typedef struct StandIns {
    Strings names; /* the place of each is the end of its address */
    Map places;
} StandIns;

/* Whether a name can lead anywhere. */
typedef bool StandInCheck(const Host *host);

/* Adds the answer to a DNS query. False for a packet that gets none. */
bool stand_ins_answer(StandIns *table, Str query, StandInCheck *check, Buf *answer);
/* The host, with the same port, that a reached address stands for. */
bool stand_ins_find(const StandIns *table, const Host *reached, Host *host);
void stand_ins_clear(StandIns *table);
