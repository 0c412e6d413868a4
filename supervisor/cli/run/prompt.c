#include "supervisor/cli/run/prompt.h"

#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "supervisor/cli/approval/pending.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/run/keyboard.h"
#include "supervisor/cli/run/pages.h"
#include "supervisor/cli/run/piece.h"

/* Longer than the gap between the keys of a word. */
#define SETTLE_MS 300
/* For a terminal that never says where its cursor is. */
#define REPLY_WAIT_MS 1000
#define PROBES 4
#define MAX_REPLY_BYTES (64 * KIB)

struct Prompt {
    Terminal *terminal;
    Link *link;
    Requests requests;
    Keyboard keyboard;
    bool agents_input; /* the input that is arriving began before the prompt */
    Buf replies;       /* for the agent */

    Strings probes; /* the replies that are awaited, in order */
    size_t matched; /* how many of them have just come in a row */
    uint64_t probes_due_ms;

    char *id; /* of the request that is shown, or NULL */
    Pages pages;
    Choice saving;    /* the rule for this choice is shown; CHOICE_DENY for none */
    bool deciding;    /* the supervisor has yet to answer */
    char *problem;    /* with the last decision */
    bool seen;        /* the keyboard has been quiet since this request appeared */
    bool listening;   /* and since its last change: the keys are shown */
    char key;         /* it counts if no other follows */
    uint64_t last_ms; /* of the last input, or change of the screen */
};

Prompt *prompt_new(Terminal *terminal, const Options *options, const char *workspace) {
    bool absent;
    Prompt *prompt = NEW(Prompt);
    prompt->terminal = terminal;
    prompt->link = connect_running(options, &absent, IGNORE_ERROR);
    const Message_approvals_list list = {
        .watch = true, .workspace = workspace, .run = options->run};
    if (!prompt->link || !requests_fetch(&prompt->requests, prompt->link, list, IGNORE_ERROR))
        prompt_free(steal(&prompt));
    return prompt;
}

/* ---- Drawing ---- */

static const Message_approval_item *shown(const Prompt *prompt) {
    return prompt->id ? requests_find(&prompt->requests, prompt->id) : NULL;
}

static size_t count_live(const Prompt *prompt) {
    size_t count = 0;
    VEC_EACH (request, &prompt->requests)
        count += request->item.live;
    return count;
}

static void draw(const Prompt *prompt) {
    SCOPED(Buf) keys = {0};
    SCOPED(Buf) out = {0};
    const Message_approval_item *item = shown(prompt);
    if (!item)
        return;
    const size_t others = count_live(prompt) - item->live;
    AUTO_FREE char *title = others ? xprintf("Postern asks, and %zu more will follow", others)
                                   : xstrdup("Postern asks");
    if (prompt->listening && !pages_at_end(&prompt->pages))
        buf_puts(&keys, "More below.  [space] next page  [b] back  [n] deny > ");
    else if (prompt->listening && prompt->saving)
        buf_puts(&keys, SAVE_QUESTION);
    else if (prompt->listening)
        buf_printf(&keys, "%s%s > ", request_choices(item), prompt->pages.top ? "  [b] back" : "");
    pages_draw(&prompt->pages, title, buf_text(&keys), &out);
    terminal_show(prompt->terminal, buf_str(&out));
}

static void start_over(Prompt *prompt) {
    const bool was_listening = prompt->listening;
    prompt->listening = false;
    prompt->key = 0;
    prompt->last_ms = clock_ms();
    if (was_listening)
        draw(prompt);
}

void prompt_redraw(Prompt *prompt) {
    const Message_approval_item *item = prompt ? shown(prompt) : NULL;
    if (!item)
        return;
    const struct winsize size = terminal_size(prompt->terminal);
    output_capture(size.ws_col);
    if (prompt->problem)
        say("Not done: %s.", prompt->problem);
    if (prompt->saving)
        request_show_grant(item, prompt->saving);
    else
        request_show_with_note(item);
    AUTO_FREE char *text = output_captured();
    pages_fill(&prompt->pages, str(text), size);
    prompt->listening = false;
    start_over(prompt);
    draw(prompt);
}

/* ---- Taking the screen, and giving it back ---- */

static void take_screen(Prompt *prompt) {
    SCOPED(Buf) out = {0};
    const struct winsize size = terminal_size(prompt->terminal);
    uint8_t random[PROBES][2];
    random_fill(random, sizeof(random));
    prompt->matched = 0;
    prompt->probes_due_ms = MAX(clock_ms(), prompt->terminal->caught_up_ms) + REPLY_WAIT_MS;
    /* A lone ESC is more likely the key than the start of anything. */
    prompt->agents_input = keyboard_is_within(&prompt->keyboard, clock_ms()) &&
                           prompt->keyboard.state != KEYBOARD_ESCAPE;
    terminal_cover(prompt->terminal);
    for (size_t i = 0; i < PROBES; i++) {
        const unsigned row = 1U + random[i][0] % size.ws_row;
        const unsigned column = 1U + random[i][1] % size.ws_col;
        buf_printf(&out, CSI "%u;%uH" CSI "6n", row, column);
        strings_add_owned(&prompt->probes, xprintf(CSI "%u;%uR", row, column));
    }
    buf_putc(&out, '\a');
    terminal_show(prompt->terminal, buf_str(&out));
}

static void give_screen_back(Prompt *prompt) {
    free(steal(&prompt->id));
    strings_clear(&prompt->probes);
    terminal_uncover(prompt->terminal);
    terminal_type(prompt->terminal, buf_str(&prompt->replies));
    buf_clear(&prompt->replies);
}

/* One that nothing waits for is left to `postern pending`, so that no agent stands still for it. */
static void follow_queue(Prompt *prompt) {
    const Message_approval_item *item = shown(prompt);
    if (prompt->deciding || (item && item->live))
        return;
    free(steal(&prompt->id));
    free(steal(&prompt->problem));
    prompt->saving = CHOICE_DENY;
    prompt->seen = prompt->listening = false;
    prompt->key = 0;
    if (count_live(prompt) > 0) {
        if (!prompt->terminal->covered)
            take_screen(prompt);
        prompt->id = xstrdup(prompt->requests.data[0].item.id);
        prompt_redraw(prompt);
    } else if (prompt->terminal->covered && prompt->probes.count == 0) {
        give_screen_back(prompt);
    }
}

/* ---- Keys ---- */

static void decide(Prompt *prompt, Choice choice) {
    prompt->deciding = true;
    link_send(prompt->link, approval_decide, .id = prompt->id, .choice = choice);
}

static void act_on_key(Prompt *prompt, char key) {
    const bool whole = pages_at_end(&prompt->pages);
    start_over(prompt);
    if (prompt->saving && key == 'y' && whole) {
        decide(prompt, prompt->saving);
    } else if (prompt->saving) {
        prompt->saving = CHOICE_DENY;
        prompt_redraw(prompt);
    } else if (key == 'n' || (key == 'y' && whole)) {
        decide(prompt, key == 'y' ? CHOICE_ONCE : CHOICE_DENY);
    } else if ((key == 'r' || key == 'w') && whole && !request_once_only(shown(prompt))) {
        prompt->saving = key == 'r' ? CHOICE_RUN : CHOICE_WORKSPACE;
        prompt_redraw(prompt);
    }
}

/* `alone` if its read held nothing else. */
static void take_key(Prompt *prompt, char key, bool alone) {
    const bool paged = prompt->pages.rows.count > prompt->pages.height;
    if (key == CINTR) {
        /* The agent gets it too, or one that asks again and again could not be stopped. */
        start_over(prompt);
        decide(prompt, CHOICE_DENY);
        buf_putc(&prompt->replies, key);
    } else if (alone && prompt->key && key == '\r') {
        return; /* many people end an answer so */
    } else if (alone && !prompt->key && prompt->seen && paged && (key == ' ' || key == 'b')) {
        pages_turn(&prompt->pages, key == ' ');
        prompt->listening = !pages_at_end(&prompt->pages);
        prompt->last_ms = clock_ms();
        draw(prompt);
    } else if (alone && !prompt->key && prompt->listening) {
        prompt->key = key;
        prompt->last_ms = clock_ms();
    } else {
        start_over(prompt);
    }
}

/* Only an unbroken row counts, or an agent could have asked about every place beforehand. */
static void take_reply(Prompt *prompt, Str reply) {
    Strings *probes = &prompt->probes;
    if (probes->count > 0 && !str_equal(reply, str(probes->data[prompt->matched])))
        prompt->matched = 0;
    if (probes->count == 0 || !str_equal(reply, str(probes->data[prompt->matched]))) {
        if (prompt->replies.len < MAX_REPLY_BYTES)
            buf_put(&prompt->replies, reply);
    } else if (++prompt->matched == probes->count) {
        strings_clear(probes);
        prompt->terminal->caught_up_ms = 0;
    }
}

static void take_typed(Prompt *prompt, Str typed) {
    const uint64_t now = clock_ms();
    for (size_t i = 0; i < typed.len; i++) {
        prompt->agents_input &= keyboard_is_within(&prompt->keyboard, now);
        const Input input = keyboard_take(&prompt->keyboard, typed.data[i], now);
        if (!prompt->terminal->covered || prompt->agents_input) {
            terminal_type(prompt->terminal, (Str){typed.data + i, 1});
            prompt->last_ms = now;
        } else if (input == INPUT_KEY && prompt->id && !prompt->deciding) {
            take_key(prompt, typed.data[i], typed.len == 1);
        } else {
            if (input == INPUT_REPLY)
                take_reply(prompt, buf_str(&prompt->keyboard.bytes));
            start_over(prompt);
        }
    }
}

/* ---- Time and messages ---- */

/* When the next step is due, or 0 if none is. */
static uint64_t due_ms(const Prompt *prompt) {
    if (prompt->probes.count > 0)
        return prompt->probes_due_ms;
    if (prompt->key)
        return prompt->last_ms + SETTLE_MS;
    return prompt->id && !prompt->listening && !prompt->deciding ? prompt->last_ms + QUIET_MS : 0;
}

static void take_time(Prompt *prompt) {
    const uint64_t due = due_ms(prompt);
    if (!due || clock_ms() < due)
        return;
    if (prompt->probes.count > 0) {
        strings_clear(&prompt->probes);
    } else if (prompt->key) {
        act_on_key(prompt, prompt->key);
    } else {
        prompt->seen = prompt->listening = true;
        draw(prompt);
    }
}

static void take_messages(Prompt *prompt) {
    Error error;
    const Message *message;
    if (!prompt->link)
        return;
    const size_t live_before = count_live(prompt);
    while ((message = link_wait(prompt->link, 0, &error))) {
        requests_follow(&prompt->requests, message);
        if (message->type != MESSAGE_done)
            continue;
        prompt->deciding = false;
        prompt->saving = CHOICE_DENY;
        free(prompt->problem);
        prompt->problem = message->done.ok ? NULL : xstrdup(message->done.text);
        prompt_redraw(prompt);
    }
    if (error.code != ERROR_TIMED_OUT) {
        link_free(steal(&prompt->link));
        requests_clear(&prompt->requests);
        prompt->deciding = false;
    } else if (count_live(prompt) != live_before) {
        draw(prompt);
    }
}

struct pollfd prompt_watch(const Prompt *prompt) {
    return (struct pollfd){prompt && prompt->link ? link_fd(prompt->link) : -1, POLLIN, 0};
}

int prompt_wait_ms(const Prompt *prompt) {
    const uint64_t due = prompt ? due_ms(prompt) : 0;
    return due ? (int)(due - MIN(due, clock_ms())) : -1;
}

void prompt_serve(Prompt *prompt, Terminal *terminal, Str typed) {
    if (!prompt) {
        terminal_type(terminal, typed);
        return;
    }
    take_typed(prompt, typed);
    take_time(prompt);
    take_messages(prompt);
    follow_queue(prompt);
}

void prompt_free(Prompt *prompt) {
    if (!prompt)
        return;
    if (prompt->terminal->covered)
        give_screen_back(prompt);
    link_free(prompt->link);
    requests_clear(&prompt->requests);
    keyboard_clear(&prompt->keyboard);
    pages_clear(&prompt->pages);
    free(prompt->problem);
    free(prompt);
}
