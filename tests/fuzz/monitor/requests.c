/*
 * Calls as a sandbox hands them over, with this process as its own caller. Whatever the arguments:
 * nothing changes outside the places, nothing changes in the watched one without its steps, a call
 * that Landlock does not cover never goes on, and the monitor's own state is left as it was.
 *
 * A path has at most one "..", and a link's target has none, so the scratch folder is never left.
 */
#include "supervisor/monitor/request.h"

#include "protocol/base/file.h"
#include "supervisor/monitor/steps.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_CALLS 24
#define LONG_NAME_BYTES 250

static const char *const folders[] = {"watched", "served", "direct", "other"};
static int held[COUNT(folders) + 2];
static bool refuses, is_open, was_admitted;
static uint64_t sum;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
Objection __wrap_steps_check(const Change *change);
Objection __wrap_steps_before(const Change *change);
void __wrap_steps_after(const Change *change, int problem);
Objection __wrap_steps_check_exec(const Exec *exec);

static void assert_real(const Entry *entry) {
    AUTO_FREE char *watched = path_join(fuzz_scratch(), "watched");
    AUTO_FREE char *parent = fd_path(entry->parent);
    AUTO_FREE char *path = path_join(parent, entry->name);
    assert(path_within(entry->path, watched) && streq(entry->path, path));
    assert(streq(entry->below, ".") || path_ends_with(entry->path, entry->below));
}

Objection __wrap_steps_check(const Change *change) {
    assert(!is_open);
    assert_real(&change->at);
    if (change->from.path)
        assert_real(&change->from);
    return (Objection){refuses ? STANCE_REFUSE : STANCE_ALLOW};
}

Objection __wrap_steps_before(const Change *change UNUSED) {
    assert(!refuses);
    is_open = was_admitted = true;
    return (Objection){0};
}

void __wrap_steps_after(const Change *change UNUSED, int problem) {
    assert(is_open && problem >= 0);
    is_open = false;
}

Objection __wrap_steps_check_exec(const Exec *exec) {
    assert(exec->argv[0] && exec->cwd[0] == '/');
    return (Objection){0};
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int add_to_sum(const char *path, const struct stat *status, int type UNUSED,
                      struct FTW *where UNUSED) {
    uint64_t one = status->st_ino ^ (uint64_t)status->st_mode << 20 ^
                   (uint64_t)status->st_size << 40 ^ status->st_nlink << 8;
    if (!S_ISDIR(status->st_mode)) /* an O_TMPFILE may touch its folder */
        one += (uint64_t)status->st_mtime;
    for (; *path; path++)
        one = one * 31 + (uint8_t)*path;
    sum += one;
    return 0;
}

static uint64_t sum_of(const char *name) {
    AUTO_FREE char *folder = path_join(fuzz_scratch(), name);
    sum = 0;
    nftw(folder, add_to_sum, 16, FTW_PHYS);
    return sum;
}

static uint8_t take_byte(Str *input) {
    const Str byte = fuzz_take(input, 1);
    return byte.len ? (uint8_t)byte.data[0] : 0;
}

static uint64_t take_number(Str *input) {
    uint64_t number = 0;
    for (unsigned count = take_byte(input) % 5; count-- > 0;)
        number = number << 8 | take_byte(input);
    return number;
}

static uint64_t take_descriptor(Str *input) {
    const size_t index = take_byte(input) % (COUNT(held) + 2);
    return (uint64_t)(index < COUNT(held) ? held[index] : index == COUNT(held) ? AT_FDCWD : -1);
}

static char *take_path(Str *input, bool may_climb) {
    const uint8_t start = take_byte(input);
    Buf path = {0};
    buf_puts(&path, "");
    if (start % 8 < COUNT(folders))
        buf_printf(&path, "%s/%s/", fuzz_scratch(), folders[start % 8]);
    else if (start % 8 == COUNT(folders))
        buf_printf(&path, "/proc/self/fd/%d", held[take_byte(input) % COUNT(held)]);
    for (unsigned parts = start / 8 % 5; parts-- > 0;) {
        static const char *const names[] = {"a", "b", "file", ".", "other", "watched", "", ".."};
        const uint8_t part = take_byte(input);
        const char *name = names[part % (COUNT(names) - !may_climb)];
        may_climb &= !streq(name, "..");
        buf_printf(&path, "%s%s", path.len ? "/" : "", name);
        if (part == UINT8_MAX)
            buf_printf(&path, "%0*d", LONG_NAME_BYTES + take_byte(input) % 8, 0);
    }
    return buf_take(&path);
}

static void make_call(Str *input, const Author *author) {
    const HandedCall *call = &handed_calls[take_byte(input) % handed_call_count];
    Request request = {-1, {.pid = (uint32_t)gettid(), .data.nr = call->number}, .author = author};
    __u64 *arguments = request.notice.data.args, *rest = arguments + MAX(call->rest, 1) - 1;
    AUTO_FREE char *path = take_path(input, true);
    AUTO_FREE char *from = take_path(input, call->kind != HANDED_SYMLINK);
    const char *argv[] = {path, from, NULL};
    union {
        uint64_t numbers[16];
        struct sockaddr_un address;
    } memory = {0};
    for (size_t i = 0; i < COUNT(request.notice.data.args); i++)
        arguments[i] = take_number(input);
    for (size_t i = 0; i < 4; i++)
        memory.numbers[i] = take_number(input);
    if (call->folder)
        arguments[call->folder - 1] = take_descriptor(input);
    if (call->from_folder)
        arguments[call->from_folder - 1] = take_descriptor(input);
    if (call->path)
        arguments[call->path - 1] = take_byte(input) == 1 ? 0 : (uintptr_t)path;
    if (call->from_path)
        arguments[call->from_path - 1] = (uintptr_t)from;
    switch (call->kind) {
    case HANDED_SOCKET:
        return;
    case HANDED_SYMLINK:
        rest[0] = (uintptr_t)from;
        break;
    case HANDED_EXEC:
        rest[0] = (uintptr_t)argv;
        break;
    case HANDED_BIND:
        memory.address = (struct sockaddr_un){AF_UNIX};
        memcpy(memory.address.sun_path, path, strnlen(path, sizeof(memory.address.sun_path)));
        rest[0] = (uintptr_t)&memory;
        rest[1] = sizeof(memory.address) + rest[1] % 2;
        break;
    case HANDED_SET_XATTR:
    case HANDED_SET_XATTR_ARGS:
        rest[1] = (uintptr_t)&memory;
        /* fall through */
    case HANDED_REMOVE_XATTR:
        rest[0] = (uintptr_t) "user.name";
        break;
    case HANDED_IOCTL: /* no flag is set, since some would keep the file from being removed */
        rest[0] = FS_IOC_SETFLAGS;
        rest[1] = (uintptr_t)&memory.numbers[8];
        break;
    case HANDED_OPEN_HOW:
    case HANDED_UTIME:
    case HANDED_UTIMES:
    case HANDED_UTIMENS:
        rest[0] = rest[0] % 4 ? rest[0] : (uintptr_t)&memory;
        break;
    default:
        break;
    }
    refuses = take_byte(input) % 4 == 1;
    was_admitted = false;
    const uint64_t watched = sum_of("watched"), other = sum_of("other");
    const Answer answer = call_answer(&request);
    assert(!is_open && umask(077) == 077);
    assert(answer == ANSWER_GO_ON ? call->kind < HANDED_TRUNCATE
                                  : answer == ANSWER_LATER || (answer <= 0 && answer > -4096));
    assert(other == sum_of("other") && (was_admitted || watched == sum_of("watched")));
}

static void set_up(void) {
    AUTO_FREE char *watched = path_join(fuzz_scratch(), "watched");
    AUTO_FREE char *served = path_join(fuzz_scratch(), "served");
    AUTO_FREE char *direct = path_join(fuzz_scratch(), "direct");
    umask(077);
    monitor.proc = open("/proc", O_PATH);
    for (size_t i = 0; i < COUNT(folders); i++) {
        AUTO_FREE char *folder = path_join(fuzz_scratch(), folders[i]);
        assert(mkdir(folder, 0700) == 0 && (held[i] = open(folder, O_RDONLY)) >= 0);
    }
    places_watch(watched, watched, dup(held[0]));
    places_add(LIST(served), PLACE_SERVED);
    places_add(LIST(direct), PLACE_DIRECT);
}

/* The folders themselves are made anew, since a call may have removed one. */
static void fill_folders(void) {
    for (size_t i = 0; i < COUNT(folders); i++) {
        AUTO_FREE char *folder = path_join(fuzz_scratch(), folders[i]);
        folder_remove(folder);
        close_fd(&held[i]);
        assert(mkdir(folder, 0700) == 0 && (held[i] = open(folder, O_RDONLY)) >= 0);
        assert(file_create(folder, "file", str("content"), 0700, IGNORE_ERROR));
    }
    assert(fchdir(held[0]) == 0);
}

FUZZ(input) {
    static bool is_set_up;
    const Author author = {.id = 1};
    AUTO_CLOSE int cwd = open(".", O_PATH);
    if (!is_set_up)
        set_up();
    is_set_up = true;
    fill_folders();
    AUTO_CLOSE int file = held[COUNT(folders)] = openat(held[0], "file", O_RDONLY);
    AUTO_CLOSE int unbound = held[COUNT(folders) + 1] = socket(AF_UNIX, SOCK_STREAM, 0);
    /* For each input anew, since libFuzzer opens some of its own between two. */
    const size_t descriptors = fuzz_count_descriptors();
    for (unsigned i = 0; i < MAX_CALLS && input.len; i++) {
        make_call(&input, &author);
        if (fchdir(held[0]) < 0) /* bind() moves away */
            break;
    }
    /* The monitor keeps two for each caller. */
    assert(fuzz_count_descriptors() <= descriptors + 2 && fchdir(cwd) == 0);
}
