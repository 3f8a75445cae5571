/* wick-bench-checkpoint: a save against a plain write with fsync of the same tensors, and a load against a plain read
 * into them. The four take turns, and each writes anew or reads its own file in the working directory. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wick/wick.h>

#include "../measure.h"

enum { MOST_ROUNDS = 100, COLUMNS = 768 };
enum { WRITE, SAVE, READ, LOAD, TASK_COUNT };

static const char usage[] =
    "Usage: wick-bench-checkpoint [FLAGS]\n"
    "Times a save beside a plain write with fsync, and a load beside a plain read, on files in the working directory.\n"
    "Prints one line of JSON with the medians.\n"
    "\n"
    "  --megabytes M   of float32 tensors (default 1500)\n"
    "  --entries N     that they are divided into (default 450)\n"
    "  --rounds N      (default 5)\n"
    "  --safetensors   in place of HDF5\n"
    "  --cold          drops a file from the page cache before it is read\n";

typedef struct {
    double megabytes, entries, rounds;
    bool safetensors, cold;
    char plain_path[64], checkpoint_path[64];
} settings;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static wk_state *new_state(const settings *chosen) {
    int64_t count = (int64_t)(chosen->megabytes * 1e6 / chosen->entries / sizeof(float));
    wk_ints shape = count >= COLUMNS ? WK_INTS((count + COLUMNS / 2) / COLUMNS, COLUMNS) : WK_INTS(count);
    wk_state *state = wk_state_new();
    for (int i = 0; i < chosen->entries && !wk_error(); i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.weight", i);
        wk_scope scope = wk_scope_begin();
        wk_state_add_tensor(state, "model/", name, wk_rand(shape, WK_F32, WK_CPU, NULL));
        wk_scope_end(scope, NULL);
    }
    return state;
}

static void transfer_plainly(const wk_state *state, const char *path, bool writing) {
    int file = open(path, writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0600);
    bool fine = file >= 0;
    for (size_t i = 0; fine && i < wk_state_len(state); i++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *tensor = wk_state_get_tensor(state, wk_state_name(state, i));
        char *data = wk_data_ptr(tensor);
        for (size_t left = (size_t)wk_numel(tensor) * sizeof(float); fine && left > 0;) {
            ssize_t count = writing ? write(file, data, left) : read(file, data, left);
            fine = count > 0;
            data += count;
            left -= (size_t)count;
        }
        wk_scope_end(scope, NULL);
    }
    if (!fine || (writing && fsync(file) != 0)) {
        wk_error_set(WK_ERROR_IO, "cannot %s '%s'", writing ? "write" : "read", path);
    }
    if (file >= 0) {
        close(file);
    }
}

static double time_task(int task, wk_state *state, const settings *chosen) {
    const char *path = task == SAVE || task == LOAD ? chosen->checkpoint_path : chosen->plain_path;
    int file = chosen->cold && task >= READ ? open(path, O_RDONLY) : -1;
    if (file >= 0) {
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
        close(file);
    }
    if (task < READ) {
        unlink(path); /* so that both writers start with the same pages and blocks free */
    }
    double start = now();
    if (task == SAVE) {
        wk_checkpoint_save(state, path, NULL);
    } else if (task == LOAD) {
        wk_checkpoint_load(state, path, NULL);
    } else {
        transfer_plainly(state, path, task == WRITE);
    }
    return now() - start;
}

static bool parse(settings *chosen, int argc, char **argv) {
    bool fine = true;
    for (int i = 1; fine && i < argc; i++) {
        const char *flag = argv[i];
        if (strcmp(flag, "--megabytes") == 0) {
            fine = bench_parse(flag, argv[++i], 0.001, 1e6, false, &chosen->megabytes);
        } else if (strcmp(flag, "--entries") == 0) {
            fine = bench_parse(flag, argv[++i], 1, 1e7, true, &chosen->entries);
        } else if (strcmp(flag, "--rounds") == 0) {
            fine = bench_parse(flag, argv[++i], 1, MOST_ROUNDS, true, &chosen->rounds);
        } else if (strcmp(flag, "--safetensors") == 0) {
            chosen->safetensors = true;
        } else if (strcmp(flag, "--cold") == 0) {
            chosen->cold = true;
        } else {
            fprintf(stderr, "unknown flag '%s'\n%s", flag, usage);
            fine = false;
        }
    }
    return fine;
}

int main(int argc, char **argv) {
    settings chosen = {.megabytes = 1500, .entries = 450, .rounds = 5};
    if (bench_answers_help(argv, usage)) {
        return EXIT_SUCCESS;
    }
    if (!parse(&chosen, argc, argv)) {
        return BENCH_EXIT_USAGE;
    }
    const char *format = chosen.safetensors ? "safetensors" : "h5";
    snprintf(chosen.plain_path, sizeof chosen.plain_path, "wick-bench-%d.bin", (int)getpid());
    snprintf(chosen.checkpoint_path, sizeof chosen.checkpoint_path, "wick-bench-%d.%s", (int)getpid(), format);
    wk_state *state = new_state(&chosen);
    double state_mib = bench_peak_rss_mib();
    double seconds[TASK_COUNT][MOST_ROUNDS] = {{0}};
    size_t rounds = (size_t)chosen.rounds;
    for (size_t round = 0; round < rounds; round++) {
        for (int task = 0; task < TASK_COUNT && !wk_error(); task++) {
            seconds[task][round] = time_task(task, state, &chosen);
        }
    }
    unlink(chosen.plain_path);
    unlink(chosen.checkpoint_path);
    wk_state_free(state);
    if (wk_error()) {
        fprintf(stderr, "%s\n", wk_error_message());
        return EXIT_FAILURE;
    }
    double median[TASK_COUNT];
    for (int task = 0; task < TASK_COUNT; task++) {
        median[task] = bench_median(seconds[task], rounds);
    }
    printf("{\"format\": \"%s\", \"megabytes\": %g, \"entries\": %g, \"write_s\": %.3f, \"save_s\": %.3f, "
           "\"save_ratio\": %.2f, \"read_s\": %.3f, \"load_s\": %.3f, \"load_ratio\": %.2f, \"extra_rss_mib\": %.1f}\n",
           format, chosen.megabytes, chosen.entries, median[WRITE], median[SAVE], median[SAVE] / median[WRITE],
           median[READ], median[LOAD], median[LOAD] / median[READ], bench_peak_rss_mib() - state_mib);
    return EXIT_SUCCESS;
}
