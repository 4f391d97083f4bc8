// gaps MILLISECONDS
// Spins on every CPU, and prints the share of its time, in percent, that was taken from it.
// A gap of a millisecond or more is another program's turn, and is left out of the time altogether.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long length_ns;
static atomic_long taken_ns, away_ns;

static long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *spin(void *cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((long)cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
    for (long before = now_ns(), end = before + length_ns, now; before < end; before = now) {
        now = now_ns();
        if (now - before >= 1000000) away_ns += now - before;
        else if (now - before > 300) taken_ns += now - before;
    }
    return NULL;
}

int main(int argc, char **argv) {
    length_ns = atol(argv[1]) * 1000000;
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_t threads[CPU_SETSIZE];
    int count = 0;
    for (long cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed)) pthread_create(&threads[count++], NULL, spin, (void *)cpu);
    for (int n = 0; n < count; n++) pthread_join(threads[n], NULL);
    printf("%f\n", 100.0 * taken_ns / (length_ns * count - away_ns));
}
