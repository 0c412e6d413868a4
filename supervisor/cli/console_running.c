/* The console's request "running", which an open page repeats. It starts and tries nothing. */
#include "supervisor/cli/jobs.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/status.h"
#include "supervisor/cli/verbs.h"

int page_running_main(const Options *options) {
    SCOPED(Buf) status = {0};
    SCOPED(Buf) out = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *jobs =
        status_sample(options, &status, &error) ? jobs_gather(options, "jobs", &doc, &error) : NULL;
    if (!jobs)
        return fail(&error);
    buf_putc(&out, '{');
    json_add_spliced(&out, json_inside(buf_str(&status)));
    json_add_raw(&out, "jobs", json_raw(jobs));
    json_add_bool(&out, "read_only", options->read_only);
    buf_putc(&out, '}');
    print_json(buf_str(&out));
    return EXIT_SUCCESS;
}
