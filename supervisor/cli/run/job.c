#include "supervisor/cli/run/job.h"
#include "supervisor/cli/run/ci_source.h"

#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/pem.h"
#include "protocol/config/audit.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define USUAL_BUNDLE "postern-audit.bundle"
#define USUAL_SUMMARY "postern-summary.md"
#define KEY_VARIABLE "POSTERN_SIGNING_KEY"

static bool pass_key(const char *file, const char *workspace, Error *error) {
    SCOPED(Buf) text = {0};
    unsigned char key[ED25519_KEY_BYTES];
    AUTO_FREE char *real = file ? realpath(file, NULL) : NULL;
    if (real && path_within(real, workspace))
        return error_set(
            error, "the agent could read the signing key %s: keep it outside the workspace", real);
    if (file && !file_read(file, 64 * KIB, &text, error))
        return error_prefix(error, "--signing-key");
    const char *pem = file ? buf_text(&text) : getenv(KEY_VARIABLE);
    if (!pem)
        return true;
    if (!pem_read(pem, PEM_PRIVATE, key))
        return error_set(error,
                         "%s does not hold an unencrypted Ed25519 key, as `openssl genpkey "
                         "-algorithm ed25519` prints it",
                         file ? file : KEY_VARIABLE);
    return setenv(JOB_KEY_VARIABLE, pem, 1) == 0 || error_errno(error, "cannot pass on the key");
}

/* The folder is settled now, so that a link which the agent makes later leads nothing astray. */
static char *choose_place(const char *given, Error *error) {
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    AUTO_FREE char *path = path_join(cwd ? cwd : "/", given);
    AUTO_FREE char *folder = path_parent(path);
    struct stat status;
    if (!folder_make(folder, error))
        return NULL;
    AUTO_FREE char *real = realpath(folder, NULL);
    if (!real || access(real, W_OK | X_OK) < 0)
        error_errno(error, "cannot write %s", path);
    else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        error_set(error, "cannot write %s: it is not a regular file", path);
    else
        return path_join(real, path_name(path));
    return NULL;
}

/* In place of whatever is there. */
static int create_at(const char *path, Error *error) {
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int folder = open_real(parent, O_PATH);
    const char *name = path_name(path);
    AUTO_FREE char *aside = xprintf("%s.set-aside-%.8s", name, uuid_new().text);
    if (folder >= 0 && unlinkat(folder, name, 0) < 0 && errno == EISDIR)
        renameat(folder, name, folder, aside);
    int fd = folder < 0 ? -1 : openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        error_errno(error, "cannot write %s", path);
    return fd;
}

/* This job's supervisor masks only its own folder, and the usual one has a control socket. */
static bool check_usual_state(const Options *options, const char *workspace, Error *error) {
    AUTO_FREE char *usual = state_dir_choose(options->state_dir, error);
    return usual && (!path_within(usual, workspace) || !path_exists(usual, STATE_LOCK) ||
                     error_set(error,
                               "the workspace holds the state folder %s; choose another "
                               "with --workspace",
                               usual));
}

bool job_open(CiJob *job, const Options *options, const char *workspace, Error *error) {
    const char *step = getenv("GITHUB_STEP_SUMMARY");
    ci_source_pass();
    if (!pass_key(options->signing_key, workspace, error) ||
        !check_usual_state(options, workspace, error) ||
        !(job->bundle = choose_place(options->bundle ?: USUAL_BUNDLE, error)))
        return false;
    if (step && step[0] &&
        (job->step_summary = open(step, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644)) < 0)
        log_line("cannot add to GITHUB_STEP_SUMMARY, %s: %s", step, strerror(errno));
    /* Other tools' parts of GitHub's summary stay. */
    bool is_step =
        step && job->step_summary >= 0 && options->summary && streq(options->summary, step);
    if (!is_step && !(job->summary = choose_place(options->summary ?: USUAL_SUMMARY, error)))
        return false;
    const char *scratch = getenv("TMPDIR");
    scratch = scratch && scratch[0] == '/' && !path_within(scratch, workspace) ? scratch : "/tmp";
    AUTO_FREE char *folder = path_join(scratch, "postern-ci-XXXXXX");
    return (mkdtemp(folder) && (job->state_dir = realpath(folder, NULL))) ||
           error_errno(error, "cannot make a state folder in %s", scratch);
}

static pid_t audit_start(const Options *options, List words, int out) {
    SCOPED(Strings) all = {0};
    Error error;
    strings_add_all(&all, words);
    if (options->state_dir)
        strings_add_all(&all, LIST("--state-dir", options->state_dir));
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    dup2(out, STDOUT_FILENO);
    executable_exec("postern-auditd", strings_list(&all), &error);
    log_line("%s", error.text);
    _exit(1);
}

static bool audit_finish(pid_t pid, Error *error) {
    int status = -1;
    return (pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0) ||
           error_set(error, "cannot read the audit log");
}

typedef bool RecordReader(void *context, FILE *output, Error *error);

static bool audit_read(const Options *options, List words, RecordReader *reader, void *context,
                       Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    pid_t pid = audit_start(options, words, ends[1]);
    close(ends[1]);
    FILE *output = must(fdopen(ends[0], "r"));
    bool complete = reader(context, output, error);
    fclose(output);
    return audit_finish(pid, complete ? error : IGNORE_ERROR) && complete;
}

static bool read_records(void *tally, FILE *output, Error *error) {
    return tally_read(tally, output, error);
}

static bool read_key(void *context, FILE *output, Error *error) {
    CiJob *job = context;
    if (getline(&job->key, &(size_t){0}, output) <= 0)
        return error_set(error, "cannot read the log's key");
    job->key[strcspn(job->key, "\n")] = '\0';
    return true;
}

bool tally_is_possible(const Options *options, Error *error) {
    AUTO_FREE char *state_dir = state_dir_choose(options->state_dir, error);
    AUTO_FREE char *store = state_dir ? path_join(state_dir, STATE_STORE) : NULL;
    return store && (!state_is_system(state_dir) || access(store, R_OK) == 0 || errno != EACCES ||
                     error_set(error, "--fail-on needs the log, and " ONLY_AUDITORS
                                      ". With --ci, the run has a log of its own"));
}

bool tally_run(RunTally *tally, const Options *options, uint64_t since, Error *error) {
    const Timestamp first = timestamp_format(since);
    List words = LIST("export", options->ci ? NULL : "--run", options->run, "--since", first.text);
    return audit_read(options, words, read_records, tally, error);
}

static bool has_log(const CiJob *job) {
    return path_exists(job->state_dir, STATE_STORE "/audit.db");
}

static bool export_bundle(CiJob *job, const Options *options, Error *error) {
    if (!has_log(job)) {
        unlink(job->bundle); /* an earlier job's must not pass for this one's */
        return error_set(error, "there is no bundle, since Postern did not start");
    }
    AUTO_CLOSE int fd = create_at(job->bundle, error);
    return fd >= 0 &&
           audit_finish(audit_start(options, LIST("export", "--format", "bundle"), fd), error) &&
           audit_read(options, LIST("key"), read_key, job, error);
}

bool job_save_bundle(CiJob *job, const Options *options, Error *error) {
    if (path_exists(job->state_dir, STATE_SOCKET))
        stop_main(options);
    if (!export_bundle(job, options, error))
        job->problem = xstrdup(error->text);
    return !job->problem;
}

static void put_fact(Buf *out, const char *label, const char *text) {
    if (!text)
        return;
    buf_printf(out, "- %s: ", label);
    markdown_put_text(out, str(text));
    buf_putc(out, '\n');
}

bool job_save_summary(const CiJob *job, const Options *options, const char *outcome,
                      const RunTally *tally, Error *error) {
    SCOPED(Buf) text = {0};
    buf_puts(&text, "## Postern\n\n");
    put_fact(&text, "Agent", path_name(options->words[0]));
    put_fact(&text, "Intent", tally->intent);
    put_fact(&text, "Outcome", outcome);
    put_fact(&text, "Run", options->run);
    put_fact(&text, "Audit bundle", job->problem ?: path_name(job->bundle));
    put_fact(&text, "Signed by", job->problem ? NULL : job->key);
    tally_put_markdown(tally, &text);
    if (job->step_summary >= 0 && !fd_write_all(job->step_summary, buf_str(&text), error))
        return error_prefix(error, "GITHUB_STEP_SUMMARY");
    AUTO_CLOSE int fd = job->summary ? create_at(job->summary, error) : -1;
    return !job->summary || (fd >= 0 && fd_write_all(fd, buf_str(&text), error));
}

void job_close(CiJob *job) {
    if (job->problem && has_log(job))
        log_line("the log is kept in the state folder %s", job->state_dir);
    else if (job->state_dir)
        folder_remove(job->state_dir);
    close_fd(&job->step_summary);
    char *texts[] = {job->state_dir, job->bundle, job->summary, job->key, job->problem};
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
}
