/* The holder never sleeps, and leaves the cgroup that the agent freezes. So when the guest is
 * saved, its pattern is in a vCPU's registers, and not only in the guest's memory. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "guest/probe/probe.h"
#include "lib/io.h"
#include "lib/random.h"

#define QUESTION SIGUSR1
#define HELD SIGUSR1
#define LOST SIGUSR2
#define PATIENCE_S 60

#define FIRST_16 "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL_32 FIRST_16 ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EACH(numbers, instruction) ".irp n," numbers "\n" instruction "\n.endr\n"

struct registers {
    uint8_t vectors[32][64];
    uint16_t masks[8];
};

static volatile sig_atomic_t asker;

/* Loads the registers, only then sends the answer, and stores them at the next question. */
#define SPIN(load, store)                                                                         \
    long call = SYS_kill;                                                                         \
    __asm__ volatile(load "syscall\n1: cmpl $0, %[asker]\nje 1b\n" store                          \
                     : "+a"(call)                                                                 \
                     : "D"(waiter), "S"(answer), [in] "r"(in), [out] "r"(out), [asker] "m"(asker) \
                     : "rcx", "r11", "memory")

/* No vector register outlives a call, so these functions may take them all. */
typedef void spinner(const struct registers *in, struct registers *out, long waiter, long answer);

static void spin_sse(const struct registers *in, struct registers *out, long waiter, long answer) {
    SPIN(EACH(FIRST_16, "movdqu \\n*64(%[in]), %%xmm\\n"),
         EACH(FIRST_16, "movdqu %%xmm\\n, \\n*64(%[out])"));
}

static void spin_avx(const struct registers *in, struct registers *out, long waiter, long answer) {
    SPIN(EACH(FIRST_16, "vmovdqu \\n*64(%[in]), %%ymm\\n"),
         EACH(FIRST_16, "vmovdqu %%ymm\\n, \\n*64(%[out])"));
}

static void spin_avx512(const struct registers *in, struct registers *out, long waiter,
                        long answer) {
    SPIN(EACH(ALL_32, "vmovdqu64 \\n*64(%[in]), %%zmm\\n")
             EACH("0,1,2,3,4,5,6,7", "kmovw 2048+\\n*2(%[in]), %%k\\n"),
         EACH(ALL_32, "vmovdqu64 %%zmm\\n, \\n*64(%[out])")
             EACH("0,1,2,3,4,5,6,7", "kmovw %%k\\n, 2048+\\n*2(%[out])"));
}

static void on_question(int signal, siginfo_t *sender, void *unused) {
    asker = sender->si_pid;
}

static _Noreturn void hold(spinner *spin, pid_t waiter) {
    static struct registers pattern, found;
    random_bytes(&pattern, sizeof pattern);
    /* Narrower registers overwrite only a part. */
    found = pattern;
    setsid();
    close_from(0);
    write_text(AT_FDCWD, "/sys/fs/cgroup/cgroup.procs", "%d", getpid());
    sigaction(QUESTION, &(struct sigaction){.sa_sigaction = on_question, .sa_flags = SA_SIGINFO},
              NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (;;) {
        spin(&pattern, &found, waiter, memcmp(&found, &pattern, sizeof found) ? LOST : HELD);
        waiter = asker;
        asker = 0;
    }
}

static sigset_t block_answers(void) {
    sigset_t answers;
    sigemptyset(&answers);
    sigaddset(&answers, HELD);
    sigaddset(&answers, LOST);
    sigprocmask(SIG_BLOCK, &answers, NULL);
    return answers;
}

static int await_answer(const sigset_t *answers) {
    int answer = sigtimedwait(answers, NULL, &(struct timespec){PATIENCE_S});
    if (answer != HELD)
        puts(answer == LOST ? "their values have changed" : "the process that held them is silent");
    return answer == HELD ? EXIT_SUCCESS : EXIT_FAILURE;
}

int vectors_hold(void) {
    bool has_avx512 = __builtin_cpu_supports("avx512f"), has_avx = __builtin_cpu_supports("avx");
    const sigset_t answers = block_answers();
    pid_t self = getpid(), holder = fork();
    if (holder == 0)
        hold(has_avx512 ? spin_avx512 : has_avx ? spin_avx : spin_sse, self);
    if (await_answer(&answers) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    printf("%d %s", holder, has_avx512 ? "AVX-512" : has_avx ? "AVX" : "SSE");
    return EXIT_SUCCESS;
}

int vectors_check(pid_t holder) {
    const sigset_t answers = block_answers();
    if (kill(holder, QUESTION) == 0)
        return await_answer(&answers);
    puts("the process that held them has ended");
    return EXIT_FAILURE;
}
