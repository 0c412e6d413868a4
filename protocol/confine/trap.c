#include "protocol/confine/trap.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#define CODE_SECCOMP 1 /* SYS_SECCOMP, whose header clashes with libc's */

/* Where the interrupted thread keeps a call's second and third arguments, and its result. */
#if defined(__x86_64__)
#define SECOND(machine) (machine)->gregs[REG_RSI]
#define THIRD(machine) (machine)->gregs[REG_RDX]
#define RESULT(machine) (machine)->gregs[REG_RAX]
#elif defined(__aarch64__)
#define SECOND(machine) (machine)->regs[1]
#define THIRD(machine) (machine)->regs[2]
#define RESULT(machine) (machine)->regs[0]
#elif defined(__riscv)
#define SECOND(machine) (machine)->__gregs[REG_A0 + 1]
#define THIRD(machine) (machine)->__gregs[REG_A0 + 2]
#define RESULT(machine) (machine)->__gregs[REG_A0]
#endif

/* Not libseccomp's: that allocates, and the trapped call may be the allocator's own. */
static const struct {
    unsigned number;
    char name[32];
} calls[] = {
#include "syscall_names.inc"
};

static OpenHook *hook;

static struct iovec piece(const char *text) {
    return (struct iovec){(void *)text, strlen(text)};
}

static const char *name_of(unsigned call) {
    for (size_t i = 0; i < COUNT(calls); i++)
        if (calls[i].number == call)
            return calls[i].name;
    return NULL;
}

bool trap_can_hook_open(void) {
#ifdef RESULT
    return true;
#else
    return false;
#endif
}

static void on_trap(int number UNUSED, siginfo_t *info, void *context UNUSED) {
    const unsigned call = (unsigned)info->si_syscall;
#ifdef RESULT
    if (info->si_code == CODE_SECCOMP && call == SYS_openat && hook) {
        mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
        const int saved = errno;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): a register holds the pointer */
        RESULT(machine) = hook((const char *)SECOND(machine), (int)THIRD(machine));
        errno = saved;
        return;
    }
#endif
    if (info->si_code == CODE_SECCOMP) {
        char unnamed[32];
        snprintf(unnamed, sizeof(unnamed), "number %u", call);
        const struct iovec line[] = {piece(program_invocation_short_name),
                                     piece(": its seccomp filter forbids the system call "),
                                     piece(name_of(call) ?: unnamed), piece("\n")};
        (void)!writev(STDERR_FILENO, line, COUNT(line));
    }
    /* This call is forbidden too, and SIGSYS is blocked in here, so the kernel ends the process. */
    syscall(SYS_rt_sigaction, SIGSYS, NULL, NULL, 0);
    _exit(128 + SIGSYS);
}

bool trap_install(OpenHook *open_hook, Error *error) {
    hook = open_hook;
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    sigset_t trap;
    sigfillset(&action.sa_mask);
    sigemptyset(&trap);
    sigaddset(&trap, SIGSYS);
    return (sigaction(SIGSYS, &action, NULL) == 0 && sigprocmask(SIG_UNBLOCK, &trap, NULL) == 0) ||
           error_errno(error, "cannot handle SIGSYS");
}
