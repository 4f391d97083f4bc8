// named [jit|vdso]
// The function WORK, which is named with -D, takes a page fault in ARENA and one in each of two
// global arrays. With "jit", code that is made at run time takes the one in ARENA.
// With "vdso", it spends 50 ms in the vDSO. It ends when its standard input does.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ARENA ((char *)0x2000000000ul)
enum { SIZE = 1 << 18 };

char zeroed_table[SIZE], filled_table[SIZE] = {1};

__attribute__((noinline)) void WORK(volatile char *byte) { *byte = 1; }

__attribute__((noinline)) void never_called(void) { puts("never"); }

static void jit(void) {
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)WORK, 64);
    __builtin___clear_cache(code, code + 64);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *list = fopen(path, "w");
    fprintf(list, "%lx 40 Jit::made at run time\n%lx 40 Jit::unused\n", (long)code, (long)code + 128);
    fclose(list);
    ((void (*)(char *))code)(ARENA);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    mmap(ARENA, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (!strcmp(mode, "jit")) jit();
    WORK(ARENA);
    WORK(zeroed_table + SIZE / 2);
    WORK(filled_table + SIZE / 2);
    struct timespec resolution;
    while (!strcmp(mode, "vdso") && clock() < CLOCKS_PER_SEC / 20)
        for (int call = 0; call < 10000; call++) clock_getres(CLOCK_MONOTONIC, &resolution);
    while (getchar() != EOF) {}
}
