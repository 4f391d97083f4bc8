// Runs two arm64 instructions for each of the rounds in its argument.
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned long rounds = strtoul(argv[argc - 1], NULL, 10);
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds) : : "cc");
    return 0;
}
