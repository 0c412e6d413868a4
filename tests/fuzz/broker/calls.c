/*
 * The broker's calls, under any order of messages, deaths and timeouts. operation.h says what must
 * hold of sends and records, and finish() here what must hold at the end.
 *
 * Each line is one step. Only the first letter of a word counts. A digit at the line's end picks an
 * older request, question or call than the newest. After a line that starts with "+", the broker
 * does not run, so that it finds the next step's input at the same time.
 *
 *   open              another agent connects, and is the one that acts from now on
 *   call KIND FLAGS   KIND is of kind_names. FLAGS are letters: s(tateless), k(eyed), c(ommand),
 *                     t(ask), and i for arguments that are identical each time
 *   user WHAT         the agent: c(ancel), q(uit: its input ends), h(ang up), or an agent_answer()
 *   handle WHAT       the agent, with the newest task of any agent's: g(et), r(esult) or c(ancel)
 *   tool WHAT         the newest server: a server_answer(), c(hange the tools), h(ang up), e(xit),
 *                     s(witch the era of later servers), p(ause) or u(npause) handshakes and lists
 *   job WHAT          the newest command: o(utput), or else it exits
 *   person WHAT       w(atch the queue, or stop), y(es) or n(o)
 *   supervisor WHAT   p(ause), u(npause), c(lose the session), r(eclaim the server)
 *   reviewer WHAT     p(ause), u(npause), e(xit), s(tart again)
 *   auditd WHAT       the same, and m(ute) or f(ull)
 *   edit N            a reload, with that one of `configs`
 *   wait N            N milliseconds pass, or 32 timers fire
 */
#include "broker/daemon/call/call.h"
#include "broker/daemon/frontend/supervisor_link.h"
#include "tests/fuzz/broker/ipc_peers.h"
#include "tests/fuzz/broker/mutator.h"

#include <signal.h>

#define MAX_AGENTS 4
#define MAX_WAIT_MS 100000
/* Longer than the broker remembers anything, so that no input depends on the one before. */
#define BETWEEN_INPUTS_MS ((uint64_t)40 * 24 * 3600 * 1000)

#define CONFIG(write, more)                                                                        \
    "{\"mcpServers\":{\"s\":{\"command\":\"server\"}},"                                            \
    "\"timeouts\":{\"call\":20,\"approval\":30}," more "\"permissions\":{\"rules\":["              \
    "{\"effect\":\"" write "\",\"server\":\"s\",\"tool\":\"write\"},"                              \
    "{\"effect\":\"allow\",\"server\":\"s\",\"tool\":\"path\"},"                                   \
    "{\"effect\":\"ask\",\"server\":\"s\",\"tool\":\"ask\"},"                                      \
    "{\"effect\":\"deny\",\"server\":\"s\",\"tool\":\"deny\"}]}}"

static const struct {
    const char *text, *server_key;
    bool denies_writes;
} configs[] = {
    {CONFIG("allow", ""), "first"},
    {CONFIG("deny", ""), "first", true},
    {CONFIG("allow", "\"audit\":{\"sync\":\"all\"},\"approvals\":{\"elicit\":\"all\"},"), "first"},
    {CONFIG("allow", "\"approvals\":{\"elicit\":\"none\"},"), "second"},
    {"{\"timeouts\":{\"call\":20,\"approval\":30}}", NULL, true},
};

static size_t config_index;
static bool servers_paused;

static bool serve_link(FakePeer *peer, void (*hear)(const Message *)) {
    Error error = {0};
    bool heard = false;
    for (Message *message;
         peer->link && !peer->paused && (message = link_wait(peer->link, 0, &error)); heard = true)
        hear(message);
    assert(error.code != ERROR_PROTOCOL);
    return heard;
}

static bool serve_pipes(void) {
    bool heard = false;
    VEC_EACH (process, &processes) {
        for (char *line; (line = next_line(&process->pipes)); free(line))
            server_hear(process, line);
        for (; process->chores.count && !servers_paused; heard = true) {
            AUTO_FREE char *line = take_newest(&process->chores, process->chores.count - 1);
            server_do_chore(process, line);
        }
    }
    VEC_EACH (agent, &agents)
        for (char *line; (line = next_line(&agent->pipes)); free(line))
            agent_hear(agent, line);
    return heard;
}

/* Lets the broker do all that it can. auditd reads last, so that a call which leaves together with
 * its record is seen to be early. */
static void settle(void) {
    bool heard = true;
    for (int round = 0; heard; round++) {
        assert(round < 1000);
        event_base_loop(loop(), EVLOOP_NONBLOCK);
        heard = serve_pipes();
        heard |= serve_link(&supervisor, supervisor_hear);
        heard |= serve_link(&reviewer, reviewer_hear);
        heard |= serve_link(&auditd, auditd_hear);
    }
    writes_denied = configs[config_index].denies_writes;
}

static void pass_time(uint64_t ms, int max_timers) {
    uint64_t until_ms = now_ms + ms;
    for (settle(); alarm_ring(until_ms); settle())
        if (max_timers-- == 0)
            return;
    now_ms = until_ms;
}

static void send_binding(void) {
    if (configs[config_index].server_key)
        link_send(supervisor.link, binding, .server = "s", .key = configs[config_index].server_key,
                  .identity = "server", .cwd = "/workspace", .roots = LIST("/workspace"),
                  .writable = LIST("/workspace"));
}

static void reload(size_t index) {
    static Buf shared[COUNT(configs)];
    if (!shared[index].len) {
        Error error;
        AUTO_FREE char *path = fuzz_write("config.json", str(configs[index].text));
        ConfigFile *file = config_file_load(path, false, &error);
        Config *config = file ? config_new(file, "/workspace", "/home/user", &error) : NULL;
        if (!config)
            log_fatal("%s", error.text);
        config_share(config, &shared[index]);
        config_free(config);
        config_file_free(file);
    }
    config_index = index;
    writes_denied = false;
    link_send(supervisor.link, configure, .config = buf_str(&shared[index]),
              .workspace = "/workspace", .user = "user", .home = "/home/user");
    for (size_t i = 0; i < agents.count; i++) {
        send_binding();
        link_send(supervisor.link, session_rebind, .session = i + 1);
    }
}

static void open_agent(void) {
    int in, out;
    FakeAgent *agent = vec_push(&agents, (FakeAgent){0});
    AUTO_FREE char *run = xprintf("run-%zu", agents.count);
    pipes_open(&agent->pipes, &in, &out);
    send_binding();
    link_send(supervisor.link, session_open, .session = agents.count, .verb = SESSION_VERB_STDIO,
              .run = run, .scope = run, .in = in, .out = out);
    say(&agent->pipes, "\"id\":\"hello\",\"method\":\"initialize\",\"params\":{"
                       "\"capabilities\":{\"elicitation\":{}}}");
}

static void make_call(FakeAgent *agent, char what, Str flags) {
    Operation operation = {.stateless = memchr(flags.data, 's', flags.len),
                           .keyed = memchr(flags.data, 'k', flags.len),
                           .as_task = memchr(flags.data, 't', flags.len),
                           .calls = 1};
    while (operation.kind < KINDS - 1 && kind_names[operation.kind][0] != what)
        operation.kind++;
    operation.command = operation.kind <= KIND_DENY && memchr(flags.data, 'c', flags.len);
    /* An approval is matched to its operation by the arguments. */
    operation.same = (operation.kind == KIND_WRITE || operation.kind == KIND_READ) &&
                     memchr(flags.data, 'i', flags.len);
    operations[operation_count] = operation;
    agent_request(agent, operation_count++, "");
}

static void act_as_agent(FakeAgent *agent, char what, size_t skip) {
    if (what == 'c') {
        agent_cancel(agent, skip);
    } else if (what == 'q') {
        close_fd(&agent->pipes.out);
    } else if (what == 'h') {
        agent->cut_off = true;
        pipes_close(&agent->pipes);
    } else {
        agent_answer(agent, what, skip);
    }
}

static FakeProcess *newest_process(bool is_command) {
    for (size_t i = processes.count; i-- > 0;)
        if (processes.data[i].is_command == is_command)
            return &processes.data[i];
    return NULL;
}

static void act_as_server(FakeProcess *server, char what, size_t skip) {
    if (what == 'p' || what == 'u') {
        servers_paused = what == 'p';
    } else if (what == 's') {
        servers_stateless = !servers_stateless;
    } else if (server && what == 'e') {
        process_end(server, 1);
    } else if (server && what == 'h') {
        pipes_close(&server->pipes);
    } else if (server && what == 'c') {
        server->edition++;
        say(&server->pipes, "\"method\":\"notifications/tools/list_changed\"");
    } else if (server) {
        server_answer(server, what, skip);
    }
}

static void act_as_peer(FakePeer *peer, Role role, char what) {
    if (what == 'p' || what == 'u')
        peer->paused = what == 'p';
    else if (what == 'e' && role != ROLE_SUPERVISOR)
        link_free(steal(&peer->link));
    else if (what == 's' && role != ROLE_SUPERVISOR)
        peer_restart(peer, role);
    else if (what == 'f' && role == ROLE_AUDITD)
        link_send(peer->link, store_health, .state = HEALTH_FULL, .problem = "the disk is full");
    if (role == ROLE_AUDITD && (what == 'm' || what == 's'))
        auditd_mute = what == 'm';
}

static char first_letter(Str *words) {
    Str word = fuzz_take_until(words, " ");
    return word.len ? word.data[0] : ' ';
}

static void play(Str line) {
    AUTO_FREE char *text = str_dup(line);
    size_t number = strtoul(strrchr(text, ' ') ?: "", NULL, 10);
    char who = first_letter(&line), what = first_letter(&line);
    FakeAgent *agent = &agents.data[agents.count - 1];
    FakeProcess *server = newest_process(false), *command = newest_process(true);
    if (who == 'o' && agents.count < MAX_AGENTS)
        open_agent();
    else if (who == 'c' && agent->pipes.out >= 0)
        make_call(agent, what, line);
    else if (who == 'u' && (agent->pipes.out >= 0 || what == 'h'))
        act_as_agent(agent, what, number);
    else if (who == 'h' && agent->pipes.out >= 0)
        agent_use_task(agent, what, number);
    else if (who == 't')
        act_as_server(server, what, number);
    else if (who == 'j' && command && what == 'o')
        say(&command->pipes, "\"any\":\"output\"");
    else if (who == 'j' && command)
        process_end(command, number % 2);
    else if (who == 'p' && what == 'w')
        person_watches = !person_watches;
    else if (who == 'p')
        person_decide(what == 'y', number);
    else if (who == 's' && what == 'c')
        agent->cut_off = link_send(supervisor.link, session_close, .session = agents.count);
    else if (who == 's' && what == 'r' && server)
        link_send(supervisor.link, server_reclaim, .id = server->id);
    else if (who == 's')
        act_as_peer(&supervisor, ROLE_SUPERVISOR, what);
    else if (who == 'r')
        act_as_peer(&reviewer, ROLE_REVIEWER, what);
    else if (who == 'a')
        act_as_peer(&auditd, ROLE_AUDITD, what);
    else if (who == 'e')
        reload(number % COUNT(configs));
    else if (who == 'w')
        pass_time(MIN(number, MAX_WAIT_MS), 32);
}

static void revive_peers(void) {
    supervisor.paused = auditd_mute = false;
    peer_restart(&reviewer, ROLE_REVIEWER);
    peer_restart(&auditd, ROLE_AUDITD);
}

/* The broker cannot be started twice in one process, so all inputs share it. */
static void start_broker(void) {
    int ends[2];
    signal(SIGPIPE, SIG_IGN);
    assert(link_pair(ends, IGNORE_ERROR));
    broker_start(ends[0]);
    supervisor.link = link_new(ends[1], ROLE_SUPERVISOR, ROLE_BROKER, NULL);
    reload(0);
    revive_peers();
    settle();
}

/* Postern's own processes come back, but no server, person or agent says another word. Each request
 * must be answered even so. Then the agents go, and nothing may be left. */
static void finish(void) {
    revive_peers();
    pass_time(10 * MAX_WAIT_MS, 1000);
    VEC_EACH (agent, &agents) {
        VEC_EACH (request, &agent->requests)
            assert(request->replied || request->cancelled || agent->cut_off);
        assert(agent->closed == (agent->cut_off || agent->pipes.out < 0));
        act_as_agent(agent, 'h', 0);
    }
    pass_time(BETWEEN_INPUTS_MS, 1000);
    assert(!alarm_ring(UINT64_MAX));
    assert(TAILQ_EMPTY(&sessions) && TAILQ_EMPTY(&pool));
    assert(!processes.count && !tickets.count && !approvals.count);
    operations_finish();

    VEC_EACH (agent, &agents) {
        assert(agent->closed);
        vec_clear(&agent->requests);
        strings_clear(&agent->questions);
    }
    vec_clear(&agents);
    vec_clear(&held_tasks);
    map_free_values(&saved_state);
    servers_paused = servers_stateless = person_watches = false;
}

FUZZ(input) {
    if (!supervisor.link)
        start_broker();
    size_t descriptors = fuzz_count_descriptors();
    reload(0);
    open_agent();
    for (int i = 0; i < MAX_STEPS && input.len; i++) {
        Str line = fuzz_take_until(&input, "\n");
        bool together = line.len && line.data[0] == '+';
        fuzz_take(&line, together);
        play(line);
        if (!together)
            settle();
    }
    finish();
    assert(fuzz_count_descriptors() == descriptors);
}
