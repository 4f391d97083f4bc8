// Binds 300 pages to node 0 and 500 to node 1, and touches each once, from a function for each node.
#include <err.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096 };

static volatile char *bind_pages(long pages, int node) {
    unsigned long mask = 1ul << node;
    char *memory = mmap(0, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    if (syscall(SYS_mbind, memory, pages * PAGE, MPOL_BIND, &mask, 64, 0)) err(1, "mbind");
    return memory;
}

__attribute__((noipa)) void touch_node_0(volatile char *memory, long pages) {
    while (pages--) memory[pages * PAGE] = 1;
}

__attribute__((noipa)) void touch_node_1(volatile char *memory, long pages) {
    while (pages--) memory[pages * PAGE] = 2;
}

int main(void) {
    touch_node_0(bind_pages(300, 0), 300);
    touch_node_1(bind_pages(500, 1), 500);
    // Without physical addresses, the recorder asks for each page's node while it still exists.
    sleep(1);
}
