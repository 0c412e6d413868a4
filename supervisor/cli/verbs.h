/* Each verb returns the exit status. main.c has already held its flags and word count against the
 * table there. */
#pragma once

#include "supervisor/cli/options.h"

int stdio_main(const Options *options);
int run_main(const Options *options);

int serve_main(const Options *options);
int stop_main(const Options *options);
int reload_main(const Options *options);
int token_main(const Options *options);
int audit_main(const Options *options);
int console_main(const Options *options);
int status_main(const Options *options);
int metrics_main(const Options *options);
int check_main(const Options *options);
int trust_main(const Options *options);
int doctor_main(const Options *options);
int import_main(const Options *options);

int tools_main(const Options *options);
int call_main(const Options *options);
int exec_main(const Options *options);
int jobs_main(const Options *options);
int expose_main(const Options *options);
int hook_main(const Options *options);
int explain_main(const Options *options);
int review_main(const Options *options);
int eval_main(const Options *options);

int changes_main(const Options *options);
int diff_main(const Options *options);

int undo_main(const Options *options);

int pending_main(const Options *options);
int approve_main(const Options *options);
int deny_main(const Options *options);
int watch_main(const Options *options);
int grants_main(const Options *options);
int pins_main(const Options *options);
int login_main(const Options *options);

/* These are no verbs, but answer the console's page. See console_requests.c. */
int page_changes_main(const Options *options);
int page_diffs_main(const Options *options);
int page_undo_main(const Options *options);
int page_running_main(const Options *options);
