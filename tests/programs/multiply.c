// Prints the clock speed in GHz, from chains of multiplications, which take three cycles on x86.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 400, TRIES = 41 };

static int ascending(const void *a, const void *b) { return *(long *)a - *(long *)b; }

static long chain_ns(void) {
    struct timespec began, ended;
    unsigned long product = 3;
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int round = 0; round < ROUNDS; round++)
        __asm__ volatile(".rept 100; imul %0, %0; .endr" : "+r"(product));
    clock_gettime(CLOCK_MONOTONIC, &ended);
    return (ended.tv_sec - began.tv_sec) * 1000000000 + ended.tv_nsec - began.tv_nsec;
}

int main(void) {
    long times[TRIES];
    for (int try = 0; try < TRIES; try++) {
        usleep(10000);
        long first = chain_ns(), second = chain_ns();
        times[try] = first < second ? first : second;
    }
    qsort(times, TRIES, sizeof *times, ascending);
    printf("%f\n", 3.0 * 100 * ROUNDS / times[TRIES / 2]);
}
