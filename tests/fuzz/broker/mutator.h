/* Mutations of bytes seldom spell a step, so most of these add or remove a whole one. */
#pragma once

#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max, unsigned seed);

static const char steps[] =
    "call write,call write s,call write i,call write ki,call write kis,call write c,call write kc,"
    "call ask,call ask s,call ask c,call ask cs,call ask ks,call deny,call deny c,call read,"
    "call read s,call read ki,call path,call path s,call missing,call uri,call uri s,call list,"
    "user cancel,user cancel 1,user yes,user yes 1,user no,user empty,user dismiss,user quit,"
    "user hang-up,open,tool result,tool result 1,tool failure,tool invalid,tool garbled,tool tick,"
    "tool question,tool question 1,tool change,tool hang-up,tool exit,tool switch,tool pause,"
    "tool unpause,job output,job exit 0,job exit 1,person watch,person yes,person no,"
    "supervisor pause,supervisor unpause,supervisor close,supervisor reclaim,reviewer pause,"
    "reviewer unpause,reviewer exit,reviewer start,auditd pause,auditd unpause,auditd exit,"
    "auditd start,auditd mute,auditd full,edit 0,edit 1,edit 2,edit 3,edit 4,wait 20,wait 1000,"
    "wait 5000,wait 20000,wait 30000";

static size_t line_start(const uint8_t *bytes, size_t at) {
    while (at > 0 && bytes[at - 1] != '\n')
        at--;
    return at;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max, unsigned seed) {
    int choice = rand_r(&seed) % 8;
    size_t at = line_start(bytes, (size_t)rand_r(&seed) % (size + 1));
    Str rest = {(const char *)bytes + at, size - at};
    if (choice == 0)
        return LLVMFuzzerMutate(bytes, size, max);
    if (choice <= 2) {
        fuzz_take_until(&rest, "\n");
        memmove(bytes + at, rest.data, rest.len);
        return at + rest.len;
    }
    const char *step = steps + (size_t)rand_r(&seed) % (sizeof(steps) - 1);
    while (step > steps && step[-1] != ',')
        step--;
    SCOPED(Buf) line = {0};
    buf_printf(&line, "%s%.*s\n", choice == 3 ? "+" : "", (int)strcspn(step, ","), step);
    if (size + line.len > max)
        return size;
    memmove(bytes + at + line.len, rest.data, rest.len);
    memcpy(bytes + at, line.data, line.len);
    return size + line.len;
}
