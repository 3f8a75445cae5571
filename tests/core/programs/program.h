/* Random programs of views, writes and backward, which Wick and the oracle of model.h run in lockstep.
 *
 * After every step, each tensor's values must be the oracle's, and a refusal must be one that the oracle allows. A
 * refused step has to change nothing, so the program goes on. A seed decides the whole program, and its text is Python,
 * which replay.py runs in PyTorch. */
#ifndef WICK_TESTS_CORE_PROGRAMS_PROGRAM_H
#define WICK_TESTS_CORE_PROGRAMS_PROGRAM_H

#include <wick/wick.h>

#include "tests/core/programs/model.h"

/* Counts of programs, but for `steps` and `refusals`. */
typedef struct {
    size_t programs, failures, steps, refusals[REFUSAL_COUNT];
    size_t with_gradient; /* backward went through an op, and gave the oracle's gradients */
    size_t through_write, through_view_write, second_order;
} tally;

/* Runs the programs of `count` seeds. One that fails is printed to `log`. Unless `script` is NULL, each is printed
 * there too, with the oracle's values for replay.py. */
tally run_programs(uint64_t first_seed, uint64_t count, FILE *log, FILE *script);
void print_tally(const tally *counts, FILE *file);

/* The rest is for the steps. */

typedef struct {
    model model;
    model_state before; /* to go back to, after a refusal */
    wk_tensor *actual[MAX_TENSORS];
    uint64_t random;
    double largest, largest_gradient; /* so far, as scales for rounding */
    FILE *text, *script;
    bool failed, refused;
    wk_status status;
    char message[512];
    tally *counts;
    reach reached;
    bool second_order;
} program;

/* A number from 0 to count - 1. The order in which C evaluates arguments is open, so no statement draws twice. */
int draw(program *p, int count);
bool chance(program *p, int percent);
/* Any tensor, and more often a late one. */
int draw_tensor(program *p);
wk_ints draw_shape(program *p);
void draw_values(program *p, double *values, int count);

/* A step opens its line, prints the rest and calls Wick, then calls step_called, runs the model, and closes. */
void step_open(program *p, bool grad_off);
/* Now and then has memory run out during the step. It must then change nothing, like any other refusal. */
void step_may_starve(program *p);
void say(program *p, const char *format, ...) WK_PRINTF(2, 3);
void say_ints(program *p, wk_ints ints);
void say_values(program *p, wk_ints shape, const double *values);
void step_called(program *p);
/* Judges Wick's answer, and ends the line. Returns whether Wick went through. */
bool step_judge(program *p);
/* Judges, and compares every tensor. */
bool step_close(program *p);

/* Tells replay.py that PyTorch is known to go wrong from the next step on. */
void note_torch_fault(program *p, const char *fault);
/* Compares `actual`, where NULL stands for zeros, with the oracle's values. `name` is its expression in Python. */
void expect_values(program *p, const char *name, const wk_tensor *actual, wk_ints shape, const double *values,
                   double tolerance);
void fail(program *p, const char *format, ...) WK_PRINTF(2, 3);

const elements *elements_of(const program *p, int t);
/* Makes the next tensor Wick's `result`, and returns its cells. Their order in memory is Wick's to choose. */
elements adopt_fresh(program *p, wk_tensor *result, wk_ints shape);

/* Those that return a tensor give NO_TENSOR if they are refused. */
enum { NO_TENSOR = -1 };
int step_source(program *p, wk_ints shape, bool leaf);
int step_strided(program *p, int t, wk_ints shape);
void step_view(program *p);
void step_alias(program *p);
void step_compute(program *p);
void step_foreach(program *p);
void step_backward(program *p, bool last);

#endif
