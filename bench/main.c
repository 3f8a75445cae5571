/* wick-bench: times one workload and prints one line of JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/arguments.h"
#include "measure.h"
#include "workloads.h"

#define NAMES \
    "tiny, mlp, resnet, gpt, update-small, update-large,\n" \
    "resnet18, mobilenet, gpt2, mlp-odd, cnn-odd, gpt-odd, mlp-single, resnet18-single and gpt-single"

static const char HELP[] =
    "Usage: wick-bench WORKLOAD [FLAGS]\n"
    "Times a training step, and prints one line of JSON with its median, ms_per_step, and the peak memory, rss_mib.\n"
    "The workloads are " NAMES ".\n"
    "Under mpirun the ranks train one model, each on a batch of its own, and samples_per_s counts them all.\n"
    "\n"
    "  --threads N           (default: OpenMP's)\n"
    "  --device cpu|cuda     (default cpu)\n"
    "  --precision f32|bf16  for the models (default f32)\n"
    "  --batch-size N        for the models, in place of the workload's own\n"
    "  --tokens N            in a window of a GPT, likewise\n"
    "  --seconds S           of timed steps, of which there are at least 3 (default 2)\n";

static const workload *find_workload(const cursor *c) {
    for (const workload *w = workloads; w->name; w++) {
        if (take_switch(c, w->name)) {
            return w;
        }
    }
    usage_error("unknown workload '%s'. There are " NAMES, c->next[0]);
}

static const workload *read_arguments(int argc, char **argv, workload_settings *settings) {
    const workload *chosen = NULL;
    for (cursor c = {.next = argv + 1}; c.next < argv + argc; c.next++) {
        if (asks_for_help(&c)) {
            fputs(HELP, stdout);
            exit(EXIT_SUCCESS);
        } else if (take(&c, "--threads")) {
            wk_set_num_threads((int)whole_number(&c, 1, BENCH_MAX_THREADS));
        } else if (take(&c, "--device")) {
            settings->device = device_value(&c);
        } else if (take(&c, "--precision")) {
            settings->precision = precision_value(&c);
        } else if (take(&c, "--batch-size")) {
            settings->batch_size = count_from(&c, 1);
        } else if (take(&c, "--tokens")) {
            settings->tokens = count_from(&c, 1);
        } else if (take(&c, "--seconds")) {
            settings->seconds = number_from_zero(&c, INFINITY);
        } else if (c.next[0][0] == '-') {
            refuse_argument(&c);
        } else if (chosen) {
            usage_error("one workload at a time, not '%s' as well", c.next[0]);
        } else {
            chosen = find_workload(&c);
        }
    }
    if (!chosen) {
        usage_error("name a workload. There are " NAMES);
    }
    return chosen;
}

static void print_result(const workload *chosen, workload_settings settings, workload_result result) {
    printf("{\"workload\": \"%s\", \"ms_per_step\": %.6g, \"rss_mib\": %.1f, \"device_mib\": %.1f, ", chosen->name,
           result.ms_per_step, bench_peak_rss_mib(),
           (double)wk_memory_stat(settings.device, WK_MEMORY_PEAK_BYTES) / (1 << 20));
    printf("\"samples_per_s\": %.6g, \"ranks\": %d, \"threads\": %d, \"isa\": \"%s\", ",
           1e3 * (double)result.samples / result.ms_per_step, wk_comm_size(settings.comm), wk_get_num_threads(),
           wk_cpu_isa());
    printf("\"batch_size\": %" PRId64 ", ", result.samples / wk_comm_size(settings.comm));
    printf("\"parameters\": %" PRId64 ", \"flops\": %" PRId64 ", \"bytes\": %" PRId64 "}\n", result.parameters,
           result.flops, result.bytes);
}

int main(int argc, char **argv) {
    workload_settings settings = {.precision = WK_F32, .seconds = 2};
    const workload *chosen = read_arguments(argc, argv, &settings);
    settings.comm = wk_comm_new(NULL);
    if (wk_comm_size(settings.comm) > 1) {
        wk_comm_device(settings.comm, settings.device.type, &settings.device);
    }
    workload_result result = workload_run(chosen, settings);
    if (!wk_error() && wk_comm_rank(settings.comm) == 0) {
        print_result(chosen, settings, result);
    }
    wk_comm_free(settings.comm);
    return finish_program();
}
