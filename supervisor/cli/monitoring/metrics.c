/* `postern metrics`: prints them once, or answers postern-exporter, which alone reads HTTP. */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/monitoring/prometheus.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/part.h"
#include "supervisor/cli/status.h"
#include "supervisor/cli/verbs.h"

#include <ctype.h>
#include <netdb.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIN_TOKEN_BYTES 16
#define MAX_TOKEN_BYTES KIB
#define UTF8_BOM "\xef\xbb\xbf"

typedef struct addrinfo AddressInfo;
DEFINE_AUTO(AddressInfo, freeaddrinfo)

static bool metrics_put(Buf *out, const Options *options, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    const Json *status =
        status_sample(options, &text, error) ? json_parse(&doc, buf_str(&text), error) : NULL;
    if (status)
        prometheus_put(out, status);
    return status;
}

static AddressInfo *read_address(const Options *options) {
    const char *given = options->listen, *colon = strrchr(given, ':');
    const char *port = colon ? colon + 1 : given;
    const size_t bracket = colon && given[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host =
        colon ? str_dup((Str){given + bracket, colon - given - 2 * bracket}) : xstrdup("127.0.0.1");
    const AddressInfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    AddressInfo *address;
    if (!isdigit((unsigned char)port[0]) || strtoul(port, NULL, 10) > UINT16_MAX ||
        getaddrinfo(streq(host, "localhost") ? "127.0.0.1" : host, port, &hints, &address) != 0)
        usage_error(options, "--listen takes a port, or an address such as 127.0.0.1:9464");
    return address;
}

static bool is_loopback(const AddressInfo *address) {
    const void *any = address->ai_addr;
    return address->ai_family == AF_INET6
               ? IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)any)->sin6_addr)
               : ntohl(((const struct sockaddr_in *)any)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
                     IN_LOOPBACKNET;
}

static char *read_token(const char *path, Error *error) {
    SCOPED(Buf) text = {0};
    if (!file_read(path, MAX_TOKEN_BYTES, &text, error))
        return NULL;
    if (starts_with(buf_text(&text), UTF8_BOM))
        buf_consume(&text, strlen(UTF8_BOM));
    const char *start = buf_text(&text) + strspn(buf_text(&text), " \t\r\n");
    size_t length = 0;
    while (isgraph((unsigned char)start[length]))
        length++;
    if (length >= MIN_TOKEN_BYTES && !start[length + strspn(start + length, " \t\r\n")])
        return str_dup((Str){start, length});
    error_set(error, "%s must hold one word of %d or more ASCII characters", path, MIN_TOKEN_BYTES);
    return NULL;
}

/* On a shared machine every user can reach loopback. */
static char *choose_token(const Options *options, const AddressInfo *address, Error *error) {
    if (options->token_file)
        return read_token(options->token_file, error);
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    if (!state_dir)
        return NULL;
    if (is_loopback(address) && !state_is_system(state_dir))
        return xstrdup("");
    error_set(error, "a listener %s needs --token-file; make one with `openssl rand -hex 32`",
              is_loopback(address) ? "for the system service" : "beyond loopback");
    return NULL;
}

/* `url` gets the port that was taken. */
static int listen_on(const AddressInfo *address, Buf *url, Error *error) {
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_storage bound;
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) < 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        error_errno(error, "cannot listen there");
        return -1;
    }
    buf_printf(url,
               address->ai_family == AF_INET6 ? "http://[%s]:%s/metrics" : "http://%s:%s/metrics",
               host, port);
    return steal_fd(&fd);
}

/* The service may be set up after the listener was started. */
static bool may_serve(const Options *options, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    return state_dir && (options->token_file || !state_is_system(state_dir) ||
                         error_set(error, "the system service's metrics need --token-file"));
}

static void answer_scrapes(const Options *options, Link *link, Error *error) {
    const Message *message;
    while ((message = link_wait(link, -1, error)) && message->type == MESSAGE_scrape_wanted) {
        SCOPED(Buf) text = {0};
        const bool ok = may_serve(options, error) && metrics_put(&text, options, error);
        if (!ok)
            log_line("%s", error->text);
        link_send(link, scrape_answer, ok ? buf_str(&text) : (Str){0});
    }
}

/* Returns only on a failure. The exporter ends with its link. */
static bool serve(const Options *options, Error *error) {
    SCOPED(Buf) url = {0};
    AUTO(AddressInfo) *address = read_address(options);
    AUTO_FREE char *token = choose_token(options, address, error);
    AUTO_CLOSE int listener = token ? listen_on(address, &url, error) : -1;
    int ends[2];
    if (listener < 0 || !link_pair(ends, error))
        return false;
    AUTO(Link) *link = link_new(ends[0], ROLE_CLI, ROLE_EXPORTER, NULL);
    AUTO_FREE char *uid = xprintf("%u", geteuid() ?: NOBODY);
    AUTO_FREE char *gid = xprintf("%u", geteuid() ? getegid() : NOBODY);
    const pid_t pid =
        part_spawn("postern-exporter", LIST("--child", uid, gid), ends[1], CHILD_LINK_FD);
    close_fd(&ends[1]);
    if (pid < 0)
        return error_errno(error, "cannot start postern-exporter");
    link_send(link, exporter_start, token, steal_fd(&listener));
    puts(buf_text(&url));
    fflush(stdout);
    answer_scrapes(options, link, error);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return error_prefix(error, "postern-exporter has ended");
}

int metrics_main(const Options *options) {
    SCOPED(Buf) text = {0};
    Error error;
    if (options->token_file && !options->listen)
        usage_error(options, "--token-file needs --listen");
    if (options->listen ? !serve(options, &error) : !metrics_put(&text, options, &error))
        return fail(&error);
    print_foreign(stdout, buf_str(&text));
    return EXIT_SUCCESS;
}
