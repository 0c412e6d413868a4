/* The commands that run for postern-console. */
#pragma once

#include "protocol/ipc/link.h"
#include "supervisor/cli/console_requests.h"

typedef struct ConsoleJob {
    uint64_t id;
    pid_t pid;
    int complaints; /* a file that holds its stderr */
    bool changes;
} ConsoleJob;

typedef VEC(ConsoleJob) ConsoleJobs;

/* Each job is answered on `link` by one console_job_ended, even if it is refused. */
void console_job_start(ConsoleJobs *jobs, Link *link, const ConsoleSource *source,
                       const Message_console_job *wish);
/* Call at each SIGCHLD. */
void console_jobs_reap(ConsoleJobs *jobs, Link *link);
/* These two let a job that changes something run to its end. */
void console_job_cancel(const ConsoleJobs *jobs, uint64_t id);
void console_jobs_end(ConsoleJobs *jobs);
