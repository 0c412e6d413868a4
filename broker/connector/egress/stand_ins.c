#include "broker/connector/egress/stand_ins.h"

#include <arpa/nameser.h>

#define MAX_NAMES 16384
#define FIRST_ADDRESS 0x7f4e0001U /* 127.78.0.1 */
#define IS_ANSWER 0x80
#define OPCODE 0x78
#define WANTS_RECURSION 0x01
#define HAS_RECURSION 0x80

static unsigned number_at(Str packet, size_t at) {
    return (unsigned)(uint8_t)packet.data[at] << 8 | (uint8_t)packet.data[at + 1];
}

/* Returns where the one question ends, or 0. A label with a dot in it leaves `name` invalid. */
static size_t read_question(Str query, Buf *name) {
    size_t at = NS_HFIXEDSZ;
    if (query.len < at || (query.data[2] & (IS_ANSWER | OPCODE)) || number_at(query, 4) != 1)
        return 0;
    while (at < query.len && query.data[at]) {
        const Str label = {query.data + at + 1, (uint8_t)query.data[at]};
        at += 1 + label.len;
        if (label.len > NS_MAXLABEL || at > query.len || at > NS_HFIXEDSZ + NS_MAXCDNAME)
            return 0;
        buf_puts(name, name->len ? "." : "");
        buf_put(name, memchr(label.data, '.', label.len) ? str("/") : label);
    }
    return at + 1 + NS_QFIXEDSZ <= query.len ? at + 1 + NS_QFIXEDSZ : 0;
}

/* 0 if the table is full. */
static uint32_t address_for(StandIns *table, const char *name) {
    uint32_t *place = map_get(&table->places, str(name));
    if (!place && table->names.count < MAX_NAMES) {
        *(place = NEW(uint32_t)) = (uint32_t)table->names.count;
        map_put(&table->places, str(name), place);
        strings_add(&table->names, name);
    }
    return place ? FIRST_ADDRESS + *place : 0;
}

static bool can_exist(Host *host, Str name) {
    return host_parse(host, name) && !host->literal && !host->port && strchr(host->name, '.') &&
           !host_within(host, LIST("*.invalid", "*.arpa"));
}

bool stand_ins_answer(StandIns *table, Str query, StandInCheck *check, Buf *answer) {
    SCOPED(Buf) name = {0};
    Host host;
    const size_t end = read_question(query, &name);
    if (!end)
        return false;
    const bool exists =
        can_exist(&host, str(buf_text(&name))) && strlen(name.data) == name.len && check(&host);
    const bool wants_address = exists && number_at(query, end - NS_QFIXEDSZ) == ns_t_a;
    const uint32_t address = wants_address ? htonl(address_for(table, host.name)) : 0;
    const uint8_t outcome = !exists                     ? ns_r_nxdomain
                            : wants_address && !address ? ns_r_servfail
                                                        : ns_r_noerror;
    const uint8_t head[NS_HFIXEDSZ - 2] = {IS_ANSWER | (query.data[2] & WANTS_RECURSION),
                                           HAS_RECURSION | outcome,
                                           0,
                                           1,
                                           0,
                                           address != 0};
    /* The question's own name, and no time to live: the table ends with this process. */
    const uint8_t record[] = {NS_CMPRSFLGS, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 0, 0, 4};
    buf_put(answer, (Str){query.data, 2});
    buf_put(answer, (Str){(const char *)head, sizeof(head)});
    buf_put(answer, (Str){query.data + NS_HFIXEDSZ, end - NS_HFIXEDSZ});
    if (address) {
        buf_put(answer, (Str){(const char *)record, sizeof(record)});
        buf_put(answer, (Str){(const char *)&address, sizeof(address)});
    }
    return true;
}

bool stand_ins_find(const StandIns *table, const Host *reached, Host *host) {
    const uint32_t place = ntohl(reached->address.s6_addr32[3]) - FIRST_ADDRESS;
    if (place >= table->names.count || !host_parse(host, str(table->names.data[place])))
        return false;
    host->port = reached->port;
    return true;
}

void stand_ins_clear(StandIns *table) {
    strings_clear(&table->names);
    map_free_values(&table->places);
}
