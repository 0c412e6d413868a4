#include "auditd/query/proof.h"

#include "auditd/proof/head.h"
#include "auditd/query/confinement.h"
#include "auditd/query/feed/report.h"
#include "auditd/query/progress.h"
#include "auditd/query/verify.h"
#include "protocol/base/base64.h"
#include "protocol/base/file.h"
#include "protocol/ipc/health.h"
#include "protocol/json/splice.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_KEYS_BYTES (16 * MIB)
#define JSON_START "{\"schema_version\":1"

/* As an editor, a mail or a shell may have left it: the result ends in one line break. */
static bool read_saved(const char *path, size_t max, Buf *text, Error *error) {
    SCOPED(Buf) raw = {0};
    if (!file_read(path, max, &raw, error))
        return false;
    const char *at = buf_text(&raw);
    if (strlen(at) != raw.len)
        return error_set(error, "%s is not UTF-8 text", path);
    at += starts_with(at, "\xef\xbb\xbf") ? 3 : 0;
    for (at += strspn(at, " \t\r\n"); *at; at++)
        if (*at != '\r')
            buf_putc(text, *at);
    while (text->len > 0 && strchr(" \t\n", text->data[text->len - 1]))
        buf_resize(text, text->len - 1);
    buf_putc(text, '\n');
    return true;
}

/* What `--json` printed does as well as the plain form. */
static void unwrap(Buf *text, const char *field) {
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *inner =
        json_cstring(json_get(json_parse(&doc, buf_str(text), IGNORE_ERROR), field));
    if (inner) {
        buf_resize(text, 0);
        buf_puts(text, inner);
    }
}

typedef VEC(PublicKey) PublicKeys;

static void keys_clear(PublicKeys *keys) {
    vec_clear(keys);
}
DEFINE_SCOPED(PublicKeys, keys_clear)

/* A line may go on after its key, as with the machine's name. */
static bool take_key_lines(PublicKeys *keys, const char *text) {
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += strspn(line, "\n")) {
        PublicKey key;
        line += strspn(line, " \t");
        if (*line == '#' || *line == '\n')
            continue;
        if (starts_with(line, "-----BEGIN") && pem_read(line, PEM_PUBLIC, key.bytes))
            line = strstr(line, "-----END") ?: line;
        else if (!key_parse(&key, (Str){line, strcspn(line, " \t\n")}))
            return false;
        vec_push(keys, key);
    }
    return true;
}

static bool read_keys(PublicKeys *keys, const char *path, Error *error) {
    SCOPED(Buf) text = {0};
    size_t before = keys->count;
    PublicKey key;
    if (!read_saved(path, MAX_KEYS_BYTES, &text, error))
        return false;
    unwrap(&text, "pem");
    if (take_key_lines(keys, buf_text(&text)) && keys->count > before)
        return true;
    /* One key, with whatever a mail or a secret store has put around it. */
    if (keys->count == before && pem_read(buf_text(&text), PEM_PUBLIC, key.bytes))
        return vec_push(keys, key);
    if (keys->count > before)
        return error_set(error, "%s has something that is no key after key %zu", path,
                         keys->count - before);
    return error_set(error,
                     "%s holds neither what `postern audit key` prints nor a public Ed25519 key as "
                     "PEM",
                     path);
}

static bool read_trust(Trust *trust, PublicKeys *keys, Buf *note, const AuditOptions *options,
                       Error *error) {
    VEC_EACH (path, &options->keys)
        if (!read_keys(keys, *path, error))
            return false;
    if (options->checkpoint && !read_saved(options->checkpoint, CHECKPOINT_MAX_BYTES, note, error))
        return false;
    unwrap(note, "note");
    *trust = (Trust){keys->data, keys->count, buf_str(note)};
    return !options->checkpoint || note->len > 1 ||
           error_set(error, "%s holds no checkpoint", options->checkpoint);
}

static void add_checkpoint(Buf *out, const Checkpoint *checkpoint) {
    SCOPED(Buf) root = {0};
    base64_put(&root, hash_str(&checkpoint->root));
    json_add_text(out, "origin", checkpoint->origin);
    json_add_number(out, "size", (uint64_t)checkpoint->size);
    json_add_string(out, "root", buf_str(&root));
}

static size_t first_gap_listed(const Verdict *verdict) {
    return verdict->gap_count - MIN(verdict->gap_count, MAX_GAPS_LISTED);
}

static void add_gaps(Buf *out, const Verdict *verdict) {
    json_add_number(out, "gap_count", verdict->gap_count);
    json_open(out, "gaps", '[');
    for (size_t i = first_gap_listed(verdict); i < verdict->gap_count; i++) {
        const Gap *gap = &verdict->gaps[i % MAX_GAPS_LISTED];
        json_add_spliced(out, str("{"));
        json_add_number(out, "seq", (uint64_t)gap->seq);
        json_add_text(out, "timestamp", gap->timestamp);
        json_add_text(out, "reason", gap->reason);
        json_add_text(out, "message", gap->message);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

static void put_gaps(Buf *out, const Verdict *verdict) {
    for (size_t i = first_gap_listed(verdict); i < verdict->gap_count; i++) {
        const Gap *gap = &verdict->gaps[i % MAX_GAPS_LISTED];
        AUTO_FREE char *line = xprintf("Gap before record %lld, at %s: %s", (long long)gap->seq,
                                       gap->timestamp, gap->message);
        buf_put_visible(out, str(line));
        buf_putc(out, '\n');
    }
    if (first_gap_listed(verdict) > 0)
        buf_puts(out, "`postern audit export --event " GAP_EVENT "` lists the earlier gaps too.\n");
}

static void put_verdict_json(Buf *out, const Verdict *verdict, const char *problem) {
    buf_puts(out, JSON_START);
    json_add_bool(out, "ok", !problem);
    json_add_text(out, "problem", problem);
    if (verdict->fault_from)
        json_add_number(out, "seq", (uint64_t)verdict->fault_from);
    if (verdict->fault_to)
        json_add_number(out, "last_seq", (uint64_t)verdict->fault_to);
    if (!problem) {
        json_add_text(out, "key", key_format(&verdict->key).text);
        add_checkpoint(out, &verdict->latest);
        json_add_number(out, "pruned", (uint64_t)verdict->pruned);
        json_add_bool(out, "checkpoint_compared", verdict->kept_size >= verdict->pruned);
        add_gaps(out, verdict);
        ci_source_add(out, &verdict->ci);
    }
    buf_puts(out, "}\n");
}

static void put_verdict(Buf *out, const Verdict *verdict, const Trust *trust) {
    long long pruned = verdict->pruned, size = verdict->latest.size, kept = verdict->kept_size;
    buf_printf(out, "OK: %lld records verified, up to record %lld", size - pruned, size);
    if (verdict->gap_count > 0)
        buf_printf(out, ", but the log has %zu gap%s", verdict->gap_count,
                   verdict->gap_count > 1 ? "s" : "");
    buf_puts(out, "\nLog: ");
    buf_put_visible(out, str(verdict->latest.origin));
    buf_printf(out, "\nKey: %s\n", key_format(&verdict->key).text);
    ci_source_put(out, "", &verdict->ci);
    if (verdict->rotations > 0)
        buf_printf(out,
                   "The key was rotated %zu time%s, each time vouched for by the one before.\n",
                   verdict->rotations, verdict->rotations > 1 ? "s" : "");
    put_gaps(out, verdict);
    if (pruned > 0)
        buf_printf(out, "Retention has pruned records 1 to %lld, and recorded that.\n", pruned);
    if (kept >= pruned)
        buf_printf(out, "The log agrees with the given checkpoint, at record %lld.\n", kept);
    else if (kept >= 0)
        buf_printf(out,
                   "The log is past the given checkpoint. That ends at record %lld, which is "
                   "pruned, so its hash was not compared.\n",
                   kept);
    if (trust->key_count == 0 && kept < 0)
        buf_puts(out, "The key came from the log itself. Use --key to check whose it is.\n");
}

static bool check_bundle(const char *path, const Trust *trust, Verdict *verdict, Error *error) {
    AUTO_CLOSE int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    return query_confine(&(ChildStart){geteuid(), getegid()}, error) &&
           (verify_bundle(fd, trust, verdict, error) || error_prefix(error, "%s", path));
}

static bool open_store(StoreReader *reader, const AuditOptions *options, Error *error) {
    return reader_open(reader, options, error) && reader_has_log(reader, error);
}

static bool skip_line(void *context UNUSED, Str line UNUSED, Error *error UNUSED) {
    return true;
}

/* The proof ends at the first fault. This reads on, to name every record that is lost. */
static void gather_damage(StoreReader *reader, const Error *fault) {
    if (fault->code == ERROR_DAMAGED)
        damage_note(&reader->damage, "it has a bad page");
    reader_each(reader, &(Query){0}, skip_line, NULL, IGNORE_ERROR);
    reader_report_damage(reader);
}

static bool verify(StoreReader *reader, const AuditOptions *options, Error *error) {
    SCOPED(Buf) note = {0};
    Trust trust = {0};
    Verdict verdict = {0};
    progress_set_up(false);
    SCOPED(PublicKeys) keys = {0};
    bool has_trust = read_trust(&trust, &keys, &note, options, error);
    if (options->feeds.count > 0) {
        bool ok = has_trust && verify_feed(options, &trust, &reader->out, error);
        return reader_print(reader, error) && ok;
    }
    bool whole =
        has_trust && (options->id ? check_bundle(options->id, &trust, &verdict, error)
                                  : open_store(reader, options, error) &&
                                        verify_store(reader->audit_log, &trust, &verdict, error) &&
                                        reader_is_current(reader, error));
    if (!whole)
        gather_damage(reader, error);
    if (options->json)
        put_verdict_json(&reader->out, &verdict, whole ? NULL : error->text);
    else if (whole)
        put_verdict(&reader->out, &verdict, &trust);
    return reader_print(reader, error) && whole;
}

static void put_key(Buf *out, const PublicKey *key, bool json) {
    SCOPED(Buf) pem = {0};
    if (!json) {
        buf_printf(out, "%s\n", key_format(key).text);
        return;
    }
    pem_put(&pem, PEM_PUBLIC, key->bytes);
    buf_puts(out, JSON_START);
    json_add_text(out, "key", key_format(key).text);
    json_add_string(out, "pem", buf_str(&pem));
    buf_puts(out, "}\n");
}

static void put_checkpoint(Buf *out, const Head *head, bool json) {
    if (!json) {
        buf_put(out, buf_str(&head->note));
        return;
    }
    buf_puts(out, JSON_START);
    add_checkpoint(out, &head->latest);
    json_add_string(out, "note", buf_str(&head->note));
    buf_puts(out, "}\n");
}

bool proof_run(const AuditOptions *options, Error *error) {
    SCOPED(StoreReader) reader = {0};
    SCOPED(Head) head = {0};
    if (options->verb == VERB_VERIFY)
        return verify(&reader, options, error);
    if (!open_store(&reader, options, error) || !head_load(&head, reader.audit_log, error))
        return false;
    if (!head.found)
        return error_set(error, "the log has no checkpoint");
    if (options->verb == VERB_KEY)
        put_key(&reader.out, &head.key, options->json);
    else
        put_checkpoint(&reader.out, &head, options->json);
    return reader_print(&reader, error) &&
           (options->verb == VERB_KEY || reader_is_current(&reader, error));
}
