/*
 * Audit bundles. The input is verified as it is. No mutation gets past a signature, so its lines
 * are also made records and signed: that bundle must verify, and no longer once a byte is changed.
 */
#include "auditd/query/bundle.h"
#include "auditd/query/verify.h"
#include "protocol/base/file.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#define MAX_RECORDS 6

static bool verifies(Str bundle, const Trust *trust) {
    Error error;
    Verdict verdict;
    AUTO_CLOSE int fd = memfd_create("bundle", MFD_CLOEXEC);
    assert(fd_write_all(fd, bundle, &error) && lseek(fd, 0, SEEK_SET) == 0);
    return verify_bundle(fd, trust, &verdict, &error);
}

/* With a checkpoint after every third record, and after the last. */
static void put_signed(Buf *out, const Signer *signer, Str lines) {
    SCOPED(Buf) body = {0}, note = {0};
    Tree tree = {0};
    int64_t marks[3], checkpoints = 0;
    size_t marked = 0;
    while (lines.len && tree.size < MAX_RECORDS) {
        size_t start = body.len;
        buf_printf(&body, "{\"seq\":%lld,", (long long)tree.size + 1);
        buf_put(&body, fuzz_take_until(&lines, "\n"));
        buf_putc(&body, '}');
        Hash leaf = leaf_hash((Str){body.data + start, body.len - start});
        buf_putc(&body, '\n');
        tree_add(&tree, leaf);
        marks[marked++] = leaf_mark(&leaf);
        if (marked < COUNT(marks) && lines.len)
            continue;
        buf_clear(&note);
        checkpoint_sign(&note, signer, "postern/fuzz", &tree);
        bundle_put_marks(&body, marks, marked);
        buf_putc(&body, '\n');
        bundle_put_checkpoint(&body, buf_str(&note));
        buf_putc(&body, '\n');
        marked = 0;
        checkpoints++;
    }
    bundle_put_header(out, signer_key(signer), &(Tree){0}, checkpoints, buf_str(&note));
    buf_putc(out, '\n');
    buf_put(out, buf_str(&body));
}

FUZZ(input) {
    static Signer *signer;
    if (!signer)
        signer = signer_new((uint8_t[ED25519_KEY_BYTES]){1});
    verifies(input, &(Trust){0});
    if (input.len < 4)
        return;

    const uint8_t *edit = (const uint8_t *)fuzz_take(&input, 3).data;
    const Trust trust = {signer_key(signer), 1};
    SCOPED(Buf) bundle = {0};
    put_signed(&bundle, signer, input);
    /* A record of retention must match what was pruned, and here nothing was. */
    if (!verifies(buf_str(&bundle), &trust)) {
        assert(memmem(input.data, input.len, "\"retention\"", strlen("\"retention\"")));
        return;
    }
    bundle.data[(size_t)(edit[0] << 8 | edit[1]) % bundle.len] ^= (char)(edit[2] ? edit[2] : 1);
    assert(!verifies(buf_str(&bundle), &trust));
}
