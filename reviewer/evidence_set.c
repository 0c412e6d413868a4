#include "reviewer/evidence_set.h"

#include "protocol/base/file.h"
#include "protocol/json/splice.h"
#include "protocol/shell/resolve.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_ENTRIES_READ 4096

typedef struct EvidenceBounds {
    const char *workspace;
    const Protections *protections;
} EvidenceBounds;

bool filesystem_is_local(unsigned long type) {
    static const uint32_t others[] = {
        0x6969,     /* NFS */
        0x517b,     /* SMB */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x01021997, /* 9P */
        0x00c36400, /* Ceph */
        0x5346414f, /* OpenAFS */
        0x6b414653, /* kAFS */
        0x73757245, /* Coda */
        0x0bd00bd0, /* Lustre */
        0x01161970, /* GFS2 */
        0x7461636f, /* OCFS2 */
        0x65735546, /* FUSE, where sshfs looks like any other */
        0x9fa0,     /* proc */
        0x62656572, /* sysfs */
    };
    for (size_t i = 0; i < COUNT(others); i++)
        if ((uint32_t)type == others[i])
            return false;
    return true;
}

static bool check_unprotected(const EvidenceBounds *bounds, const char *path, Error *error) {
    if (!path)
        return error_set(error, "its path cannot be resolved");
    const char *limit = protections_check(bounds->protections, path, false, false);
    return !limit || error_set(error, "it is protected: %s", limit);
}

static bool check_real_path(const EvidenceBounds *bounds, const char *path, Error *error) {
    if (path && !path_within(path, bounds->workspace))
        return error_set(error, "it lies outside the workspace");
    return check_unprotected(bounds, path, error);
}

static bool check_descriptor(int fd, const char *real, Error *error) {
    struct stat status;
    struct statfs filesystem;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &filesystem) < 0)
        return error_errno(error, "it cannot be inspected");
    if (!S_ISREG(status.st_mode) || status.st_nlink == 0)
        return error_set(error, "it is not a regular file");
    /* pnpm and uv install by hard links. */
    if (status.st_nlink > 1 && !strstr(real, "/node_modules/") && !strstr(real, "/site-packages/"))
        return error_set(error, "it has another name, which may be a protected file's");
    return filesystem_is_local((unsigned long)filesystem.f_type) ||
           error_set(error, "it is not on a local file system");
}

static bool check_text(Str text, Error *error) {
    uint32_t character;
    for (size_t at = 0, size; at < text.len; at += size) {
        size = utf8_decode((Str){text.data + at, text.len - at}, &character);
        /* Of the control characters, text has only those from bell to return, and escape. */
        if (size == 0 || character < '\a' ||
            (character > '\r' && character < ' ' && character != 033))
            return error_set(error, "it is not UTF-8 text");
    }
    return true;
}

/* O_PATH holds the file without opening it, so no device or FIFO is stirred, and what is checked
 * is what is then read, whatever happens to the path. */
static bool examine(const EvidenceBounds *bounds, Evidence *evidence, Buf *text, Error *error) {
    AUTO_FREE char *spelt = resolve_dots(evidence->path);
    AUTO_FREE char *leads_to = resolve_links(evidence->path);
    if (!check_unprotected(bounds, spelt, error) || !check_real_path(bounds, leads_to, error))
        return false;
    AUTO_CLOSE int held = open(resolve_reach(evidence->path), O_PATH | O_CLOEXEC);
    if (held < 0)
        return errno == ENOENT || errno == ENOTDIR || error_errno(error, "it cannot be opened");
    AUTO_FREE char *handle = xprintf("/proc/self/fd/%d", held);
    char real[PATH_MAX] = "";
    if (readlink(handle, real, sizeof(real) - 1) < 0)
        return error_errno(error, "its real path cannot be learnt");
    if (!check_real_path(bounds, real, error) || !check_descriptor(held, real, error))
        return false;
    AUTO_CLOSE int fd = open(handle, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "it cannot be opened");
    if (!fd_read_all(fd, EVIDENCE_MAX_FILE_BYTES, text, error) || !check_text(buf_str(text), error))
        return false;
    evidence->real_path = xstrdup(real);
    evidence->sha256 = digest_of(buf_str(text));
    return true;
}

static bool is_repeat(const EvidenceSet *evidence_set, const Evidence *evidence) {
    VEC_EACH (file, &evidence_set->files)
        if (file->state == FILE_READ && streq(file->evidence.real_path, evidence->real_path) &&
            streq(file->evidence.sha256.hex, evidence->sha256.hex))
            return true;
    return false;
}

static bool charge(EvidenceSet *evidence_set, size_t bytes, Error *error) {
    if (evidence_set->read == EVIDENCE_SET_MAX_FILES)
        return error_set(error, "a review reads at most %d files", EVIDENCE_SET_MAX_FILES);
    if (evidence_set->bytes + bytes > EVIDENCE_SET_MAX_BYTES)
        return error_set(error, "a review reads at most %zu bytes in all", EVIDENCE_SET_MAX_BYTES);
    evidence_set->read++;
    evidence_set->bytes += bytes;
    return true;
}

const EvidenceFile *evidence_set_add(EvidenceSet *evidence_set, const char *path,
                                     const char *workspace, const Protections *protections,
                                     Buf *text, bool *repeat) {
    EvidenceFile file = {.evidence.path = xstrdup(path)};
    Error error;
    bool good = examine(&(EvidenceBounds){workspace, protections}, &file.evidence, text, &error);
    *repeat = good && file.evidence.real_path && is_repeat(evidence_set, &file.evidence);
    if (good && file.evidence.real_path && !*repeat)
        good = charge(evidence_set, text->len, &error);
    file.state = !good ? FILE_REFUSED : file.evidence.real_path ? FILE_READ : FILE_ABSENT;
    file.refusal = good ? NULL : xstrdup(error.text);
    if (!good || *repeat)
        buf_clear(text);
    return vec_push(&evidence_set->files, file);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void evidence_list_folder(Strings *names, const char *folder, const char *workspace,
                          const Protections *protections) {
    const EvidenceBounds bounds = {workspace, protections};
    SCOPED(Strings) all = {0};
    AUTO_FREE char *real = resolve_links(folder);
    DIR *listing =
        check_real_path(&bounds, real, IGNORE_ERROR) ? opendir(resolve_reach(real)) : NULL;
    if (!listing)
        return;
    const struct dirent *entry;
    for (size_t read = 0; read < MAX_ENTRIES_READ && (entry = readdir(listing)); read++)
        if (entry->d_type == DT_REG)
            strings_add(&all, entry->d_name);
    closedir(listing);
    if (all.count)
        qsort(all.data, all.count, sizeof(*all.data), compare_names);
    size_t bytes = 0;
    LIST_EACH (name, strings_list(&all)) {
        AUTO_FREE char *path = path_join(real, name);
        if (!check_unprotected(&bounds, path, IGNORE_ERROR))
            continue;
        if ((bytes += strlen(name) + strlen("\"\" ")) > EVIDENCE_MAX_NAME_BYTES)
            return;
        strings_add(names, name);
    }
}

void evidence_set_describe(const EvidenceSet *evidence_set, Strings *evidence) {
    VEC_EACH (file, &evidence_set->files)
        if (file->state != FILE_REFUSED)
            strings_add_owned(evidence, evidence_encode(&file->evidence));
}

void evidence_set_put_json(const EvidenceSet *evidence_set, Buf *out) {
    static const char *const states[] = {"read", "absent", "refused"};
    buf_putc(out, '[');
    VEC_EACH (file, &evidence_set->files) {
        json_put_comma(out);
        buf_putc(out, '{');
        json_add_text(out, "path", file->evidence.path);
        if (file->state == FILE_READ) {
            json_add_text(out, "real_path", file->evidence.real_path);
            json_add_text(out, "sha256", file->evidence.sha256.hex);
        }
        json_add_text(out, "state", states[file->state]);
        json_add_text(out, "problem", file->refusal);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

void evidence_set_clear(EvidenceSet *evidence_set) {
    VEC_EACH (file, &evidence_set->files) {
        evidence_clear(&file->evidence);
        free(file->refusal);
    }
    vec_clear(&evidence_set->files);
    evidence_set->read = evidence_set->bytes = 0;
}
