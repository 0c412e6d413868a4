/* Holding a host against a list. */
#include "protocol/config/hosts.h"

#include <strings.h>

static bool same_start(const struct in6_addr *a, const struct in6_addr *b, unsigned bits) {
    const unsigned whole = bits / 8, part = bits % 8;
    return memcmp(a, b, whole) == 0 &&
           (!part || (a->s6_addr[whole] ^ b->s6_addr[whole]) >> (8 - part) == 0);
}

bool host_rule_matches(const HostRule *rule, const Host *host) {
    const char *name = rule->host.name;
    if (rule->host.port && rule->host.port != host->port)
        return false;
    if (rule->host.literal)
        return host->literal && same_start(&rule->host.address, &host->address, rule->bits);
    if (!rule->below)
        return streq(name, host->name) ||
               (streq(name, "localhost") && list_has(LIST("127.0.0.1", "::1"), host->name));
    const size_t length = strlen(host->name), suffix = strlen(name);
    return !suffix ||
           (!host->literal && length > suffix && host->name[length - suffix - 1] == '.' &&
            streq(host->name + length - suffix, name));
}

bool host_within(const Host *host, List ranges) {
    HostRule rule;
    LIST_EACH (range, ranges)
        if (host_rule_parse(&rule, str(range)) && host_rule_matches(&rule, host))
            return true;
    return false;
}

static bool cap_allows(const char *cap, const Host *host) {
    HostRule rule;
    for (const char *end; (end = strchr(cap, ' ')); cap = end + 1)
        if (host_rule_parse(&rule, (Str){cap, (size_t)(end - cap)}) &&
            host_rule_matches(&rule, host))
            return true;
    return false;
}

bool host_caps_allow(List caps, const Host *host) {
    LIST_EACH (cap, caps)
        if (!cap_allows(cap, host))
            return false;
    return true;
}
