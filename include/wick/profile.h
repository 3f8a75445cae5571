/* Where time and memory go, by op. With WICK_PROFILE=1 in the environment the profiler starts on, and its table goes to
 * standard error when the program ends.
 *
 * There is one profile for the process. A row is a public call, or an op's backward, with all that it is composed of
 * but without any callback that it runs, so the rows add up. On a GPU the profiler waits for each call's kernels, which
 * slows a run down. */
#ifndef WICK_PROFILE_H
#define WICK_PROFILE_H

#include <stdio.h>
#include <wick/error.h>

/* Returns what it was. Turning it off keeps what has been gathered. */
WK_API bool wk_set_profiling(bool on);
/* Forgets what has been gathered: a warm-up, say. */
WK_API void wk_profile_reset(void);

/* Prints the rows, the slowest first: calls, time, the bytes of the tensors that they made, and the most memory that
 * was in use on the device as they made one. */
WK_API wk_status wk_profile_print(FILE *stream);

#endif
