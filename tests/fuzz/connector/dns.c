/* One DNS query from a sandbox. Nothing is resolved. */
#include "broker/connector/egress/stand_ins.h"
#include "tests/fuzz/fuzz.h"

static bool any_name(const Host *host UNUSED) {
    return true;
}

FUZZ(input) {
    StandIns table = {0};
    SCOPED(Buf) answer = {0}, again = {0};
    if (stand_ins_answer(&table, input, any_name, &answer)) {
        /* The same address each time, and no answer to an answer. */
        assert(answer.len <= input.len + 16);
        assert(stand_ins_answer(&table, input, any_name, &again));
        assert(str_equal(buf_str(&answer), buf_str(&again)) && table.names.count <= 1);
        assert(!stand_ins_answer(&table, buf_str(&answer), any_name, &again));
    }
    if (table.names.count) {
        struct sockaddr_in given = {AF_INET};
        Host host;
        memcpy(&given.sin_addr, answer.data + answer.len - 4, 4);
        const Host reached = host_of_address((const struct sockaddr *)&given);
        assert(host_is_loopback(&reached) && stand_ins_find(&table, &reached, &host));
        assert(!host.literal && streq(host.name, table.names.data[0]));
    }
    stand_ins_clear(&table);
}
