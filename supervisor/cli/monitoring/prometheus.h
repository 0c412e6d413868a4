/* The document of `postern status`, in Prometheus's text format. No label names a user, a folder,
 * a run or a tool: those have no bound, and a scrape travels further than the log does. */
#pragma once

#include "protocol/json/json.h"

void prometheus_put(Buf *out, const Json *status);
