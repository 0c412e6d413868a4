#include "protocol/ipc/serving.h"

#include "protocol/ipc/control.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_READS 100

typedef struct ServingSlot {
    char run[sizeof((Serving){0}.run)], call_id[sizeof((Serving){0}.call_id)];
    char ambiguous; /* no bool, since it may hold any byte */
} ServingSlot;

/* The broker fills the slot that is not in use, so a reader never waits for it. */
struct ServingPage {
    _Atomic uint32_t stores;
    _Atomic uint32_t changes;
    ServingSlot slots[2];
    _Atomic uint32_t refusals;
    ServingRefusal refused[2]; /* likewise, by the monitor */
};

int serving_page_make(Error *error) {
    AUTO_CLOSE int fd = memfd_create("serving", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, sizeof(ServingPage)) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return steal_fd(&fd);
    error_errno(error, "cannot make a shared page");
    return -1;
}

ServingPage *serving_page_map(int fd) {
    void *page = mmap(NULL, sizeof(ServingPage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return page == MAP_FAILED ? NULL : page;
}

void serving_page_free(ServingPage *page) {
    if (page)
        munmap(page, sizeof(*page));
}

void serving_store(ServingPage *page, const char *run, const char *call_id, bool ambiguous) {
    if (!page)
        return;
    ServingSlot slot = {.ambiguous = (char)ambiguous};
    memccpy(slot.run, run, '\0', sizeof(slot.run) - 1);
    memccpy(slot.call_id, call_id ?: "", '\0', sizeof(slot.call_id) - 1);
    const uint32_t next = page->stores + 1;
    page->slots[next % 2] = slot;
    page->stores = next;
}

static void take_id(char *out, const char *id, size_t size) {
    if (memchr(id, '\0', size) && run_id_valid(id))
        memccpy(out, id, '\0', size);
}

Serving serving_load(const ServingPage *page) {
    Serving serving = {0};
    for (int reads = 0; page && reads < MAX_READS; reads++) {
        const uint32_t stores = page->stores;
        const ServingSlot slot = page->slots[stores % 2];
        atomic_thread_fence(memory_order_acquire);
        if (page->stores != stores)
            continue;
        take_id(serving.run, slot.run, sizeof(slot.run));
        take_id(serving.call_id, slot.call_id, sizeof(slot.call_id));
        serving.ambiguous = slot.ambiguous != 0;
        break;
    }
    return serving;
}

void serving_count_change(ServingPage *page) {
    if (page)
        page->changes++;
}

uint64_t serving_changes(const ServingPage *page) {
    return page ? page->changes : 0;
}

void serving_note_refusal(ServingPage *page, const char *call_id, const char *path,
                          const char *reason) {
    if (!page)
        return;
    ServingRefusal refusal = {0};
    memccpy(refusal.call_id, call_id, '\0', sizeof(refusal.call_id) - 1);
    memccpy(refusal.path, path, '\0', sizeof(refusal.path) - 1);
    memccpy(refusal.reason, reason, '\0', sizeof(refusal.reason) - 1);
    const uint32_t next = page->refusals + 1;
    page->refused[next % 2] = refusal;
    page->refusals = next;
}

bool serving_load_refusal(const ServingPage *page, const char *call_id, ServingRefusal *refusal) {
    const uint32_t count = page ? page->refusals : 0;
    if (!count || !call_id)
        return false;
    *refusal = page->refused[count % 2];
    atomic_thread_fence(memory_order_acquire);
    refusal->path[sizeof(refusal->path) - 1] = refusal->reason[sizeof(refusal->reason) - 1] = '\0';
    return page->refusals == count &&
           strncmp(refusal->call_id, call_id, sizeof(refusal->call_id)) == 0;
}
