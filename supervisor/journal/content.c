/* The EVP calls would open OpenSSL's config and providers, which a confined process cannot. */
#define OPENSSL_API_COMPAT 10101

#include "supervisor/journal/content.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/sha.h>
#include <sys/sendfile.h>
#include <unistd.h>

static int open_name(int parent, const char *name, int flags) {
    flags |= O_NOFOLLOW | O_CLOEXEC;
    return parent == AT_FDCWD ? open_real(name, flags) : openat(parent, name, flags);
}

int content_chmod(int fd, mode_t mode) {
    AUTO_FREE char *self = xprintf("/proc/self/fd/%d", fd);
    return chmod(self, mode & ALLPERMS);
}

int content_open(int parent, const char *name) {
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    int fd = open_name(parent, name, flags);
    if (fd >= 0 || errno != EACCES)
        return fd;
    AUTO_CLOSE int place = open_name(parent, name, O_PATH);
    struct stat status;
    if (place >= 0 && fstat(place, &status) == 0 && S_ISREG(status.st_mode) &&
        !(status.st_mode & S_IRUSR) && content_chmod(place, status.st_mode | S_IRUSR) == 0) {
        fd = open_name(parent, name, flags);
        content_chmod(place, status.st_mode);
    }
    errno = EACCES;
    return fd;
}

bool content_read(int fd, uint64_t offset, size_t size, Buf *out) {
    buf_resize(out, 0);
    char *room = buf_reserve(out, size);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, room + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    buf_resize(out, size);
    return true;
}

bool content_write(int fd, uint64_t offset, Str bytes) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t wrote = pwrite(fd, bytes.data + done, bytes.len - done, (off_t)(offset + done));
        if (wrote < 0)
            return false;
        done += (size_t)wrote;
    }
    return true;
}

void content_hash_bytes(Str bytes, Version *version) {
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data, bytes.len);
    SHA256_Final(version->sha256, &context);
    version->hashed = true;
}

bool content_hash(int fd, uint64_t offset, Version *version) {
    SCOPED(Buf) piece = {0};
    SHA256_CTX context;
    SHA256_Init(&context);
    for (uint64_t done = 0; done < version->size; done += piece.len) {
        if (!content_read(fd, offset + done, MIN(version->size - done, 64 * KIB), &piece))
            return false;
        SHA256_Update(&context, piece.data, piece.len);
    }
    SHA256_Final(version->sha256, &context);
    version->hashed = true;
    return true;
}

bool content_copy(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size) {
    const off_t start = (off_t)from_offset, end = start + (off_t)size;
    for (off_t at = start; at < end;) {
        at = lseek(from, at, SEEK_DATA);
        if (at < 0 && errno != ENXIO)
            return false;
        if (at < 0 || at >= end)
            break;
        const off_t hole = lseek(from, at, SEEK_HOLE), stop = MIN(hole, end);
        if (hole < 0 || lseek(to, (off_t)to_offset + (at - start), SEEK_SET) < 0)
            return false;
        while (at < stop) {
            ssize_t sent = sendfile(to, from, &at, (size_t)MIN(stop - at, INT_MAX));
            if (sent == 0)
                errno = ENODATA;
            if (sent <= 0)
                return false;
        }
    }
    return ftruncate(to, (off_t)(to_offset + size)) == 0;
}

bool content_look(const char *path, uint64_t hash_max, Version *version) {
    struct stat status;
    *version = (Version){0};
    if (lstat(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    const bool reads = S_ISREG(status.st_mode) && (uint64_t)status.st_size <= hash_max;
    AUTO_CLOSE int fd = reads ? content_open(AT_FDCWD, path) : open_name(AT_FDCWD, path, O_PATH);
    if (fd < 0)
        return errno == ENOENT || errno == ELOOP;
    *version = version_of(&status);
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(fd, "", target, sizeof(target));
        if (length < 0)
            return false;
        content_hash_bytes((Str){target, (size_t)length}, version);
    }
    return !reads || content_hash(fd, 0, version);
}
