/* A row of the op table, and a trial: one call of it, from making its operands to judging what came back. */
#ifndef WICK_TESTS_CORE_OPS_TRIAL_H
#define WICK_TESTS_CORE_OPS_TRIAL_H

#include "tests/core/ops/layout.h"
#include "tests/core/ops/sample.h"

enum { OP_MAX_RESULTS = 6, OP_MAX_OUTS = 2, OP_SEED = 20 };

typedef struct op_trial op_trial;
typedef struct op_answers op_answers;

typedef enum { OP_FRESH, OP_IN_PLACE, OP_OUT, OP_FORM_COUNT } op_form;

/* What a fresh form's result may be to its first operand. */
typedef enum {
    IS_NEW = 1,
    IS_SELF = 2,
    IS_VIEW = 4,
    IS_DETACHED = 8,     /* its storage and version counter, but no view */
    IS_SAME_STORAGE = 16 /* with a counter of its own */
} op_alias;

typedef enum {
    GRADIENT_ANY_ORDER,
    GRADIENT_FIRST_ORDER, /* a second is refused by name */
    GRADIENT_REFUSED,     /* even the first is */
    GRADIENT_CUT          /* the result has no history */
} op_gradient;

typedef struct op_row {
    const char *functions[OP_FORM_COUNT]; /* filled in from `call`; NULL for a form that the op lacks */
    struct op_row *next;
    const char *name, *file;
    void (*call)(op_trial *trial);
    const char *torch;
    const char *samples;

    op_gradient gradient;
    unsigned aliases;      /* of op_alias; 0 is IS_NEW */
    bool one_buffer;       /* its results share a storage */
    bool reads_strides;    /* its result depends on its operand's layout */
    bool changes_geometry; /* in place, it writes no element */
    bool keeps_version;    /* in place, it bumps no version */
    bool unset;            /* its result's values are unspecified */

    /* Differences from PyTorch, which docs/pytorch-differences.md lists. */
    bool saves_more; /* backward may refuse after a write that PyTorch's survives */
    bool torch_gradient_is_wrong;

    /* For a random op: the chance that a value is at most x. It is held against the row's large samples. */
    double (*distribution)(const op_trial *trial, double x);
} op_row;

/* The first row; the others follow by `next`. */
const op_row *op_rows(void);

typedef struct {
    wk_device device;
    op_answers *answers; /* PyTorch's, or NULL */
    FILE *log;           /* takes a line for each failure */
    size_t log_limit;    /* unless 0, failures beyond so many are only counted */
    wk_generator *generator;
    size_t trials, calls, compared, failures; /* `compared` counts the answers */
} op_run;

/* A trial is a value: a check copies the one that it is given, changes the settings, and makes the call. */
struct op_trial {
    op_run *run;
    const op_row *row;
    op_sample sample;

    op_form form;
    unsigned wanted;                    /* 1 << operand: it is to require grad, if it can */
    bool widened;                       /* operands keep their values, and are float64 */
    op_layout layouts[OP_MAX_OPERANDS]; /* of the operands */
    op_layout upstream_layout;
    op_repeat repeat; /* holds for each operand that is only read, and for the upstream gradient */
    char note[96];    /* what else a failure should say of the trial */

    wk_tensor *tensors[OP_MAX_OPERANDS], *buffers[OP_MAX_OPERANDS], *leaves[OP_MAX_OPERANDS];
    wk_tensor *out[OP_MAX_OUTS];

    const char *offered[OP_FORM_COUNT];
    bool signalled; /* the return value told of a failure */
    wk_status status;
    char message[512];
    int result_count;
    wk_tensor *results[OP_MAX_RESULTS], *grads[OP_MAX_OPERANDS];
};

#define OP_ALL_WANTED (~0U)

wk_dtype op_operand_dtype(const op_trial *trial, int operand);
/* An operand's values in row-major order, with the trial's repetition. The caller frees them. */
double *op_operand_values(const op_trial *trial, int operand);
bool op_is_wanted(const op_trial *trial, int operand);
/* How many operands, from the first, the trial's form overwrites. */
int op_destination_count(const op_trial *trial);
bool op_writes(const op_trial *trial, int operand);

/* These leave an error pending. A destination that is wanted is a copy of its leaf. */
void op_prepare(op_trial *trial);
void op_call(op_trial *trial);
void op_backward(op_trial *trial);

/* Waits for the device, moves a pending error into the trial, and returns whether there was none. */
bool op_settle(op_trial *trial);
/* Prepares, calls, runs backward if anything is wanted, and settles. */
bool op_evaluate(op_trial *trial);
/* The same, but a refusal is a failure. */
bool op_must_evaluate(op_trial *trial);

/* Unless `condition` holds, logs a failure behind the trial's description. Returns `condition`. */
bool op_expect(const op_trial *trial, bool condition, const char *format, ...) WK_PRINTF(3, 4);

#endif
