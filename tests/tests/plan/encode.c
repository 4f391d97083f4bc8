// Prints the config and config1 that libpfm4 gives the event named in the argument.
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>

int main(int argc, char **argv) {
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof request};
    int status = pfm_initialize();
    if (status == PFM_SUCCESS && argc == 2)
        status = pfm_get_os_event_encoding(argv[1], PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (status != PFM_SUCCESS) {
        fprintf(stderr, "%s\n", pfm_strerror(status));
        return 1;
    }
    printf("[%llu, %llu]\n", (unsigned long long)attr.config, (unsigned long long)attr.config1);
    return 0;
}
