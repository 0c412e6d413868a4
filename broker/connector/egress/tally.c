#include "broker/connector/egress/tally.h"

#include "protocol/base/clock.h"

#define WINDOW_MS 10000
#define MAX_SINGLE 100
#define MAX_COUNTED 100

static struct {
    Timer *window;
    unsigned single;
    VEC(Message_egress_decided) counted;
    Strings texts; /* what those point to */
} tally;

static const char *keep(const char *text) {
    strings_add_owned(&tally.texts, str_dup(str(text)));
    return tally.texts.data[tally.texts.count - 1];
}

static void send_decided(Link *supervisor, const Message_egress_decided *decided) {
    link_send_message(supervisor,
                      &(Message){.type = MESSAGE_egress_decided, .egress_decided = *decided});
}

void tally_flush(void *supervisor) {
    VEC_EACH (decided, &tally.counted)
        send_decided(supervisor, decided);
    vec_clear(&tally.counted);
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

void tally_add(Link *supervisor, Message_egress_decided decided) {
    if (!tally.window)
        tally.window = timer_new(tally_flush, supervisor);
    if (!timer_running(tally.window))
        timer_start(tally.window, WINDOW_MS);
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
