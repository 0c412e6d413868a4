/* The entries of audit.forward: collectors that get a copy of the audit log. */
#pragma once

#include "protocol/config/expand.h"
#include "protocol/config/keys.h"

#define MAX_COLLECTORS 16
#define USUAL_HEARTBEAT_SECONDS 300
#define OTLP_LOGS_PATH "/v1/logs"
#define OTLP_TRACES_PATH "/v1/traces"
#define MIN_FORWARD_BYTES (2 * KIB)
#define MAX_FORWARD_BYTES MIB

typedef struct Collector {
    char *name;
    char *problem; /* why it is off, or NULL. It holds no secret */
    bool otlp;     /* or else syslog */
    uint64_t message_bytes, timeout_ms, settle_ms;
    Strings settings; /* url, header, proxy, ca, cert and key as in remote.h, and framing */
    Strings secrets;
    Strings fingerprints; /* what the supervisor has in place of `secrets` */
} Collector;
typedef VEC(Collector) Collectors;

extern const Key collector_layout;
bool collectors_check_names(const Checker *checker, const Json *collectors);
bool collector_check_url(const Json *entry, const char *url, Error *error);

/* In audit_expand.c. `forward` is the object of that name. */
void collectors_expand(Collectors *collectors, const Json *forward, const Variables *variables);
void collectors_read(Collectors *collectors, const Config *config, const Variables *variables);
void collector_clear(Collector *collector);
void collectors_clear(Collectors *collectors);
DEFINE_SCOPED(Collectors, collectors_clear)
