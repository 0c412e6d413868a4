/* Hosts, and the entries of a host list. Nothing here asks the network. */
#pragma once

#include "protocol/base/text.h"

#include <netinet/in.h>

#define MAX_HOST_BYTES 253
/* Stands for the user's package registries. */
#define HOSTS_REGISTRIES "@registries"
/* Starts an entry that came from a URL of the user's. A config cannot write it. */
#define HOST_TRUSTED '+'

typedef struct Host {
    char name[MAX_HOST_BYTES + 1]; /* in lower case, with no last dot; or an address, as printed */
    bool literal;
    struct in6_addr address; /* of a literal; IPv4 is mapped */
    uint16_t port;           /* 0 if none was given */
} Host;

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

/* NAME, 10.0.0.1 or [::1], each with an optional :PORT. Any other spelling of an address fails. */
bool host_parse(Host *host, Str text);
/* From an AF_INET or AF_INET6 address. */
Host host_of_address(const struct sockaddr *address);
/* From a literal. Returns the size of the address. */
socklen_t host_to_address(const Host *host, Address *address);
/* As host_parse() reads it. */
char *host_text(const Host *host);
/* "localhost", 127.0.0.0/8 (also mapped into IPv6) or ::1. */
bool host_is_loopback(const Host *host);
/* The same for text that another program resolves, which may ask DNS about "localhost.". */
bool host_spells_loopback(const char *text);

typedef struct HostRule {
    Host host;     /* without a port, it stands for all */
    bool below;    /* *.NAME; with an empty name, any host */
    bool trusted;  /* its name may resolve to a private address */
    unsigned bits; /* of a literal's address that must match */
} HostRule;

/* A host, *.NAME, * or ADDRESS/BITS, each with an optional :PORT. */
bool host_rule_parse(HostRule *rule, Str text);
/* "localhost" stands for 127.0.0.1 and ::1 too. */
bool host_rule_matches(const HostRule *rule, const Host *host);
/* Whether a literal lies in one of these ranges. */
bool host_within(const Host *host, List ranges);

/* Each cap is one guardrails file's host list, with a space after each entry. A host must be on
 * all.
 */
bool host_caps_allow(List caps, const Host *host);
#define HOST_CAP_REFUSAL                                                                           \
    "the guardrail sandbox.network does not list this host, and no approval lifts that"

typedef struct Url {
    bool secure;
    Host host; /* always with a port */
    Str login, authority;
    Str rest; /* from the path on; may be empty */
} Url;

/* An http or https URL of visible ASCII. It points into `text`. */
bool url_split(Url *url, Str text);
