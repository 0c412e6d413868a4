/* postern-auditd: the only writer of the audit log and saved state, and the commands that read. */
#include "auditd/bundle.h"
#include "auditd/confinement.h"
#include "auditd/daemon.h"
#include "auditd/export.h"
#include "auditd/progress.h"
#include "auditd/proof.h"
#include "auditd/show.h"
#include "auditd/stats.h"
#include "auditd/suggest.h"
#include "protocol/ipc/control.h"
#include "protocol/runtime/file.h"
#include "protocol/runtime/log.h"

#include <unistd.h>

#define EXIT_USAGE 2

static bool run_verb(Reader *reader, const Options *options, Replay *replay, Error *error) {
    if (options->bundle)
        return bundle_export(reader->trail, STDOUT_FILENO, error);
    if (streq(options->verb, "export"))
        return export(reader, options, error);
    if (streq(options->verb, "tail"))
        return tail(reader, options, error);
    if (streq(options->verb, "stats"))
        return stats(reader, options, error);
    if (replay)
        return suggest(reader, options, replay, error);
    return show(reader, options, error);
}

/* If the newest records cannot be had, it prints the others and then fails. */
static bool run_command(Options *options, Error *error) {
    if (proof_has_verb(options->verb))
        return proof_run(options, error);
    SCOPED(Reader) reader = {0};
    proof_find_key(&reader, options);
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    options->state_dir = state_dir;
    format_host();
    progress_set_up(list_has(LIST("export", "tail", "show", "suggest"), options->verb));
    AUTO(Replay) *replay = NULL;
    if (streq(options->verb, "suggest") && !(replay = suggest_prepare(options, error)))
        return false;
    if (!state_dir || !reader_open(&reader, state_dir, error))
        return false;
    if (!reader.trail) {
        error_set(error, "nothing has been recorded in %s", state_dir);
        reader_remark(error->text, "");
    }
    if (proof_reaches_pruned(reader.trail, options, error))
        reader_remark(error->text, "");
    const Query *query = &options->query;
    if (query->has_since && query->has_until && query->since >= query->until)
        reader_remark("nothing can match, since --until is no later than --since",
                      "For all of one day, use --on DAY.\n");
    bool done = run_verb(&reader, options, replay, error);
    if (!done || !reader_print(&reader, error))
        return false;
    return !reader.behind ||
           error_set(error, "recent records may be missing: %s", reader.warning.text);
}

int main(int argc, char **argv) {
    Error error;
    ChildStart start;
    if (child_start_parse(&start, argc, argv)) {
        format_host();
        if (!auditd_confine(&start, &error))
            log_fatal("%s", error.text);
        return daemon_run();
    }

    SCOPED(Options) options = {0};
    if (!options_parse(&options, argv + (argc > 0), &error)) {
        reader_remark(error.text, options_usage);
        return EXIT_USAGE;
    }
    if (options.help ? fd_write_all(STDOUT_FILENO, str(options_usage), &error)
                     : run_command(&options, &error))
        return EXIT_SUCCESS;
    reader_remark(error.text, "");
    return EXIT_FAILURE;
}
