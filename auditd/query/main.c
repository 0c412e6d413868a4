/*
 * postern-query: the commands of `postern audit`.
 *
 * Records hold what agents and servers chose, so this program can neither change the store nor get
 * its signing key. It has the writer do whatever needs those rights (writer.h), opens the store's
 * files to read, and confines itself (confinement.h). Only then does it read a record.
 */
#include "auditd/db/record.h"
#include "auditd/query/bundle.h"
#include "auditd/query/export.h"
#include "auditd/query/feed/copy.h"
#include "auditd/query/progress.h"
#include "auditd/query/proof.h"
#include "auditd/query/show.h"
#include "auditd/query/stats.h"
#include "auditd/query/suggest/suggest.h"
#include "auditd/query/writer.h"
#include "auditd/search/search.h"
#include "protocol/base/file.h"
#include "protocol/ipc/places.h"

#include <unistd.h>

#define EXIT_USAGE 2

static bool has_record(Database *audit_log, Field field, const char *id, const char *event) {
    Query query = {.wanted[FIELD_EVENT] = (char *)event};
    Error ignored;
    Found found;
    query.wanted[field] = (char *)id;
    AUTO(Search) *search = search_new(audit_log, &query, &ignored);
    return search && search_next(search, &found, &ignored) && found.seq;
}

/* A call that has its end, or a run that has its start, has lost nothing that `show` tells. */
static bool story_is_whole(Database *audit_log, const char *id) {
    return has_record(audit_log, FIELD_CALL, id, "call") ||
           has_record(audit_log, FIELD_RUN, id, "run.start");
}

/* Whether what the command asks for may have been pruned. If so, `notice` says how far. */
static bool reaches_pruned(Database *audit_log, const AuditOptions *options, Error *notice) {
    const Query *query = &options->query;
    if ((options->verb == VERB_TAIL && !query->has_since && !query->after) ||
        (options->verb == VERB_SHOW && story_is_whole(audit_log, options->id)))
        return false;
    return reader_pruned_notice(audit_log, query, notice, IGNORE_ERROR) && notice->text[0];
}

/* Says why the answer may hold less than the person expects. */
static void remark_on_gaps(const StoreReader *reader, const AuditOptions *options) {
    const Query *query = &options->query;
    Error notice;
    if (!reader_has_log(reader, &notice) || reaches_pruned(reader->audit_log, options, &notice))
        reader_remark(notice.text, "");
    if (query->has_since && query->has_until && query->since >= query->until)
        reader_remark("nothing can match, since --until is no later than --since",
                      "For all of one day, use --on DAY.\n");
}

static bool print_answer(StoreReader *reader, const AuditOptions *options, Replay *replay,
                         Error *error) {
    switch (options->verb) {
    case VERB_EXPORT:
        return options->bundle
                   ? bundle_export(reader->audit_log, &reader->damage, STDOUT_FILENO, error)
                   : export(reader, options, error);
    case VERB_TAIL:
        return tail(reader, options, error);
    case VERB_STATS:
        return stats(reader, options, error);
    case VERB_SUGGEST:
        return suggest(reader, options, replay, error);
    default:
        return show(reader, options, error);
    }
}

static bool reset_state(const AuditOptions *options, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    RepairResult result =
        state_dir ? writer_ask(REPAIR_RESET_STATE, state_dir, options->config, NULL, error)
                  : REPAIR_FAILED;
    if (result == REPAIR_NO_LOG)
        return error_set(error, NOTHING_RECORDED, state_dir);
    return result == REPAIR_DONE &&
           fd_write_all(STDOUT_FILENO,
                        str("The saved state is empty. Saved approvals and API keys must be made "
                            "again, and each\nserver's tools are pinned as they are when it next "
                            "starts.\n"),
                        error);
}

static bool rotate_key(const AuditOptions *options, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    const char *key_file = options->keys.count ? options->keys.data[0] : NULL;
    RepairResult result =
        state_dir ? writer_ask(REPAIR_ROTATE, state_dir, options->config, key_file, error)
                  : REPAIR_FAILED;
    if (result == REPAIR_NO_LOG)
        return error_set(error, NOTHING_RECORDED, state_dir);
    if (result == REPAIR_DONE && key_file)
        reader_remark("before the next start, make audit.signingKey give the new key", "");
    return result == REPAIR_DONE;
}

/* If the newest records cannot be had, it prints the others and then fails. */
static bool run_command(const AuditOptions *options, Error *error) {
    const AuditVerb verb = options->verb;
    if (options->rotate && !rotate_key(options, error))
        return false;
    if (verb == VERB_KEY || verb == VERB_CHECKPOINT || verb == VERB_VERIFY)
        return proof_run(options, error);
    if (verb == VERB_RESET_STATE)
        return reset_state(options, error);

    SCOPED(StoreReader) reader = {0};
    AUTO(Replay) *replay = NULL;
    record_this_host();
    progress_set_up(verb != VERB_STATS);
    if ((verb == VERB_SUGGEST && !(replay = suggest_prepare(options, error))) ||
        !(options->feeds.count ? copy_open : reader_open)(&reader, options, error))
        return false;
    if (options->copy)
        return true;
    remark_on_gaps(&reader, options);
    bool answered = print_answer(&reader, options, replay, error) && reader_print(&reader, error);
    bool whole = reader_report_damage(&reader);
    return answered && reader_is_current(&reader, error) &&
           (whole || error_set(error, "the answer has only what could be read"));
}

int main(int argc, char **argv) {
    Error error;
    SCOPED(AuditOptions) options = {0};
    if (!audit_options_parse(&options, argc, argv, &error)) {
        reader_remark(error.text, options_usage);
        return EXIT_USAGE;
    }
    if (options.help ? fd_write_all(STDOUT_FILENO, str(options_usage), &error)
                     : run_command(&options, &error))
        return EXIT_SUCCESS;
    reader_remark(error.text, "");
    return EXIT_FAILURE;
}
