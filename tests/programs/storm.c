// storm COUNT
// Runs COUNT short processes in turn. Number N is named N, and touches the Nth 64 KiB of ARENA.
// Every tenth one calls exec first. It pauses often until the process $RECORDER, if any, sleeps.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

#define ARENA 0x2000000000ul

static void be_child(const char *number) {
    prctl(PR_SET_NAME, number);
    *(volatile char *)mmap((char *)ARENA + (atol(number) << 16), 1, PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) = 1;
    _exit(0);
}

int main(int argc, char **argv) {
    if (argc > 2) be_child(argv[2]);
    for (long child = 0; child < atol(argv[1]); child++) {
        if (child % 100 == 0 && getenv("RECORDER")) wait_until_asleep(getenv("RECORDER"));
        char number[24];
        snprintf(number, sizeof number, "%ld", child);
        if (fork() == 0) {
            if (child % 10 == 0) execl(argv[0], argv[0], "child", number, NULL);
            be_child(number);
        }
        wait(NULL);
    }
}
