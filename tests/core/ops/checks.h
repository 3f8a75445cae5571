/* The checks that every row of the op table gets, and running them. */
#ifndef WICK_TESTS_CORE_OPS_CHECKS_H
#define WICK_TESTS_CORE_OPS_CHECKS_H

#include "tests/core/ops/answers.h"
#include "tests/core/ops/compare.h"

enum {
    SAMPLES_SMALL = SAMPLE_PLAIN | SAMPLE_MIXED,
    SAMPLES_ACCEPTED = SAMPLES_SMALL | SAMPLE_LARGE,
    SAMPLES_REFUSED = SAMPLE_REFUSED | SAMPLE_STRICTER,
    FORMS_FRESH = 1 << OP_FRESH,
    FORMS_IN_PLACE = 1 << OP_IN_PLACE,
    FORMS_OUT = 1 << OP_OUT,
    FORMS_RECORDED = FORMS_FRESH | FORMS_IN_PLACE,
    FORMS_ALL = FORMS_RECORDED | FORMS_OUT
};

/* Where a check is of use. Each value includes those before it. */
typedef enum {
    CHECK_WITH_ANSWERS, /* beside PyTorch's answers */
    CHECK_CPU,          /* on the CPU alone: it is about the host's logic, or op_check_against_cpu carries it over */
    CHECK_ANY_DEVICE
} op_check_scope;

typedef struct {
    const char *name;
    /* Gets a trial that is not yet prepared: row-major, with nothing wanted. An in-place form gets only the accepted
     * samples whose result fits their first operand. */
    void (*check)(const op_trial *given);
    unsigned samples, forms;
    bool each_dtype; /* in every dtype that the op takes, and not float64 alone */
    bool asks;       /* it puts questions to PyTorch */
    op_check_scope scope;
} op_check;

extern const op_check op_checks[];
/* For a run on a device other than the CPU. */
extern const op_check op_device_checks[];
enum { OP_CHECK_COUNT = 15, OP_DEVICE_CHECK_COUNT = 2 };

/* Runs a check on one row, adding to the run's counts. */
void op_run_check(op_run *run, const op_check *check, const op_row *row);

/* The trial's sample, evaluated in the fresh form if the op has one. Returns whether it was accepted. */
bool op_baseline(const op_trial *trial, op_trial *baseline);
/* Prepares a trial, with row-major destinations if its form is OP_OUT. */
void op_prepare_any_form(op_trial *trial);
/* Calls `check` on a copy of the trial in each dtype up to `last`, and for a mixed sample in each pair of them. */
void op_for_each_typing(const op_trial *given, wk_dtype last, void (*check)(op_trial *trial));
/* OP_ALL_WANTED if the row has a backward, else none. */
unsigned op_differentiable(const op_row *row);

void op_check_reference(const op_trial *given);
void op_check_dtypes(const op_trial *given);
void op_check_layouts(const op_trial *given);
void op_check_threads(const op_trial *given);
void op_check_distribution(const op_trial *given);
void op_check_gradients(const op_trial *given);
void op_check_saved(const op_trial *given);
void op_check_aliases(const op_trial *given);
void op_check_in_place(const op_trial *given);
void op_check_out(const op_trial *given);
void op_check_overlap(const op_trial *given);
void op_check_bad_destinations(const op_trial *given);
void op_check_out_requires_grad(const op_trial *given);
void op_check_bad_samples(const op_trial *given);
void op_check_null_and_pending(const op_trial *given);
void op_check_against_cpu(const op_trial *given);
void op_check_two_devices(const op_trial *given);

#endif
