#include "supervisor/launcher/enforce/egress_listeners.h"

#include "protocol/config/hosts.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#define OWN_LOOPBACK "localhost,127.0.0.1,::1,0.0.0.0"
#define PROXY_VARIABLES LIST("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
#define LOOPBACK_INDEX 1

static const uint16_t web_ports[] = {443, 80}; /* for programs that ignore proxies */

bool egress_is_proxied(const LaunchSpec *launch) {
    return !launch->network && (list_count(launch->hosts) || list_count(launch->routes));
}

static Host parse_at(const char *text, uint16_t port) {
    Host host;
    host_parse(&host, str(text));
    host.port = port;
    return host;
}

/* A port of 0 is any, and is then filled in. */
static int listen_at(Host *host) {
    Address address;
    socklen_t size = host_to_address(host, &address);
    AUTO_CLOSE int fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* A listed host's listener and that for all others have the same port. No program can bind it.
     */
    if (fd >= 0 && (host->port == 80 || host->port == 443))
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    /* An IPv6 address that was just added is not yet ready to be bound. */
    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &size) < 0)
        return -1;
    host->port = host_of_address(&address.any).port;
    return steal_fd(&fd);
}

/* Gives the sandbox's loopback device a listed address. */
static bool claim_address(const Host *host, size_t index) {
    const bool four = IN6_IS_ADDR_V4MAPPED(&host->address);
    AUTO_CLOSE int fd = socket(four ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct {
        struct in6_addr address;
        uint32_t bits;
        int device;
    } six = {host->address, 128, LOOPBACK_INDEX};
    if (fd < 0 || !four)
        return fd >= 0 && (ioctl(fd, SIOCSIFADDR, &six) == 0 || errno == EEXIST);
    struct ifreq request = {0};
    struct sockaddr_in *value = (void *)&request.ifr_addr;
    AUTO_FREE char *label = xprintf("lo:%zu", index);
    memcpy(request.ifr_name, label, strlen(label));
    *value = (struct sockaddr_in){AF_INET, .sin_addr = {host->address.s6_addr32[3]}};
    if (ioctl(fd, SIOCSIFADDR, &request) < 0)
        return errno == EEXIST;
    value->sin_addr.s_addr = INADDR_BROADCAST;
    return ioctl(fd, SIOCSIFNETMASK, &request) == 0 || errno == EEXIST;
}

/* Whether the entry stands for one host, rather than many. */
static bool single_host(const char *entry, Host *host) {
    return host_parse(host, str(entry + (entry[0] == HOST_TRUSTED)));
}

/* The address on loopback that stands for a name: the same for each entry that has it. */
static Host stand_in(const LaunchSpec *launch, const Host *named) {
    unsigned index = 0;
    for (Host host; !single_host(launch->hosts[index], &host) || !streq(host.name, named->name);)
        index++;
    AUTO_FREE char *text = xprintf("127.77.%u.%u", index / 250, index % 250 + 1);
    return parse_at(text, named->port);
}

void egress_listeners_put_names(const LaunchSpec *launch, Buf *out) {
    struct utsname machine = {0};
    SCOPED(Strings) seen = {0};
    Host host;
    uname(&machine);
    strings_add(&seen, "localhost");
    buf_puts(out, "127.0.0.1 localhost\n::1 localhost\n");
    LIST_EACH (entry, launch->hosts) {
        if (!single_host(entry, &host) || host.literal || list_has(strings_list(&seen), host.name))
            continue;
        strings_add(&seen, host.name);
        buf_printf(out, "%s %s\n", stand_in(launch, &host).name, host.name);
    }
    if (!list_has(strings_list(&seen), machine.nodename))
        buf_printf(out, "127.0.1.1 %s\n", machine.nodename);
}

static bool open_plain(Host place, const Host *host, EgressListenerOpened *opened) {
    AUTO_FREE char *target = host_text(host);
    AUTO_CLOSE int listener = listen_at(&place);
    /* Another entry has opened it, or the kernel has no IPv6. */
    return listener < 0 ? errno == EADDRINUSE || errno == EAFNOSUPPORT : opened(target, listener);
}

static bool open_host(const LaunchSpec *launch, size_t index, const Host *host,
                      EgressListenerOpened *opened) {
    if (streq(host->name, "localhost"))
        return open_plain(parse_at("127.0.0.1", host->port), host, opened) &&
               open_plain(parse_at("[::1]", host->port), host, opened);
    if (!host->literal)
        return open_plain(stand_in(launch, host), host, opened);
    return (host_is_loopback(host) || claim_address(host, index) || errno == EAFNOSUPPORT) &&
           open_plain(*host, host, opened);
}

static bool open_hosts(const LaunchSpec *launch, EgressListenerOpened *opened, Error *error) {
    Host host;
    for (size_t i = 0; i < list_count(launch->hosts); i++) {
        if (!single_host(launch->hosts[i], &host))
            continue;
        bool ok = !host.port || open_host(launch, i, &host, opened);
        for (size_t j = 0; ok && !host.port && !host_is_loopback(&host) && j < COUNT(web_ports);) {
            Host web = host;
            web.port = web_ports[j++];
            ok = open_host(launch, i, &web, opened);
        }
        if (!ok)
            return error_errno(error, "cannot open a way to %s", launch->hosts[i]);
    }
    return true;
}

/* See broker/connector/egress/stand_ins.h. */
static bool open_stand_ins(EgressListenerOpened *opened, Error *error) {
    const Host server = parse_at(EGRESS_NAME_SERVER, 53);
    Address address;
    const socklen_t size = host_to_address(&server, &address);
    AUTO_CLOSE int names = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = names >= 0 && bind(names, &address.any, size) == 0 && opened("?", names);
    for (size_t i = 0; ok && i < COUNT(web_ports); i++) {
        Host place = parse_at("0.0.0.0", web_ports[i]);
        AUTO_CLOSE int listener = listen_at(&place);
        ok = listener >= 0 && opened("*", listener);
    }
    return ok || error_errno(error, "cannot open a way out of the sandbox");
}

/* Returns the port, or 0. */
static unsigned open_any(EgressListeners *listeners, const char *address, const char *target,
                         EgressListenerOpened *opened, Error *error) {
    Host place = parse_at(address, 0);
    AUTO_CLOSE int listener = listen_at(&place);
    if (listener < 0 || !opened(target, listener))
        return error_errno(error, "cannot open a way out of the sandbox");
    return *vec_push(&listeners->ports, place.port);
}

static void set_all(EgressListeners *listeners, List names, const char *value) {
    LIST_EACH (name, names)
        strings_add_owned(&listeners->env, xprintf("%s=%s", name, value));
}

/* Whether the list has ports of the machine's loopback that have no egress listener of their own.
 */
static bool loopback_needs_proxy(const LaunchSpec *launch) {
    const Host usual = parse_at("127.0.0.1", 0), six = parse_at("[::1]", 0);
    HostRule rule;
    LIST_EACH (entry, launch->hosts)
        if (host_rule_parse(&rule, str(entry)) && !rule.below &&
            (host_rule_matches(&rule, &usual) || host_rule_matches(&rule, &six)))
            return true;
    return false;
}

static bool open_proxy(EgressListeners *listeners, const LaunchSpec *launch, bool own_network,
                       EgressListenerOpened *opened, Error *error) {
    const bool everywhere = own_network && launch->sandbox_id;
    const unsigned port =
        open_any(listeners, everywhere ? "0.0.0.0" : "127.0.0.1", "", opened, error);
    listeners->open_proxy = everywhere ? port : 0;
    AUTO_FREE char *url = xprintf("http://127.0.0.1:%u", port);
    set_all(listeners, PROXY_VARIABLES, url);
    set_all(listeners, LIST("no_proxy", "NO_PROXY"),
            own_network && !loopback_needs_proxy(launch) ? OWN_LOOPBACK : "");
    set_all(listeners, LIST("NODE_USE_ENV_PROXY"), "1");
    /* Or a person would be asked about npm's registry for an `npm test`. */
    if (launch->asks_for_hosts)
        set_all(listeners, LIST("npm_config_update_notifier"), "false");
    return port;
}

void egress_listeners_name_proxy(const EgressListeners *listeners, const LaunchSpec *launch,
                                 Strings *env) {
    if (!listeners->open_proxy || !*launch->proxy_address)
        return;
    LIST_EACH (name, PROXY_VARIABLES)
        strings_add_owned(
            env, xprintf("%s=http://%s:%u", name, launch->proxy_address, listeners->open_proxy));
}

/* The user's own proxy could not reach a route. */
static void bypass_proxy(EgressListeners *listeners, const LaunchSpec *launch) {
    const char *given = list_value(launch->env, "no_proxy");
    given = given ? given : list_value(launch->env, "NO_PROXY");
    AUTO_FREE char *value = xprintf("%s%s" OWN_LOOPBACK, given ? given : "", given ? "," : "");
    if (!given || !streq(given, "*"))
        set_all(listeners, LIST("no_proxy", "NO_PROXY"), value);
}

bool egress_listeners_open(EgressListeners *listeners, const LaunchSpec *launch, bool own_network,
                           EgressListenerOpened *opened, Error *error) {
    const bool has_proxy = list_count(launch->hosts) || (launch->asks_for_hosts && own_network);
    /* Listed ports come first, since the others take any that is free. */
    if (has_proxy && own_network && !open_hosts(launch, opened, error))
        return false;
    if (list_count(launch->routes) && launch->network)
        bypass_proxy(listeners, launch);
    /* From the last, since the first setting of a variable wins. */
    for (size_t i = list_count(launch->routes); i-- > 0;) {
        AUTO_FREE char *target = xprintf("#%zu", i);
        const char *route = launch->routes[i], *path = strchr(route, '=') + 1;
        const unsigned port = open_any(listeners, "127.0.0.1", target, opened, error);
        if (!port)
            return false;
        strings_add_owned(&listeners->env,
                          xprintf("%.*shttp://127.0.0.1:%u%s%s%s", (int)(path - route), route, port,
                                  own_network ? "" : "/", own_network ? "" : launch->route_token,
                                  path));
    }
    /* After the routes, which the connector must know when a request for one comes by the proxy. */
    if (has_proxy && !open_proxy(listeners, launch, own_network, opened, error))
        return false;
    return !launch->asks_for_hosts || !own_network || open_stand_ins(opened, error);
}
