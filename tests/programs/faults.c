// faults PAGES [THREADS [wait]]
// Each thread takes exactly PAGES page faults, all in touch_pages and all in the gigabyte at ARENA.
// With "wait", the threads start, the program prints a line, and they begin when stdin closes.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA 0x2000000000ul
#define WINDOW (16ul << 20)

static long pages;
static pthread_barrier_t gate;

__attribute__((noinline, noclone)) void touch_pages(volatile char *window, long page) {
    for (long done = 0; done < pages; done++) {
        long offset = done * page % WINDOW;
        if (done && !offset) madvise((void *)window, WINDOW, MADV_DONTNEED);
        window[offset] = 1;
    }
}

static void *work(void *number) {
    char *window = mmap((char *)ARENA + (long)number * WINDOW, WINDOW, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    madvise(window, WINDOW, MADV_NOHUGEPAGE);
    pthread_barrier_wait(&gate);
    touch_pages(window, sysconf(_SC_PAGESIZE));
    return NULL;
}

int main(int argc, char **argv) {
    pages = atol(argv[1]);
    long count = argc > 2 ? atol(argv[2]) : 1;
    pthread_t threads[64];
    pthread_barrier_init(&gate, NULL, count + 1);
    for (long n = 0; n < count; n++) pthread_create(&threads[n], NULL, work, (void *)n);
    if (argc > 3) {
        puts("ready");
        fflush(stdout);
        while (getchar() != EOF) {}
    }
    pthread_barrier_wait(&gate);
    for (long n = 0; n < count; n++) pthread_join(threads[n], NULL);
}
