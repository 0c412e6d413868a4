#include "auditd/query/bundle.h"
#include "auditd/query/progress.h"
#include "auditd/query/verify.h"
#include "protocol/base/base64.h"
#include "protocol/json/json.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
/* A record's message has at most 16 MiB. */
#define MAX_LINE_BYTES (32 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct BundleScan {
    int fd;
    bool ended;
    Buf in;
    size_t used;    /* of `in` */
    int64_t number; /* of the current line */
    LogChecker checker;
    int64_t checkpoints; /* still to come */
    int64_t marks[BUNDLE_MAX_MARKS];
    size_t mark_count;
    JsonDoc doc;
    Buf text, expected, latest;
} BundleScan;

static void scan_clear(BundleScan *scan) {
    buf_clear(&scan->in);
    buf_clear(&scan->text);
    buf_clear(&scan->expected);
    buf_clear(&scan->latest);
    json_doc_clear(&scan->doc);
    progress_end();
}
DEFINE_SCOPED(BundleScan, scan_clear)

static bool has_start(Str line, const char *start) {
    return line.len >= strlen(start) && memcmp(line.data, start, strlen(start)) == 0;
}

static bool read_more(BundleScan *scan, Error *error) {
    buf_consume(&scan->in, scan->used);
    scan->used = 0;
    if (scan->in.len > MAX_LINE_BYTES)
        return error_set(error, "it is over %zu MiB, so it is no record", MAX_LINE_BYTES / MIB);
    ssize_t got =
        TEMP_FAILURE_RETRY(read(scan->fd, buf_reserve(&scan->in, READ_BYTES), READ_BYTES));
    if (got < 0)
        return error_errno(error, "cannot read");
    buf_resize(&scan->in, scan->in.len + (size_t)got);
    scan->ended = got == 0;
    return true;
}

/* At the end, line->data is NULL. No record holds a carriage return, so one is a line ending. */
static bool next_line(BundleScan *scan, Str *line, Error *error) {
    scan->number++;
    for (size_t searched = 0;;) {
        Str rest = {buf_text(&scan->in) + scan->used, scan->in.len - scan->used};
        const char *end = memchr(rest.data + searched, '\n', rest.len - searched);
        if (end || scan->ended) {
            *line = end ? (Str){rest.data, (size_t)(end - rest.data)} : rest.len ? rest : (Str){0};
            scan->used += line->len + (end != NULL);
            line->len -= line->len > 0 && line->data[line->len - 1] == '\r';
            return true;
        }
        searched = rest.len;
        if (!read_more(scan, error))
            return false;
    }
}

static const Json *parse_proof(BundleScan *scan, Str line) {
    buf_resize(&scan->expected, 0);
    return line.len <= CHECKPOINT_MAX_BYTES ? json_parse(&scan->doc, line, IGNORE_ERROR) : NULL;
}

static int64_t count_in(const Json *object, const char *key) {
    double count = json_double(json_get(object, key), -1);
    return count >= 0 && count <= (double)TREE_MAX_SIZE ? (int64_t)count : -1;
}

static bool refuse_file(Str line, Error *error) {
    const char *why = "it does not start with a bundle's header";
    if (!line.data)
        why = "it is empty";
    else if (has_start(line, "\x1f\x8b") || has_start(line, "PK\3\4"))
        why = "it is compressed; unpack it first";
    else if (has_start(line, "\xff\xfe") || has_start(line, "\xfe\xff"))
        why = "it was saved as UTF-16, and only the exported bytes can be checked";
    else if (memchr(line.data, '\r', line.len) && has_start(line, BUNDLE_HEADER_START))
        why = "its line breaks were changed, to something other than LF or CRLF";
    else if (has_start(line, "{\"seq\":"))
        why = "it starts with a record: its header was cut, or it lacks `--format bundle`";
    return error_set(error, "this is not a whole bundle: %s", why);
}

static bool take_header(BundleScan *scan, Str line, const Trust *trust, Verdict *verdict,
                        Error *error) {
    SCOPED(Buf) edge = {0};
    PublicKey key;
    Tree pruned;
    if (has_start(line, BYTE_ORDER_MARK))
        line = (Str){line.data + strlen(BYTE_ORDER_MARK), line.len - strlen(BYTE_ORDER_MARK)};
    if (!has_start(line, BUNDLE_HEADER_START) || memchr(line.data, '\r', line.len))
        return refuse_file(line, error);
    const Json *header = parse_proof(scan, line);
    if (count_in(header, "version") > BUNDLE_FORMAT)
        return error_set(error,
                         "the bundle has format %lld, and this version of Postern knows only "
                         "format %d; use a newer one",
                         (long long)count_in(header, "version"), BUNDLE_FORMAT);
    buf_put(&scan->latest, json_string(json_get(header, "latest"), &scan->text));
    scan->checkpoints = count_in(header, "checkpoints");
    if (scan->checkpoints > 0 &&
        key_parse(&key, json_string(json_get(header, "key"), &scan->text)) &&
        base64_read(json_string(json_get(header, "edge"), &scan->text), &edge) &&
        tree_restore(&pruned, count_in(header, "pruned"), buf_str(&edge))) {
        bundle_put_header(&scan->expected, &key, &pruned, scan->checkpoints,
                          buf_str(&scan->latest));
        if (str_equal(line, buf_str(&scan->expected)))
            return checker_begin(&scan->checker, trust, &key, &pruned, buf_str(&scan->latest),
                                 verdict, error);
    }
    return error_set(error, "the header was edited");
}

static bool take_marks(BundleScan *scan, Str line, Error *error) {
    size_t count = scan->mark_count, same = 0, start = strlen(BUNDLE_MARKS_START);
    int64_t size = scan->checker.tree.size;
    scan->mark_count = 0;
    buf_resize(&scan->expected, 0);
    bundle_put_marks(&scan->expected, scan->marks, count);
    if (count > 0 && str_equal(line, buf_str(&scan->expected)))
        return true;
    while (same < MIN(line.len, scan->expected.len) && line.data[same] == scan->expected.data[same])
        same++;
    size_t index = (same - start) / MARK_DIGITS;
    if (count > 0 && index < count) {
        scan->number -= (int64_t)(count - index);
        return checker_blame(&scan->checker, size - (int64_t)(count - index) + 1,
                             "was edited, or its mark was", error);
    }
    if (line.len > scan->expected.len)
        return checker_blame(&scan->checker, size + 1, "was deleted or moved, or its mark was",
                             error);
    return error_set(error, "the marks after record %lld were edited", (long long)size);
}

/* Each must prove more than the last, and nothing but the one signature may ride along. */
static bool take_checkpoint(BundleScan *scan, Str line, Error *error) {
    LogChecker *checker = &scan->checker;
    int64_t size = checker->tree.size, proven = checker->proven;
    Str note = json_string(json_get(parse_proof(scan, line), "note"), &scan->text);
    bundle_put_checkpoint(&scan->expected, note);
    if (!str_equal(line, buf_str(&scan->expected)))
        return error_set(error, "the proof after record %lld was edited", (long long)size);
    if (!checker_checkpoint(checker, note, error))
        return false;
    size_t breaks = 0;
    for (size_t i = 0; i < note.len; i++)
        breaks += note.data[i] == '\n';
    bool last = size == checker->verdict->latest.size;
    if (scan->mark_count > 0 || (size == proven && size > 0) || breaks != CHECKPOINT_LINES ||
        note.data[note.len - 1] != '\n' || (--scan->checkpoints == 0) != last ||
        (last && !str_equal(note, buf_str(&scan->latest))))
        return error_set(error, "proof lines up to record %lld were edited, deleted or added",
                         (long long)size);
    return true;
}

static bool take_record(BundleScan *scan, Str line, Error *error) {
    const Verdict *verdict = scan->checker.verdict;
    int64_t mark;
    if (!checker_add(&scan->checker, line, &mark, error))
        return false;
    int64_t seq = scan->checker.tree.size, count = seq - verdict->pruned;
    if (scan->mark_count == BUNDLE_MAX_MARKS)
        return error_set(error, "the marks before record %lld are missing", (long long)seq);
    scan->marks[scan->mark_count++] = mark;
    if (scan->mark_count == 1)
        progress_show("Verifying", (uint64_t)count,
                      (double)count / (double)(verdict->latest.size - verdict->pruned));
    return true;
}

static bool take_lines(BundleScan *scan, const Trust *trust, Verdict *verdict, Error *error) {
    Str line;
    if (!next_line(scan, &line, error) || !take_header(scan, line, trust, verdict, error))
        return false;
    while (scan->checkpoints > 0) {
        if (!next_line(scan, &line, error))
            return false;
        if (!line.data)
            return checker_end(&scan->checker, error) &&
                   error_set(error, "the bundle was cut before its last checkpoint");
        if (!(has_start(line, BUNDLE_MARKS_START)   ? take_marks(scan, line, error)
              : has_start(line, BUNDLE_PROOF_START) ? take_checkpoint(scan, line, error)
                                                    : take_record(scan, line, error)))
            return false;
    }
    if (!checker_end(&scan->checker, error))
        return false;
    do {
        if (!next_line(scan, &line, error))
            return false;
    } while (line.data && line.len == 0);
    return !line.data || error_set(error, "it was inserted after the last checkpoint");
}

bool verify_bundle(int fd, const Trust *trust, Verdict *verdict, Error *error) {
    SCOPED(BundleScan) scan = {.fd = fd};
    *verdict = (Verdict){.kept_size = -1};
    return take_lines(&scan, trust, verdict, error) ||
           error_prefix(error, "line %lld", (long long)scan.number);
}
