// trickle PAGES
// Takes one page fault every 5 ms, on one page of ARENA after another, and then prints a line.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA 0x2000000000ul

int main(int argc, char **argv) {
    long pages = atol(argv[1]), page = sysconf(_SC_PAGESIZE);
    volatile char *arena = mmap((void *)ARENA, pages * page, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    madvise((void *)arena, pages * page, MADV_NOHUGEPAGE);
    for (long done = 0; done < pages; done++) {
        arena[done * page] = 1;
        usleep(5000);
    }
    puts("done");
}
