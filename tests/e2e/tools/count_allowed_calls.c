/* Prints how many system call numbers the VMM's compiled seccomp filter can allow, for any
 * arguments at all. It follows every path of the program on which the number is not ruled out. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdio.h>

#include "lib/macros.h"

#define CALL_NUMBERS 1024

static const struct sock_filter program[] = {
#include "seccomp_filter.inc"
};

/* Jumps only go forward. Anything but the number is unknown, so both branches count. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool may_allow(uint32_t number, size_t at, bool holds_number) {
    const struct sock_filter *step = &program[at++];
    if (BPF_CLASS(step->code) == BPF_RET)
        return step->k == SECCOMP_RET_ALLOW;
    if (BPF_CLASS(step->code) != BPF_JMP)
        return may_allow(number, at,
                         BPF_CLASS(step->code) == BPF_LD &&
                             step->k == offsetof(struct seccomp_data, nr));
    if (BPF_OP(step->code) == BPF_JA)
        return may_allow(number, at + step->k, holds_number);
    if (holds_number && BPF_OP(step->code) == BPF_JEQ)
        return may_allow(number, at + (number == step->k ? step->jt : step->jf), true);
    return may_allow(number, at + step->jt, holds_number) ||
           may_allow(number, at + step->jf, holds_number);
}

int main(void) {
    int count = 0;
    for (uint32_t number = 0; number < CALL_NUMBERS; number++)
        count += may_allow(number, 0, false);
    printf("%d\n", count);
    return 0;
}
