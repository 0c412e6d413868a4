#pragma once

/* Sets the variables from which the job's supervisor records its repository, commit and job, by
 * those of the CI service. One that is set already stays. */
void ci_source_pass(void);
