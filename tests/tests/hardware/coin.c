// Runs one branch that goes either way at random among predictable ones, and prints its address.
#include <stdio.h>

extern const char random_branch[];

int main(void) {
    unsigned long state = 1;
#pragma GCC unroll 1
    for (long round = 0; round < 200000000; round++) {
        state = state * 6364136223846793005ul + 1;
#if defined(__x86_64__)
        __asm__ volatile("test %0, %0\n random_branch: js 1f\n nop\n 1:" : : "r"(state) : "cc");
#else
        __asm__ volatile("random_branch: tbnz %0, #63, 1f\n nop\n 1:" : : "r"(state));
#endif
    }
    printf("%p\n", (void *)random_branch);
}
