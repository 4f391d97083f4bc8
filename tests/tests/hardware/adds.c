// Runs dependent adds, which take a cycle each, for two seconds, and prints their rate in MHz.
#include <stdio.h>
#include <time.h>

#if defined(__x86_64__)
#define ADD "add %1, %0"
#else
#define ADD "add %0, %0, %1"
#endif

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
    // The step is in a register because processors fold the adds of a constant.
    unsigned long sum = 0, step = 0x123456789abcdef1, millions = 0;
    for (; seconds() < 2; millions++)
        for (int round = 0; round < 10000; round++)
            __asm__ volatile(".rept 100\n" ADD "\n.endr" : "+r"(sum) : "r"(step) : "cc");
    printf("%f\n", millions / seconds());
}
