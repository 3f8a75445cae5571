/* Faults in the library's file calls, which the linker sends here. */
#ifndef WICK_TESTS_TRAIN_CHECKPOINT_SYSTEM_CALLS_H
#define WICK_TESTS_TRAIN_CHECKPOINT_SYSTEM_CALLS_H

#include <stdbool.h>

/* A letter stands for a call: p is pread, w pwrite, s fsync of a file, d fsync of a folder, l link, r rename and u
 * unlink. */
typedef struct {
    const char *calls; /* those that count */
    int countdown;     /* the call that brings it to 0 is struck; a write is half done first */
    int error;         /* its errno, or 0 for SIGKILL */
    bool lasts;        /* all later calls that count fail too */
    bool has_struck;
    char log[64]; /* the calls so far but for reads, with a run of writes as one */
} fault_plan;

extern fault_plan faults;

#endif
