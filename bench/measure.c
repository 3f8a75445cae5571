/* Clocks, medians and memory. */
#include "measure.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MIN_STEPS = 3, MAX_STEPS = 50000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool goes_on(bench_task task, bool wants_to) {
    return task.any_rank ? task.any_rank(wants_to, task.user) : wants_to;
}

static double run_for(bench_task task, double seconds, size_t min_steps) {
    static double times[MAX_STEPS];
    size_t count = 0;
    for (double end = now() + seconds; goes_on(task, count < min_steps || now() < end); count++) {
        if (task.prepare) {
            task.prepare(task.user);
        }
        double start = now();
        if (!task.step(task.user)) {
            return NAN;
        }
        times[count % MAX_STEPS] = now() - start;
    }
    return 1e3 * bench_median(times, count < MAX_STEPS ? count : MAX_STEPS);
}

double bench_median_ms(bench_task task, double seconds) {
    return isnan(run_for(task, seconds / 4, 1)) ? NAN : run_for(task, seconds, MIN_STEPS);
}

/* getrusage would include the peak of the process that started this one. */
double bench_peak_rss_mib(void) {
    static const char key[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    double kib = 0;
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            kib = strtod(line + strlen(key), NULL);
        }
    }
    if (status) {
        fclose(status);
    }
    return kib / 1024;
}

bool bench_parse(const char *name, const char *text, double low, double high, bool whole, double *value) {
    char *end = NULL;
    *value = text ? strtod(text, &end) : NAN;
    if (text && end != text && *end == '\0' && *value >= low && *value <= high &&
        (!whole || *value == (double)(long long)*value)) {
        return true;
    }
    fprintf(stderr, "%s takes a %snumber from %g to %g, not '%s'\n", name, whole ? "whole " : "", low, high,
            text ? text : "");
    return false;
}

bool bench_answers_help(char **argv, const char *usage) {
    for (char **argument = argv + 1; *argument; argument++) {
        if (strcmp(*argument, "--help") == 0 || strcmp(*argument, "-h") == 0) {
            fputs(usage, stdout);
            return true;
        }
    }
    return false;
}
