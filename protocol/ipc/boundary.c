#include "protocol/ipc/boundary.h"

#include "protocol/ipc/saved_answer.h"
#include "protocol/json/splice.h"

static const struct {
    const char *name, *saved_as, *verb, *noun;
} kinds[BOUNDARY_KINDS] = {
    [BOUNDARY_HOST] = {"host", "host", "connect to", "a connection to"},
    [BOUNDARY_PATH] = {"path", SAVED_WRITE, "write to", "a write to"},
    [BOUNDARY_PUSH] = {"push", "push", "push to", "a push to"},
    [BOUNDARY_OUTSIDE] = {"outside", NULL, "run outside the sandbox", "to leave the sandbox for"},
    [BOUNDARY_PROGRAM] = {"program", NULL, "start", "to start"},
};

const char *boundary_kind_name(BoundaryKind kind) {
    return kinds[kind].name;
}

const char *boundary_saved_as(BoundaryKind kind) {
    return kinds[kind].saved_as;
}

void boundary_put_targets(Buf *out, List targets) {
    for (size_t i = 0; targets && targets[i]; i++) {
        buf_puts(out, i == 0 ? " " : targets[i + 1] ? ", " : " and ");
        buf_put_visible(out, str(targets[i]));
    }
}

char *boundary_question(BoundaryKind kind, List targets) {
    Buf question = {0};
    buf_puts(&question, kinds[kind].verb);
    boundary_put_targets(&question, targets);
    return buf_take(&question);
}

void boundary_put_refusal(Buf *out, BoundaryKind kind, List targets, const char *reason) {
    buf_printf(out, "Postern refused %s", kinds[kind].noun);
    boundary_put_targets(out, targets);
    buf_puts(out, reason[0] ? ": " : ".");
    const size_t start = out->len;
    buf_put_visible(out, str(reason));
    if (reason[0] >= 'A' && reason[0] <= 'Z' && !starts_with(reason, "Postern") &&
        (reason[1] == ' ' || (reason[1] >= 'a' && reason[1] <= 'z')))
        out->data[start] += 'a' - 'A';
}

char *boundary_saved_rule(BoundaryKind kind, List targets, const char *server) {
    Buf rule = {0};
    buf_putc(&rule, '{');
    json_add_list(&rule, kinds[kind].saved_as, targets);
    json_add_text(&rule, "server", server[0] ? server : NULL);
    buf_putc(&rule, '}');
    return buf_take(&rule);
}
