/*
 * protocol-load PORT COMMAND... starts a command and is its MCP client: over HTTP on that loopback
 * port or, if it is 0, on stdio. It checks every reply, and prints a line of JSON for its start and
 * for each order on stdin. An order is "TOOL COUNT IN_FLIGHT".
 */
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/json/json.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
#define VERSION "2025-11-25"

static struct {
    int in, out, port;
    Buf received, body;
    size_t taken;
    char session[300];
    uint64_t last_id;
} peer;

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void receive(void) {
    buf_consume(&peer.received, peer.taken);
    peer.taken = 0;
    ssize_t got = read(peer.in, buf_reserve(&peer.received, READ_BYTES), READ_BYTES);
    if (got <= 0)
        log_fatal("the connection ended");
    buf_resize(&peer.received, peer.received.len + (size_t)got);
}

/* What is taken lasts until the next take. */
static Str take_bytes(size_t count) {
    while (peer.received.len - peer.taken < count)
        receive();
    peer.taken += count;
    return (Str){peer.received.data + peer.taken - count, count};
}

static Str take_line(void) {
    for (size_t seen = 0;; receive()) {
        const char *start = buf_text(&peer.received) + peer.taken;
        const char *end = memchr(start + seen, '\n', peer.received.len - peer.taken - seen);
        if (end)
            return take_bytes((size_t)(end - start) + 1);
        seen = peer.received.len - peer.taken;
    }
}

static bool is_header(Str line, const char *name) {
    return strncasecmp(line.data, name, strlen(name)) == 0;
}

/* The body, or the data of the last event in it. */
static Str take_http_reply(void) {
    size_t length = 0;
    bool chunked = false;
    for (Str line; (line = take_line()).len > 2;) {
        if (is_header(line, "content-length:"))
            length = strtoul(strchr(line.data, ':') + 1, NULL, 10);
        if (is_header(line, "mcp-session-id:"))
            snprintf(peer.session, sizeof(peer.session), "%.*s", STR_FORMAT(line));
        chunked |= is_header(line, "transfer-encoding:");
    }
    buf_resize(&peer.body, 0);
    buf_put(&peer.body, take_bytes(length));
    while (chunked) {
        length = strtoul(take_line().data, NULL, 16);
        buf_put(&peer.body, take_bytes(length));
        take_line();
        chunked = length > 0;
    }
    const char *data = buf_text(&peer.body);
    for (const char *next; (next = strstr(data, "data: {"));)
        data = next + strlen("data: ");
    return str(data);
}

static Str take_reply(void) {
    return peer.port ? take_http_reply() : take_line();
}

static void send_message(Str message) {
    SCOPED(Buf) out = {0};
    Error error;
    if (peer.port)
        buf_printf(&out,
                   "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Type: application/json\r\n"
                   "Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: " VERSION
                   "\r\n%sContent-Length: %zu\r\n\r\n",
                   peer.port, peer.session, message.len + 1);
    buf_put(&out, message);
    buf_putc(&out, '\n');
    if (!fd_write_all(peer.out, buf_str(&out), &error))
        log_fatal("%s", error.text);
}

static void send_call(const char *tool) {
    char message[256];
    unsigned long long id = ++peer.last_id;
    snprintf(message, sizeof(message),
             "{\"jsonrpc\":\"2.0\",\"id\":%llu,\"method\":\"tools/call\",\"params\":{\"name\":"
             "\"%s\",\"arguments\":{\"%s\":\"true %llu\"}}}",
             id, tool, streq(tool, "run_command") ? "command" : "text", id);
    send_message(str(message));
}

/* Returns the reply's id. */
static uint64_t check_reply(const char *tool, Str text) {
    static JsonDoc doc;
    Error error;
    const Json *reply = json_parse(&doc, text, &error), *result = json_get(reply, "result");
    const Json *said = json_get(json_first(json_get(result, "content"), JSON_ARRAY), "text");
    const Json *exit_code = json_get(json_get(result, "structuredContent"), "exit_code");
    uint64_t id = json_get(reply, "id") ? strtoull(json_get(reply, "id")->data, NULL, 10) : 0;
    bool right = streq(tool, "run_command")
                     ? json_double(exit_code, 1) == 0
                     : said && strtoull(said->data + strlen("\"true"), NULL, 10) == id &&
                           (said->len > 8 * MIB) == starts_with(tool, "large");
    if (!id || !right || json_is_true(json_get(result, "isError")))
        log_fatal("a wrong reply: %.*s", STR_FORMAT(str_head(text, 500)));
    return id;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void load(const char *tool, size_t count, size_t in_flight) {
    AUTO_FREE double *times = xalloc(count * sizeof(*times)); /* negative until answered */
    uint64_t first = peer.last_id + 1;
    double start = now_us();
    for (size_t sent = 0, answered = 0; answered < count; answered++) {
        for (; sent < count && sent - answered < in_flight; sent++) {
            times[sent] = -now_us();
            send_call(tool);
        }
        Str reply = take_reply();
        double end = now_us();
        uint64_t place = check_reply(tool, reply) - first;
        if (place >= sent || times[place] >= 0)
            log_fatal("a reply that was not asked for");
        times[place] += end;
    }
    double elapsed = now_us() - start;
    qsort(times, count, sizeof(*times), compare_times);
    printf("{\"medianUs\":%.2f,\"perSecond\":%.0f}\n", times[count / 2], count * 1e6 / elapsed);
}

static pid_t start_command(char **command) {
    int down[2], up[2];
    if (pipe2(down, O_CLOEXEC) < 0 || pipe2(up, O_CLOEXEC) < 0)
        log_fatal("cannot make pipes");
    pid_t pid = fork();
    if (pid == 0) {
        dup2(down[0], STDIN_FILENO);
        dup2(peer.port ? STDERR_FILENO : up[1], STDOUT_FILENO);
        execvp(command[0], command);
        log_fatal("cannot run %s", command[0]);
    }
    close(down[0]);
    close(up[1]);
    peer.out = down[1];
    peer.in = up[0];
    return pid;
}

static void connect_when_ready(pid_t pid) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)peer.port), {htonl(INADDR_LOOPBACK)}};
    peer.in = peer.out = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(peer.in, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    while (connect(peer.in, (struct sockaddr *)&address, sizeof(address)) < 0) {
        if (waitpid(pid, NULL, WNOHANG))
            log_fatal("the command ended before it listened");
        usleep(1000);
    }
}

int main(int argc, char **argv) {
    if (argc < 3)
        log_fatal("usage: protocol-load PORT COMMAND...");
    setlinebuf(stdout);
    peer.port = (int)strtol(argv[1], NULL, 10);
    double start = now_us();
    pid_t pid = start_command(argv + 2);
    if (peer.port)
        connect_when_ready(pid);
    send_message(str("{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\",\"params\":{"
                     "\"protocolVersion\":\"" VERSION "\",\"capabilities\":{},\"clientInfo\":{"
                     "\"name\":\"load\",\"version\":\"1\"}}}"));
    take_reply();
    send_message(str("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}"));
    if (peer.port)
        take_reply();
    send_call("echo");
    check_reply("echo", take_reply());
    printf("{\"startUs\":%.0f,\"pid\":%d}\n", now_us() - start, pid);

    for (char order[100], *rest; fgets(order, sizeof(order), stdin);) {
        const char *tool = strtok_r(order, " ", &rest);
        size_t count = strtoul(rest, &rest, 10);
        load(tool, MAX(count, 1), MAX(strtoul(rest, NULL, 10), 1));
    }
    close(peer.out);
    if (peer.port)
        kill(pid, SIGTERM);
    return waitpid(pid, NULL, 0) != pid;
}
