/* A stored record as a line in another format. Whatever it holds, it stays one line, and text. */
#pragma once

#include "protocol/json/json.h"

typedef enum Format {
    FORMAT_JSONL,
    FORMAT_CSV,
    FORMAT_OCSF,
    FORMAT_SYSLOG,
    FORMAT_TEXT,
} Format;

/* False if no format has that name. */
bool format_named(const char *name, Format *format);
/* For `ocsf` and `syslog`: the record's machine, or else this one. It may lie in `scratch`. */
Str format_host(const Json *record, Buf *scratch);
/* What comes before the first record. */
void format_put_head(Buf *out, Format format);
/* Appends one line with its line break. `doc` is scratch space, worth keeping between calls. */
bool format_put(Buf *out, Format format, Str line, JsonDoc *doc, Error *error);

/* One RFC 5424 message, with no line break or other framing. Any JSON object will do: the header
 * takes `timestamp`, `event` and `seq` where it has them. */
void format_put_syslog(Buf *out, const Json *record);
/* One OCSF API Activity event. */
void format_put_ocsf(Buf *out, const Json *record);

typedef enum Severity {
    SEVERITY_INFO,
    SEVERITY_NOTICE,  /* a call that did not succeed */
    SEVERITY_WARNING, /* one that was denied, or whose outcome is unknown */
} Severity;
Severity format_severity(const Json *record);
