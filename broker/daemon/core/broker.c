#include "broker/daemon/core/broker.h"

#include "protocol/base/log.h"
#include "protocol/json/splice.h"

Broker broker;

void broker_wake(void) {
    timer_start(broker.wake, 0);
}

void broker_record_gap(const char *event, const char *run) {
    SCOPED(Buf) fields = {0};
    AUTO_FREE char *message = xprintf("a %s record was too large to keep", event);
    log_line("%s", message);
    buf_putc(&fields, '{');
    json_add_text(&fields, "reason", "too_large");
    json_add_text(&fields, "message", message);
    buf_putc(&fields, '}');
    store_record(broker.store,
                 (Message_record){.event = GAP_EVENT, .run = run, .fields = buf_str(&fields)});
}

void broker_record(const char *event, RecordOrigin origin, const char *call_id, const Buf *fields) {
    Message_record record = {.event = event,
                             .run = origin.run,
                             .call_id = call_id,
                             .fields = buf_str(fields),
                             .intent = origin.intent,
                             .caller = origin.caller};
    if (!store_record(broker.store, record))
        broker_record_gap(event, origin.run);
}
