/* `postern audit verify --feed` */
#pragma once

#include "auditd/query/feed/judge.h"
#include "auditd/query/options.h"

/* Confines the process, and puts the verdict in `out`. Fails unless all is well. */
bool verify_feed(const AuditOptions *options, const Trust *trust, Buf *out, Error *error);
/* Names each damaged or unfinished line, on stderr. */
void report_lines(const Feed *feed);
