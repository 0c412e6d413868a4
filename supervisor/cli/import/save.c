/* Putting a changed document in its file's place, so that no failure loses the old text. */
#include "protocol/base/file.h"
#include "supervisor/cli/import/document.h"
#include "supervisor/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_durably(int fd, Str text, Error *error) {
    return fd_write_all(fd, text, error) &&
           ((ftruncate(fd, (off_t)text.len) == 0 && fsync(fd) == 0) ||
            error_errno(error, "cannot write"));
}

/* Root gives a file to the owner of what it stands for, or that user could not read it. */
static bool own_like(int fd, const struct stat *model, Error *error) {
    return fchown(fd, model->st_uid, model->st_gid) == 0 ||
           error_errno(error, "cannot keep its owner and group");
}

/* Never over an earlier backup. */
static char *back_up(const Document *document, const char *folder, const struct stat *status,
                     Error *error) {
    const char *path = document->source.path;
    if (folder && !folder_make(folder, error))
        return NULL;
    AUTO_FREE char *stem = folder ? xprintf("%s%s", folder, strrchr(path, '/')) : xstrdup(path);
    for (unsigned number = 1;; number++) {
        AUTO_FREE char *backup =
            number == 1 ? xprintf("%s.bak", stem) : xprintf("%s.bak.%u", stem, number);
        AUTO_CLOSE int fd = open(backup, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 && errno == EEXIST)
            continue;
        if (fd < 0) {
            error_errno(error, "cannot make the backup %s", backup);
            return NULL;
        }
        if ((geteuid() != 0 || own_like(fd, status, error)) &&
            write_durably(fd, buf_str(&document->original), error))
            return steal(&backup);
        unlink(backup);
        return NULL;
    }
}

static bool is_as_loaded(const Document *document, Error *error) {
    SCOPED(Buf) now = {0};
    bool exists = file_read(document->source.path, SOURCE_MAX_BYTES, &now, error);
    return (exists == document->existed &&
            str_equal(buf_str(&now), buf_str(&document->original))) ||
           error_set(error, "another program changed it meanwhile; close that and import again");
}

/* `status` is NULL for a new file. */
static bool replace(const Document *document, const char *target, const struct stat *status,
                    Error *error) {
    AUTO_FREE char *temporary = xprintf("%s.XXXXXX", target);
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot make a file beside it");
    if ((!status || own_like(fd, status, error)) &&
        (!status || fchmod(fd, status->st_mode & ALLPERMS) == 0 ||
         error_errno(error, "cannot keep its mode")) &&
        write_durably(fd, document_text(document), error) && is_as_loaded(document, error) &&
        (rename(temporary, target) == 0 || error_errno(error, "cannot replace it")))
        return true;
    unlink(temporary);
    return false;
}

static bool create(const Document *document, Error *error) {
    AUTO_FREE char *copy = xstrdup(document->source.path);
    if (!folder_make(dirname(copy), error) ||
        !replace(document, document->source.path, NULL, error))
        return false;
    say("Wrote %s.", document->source.path);
    return true;
}

static bool update(const Document *document, const char *backup_folder, Error *error) {
    struct stat status;
    AUTO_FREE char *target = realpath(document->source.path, NULL);
    AUTO_CLOSE int fd = target ? open(target, O_WRONLY | O_CLOEXEC) : -1;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open it for writing");
    AUTO_FREE char *backup = back_up(document, backup_folder, &status, error);
    if (!backup)
        return false;
    /* A rename would part the file from its other hard links. */
    bool done = status.st_nlink > 1 ? is_as_loaded(document, error) &&
                                          write_durably(fd, document_text(document), error)
                                    : replace(document, target, &status, error);
    if (!done)
        return error_prefix(error, "its old text is in %s", backup);
    say("Changed %s. Its backup is %s", document->source.path, backup);
    return true;
}

bool document_save(Document *document, const char *backup_folder, Error *error) {
    if (!document_changed(document))
        return true;
    if (!(document->existed ? update(document, backup_folder, error) : create(document, error)))
        return error_prefix(error, "cannot save %s", document->source.path);
    document->existed = true;
    buf_clear(&document->original);
    buf_put(&document->original, document_text(document));
    return true;
}
