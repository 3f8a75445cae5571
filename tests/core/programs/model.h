/* The oracle: what a program of views and writes means, and where it must or may be refused.
 *
 * It has no strides and rewrites no history. A tensor is a list of cells of a storage. A cell has one value, and one
 * tape node for each family: a base together with its views. A recorded write gives the cell a new value and, in its
 * own family, a new node. Any other write gives it a new value only.
 *
 * Beside the tape it keeps a record of each op and what that may save, only to tell when backward is allowed to refuse.
 */
#ifndef WICK_TESTS_CORE_PROGRAMS_MODEL_H
#define WICK_TESTS_CORE_PROGRAMS_MODEL_H

#include <wick/base.h>

#include "tests/core/programs/tape.h"

enum { MAX_CELLS = 48, MAX_DIMS = 5, MAX_TENSORS = 80, MAX_INPUTS = 3, MAX_RECORDS = 256, NO_RECORD = 0 };

typedef enum {
    REFUSED_LEAF,
    REFUSED_RESTRICTED_WRITE,
    REFUSED_STALE_VIEW,
    REFUSED_SELF_OVERLAP,
    REFUSED_OUT_WITH_GRAD,
    REFUSED_NO_SUCH_VIEW,
    REFUSED_OUTSIDE_BASE,
    REFUSED_OVERWRITTEN,
    REFUSED_OVERLAPPING_BASE,
    REFUSED_LEAF_INSIDE,
    REFUSED_LATE_LEAF,
    REFUSED_RESHAPED_LEAF,
    REFUSED_MEMORY,
    REFUSAL_COUNT
} refusal;

typedef struct {
    wk_ints shape;
    int count;
    int cells[MAX_CELLS]; /* in row-major order */
} elements;

typedef struct {
    double values[MAX_CELLS];
    int version;
} storage;

typedef struct {
    int storage, base;
    int nodes[MAX_CELLS];
    int record; /* NO_RECORD unless it requires grad */
    bool leaf;
    bool reshaped;    /* a leaf whose shape was changed in place */
    bool leaf_inside; /* one of its views has become a leaf */
    double grads[MAX_CELLS];
} family;

typedef struct {
    elements at;
    int family;
    bool restricted;
    bool cut;         /* it, or a view that it came from, was made with gradients off */
    bool saw_no_grad; /* its base did not require grad when it was made */
    int version_at_start;
} tensor;

typedef struct {
    int parents[MAX_INPUTS];
    int saved_count;
    struct {
        int storage, version;
    } saved[MAX_INPUTS + 1];
    bool writes, through_view;
} record;

/* All that a refused step must leave as it was. */
typedef struct {
    int tensor_count, family_count, storage_count, last_record;
    tensor tensors[MAX_TENSORS];
    family families[MAX_TENSORS];
    storage storages[MAX_TENSORS];
} model_state;

typedef struct {
    model_state now;
    bool grad_off;
    unsigned must, may; /* 1 << refusal, for the step in hand */
    record records[MAX_RECORDS];
    tape tape;
} model;

/* Elements */

int shape_count(wk_ints shape);
bool same_shape(wk_ints a, wk_ints b);
/* The distance between neighbours along each dimension, in row-major positions. */
wk_ints row_major_steps(wk_ints shape);
/* start + the sum of index * step, for the index at a row-major position. */
int position_under(wk_ints shape, wk_ints steps, int start, int position);
/* With `from` NULL, positions are cells. */
elements pick_elements(const elements *from, wk_ints shape, wk_ints steps, int start);
uint64_t cell_set(const elements *at);
bool overlaps_itself(const elements *at);
/* Whether strides can describe these cells. */
bool evenly_spaced(const elements *at);

/* Tensors, by their number */

void model_reset(model *m);
family *family_of(model *m, int t);
storage *storage_of(model *m, int t);
bool is_view(model *m, int t);
bool requires_grad(model *m, int t);
/* The element at a row-major position, with its history if that is being recorded. */
scalar model_read(model *m, int t, int position);

/* Steps. Each adds to m->must and m->may, and goes on as if it were not refused. */

int model_constant(model *m, const elements *at, const double *values);
void model_require_grad(model *m, int t, const double *direction);
int model_view(model *m, int t, const elements *at, bool one_of_several);
int model_detach(model *m, int t);
void model_reshape_in_place(model *m, int t, const elements *at);
void model_use(model *m, int t);
/* The refusals that a write to t must meet. */
unsigned model_write_refusals(model *m, int t, bool operands_require_grad);

typedef enum { FRESH, IN_PLACE, OUT } call_form;
enum { SAVES_A = 1, SAVES_B = 2, SAVES_C = 4, SAVES_RESULT = 8 };

/* An input as it was when it was read. */
typedef struct {
    wk_ints shape;
    scalar values[MAX_CELLS];
    bool recorded;
    int record, storage, version;
} operand;

typedef struct {
    call_form form;
    int destination; /* unless FRESH */
    int input_count, inputs[MAX_INPUTS];
    const unsigned *saves; /* for each input, what its gradient needs */
    operand operands[MAX_INPUTS];
} computation;

void model_read_input(model *m, computation *c, int input);

/* Stores the results of an op whose inputs have been read in its destination, or in a new tensor with the cells
 * `fresh`. Returns that tensor. */
int model_compute(model *m, const computation *c, const scalar *results, const elements *fresh);

typedef struct {
    bool any_op, writes, through_view, overwritten;
} reach;

/* What backward from t would meet. */
reach model_reach(model *m, int t);

#endif
