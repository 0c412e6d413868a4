#include "protocol/config/hosts.h"

#include "protocol/base/uri.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#define ADDRESS_BITS 128
#define MAPPED_BITS 96

static bool parse_number(const char *text, unsigned max, unsigned *number) {
    size_t digits = strspn(text, "0123456789");
    *number = (unsigned)strtoul(text, NULL, 10);
    return digits > 0 && digits <= 5 && !text[digits] && *number <= max;
}

static void set_address(Host *host, int family, const void *address) {
    host->literal = true;
    host->address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (family == AF_INET)
        memcpy(host->address.s6_addr + 12, address, 4);
    else
        memcpy(&host->address, address, sizeof(host->address));
    if (IN6_IS_ADDR_V4MAPPED(&host->address))
        inet_ntop(AF_INET, host->address.s6_addr + 12, host->name, sizeof(host->name));
    else
        inet_ntop(AF_INET6, &host->address, host->name, sizeof(host->name));
}

static bool parse_address(Host *host, int family, const char *text) {
    struct in6_addr address;
    if (inet_pton(family, text, &address) != 1)
        return false;
    set_address(host, family, &address);
    return true;
}

static bool parse_name(Host *host, const char *text) {
    size_t length = strlen(text);
    length -= length > 0 && text[length - 1] == '.';
    if (length == 0 || length > MAX_HOST_BYTES)
        return false;
    for (size_t i = 0; i < length; i++) {
        const bool inner_dot = text[i] == '.' && i > 0 && i + 1 < length && text[i + 1] != '.';
        if (!isalnum((unsigned char)text[i]) && text[i] != '-' && text[i] != '_' && !inner_dot)
            return false;
        host->name[i] = (char)tolower((unsigned char)text[i]);
    }
    /* A resolver takes 2130706433 and 0x7f.1 for addresses. */
    return !inet_aton(host->name, &(struct in_addr){0});
}

/* Cuts ":PORT" off `text`. */
static bool take_port(Host *host, char *text) {
    const char *bracket = strrchr(text, ']');
    char *colon = strchr(bracket ? bracket : text, ':');
    unsigned port;
    if (!colon)
        return true;
    *colon = '\0';
    if (!parse_number(colon + 1, UINT16_MAX, &port))
        return false;
    host->port = (uint16_t)port;
    return port > 0;
}

static bool parse_bare(Host *host, char *text) {
    const size_t length = strlen(text);
    if (text[0] != '[' || text[length - 1] != ']')
        return parse_address(host, AF_INET, text) || parse_name(host, text);
    text[length - 1] = '\0';
    return parse_address(host, AF_INET6, text + 1);
}

bool host_parse(Host *host, Str text) {
    AUTO_FREE char *copy = str_dup(text);
    *host = (Host){0};
    return strlen(copy) == text.len && take_port(host, copy) && parse_bare(host, copy);
}

Host host_of_address(const struct sockaddr *address) {
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    const bool is_four = address->sa_family == AF_INET;
    Host host = {.port = ntohs(is_four ? four->sin_port : six->sin6_port)};
    set_address(&host, address->sa_family,
                is_four ? (const void *)&four->sin_addr : (const void *)&six->sin6_addr);
    return host;
}

socklen_t host_to_address(const Host *host, Address *address) {
    *address = (Address){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(host->port)}};
    if (!IN6_IS_ADDR_V4MAPPED(&host->address)) {
        address->v6.sin6_addr = host->address;
        return sizeof(address->v6);
    }
    address->v4.sin_family = AF_INET; /* the port is in the same place */
    memcpy(&address->v4.sin_addr, host->address.s6_addr + 12, sizeof(address->v4.sin_addr));
    return sizeof(address->v4);
}

char *host_text(const Host *host) {
    Buf text = {0};
    buf_printf(&text, strchr(host->name, ':') ? "[%s]" : "%s", host->name);
    if (host->port)
        buf_printf(&text, ":%u", host->port);
    return buf_take(&text);
}

bool host_is_loopback(const Host *host) {
    const struct in6_addr *address = &host->address;
    if (!host->literal)
        return streq(host->name, "localhost");
    return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr[12] == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(address);
}

bool host_spells_loopback(const char *text) {
    Host host;
    return host_parse(&host, str(text)) && host_is_loopback(&host) &&
           (host.literal || !strchr(text, '.'));
}

bool host_rule_parse(HostRule *rule, Str text) {
    AUTO_FREE char *copy = str_dup(text);
    *rule = (HostRule){.trusted = copy[0] == HOST_TRUSTED, .bits = ADDRESS_BITS};
    char *rest = copy + rule->trusted;
    if (strlen(copy) != text.len || !take_port(&rule->host, rest))
        return false;
    rule->below = rest[0] == '*';
    if (rule->below)
        return !rest[1] || (rest[1] == '.' && parse_name(&rule->host, rest + 2));
    char *slash = strchr(rest, '/');
    if (!slash)
        return parse_bare(&rule->host, rest);
    *slash = '\0';
    const unsigned skipped = rest[0] == '[' ? 0 : MAPPED_BITS;
    const bool has_bits = parse_number(slash + 1, ADDRESS_BITS - skipped, &rule->bits);
    rule->bits += skipped;
    return has_bits && parse_bare(&rule->host, rest) && rule->host.literal;
}

bool url_split(Url *url, Str text) {
    *url = (Url){.secure = text.len > 8 && strncasecmp(text.data, "https://", 8) == 0};
    if (!url->secure && (text.len <= 7 || strncasecmp(text.data, "http://", 7) != 0))
        return false;
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.data[i] <= ' ' || (unsigned char)text.data[i] > '~')
            return false;
    const Uri uri = uri_split(text);
    url->login = uri.login;
    url->authority = uri.host_port;
    url->rest = (Str){uri.path.data, (size_t)(text.data + text.len - uri.path.data)};
    if (!host_parse(&url->host, url->authority))
        return false;
    if (!url->host.port)
        url->host.port = url->secure ? 443 : 80;
    return true;
}
