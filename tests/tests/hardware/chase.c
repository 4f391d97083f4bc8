// Follows one random cycle through a gibibyte, so that nearly every load misses every cache.
#include <err.h>
#include <stdlib.h>

struct link {
    struct link *next;
    char rest_of_two_lines[120];
};

__attribute__((noinline)) struct link *chase(struct link *link, long loads) {
    while (loads--) link = *(struct link *volatile *)&link->next;
    return link;
}

int main(void) {
    const long count = (1l << 30) / sizeof(struct link);
    struct link *links = aligned_alloc(sizeof *links, count * sizeof *links);
    if (!links) err(1, "malloc");
    links[0].next = links;
    for (long added = 1; added < count; added++) {
        struct link *earlier = &links[random() % added];
        links[added].next = earlier->next;
        earlier->next = &links[added];
    }
    return !chase(links, 2 * count);
}
