/* Comparing tensors and trials. A difference is logged as a failure of the trial that is passed first. */
#ifndef WICK_TESTS_CORE_OPS_COMPARE_H
#define WICK_TESTS_CORE_OPS_COMPARE_H

#include "tests/core/ops/trial.h"

bool op_same_ints(wk_ints a, wk_ints b);

/* The rounding to allow in a result of this dtype, and in any gradient of a trial. */
double op_tolerance(wk_dtype dtype);
double op_gradient_tolerance(const op_trial *trial);

/* Compares shapes, and values within tolerance * (1 + the largest finite one). If `actual` holds integers, expected
 * values are first converted as C converts them. */
bool op_agree(const op_trial *trial, const char *what, int index, const wk_tensor *actual, const wk_tensor *expected,
              double tolerance);

/* Compares results, written operands and the gradients that both trials have. `slack` scales the tolerances.
 * On a GPU they are twice as wide: cuBLAS sums in another order for each layout and card, so two results that are both
 * within the tolerance of the true one need not round alike. */
void op_agree_with(const op_trial *trial, const op_trial *expected, double slack);

/* A trial's operands and destinations at one moment. */
typedef struct {
    struct {
        wk_tensor *tensor, *copy;
        wk_ints strides;
        void *data;
        uint64_t version;
        bool leaf;
    } entries[OP_MAX_OPERANDS + OP_MAX_OUTS];
    uint64_t draws;
} op_snapshot;

op_snapshot op_take_snapshot(const op_trial *trial);

/* Makes the call on prepared operands. It must go through, return its destinations unmoved, bump the version of what it
 * writes, and change nothing else. */
bool op_call_accepted(op_trial *trial);
/* Makes the call on prepared operands. It must be refused, with `status` unless that is WK_OK, in words that name the
 * op, and change nothing. On a GPU, a bad value may instead be refused by the next read. */
bool op_call_refused(op_trial *trial, wk_status status);
void op_expect_unchanged(const op_trial *trial, const op_snapshot *before);
/* Whether the trial's message names its op. */
bool op_is_named(const op_trial *trial);

#endif
