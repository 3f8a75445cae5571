/* How every benchmark program measures, the libtorch peer included. */
#ifndef WICK_BENCH_MEASURE_H
#define WICK_BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>

/* `prepare`, which may be NULL, runs before each step and is not timed. A step returns false to give up. */
typedef struct {
    void (*prepare)(void *user);
    bool (*step)(void *user);
    void *user;
    bool (*any_rank)(bool goes_on, void *user); /* NULL, or it has all ranks take as many steps */
} bench_task;

/* Warms up for a quarter of `seconds` and at least one step, then times each step for `seconds` and at least 3 steps.
 * Returns the median in milliseconds, or NaN if a step gave up. */
double bench_median_ms(bench_task task, double seconds);

/* Sorts the values. */
double bench_median(double *values, size_t count);

/* The most memory that this process has had resident; 0 if the system does not say. */
double bench_peak_rss_mib(void);

/* Reads a number from `low` to `high`, or says on standard error that `name` takes one. `text` may be NULL. */
bool bench_parse(const char *name, const char *text, double low, double high, bool whole, double *value);

/* Prints `usage`, and returns true, if any argument asks for it. */
bool bench_answers_help(char **argv, const char *usage);

enum { BENCH_EXIT_USAGE = 2, BENCH_MAX_THREADS = 1024 };

#endif
