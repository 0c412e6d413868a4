/* The document of `postern status --json`, from which checks and metrics are made too. */
#pragma once

#include "supervisor/cli/options.h"

/* It starts no supervisor, and keeps none from its idle exit. To be cheap enough for each scrape,
 * it neither tries the kernel out nor looks at the current folder. */
bool status_sample(const Options *options, Buf *document, Error *error);
