/*
 * Feeds. The input is judged as it is, and no checkpoint of it can be by the trusted key. It is
 * then put on either side of a signed log's messages, which may fail by that but must not grow.
 */
#include "auditd/query/feed/judge.h"
#include "protocol/base/file.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#define LOG_ID "postern/signed"
#define RECORD "{\"seq\":1,\"event\":\"call\",\"log_id\":\"" LOG_ID "\"}"

static bool check_record(void *context UNUSED, const FeedLog *log UNUSED, const FeedWalk *walk,
                         Error *error UNUSED) {
    Hash leaf = leaf_hash(walk->text);
    assert(walk->entry.seq > 0 && str_equal(hash_str(&leaf), hash_str(&walk->leaf)));
    return true;
}

/* How many records are proven, of the logs that pass. -1 if it could not be read. */
static int64_t count_proven(Str bytes, const Trust *trust, bool partial) {
    SCOPED(Feed) feed = {0};
    SCOPED(FeedVerdict) verdict = {0};
    const Judging judging = {trust, partial, .record = partial ? check_record : NULL};
    Error error;
    int fd = memfd_create("feed", MFD_CLOEXEC);
    assert(fd_write_all(fd, bytes, &error) && lseek(fd, 0, SEEK_SET) == 0);
    assert(feed_open(&feed, NULL, &error));
    vec_push(&feed.files, (FeedFile){"feed", fd});
    if (!feed_read(&feed, partial, &error))
        return -1;
    assert(feed_judge(&feed, &judging, &verdict, &error));
    int64_t proven = 0;
    VEC_EACH (log, &verdict.logs)
        proven += log->problem ? 0 : log->proven - log->start;
    return proven;
}

static void put_signed(Buf *out, const Signer *signer) {
    SCOPED(Buf) note = {0};
    Tree tree = {0};
    tree_add(&tree, leaf_hash(str(RECORD)));
    checkpoint_sign(&note, signer, LOG_ID, &tree);
    buf_puts(out, "\n" RECORD "\n{\"event\":\"checkpoint\",\"size\":1,\"log_id\":\"" LOG_ID "\"");
    json_add_string(out, "note", buf_str(&note));
    json_add_text(out, "key", key_format(signer_key(signer)).text);
    buf_puts(out, "}\n");
}

FUZZ(input) {
    static Signer *signer;
    if (!signer)
        signer = signer_new((uint8_t[ED25519_KEY_BYTES]){7});
    const Trust trust = {signer_key(signer), 1};
    SCOPED(Buf) mixed = {0};
    assert(count_proven(input, &trust, true) <= 0);
    buf_put(&mixed, input);
    put_signed(&mixed, signer);
    buf_put(&mixed, input);
    int64_t proven = count_proven(buf_str(&mixed), &trust, false);
    /* Only a line that names the log, perhaps with escapes, can change its verdict. */
    bool may_name = input.len > 0 && (memmem(input.data, input.len, "signed", strlen("signed")) ||
                                      memmem(input.data, input.len, "\\u", 2) ||
                                      memmem(input.data, input.len, "{\"\"", 3));
    assert(proven == 1 || proven == -1 || (proven == 0 && may_name));
}
