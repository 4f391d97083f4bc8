// tangle PID FAULTS
// Takes FAULTS page faults at ARENA, each at the end of a long random call chain, which no recorder
// can compress. It pauses often until the recorder PID sleeps, so that no ring overflows.
#include <stdlib.h>
#include <sys/mman.h>

#include "pace.h"

#define ARENA ((char *)0x2000000000ul)
#define STEP(n) case n: descend(depth - 1); __asm__ volatile("# " #n); break;
#define FOUR(n) STEP(n) STEP(n + 1) STEP(n + 2) STEP(n + 3)
#define SIXTEEN(n) FOUR(n) FOUR(n + 4) FOUR(n + 8) FOUR(n + 12)

static unsigned long state = 1;

static void descend(int depth) {
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    if (depth == 0) *(volatile char *)ARENA = 1;
    else switch (state >> 58) { SIXTEEN(0) SIXTEEN(16) SIXTEEN(32) SIXTEEN(48) }
}

int main(int argc, char **argv) {
    mmap(ARENA, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    for (long done = 0; done < atol(argv[2]); done++) {
        if (done % 200 == 0) wait_until_asleep(argv[1]);
        descend(120);
        madvise(ARENA, 1, MADV_DONTNEED);
    }
}
