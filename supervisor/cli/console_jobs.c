#include "supervisor/cli/console_jobs.h"

#include "protocol/ipc/places.h"
#include "supervisor/cli/part.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS 16
#define COMPLAINT_BYTES (4 * KIB)

static bool spawn(ConsoleJobs *jobs, const ConsoleCommand *command, const Message_console_job *wish,
                  Error *error) {
    if (jobs->count >= MAX_JOBS)
        return error_set(error, "the console is busy; try again in a moment");
    AUTO_CLOSE int complaints = memfd_create("stderr", MFD_CLOEXEC);
    const pid_t pid =
        complaints < 0 ? -1
                       : part_spawn_telling(command->executable, strings_list(&command->arguments),
                                            wish->out, STDOUT_FILENO, complaints);
    if (pid < 0)
        return error_errno(error, "cannot start a process");
    vec_push(jobs, (ConsoleJob){wish->job, pid, steal_fd(&complaints), command->changes});
    return true;
}

void console_job_start(ConsoleJobs *jobs, Link *link, const ConsoleSource *source,
                       const Message_console_job *wish) {
    SCOPED(ConsoleCommand) command = {0};
    Error error;
    if (!console_command_make(&command, source, wish->request, wish->arguments, &error) ||
        !spawn(jobs, &command, wish, &error))
        link_send(link, console_job_ended, .job = wish->job, .problem = error.text);
}

/* A command's last line on stderr says why it failed. */
static void report_end(const ConsoleJob *job, bool ok, Link *link) {
    char text[COMPLAINT_BYTES + 1] = {0};
    const off_t size = lseek(job->complaints, 0, SEEK_END);
    const ssize_t got =
        pread(job->complaints, text, COMPLAINT_BYTES, MAX(size - (off_t)COMPLAINT_BYTES, 0));
    if (got > 0 && text[got - 1] == '\n')
        text[got - 1] = '\0';
    const char *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
    char *damage = strstr(text, STORE_LOG " is damaged (");
    if (damage) /* which says more than the last line of an answer that is in part */
        line = strsep(&damage, "\n");
    if (starts_with(line, "postern") && strstr(line, ": "))
        line = strstr(line, ": ") + strlen(": ");
    link_send(link, console_job_ended, .job = job->id, .ok = ok, .problem = ok ? "" : line);
}

void console_jobs_reap(ConsoleJobs *jobs, Link *link) {
    for (size_t i = jobs->count; i-- > 0;) {
        int status;
        if (waitpid(jobs->data[i].pid, &status, WNOHANG) <= 0)
            continue;
        report_end(&jobs->data[i], status == 0, link);
        close(jobs->data[i].complaints);
        vec_remove(jobs, i);
    }
}

void console_job_cancel(const ConsoleJobs *jobs, uint64_t id) {
    VEC_EACH (job, jobs)
        if (job->id == id && !job->changes)
            kill(job->pid, SIGKILL);
}

void console_jobs_end(ConsoleJobs *jobs) {
    VEC_EACH (job, jobs) {
        if (!job->changes && kill(job->pid, SIGKILL) == 0)
            waitpid(job->pid, NULL, 0);
        close(job->complaints);
    }
    vec_clear(jobs);
}
