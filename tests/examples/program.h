/* Running the example programs, and looking at what they leave. */
#ifndef WICK_TESTS_EXAMPLES_PROGRAM_H
#define WICK_TESTS_EXAMPLES_PROGRAM_H

#include <sys/types.h>

#include "tests/train/data/files.h"

/* The texts belong to the scope. */
typedef struct {
    int status; /* the exit status, or minus the signal that ended it */
    const char *out, *err;
} outcome;

/* The command is a program's name and its arguments, with single spaces between. One runs at a time. */
pid_t start(const char *format, ...) WK_PRINTF(1, 2);
/* The same under mpirun, on this machine alone. */
pid_t start_ranks(int ranks, const char *format, ...) WK_PRINTF(2, 3);
outcome finish(pid_t child);
#define run(...) finish(start(__VA_ARGS__))

/* Returns the outcome, having checked its status and that its standard error holds `words`. */
outcome expect(outcome result, int status, const char *words);
/* The value in a successful run's last line of output. */
double accuracy_of(outcome result);

void assert_same_checkpoint(const char *path, const char *expected_path);

/* A made-up table of three kinds of tree, in `rows` rows. A European one has the same content, saved otherwise. */
void write_trees(const char *path, int rows, bool european);

#endif
