/* The clock for deadlines and durations. */
#ifndef WICK_CORE_RUNTIME_CLOCK_H
#define WICK_CORE_RUNTIME_CLOCK_H

#include <time.h>

/* Seconds from an arbitrary start. They never go back. */
static inline double wki_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#endif
