#include "broker/connector/egress/verdict.h"

/* clang-format off */
/* With the addresses at which clouds serve a machine's credentials. */
static const List link_local = LIST(
    "169.254.0.0/16", "[fe80::]/10", "168.63.129.16", "100.100.100.200", "[fd00:ec2::]/32");
static const List private_ranges = LIST(
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15",
    "[fc00::]/7", "[fec0::]/10");
/* 6to4 and Teredo addresses can wrap any other. */
static const List reserved = LIST(
    "0.0.0.0/8", "192.0.0.0/24", "224.0.0.0/3", "[2002::]/16", "[2001::]/32");
/* clang-format on */

const char *verdict_entry(List entries, const Host *host) {
    const char *found = NULL;
    Host four = *host, six = *host;
    if (streq(host->name, "localhost")) {
        host_parse(&four, str("127.0.0.1"));
        host_parse(&six, str("[::1]"));
        four.port = six.port = host->port;
    }
    HostRule rule;
    LIST_EACH (entry, entries)
        if (host_rule_parse(&rule, str(entry)) && (!found || rule.trusted) &&
            (host_rule_matches(&rule, host) || host_rule_matches(&rule, &four) ||
             host_rule_matches(&rule, &six)))
            found = entry;
    return found;
}

const char *verdict_address(List entries, const char *entry, const Host *address) {
    HostRule rule;
    LIST_EACH (listed, entries)
        if (host_rule_parse(&rule, str(listed)) && !rule.below && host_rule_matches(&rule, address))
            return NULL;
    Host meant = *address;
    if (host_within(address, LIST("[64:ff9b::]/96"))) { /* NAT64 */
        struct sockaddr_in inner = {AF_INET, .sin_addr = {address->address.s6_addr32[3]}};
        meant = host_of_address((const struct sockaddr *)&inner);
    }
    if (host_within(&meant, link_local))
        return "a link-local";
    if (host_is_loopback(&meant))
        return entry[0] == HOST_TRUSTED ? NULL : "a loopback";
    if (host_within(&meant, private_ranges))
        return entry[0] == HOST_TRUSTED ? NULL : "a private";
    return host_within(&meant, reserved) || !host_within(&meant, LIST("0.0.0.0/0", "[2000::]/3"))
               ? "a reserved"
               : NULL;
}

static const char *first_set(List environment, List names) {
    LIST_EACH (name, names) {
        const char *value = list_value(environment, name);
        if (value && value[0])
            return value;
    }
    return NULL;
}

static bool is_exempt(List environment, const Host *host) {
    AUTO_FREE char *list = str_dup(str(first_set(environment, LIST("no_proxy", "NO_PROXY"))));
    for (char *rest = list, *word; (word = strsep(&rest, ", "));) {
        const char *name = word + strspn(word, "*.");
        AUTO_FREE char *below = xprintf("*.%s", name);
        if (streq(word, "*") || host_within(host, LIST(name, below)))
            return true;
    }
    return false;
}

const char *verdict_proxy(List environment, const Host *host, bool secure) {
    if (host_is_loopback(host) || is_exempt(environment, host))
        return NULL;
    return first_set(environment,
                     LIST(secure ? "https_proxy" : "http_proxy",
                          secure ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy", "ALL_PROXY"));
}
