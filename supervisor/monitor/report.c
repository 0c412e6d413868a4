#include "supervisor/monitor/report.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/ipc/changes.h"
#include "supervisor/monitor/net_count.h"
#include "supervisor/monitor/server_call.h"

#define DELAY_MS 100
#define BATCH_CHANGES 256
#define BATCH_BYTES (256 * KIB)
#define MAX_HELD_BYTES (2 * MIB)
/* Just over what a record keeps, so that the supervisor sees where to cut. */
#define MAX_ARGUMENTS 1026
#define MAX_ARGUMENT_BYTES (256 * KIB)

typedef struct Reported {
    const Author *author;
    NetCount *count; /* a command's, once it has changed something */
    bool summed_up;
} Reported;

static VEC(Reported) launches;

static struct {
    uint64_t id;
    char *run, *call_id;
    bool ambiguous;
    Strings texts; /* as in `files_changed` */
    size_t bytes;
} batch;

static Buf frames;
static Timer *delay;

static void send_frames(void) {
    if (frames.len)
        link_send_frames(monitor.link, buf_str(&frames));
    buf_resize(&frames, 0);
    if (link_held(monitor.link) > MAX_HELD_BYTES)
        link_drain(monitor.link, -1, IGNORE_ERROR);
}

static void queue(const Message *message) {
    Error error;
    if (!message_encode(&frames, message, &error))
        log_fatal("cannot report to the supervisor: %s", error.text);
    if (frames.len > BATCH_BYTES)
        send_frames();
}

static void close_batch(void) {
    if (!batch.texts.count)
        return;
    queue(MESSAGE_OF(files_changed, batch.id, batch.run, batch.call_id, batch.ambiguous,
                     strings_list(&batch.texts)));
    strings_clear(&batch.texts);
    free(steal(&batch.run));
    free(steal(&batch.call_id));
    batch.bytes = 0;
}

void report_flush(void) {
    close_batch();
    send_frames();
}

static void on_delay(void *context UNUSED) {
    report_flush();
}

static void flush_soon(void) {
    delay = delay ?: timer_new(on_delay, NULL);
    if (!timer_running(delay))
        timer_start(delay, DELAY_MS);
}

/* Only commands share a sandbox. */
static Reported *launch_of(const JournalAuthor *by) {
    VEC_EACH (launch, &launches)
        if (launch->author->kind != AUTHOR_COMMAND || streq(launch->author->call_id, by->call))
            return launch;
    return launches.count ? launches.data : NULL;
}

void report_settled(void *context UNUSED, const JournalAuthor *by, const char *path,
                    const char *from, const Version *before, const Version *after) {
    Reported *launch = launch_of(by);
    if (!launch || (!before->mode && !after->mode))
        return;
    from = before->mode ? from : NULL;
    if (batch.run && (batch.id != launch->author->id || !streq(batch.run, by->run) ||
                      !streq(batch.call_id, by->call)))
        close_batch();
    if (!batch.run) {
        batch.id = launch->author->id;
        batch.run = xstrdup(by->run);
        batch.call_id = xstrdup(by->call);
        batch.ambiguous = server_call_is_ambiguous();
        flush_soon();
    }
    journal_describe(&batch.texts, path, from, before, after);
    batch.bytes += strlen(path) + str(from).len;
    if (batch.texts.count == BATCH_CHANGES * CHANGE_TEXTS || batch.bytes > BATCH_BYTES)
        close_batch();
    if (launch->author->kind == AUTHOR_COMMAND && !launch->summed_up) {
        launch->count = launch->count ?: net_count_new();
        net_count_add(launch->count, path, from, before, after);
    }
}

void report_program(const Exec *exec, const char *refusal) {
    static const char *argv[MAX_ARGUMENTS + 1];
    const Author *author = exec->author;
    size_t count = 0, bytes = 0;
    LIST_EACH (argument, exec->argv) {
        if (count == MAX_ARGUMENTS || bytes > MAX_ARGUMENT_BYTES)
            break;
        bytes += count ? strlen(argument) : 0;
        argv[count++] = argument;
    }
    argv[count] = NULL;
    queue(MESSAGE_OF(program_started, author->id, author->run, author->call_id,
                     server_call_is_ambiguous(), exec->program, argv, exec->cwd, refusal));
    if (refusal) /* a server's call is told of it, and may be about to end */
        report_flush();
    else
        flush_soon();
}

void report_begin(const Author *author) {
    vec_push(&launches, (Reported){author});
}

void report_settle(const Author *author) {
    close_batch();
    VEC_EACH (launch, &launches) {
        if (launch->author != author)
            continue;
        SCOPED(Strings) paths = {0};
        Message message = {.type = MESSAGE_process_changed, .process_changed.id = author->id};
        if (launch->count && net_count_sum_up(launch->count, &message.process_changed, &paths))
            queue(&message);
        net_count_free(steal(&launch->count));
        launch->summed_up = true;
    }
    send_frames();
}

void report_end(const Author *author) {
    report_flush();
    for (size_t i = 0; i < launches.count; i++) {
        if (launches.data[i].author == author) {
            net_count_free(launches.data[i].count);
            vec_remove(&launches, i);
            return;
        }
    }
}
