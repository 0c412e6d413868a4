/*
 * The supervisor's handlers, under any order of messages, deaths and timeouts. The first line is
 * `serve`, `on-demand` or `system`. Of each other line's first word, the first letter counts:
 *
 *   new [WHO [CONFIG]]   a command connects: 0 is the owner, 1 a service user, 2 a service user who
 * may approve inside               a command connects from within the newest `postern run` wait [N]
 * 4^N seconds pass, or 32 timers fire edit N               the config changes on disk person,
 * broker, reviewer, connector, launcher, auditd, store the newest such peer, or with a digit an
 * older one, does what follows: `exit N`, `hang-up`, or a message as script.h reads it
 *
 * Resolvers are the real code. `freeze` stops them from answering, or lets them go on, and `user`
 * is the newest as a peer.
 */
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/resolver/resolver.h"
#include "tests/fuzz/supervisor/script.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <unistd.h>

#define MAX_LINES 64
#define APPROVERS 61000
#define SECRET "Zq7-planted"
#define SERVER "{\"command\":\"~/server\",\"env\":{\"API_KEY\":\"" SECRET "\"}"

static const char *const configs[] = {
    "{\"mcpServers\":{\"own\":" SERVER "},\"shared\":" SERVER ",\"connectionScope\":\"global\"},"
    "\"far\":{\"url\":\"https://mcp.example/\"}},\"limits\":{\"connections\":1},"
    "\"service\":{\"approvers\":61000,\"limits\":{\"workspaces\":2,\"processes\":2}},"
    "\"review\":{\"baseUrl\":\"https://model.example\",\"model\":\"m\",\"apiKey\":\"" SECRET "\"}}",
    "{\"mcpServers\":{\"own\":" SERVER ",\"args\":[\"2\"]}},\"service\":{\"approvers\":61000},"
    "\"listen\":[{\"address\":\"127.0.0.1:7878\",\"workspace\":\"~/"
    "a\",\"auth\":[\"token\",\"jwt\"],"
    "\"jwt\":{\"issuer\":\"https://id.example\",\"audience\":\"https://mcp.example\","
    "\"jwks\":\"https://id.example/keys\"}}]}",
    "{\"commands\":{\"enabled\":false}}",
    "{",
    "{\"mcpServers\":{\"own\":" SERVER ",\"sandbox\":{\"network\":[\"a.example\"]}}},"
    "\"commands\":{\"sandbox\":{\"network\":[\"b.example:443\"]}},"
    "\"service\":{\"approvers\":61000}}",
};

static Supervisor supervisor;
static bool stopped, resolvers_frozen;
/* What was put before the reviewer or a person, as ID=COMMAND. */
static Strings asked;
/* One entry for each time that a command may start, or that it may from now on. */
static Strings allowed_once, allowed_always;
/* Runs that were asked for from outside any other, and have not started. */
static size_t runs_asked;

static void note_approval(const Peer *peer, const Message *message) {
    if (message->type == MESSAGE_command_verdict &&
        message->command_verdict.effect == EFFECT_ALLOW) {
        AUTO_FREE char *id = xprintf("#%ju", (uintmax_t)message->command_verdict.id);
        const char *command = list_value(strings_list(&asked), id);
        if (command)
            strings_add(&allowed_once, command);
    } else if (message->type == MESSAGE_approval_decide && peer->approver) {
        uint64_t choice = message->approval_decide.choice;
        const char *command = list_value(strings_list(&asked), message->approval_decide.id);
        if (command && choice != CHOICE_DENY)
            strings_add(choice == CHOICE_ONCE ? &allowed_once : &allowed_always, command);
    } else if (message->type == MESSAGE_agent_start && !peer->inside) {
        runs_asked++;
    }
}

static void check_launch(const Message_launch *launch) {
    assert(launch->sandbox);
    if (launch->agent) {
        assert(runs_asked > 0);
        runs_asked--;
        return;
    }
    if (!launch->command) {
        assert(streq(basename(launch->argv[0]), "server"));
        return;
    }
    const char *command = launch->argv[list_count(launch->argv) - 1];
    assert(path_within(launch->cwd, launch->workspace));
    if (list_has(strings_list(&allowed_always), command))
        return;
    VEC_EACH (approved, &allowed_once) {
        if (streq(*approved, command)) {
            free(*approved);
            *approved = xstrdup("/used"); /* no script can spell it */
            return;
        }
    }
    assert(!"a command started that neither the reviewer nor a person allowed");
}

/* A start waits for its record, and so does a change of the config. */
static bool is_awaited(const Message_record *record) {
    return record->call_id[0] || streq(record->event, "config");
}

static void hear(Peer *peer, Message *message) {
    SCOPED(Buf) frame = {0};
    assert(message_encode(&frame, message, IGNORE_ERROR));
    assert((peer->role & (ROLE_LAUNCHER | ROLE_CONNECTOR | ROLE_RESOLVER)) ||
           !memmem(frame.data, frame.len, SECRET, strlen(SECRET)));
    peer_remember(peer, message);
    if (peer->role == ROLE_RESOLVER && message->type != MESSAGE_wire) {
        /* The review's address and a remote server's stand for all that is only a connector's. */
        assert(!peer->as_service_user ||
               !memmem(frame.data, frame.len, "https:", strlen("https:")));
        resolver_state.supervisor = peer->link;
        assert(resolver_serve(&peer->as_service_user, message));
    }
    const Message_command_judge *judge = &message->command_judge;
    const Message_approval_item *item = &message->approval_item;
    if (message->type == MESSAGE_launch)
        check_launch(&message->launch);
    else if (message->type == MESSAGE_record && is_awaited(&message->record))
        link_send(peer->link, stored, .serial = message->record.serial);
    else if (message->type == MESSAGE_command_judge && judge->purpose == PURPOSE_RUN)
        strings_add_owned(&asked, xprintf("#%ju=%s", (uintmax_t)judge->id, judge->command));
    else if (message->type == MESSAGE_approval_item && item->cwd[0])
        strings_add_owned(&asked, xprintf("%s=%s", item->id, item->arguments));
    else if (message->type == MESSAGE_store_link && message->store_link.role == ROLE_SUPERVISOR)
        peer_add(ROLE_AUDITD,
                 link_new(steal_fd(&message->store_link.link), ROLE_AUDITD, ROLE_SUPERVISOR, NULL));
}

static void run_loop(void) {
    event_base_loop(loop(), EVLOOP_NONBLOCK);
    stopped |= event_base_got_break(loop());
}

/* Lets the supervisor do all that it can, and every peer read what it was sent. */
static void settle(void) {
    bool resolved = false;
    run_loop();
    children_reap(&supervisor);
    run_loop();
    for (size_t i = 0; i < peers.count; i++) {
        Peer *peer = peers.data[i];
        Error error = {0};
        if (peer->role == ROLE_RESOLVER && resolvers_frozen)
            continue;
        for (Message *message; peer->link && (message = link_wait(peer->link, 0, &error));) {
            resolved |= peer->role == ROLE_RESOLVER;
            hear(peer, message);
        }
        assert(!peer->link || error.code != ERROR_PROTOCOL);
        if (peer->link && error.code == ERROR_CLOSED && !peer->pid)
            link_free(steal(&peer->link));
    }
    if (resolved)
        settle();
}

static Peer *find_peer(Str word) {
    size_t skip = last_digit(word);
    for (size_t i = peers.count; i-- > 0;) {
        Peer *peer = peers.data[i];
        const char *name = peer->role == ROLE_CLI        ? "person"
                           : peer->role == ROLE_RESOLVER ? "user"
                           : peer->pid                   ? role_name(peer->role)
                                                         : "store";
        if (peer->link && word.data[0] == name[0] && skip-- == 0)
            return peer;
    }
    return NULL;
}

static void act(Script *script) {
    Peer *peer = script->peer;
    Str verb = fuzz_take_until(&script->words, " ");
    if (str_equal(verb, str("exit"))) {
        peer_exit(peer, (int)last_digit(script->words) << 8);
    } else if (str_equal(verb, str("hang-up"))) {
        link_free(steal(&peer->link));
    } else {
        Message message = {script_type(peer->role, verb)};
        script_fill(script, &message);
        note_approval(peer, &message);
        link_send_message(peer->link, &message);
    }
}

static void connect_person(Script *script) {
    size_t who = last_digit(fuzz_take_until(&script->words, " ")) % 3;
    uid_t owner = supervisor.system ? 0 : geteuid();
    next_client = (Identity){who ? APPROVERS + 1 + who : owner, who == 2 ? APPROVERS : NOBODY};
    Link *link = control_connect(supervisor.state_dir, script_text(script, "config"), IGNORE_ERROR);
    peer_add(ROLE_CLI, must(link))->approver = who != 1;
}

static void connect_inside(void) {
    Agent *agent = NULL;
    const Client *client;
    TAILQ_FOREACH (client, &supervisor.clients, entry)
        agent = client->agent ?: agent;
    int ends[2];
    if (!agent || !link_pair(ends, IGNORE_ERROR))
        return;
    Peer *peer = peer_add(ROLE_CLI, link_new(ends[0], ROLE_CLI, ROLE_SUPERVISOR, NULL));
    peer->inside = true;
    link_send(peer->link, hello, .version = POSTERN_VERSION);
    client_adopt(agent, ends[1]);
}

static void play(Str line) {
    SCOPED(Script) script = {.words = line};
    Str first = fuzz_take_until(&script.words, " ");
    if (!first.len)
        return;
    if (first.data[0] == 'n') {
        connect_person(&script);
    } else if (first.data[0] == 'i') {
        connect_inside();
    } else if (first.data[0] == 'f') {
        resolvers_frozen = !resolvers_frozen;
    } else if (first.data[0] == 'e') {
        free(fuzz_write("config.json", str(configs[last_digit(line) % COUNT(configs)])));
    } else if (first.data[0] == 'w') {
        uint64_t until_ms = now_ms + ((uint64_t)1000 << 2 * last_digit(line));
        for (int i = 0; i < 32 && !stopped && alarm_ring(until_ms); i++)
            settle();
    } else if ((script.peer = find_peer(first))) {
        act(&script);
    }
    settle();
}

static void start(Str mode) {
    static char *state_dir;
    Error error;
    bool first = !state_dir;
    if (first)
        state_dir = xprintf("%s/state", fuzz_scratch());
    supervisor = (Supervisor){.state_dir = state_dir,
                              .config_path = fuzz_write("config.json", str(configs[0])),
                              .home = (char *)fuzz_scratch(),
                              .on_demand = str_equal(mode, str("on-demand")),
                              .system = str_equal(mode, str("system"))};
    if (first) {
        clearenv();
        free(fuzz_write("other.json", str(configs[1])));
        LIST_EACH (folder, LIST("a", "b", "c", "state")) {
            AUTO_FREE char *path = xprintf("%s/%s", fuzz_scratch(), folder);
            assert(folder_make(path, &error));
        }
        assert(clients_listen(&supervisor, &error));
    }
    stopped = resolvers_frozen = false;
    now_ms = runs_asked = 0;
    supervisor.file = must(config_file_load(supervisor.config_path, false, &error));
    supervisor_init(&supervisor);
    assert(supervisor_start(&supervisor, &error));
    settle();
}

/* Whatever came before, a stop must come to an end and leave nothing behind. */
static void finish(void) {
    supervisor_stop(&supervisor);
    for (int round = 0;
         !stopped || !TAILQ_EMPTY(&supervisor.clients) || !TAILQ_EMPTY(&supervisor.approvals);
         round++) {
        assert(round < 1000);
        VEC_EACH (peer, &peers)
            peer_exit(*peer, 0);
        TAILQ_EACH_SAFE (client, &supervisor.clients, entry)
            link_pause(client->link, false);
        settle();
        if (stopped) /* the real one has exited, and its ticks would hold the clock back */
            timer_stop(supervisor.deadline);
        alarm_ring(UINT64_MAX);
    }
    assert(TAILQ_EMPTY(&supervisor.children) && TAILQ_EMPTY(&supervisor.workspaces));
    VEC_EACH (peer, &peers) {
        peer_exit(*peer, 0);
        strings_clear(&(*peer)->heard);
        free(*peer);
    }
    vec_clear(&peers);
    strings_clear(&asked);
    strings_clear(&allowed_once);
    strings_clear(&allowed_always);

    /* What the real one keeps until it exits. */
    free(supervisor.store_problem);
    store_free(supervisor.store);
    __wrap_timer_free(supervisor.settle);
    __wrap_timer_free(supervisor.resolver_turn);
    VEC_EACH (files, &supervisor.files_with_text)
        strings_clear(&files->paths);
    vec_clear(&supervisor.files_with_text);
    __wrap_timer_free(supervisor.deadline);
    __wrap_timer_free(supervisor.auditd.restart);
    config_settings_free(supervisor.config);
    config_file_free(supervisor.file);
    strings_clear(&supervisor.losses);
    free(supervisor.config_path);
    free(supervisor.user);
}

FUZZ(input) {
    static bool listening;
    size_t descriptors = fuzz_count_descriptors();
    int outside = open(".", O_PATH | O_CLOEXEC);
    assert(chdir(fuzz_scratch()) == 0);
    start(fuzz_take_until(&input, "\n"));
    for (int i = 0; i < MAX_LINES && input.len && !stopped; i++)
        play(fuzz_take_until(&input, "\n"));
    finish();
    assert(fchdir(outside) == 0);
    close_fd(&outside);
    assert(!listening || fuzz_count_descriptors() == descriptors);
    listening = true;
}
