#include "broker/connector/egress/tally.h"

#include "protocol/base/clock.h"

#define WINDOW_MS 10000
#define MAX_SINGLE 100
#define MAX_COUNTED 100

static struct {
    Timer *window;
    unsigned single;
    VEC(Message_egress_decided) counted;
    VEC(Message_egress_ended) summed;
    Strings texts; /* what those point to */
    Link *supervisor;
    uint64_t connections;
    TAILQ_HEAD(, Traffic) open;
} tally = {.open = TAILQ_HEAD_INITIALIZER(tally.open)};

static const char *keep(const char *text) {
    strings_add_owned(&tally.texts, str_dup(str(text)));
    return tally.texts.data[tally.texts.count - 1];
}

static void send_decided(Link *supervisor, const Message_egress_decided *decided) {
    link_send_message(supervisor,
                      &(Message){.type = MESSAGE_egress_decided, .egress_decided = *decided});
}

static void send_ended(const Message_egress_ended *ended) {
    link_send_message(tally.supervisor,
                      &(Message){.type = MESSAGE_egress_ended, .egress_ended = *ended});
}

void tally_flush(void *supervisor) {
    VEC_EACH (decided, &tally.counted)
        send_decided(supervisor, decided);
    VEC_EACH (ended, &tally.summed)
        send_ended(ended);
    vec_clear(&tally.counted);
    vec_clear(&tally.summed);
    strings_clear(&tally.texts);
    tally.single = 0;
}

static bool count_repeat(const Message_egress_decided *decided) {
    VEC_EACH (known, &tally.counted) {
        if (known->allowed == decided->allowed && known->port == decided->port &&
            streq(known->host, decided->host) && streq(known->way, decided->way) &&
            str_equal(str(known->proxy_address), str(decided->proxy_address))) {
            known->count++;
            return true;
        }
    }
    return false;
}

static void open_window(Link *supervisor) {
    tally.supervisor = supervisor;
    if (!tally.window)
        tally.window = timer_new(tally_flush, supervisor);
    if (!timer_running(tally.window))
        timer_start(tally.window, WINDOW_MS);
}

void tally_add(Link *supervisor, Message_egress_decided decided) {
    open_window(supervisor);
    decided.count = 1;
    if (tally.single < MAX_SINGLE) {
        tally.single++;
        send_decided(supervisor, &decided);
        return;
    }
    if (count_repeat(&decided))
        return;
    if (tally.counted.count >= MAX_COUNTED) {
        decided = (Message_egress_decided){.allowed = decided.allowed,
                                           .host = "*",
                                           .way = decided.way,
                                           .reason = "There were too many hosts to name each.",
                                           .count = 1};
        if (count_repeat(&decided))
            return;
    }
    decided.host = keep(decided.host);
    decided.address = keep(decided.address);
    decided.proxy_address = keep(decided.proxy_address);
    decided.rule = keep(decided.rule);
    decided.reason = keep(decided.reason);
    vec_push(&tally.counted, decided);
}

Traffic *traffic_begin(Link *supervisor, Message_egress_decided decided) {
    Traffic *traffic = NEW(Traffic);
    decided.connection = tally.single < MAX_SINGLE ? ++tally.connections : 0;
    tally_add(supervisor, decided);
    strings_add_all(&traffic->texts, LIST(decided.host, decided.proxy_address));
    traffic->ended = (Message_egress_ended){.host = traffic->texts.data[0],
                                            .port = decided.port,
                                            .way = decided.way,
                                            .count = 1,
                                            .proxy_address = traffic->texts.data[1],
                                            .connection = decided.connection};
    TAILQ_INSERT_TAIL(&tally.open, traffic, entry);
    return traffic;
}

static bool add_to_sum(const Message_egress_ended *ended) {
    VEC_EACH (sum, &tally.summed) {
        if (sum->port == ended->port && streq(sum->host, ended->host) &&
            streq(sum->way, ended->way) && streq(sum->proxy_address, ended->proxy_address)) {
            sum->count++;
            sum->sent += ended->sent;
            sum->received += ended->received;
            return true;
        }
    }
    return false;
}

static void sum_up(Message_egress_ended ended) {
    open_window(tally.supervisor);
    if (add_to_sum(&ended))
        return;
    if (tally.summed.count >= MAX_COUNTED) {
        ended.host = "*";
        ended.port = 0;
        ended.proxy_address = "";
        if (add_to_sum(&ended))
            return;
    }
    ended.host = keep(ended.host);
    ended.proxy_address = keep(ended.proxy_address);
    vec_push(&tally.summed, ended);
}

void traffic_end(Traffic *traffic) {
    if (!traffic)
        return;
    if (traffic->ended.connection)
        send_ended(&traffic->ended);
    else
        sum_up(traffic->ended);
    TAILQ_REMOVE(&tally.open, traffic, entry);
    strings_clear(&traffic->texts);
    free(traffic);
}

void traffic_end_all(void) {
    TAILQ_EACH_SAFE (traffic, &tally.open, entry)
        traffic_end(traffic);
}
