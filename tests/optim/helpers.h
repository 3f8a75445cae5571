/* What the optimizers' tests share: an optimizer of each kind, and parameters and gradients from a formula. */
#ifndef WICK_TESTS_OPTIM_HELPERS_H
#define WICK_TESTS_OPTIM_HELPERS_H

#include "tests/support/test.h"

/* The last two are one rule of a user's, Lion, written with ops and element by element. */
enum {
    SGD,
    ADAM,
    ADAMW,
    RMSPROP,
    ADAGRAD,
    MUON,
    BUILT_IN_KINDS,
    LION_BY_OPS = BUILT_IN_KINDS,
    LION_BY_ELEMENTS,
    KINDS
};
extern const char *const kind_names[BUILT_IN_KINDS];

wk_optimizer_rule lion_rule(int kind);
wk_optimizer *default_optimizer(int kind, wk_tensors parameters);
/* With a larger rate, weight decay, and all the state that the kind can have. */
wk_optimizer *full_optimizer(int kind, wk_tensors parameters);

/* Values of magnitude 1 to 3 with no pattern, on the CPU. */
wk_tensor *wavy(wk_ints shape, int seed, wk_dtype dtype);
/* A matrix with the same values that lies in memory by columns, and is no view. */
wk_tensor *by_columns(wk_tensor *matrix);
/* Parameter 1 gets none in every third step. */
void set_wavy_grads(wk_tensors parameters, int step);

/* Matrices of each floating-point dtype that lie by rows, by columns and with gaps, and an empty one. */
wk_tensors assorted_parameters(wk_device device);

/* The optimizer's state, and its parameters behind "parameters/". The caller frees it. */
wk_state *state_of(wk_optimizer *optimizer);
/* Loads the first from the second. */
void reload(wk_optimizer *to, wk_optimizer *from);
/* Their parameters and state agree, apart from the count of skipped steps. bfloat16 has a tolerance of its own. */
void assert_optimizers_agree(wk_optimizer *found, wk_optimizer *expected, double tolerance, double bfloat16_tolerance);

#endif
