/* wick-bench: times one workload and prints one line of JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure.h"
#include "workloads.h"

typedef struct {
    const workload *workload;
    double threads, seconds;
    wk_device device;
} settings;

static void print_usage(FILE *stream) {
    fputs("usage: wick-bench WORKLOAD [--threads N] [--device cpu|cuda] [--seconds 2]\nworkloads:", stream);
    for (const workload *w = workloads; w->name; w++) {
        fprintf(stream, " %s", w->name);
    }
    fputs("\n", stream);
}

/* `value` is NULL after the last argument. */
static bool read_flag(settings *s, const char *flag, const char *value) {
    if (strcmp(flag, "--threads") == 0) {
        return bench_parse(flag, value, 1, BENCH_MAX_THREADS, true, &s->threads);
    }
    if (strcmp(flag, "--seconds") == 0) {
        return bench_parse(flag, value, 0, 3600, false, &s->seconds);
    }
    if (strcmp(flag, "--device") != 0) {
        fprintf(stderr, "unknown flag '%s'\n", flag);
        return false;
    }
    if (!value || (strcmp(value, "cpu") != 0 && strcmp(value, "cuda") != 0)) {
        fprintf(stderr, "--device takes cpu or cuda, not '%s'\n", value ? value : "");
        return false;
    }
    s->device = strcmp(value, "cpu") == 0 ? WK_CPU : WK_CUDA(0);
    return true;
}

static bool read_workload(settings *s, const char *name) {
    if (s->workload) {
        fprintf(stderr, "one workload at a time, not '%s' as well\n", name);
        return false;
    }
    for (const workload *w = workloads; w->name; w++) {
        if (strcmp(w->name, name) == 0) {
            s->workload = w;
            return true;
        }
    }
    fprintf(stderr, "unknown workload '%s'\n", name);
    return false;
}

int main(int argc, char **argv) {
    settings s = {.seconds = 2};
    bool is_understood = true;
    for (int i = 1; i < argc && is_understood; i++) {
        if (strcmp(argv[i], "--help") == 0) {
            print_usage(stdout);
            return EXIT_SUCCESS;
        }
        const char *argument = argv[i];
        is_understood = argument[0] == '-' ? read_flag(&s, argument, argv[++i]) : read_workload(&s, argument);
    }
    if (!is_understood || !s.workload) {
        print_usage(stderr);
        return BENCH_EXIT_USAGE;
    }

    wk_set_num_threads((int)s.threads);
    workload_result result = workload_run(s.workload, s.device, s.seconds);
    if (wk_error()) {
        fprintf(stderr, "wick-bench: %s\n", wk_error_message());
        return EXIT_FAILURE;
    }
    printf("{\"workload\": \"%s\", \"ms_per_step\": %.6g, \"rss_mib\": %.1f, \"threads\": %d, \"isa\": \"%s\", "
           "\"parameters\": %" PRId64 ", \"flops\": %" PRId64 ", \"bytes\": %" PRId64 "}\n",
           s.workload->name, result.ms_per_step, bench_peak_rss_mib(), wk_get_num_threads(), wk_cpu_isa(),
           result.parameters, result.flops, result.bytes);
    return EXIT_SUCCESS;
}
