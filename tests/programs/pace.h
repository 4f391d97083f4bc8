// Lets a program wait for its recorder, so that no ring overflows however busy the machine is.
#include <stdio.h>
#include <unistd.h>

static int is_running(const char *pid) {
    char path[64], status = 0;
    snprintf(path, sizeof path, "/proc/%s/stat", pid);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    int found = fscanf(file, "%*d %*s %c", &status);
    fclose(file);
    return found == 1 && status != 'S';
}

static void wait_until_asleep(const char *pid) {
    while (is_running(pid)) usleep(1000);
}
