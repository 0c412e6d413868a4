#include "broker/daemon/call/refusals.h"

#include "protocol/ipc/boundary.h"
#include "protocol/json/splice.h"

#define MAX_REFUSALS 32
#define MAX_SENTENCES 5
#define MAX_TARGET_BYTES (4 * KIB)

static bool add_element(Refusals *refusals, const Message_boundary_refused *refused,
                        const char *target) {
    SCOPED(Buf) element = {0};
    buf_putc(&element, '{');
    json_add_text(&element, "kind", boundary_kind_name((BoundaryKind)refused->kind));
    json_add_string(&element, "target", str_head(str(target), MAX_TARGET_BYTES));
    json_add_text(&element, "approval", refused->approval[0] ? refused->approval : NULL);
    buf_putc(&element, '}');
    if (refusals->count == MAX_REFUSALS || strstr(buf_text(&refusals->elements), element.data))
        return false;
    buf_printf(&refusals->elements, "%s%s", refusals->count++ ? "," : "", element.data);
    return true;
}

void refusals_add(Refusals *refusals, const Message_boundary_refused *refused) {
    const size_t before = refusals->count;
    bool is_new = false;
    LIST_EACH (target, refused->kind < BOUNDARY_KINDS ? refused->targets : NULL)
        is_new |= add_element(refusals, refused, target);
    if (is_new && before < MAX_SENTENCES && refused->reason[0])
        buf_printf(&refusals->words, "\n%s", refused->reason);
}

void refusals_add_member(Buf *out, const char *key, const Refusals *refusals) {
    if (!refusals->count)
        return;
    json_open(out, key, '[');
    buf_put(out, buf_str(&refusals->elements));
    buf_putc(out, ']');
}

void refusals_clear(Refusals *refusals) {
    buf_clear(&refusals->words);
    buf_clear(&refusals->elements);
    refusals->count = 0;
}
