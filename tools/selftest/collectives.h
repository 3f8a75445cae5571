/* Wick's collectives through NCCL, with a process for each GPU of the machine and no MPI. */
#ifndef WICK_TOOLS_SELFTEST_COLLECTIVES_H
#define WICK_TOOLS_SELFTEST_COLLECTIVES_H

#include <stdbool.h>
#include <stddef.h>

/* The option with which this program starts itself for the other ranks. */
#define RANK_OPTION "--as-rank"

/* Runs the tests as rank 0, and adds to the counts. Where there is no NCCL it says so, and counts nothing. */
void run_collectives(bool verbose, size_t *passed, size_t *failed);
/* Runs them as the rank that the option's value describes. Returns the exit status. */
int run_as_rank(const char *description);

#endif
