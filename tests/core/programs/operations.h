/* The ops that programs compute with: for each, its call in Wick and its formula on the tape. Between them they cover
 * each way of saving (nothing, an input, the other inputs, the result) and of reading across elements. */
#ifndef WICK_TESTS_CORE_PROGRAMS_OPERATIONS_H
#define WICK_TESTS_CORE_PROGRAMS_OPERATIONS_H

#include <wick/wick.h>

#include "tests/core/programs/model.h"

typedef struct operation operation;

typedef struct {
    const operation *op;
    computation computation;
    wk_ints shape; /* of the result */
    int dim;
} request;

/* How the shapes of the inputs and the result go together. */
typedef enum { ELEMENT_WISE, REDUCES_DIM, ALONG_DIM, JOINS, ON_MATRICES, PRODUCT } shape_rule;

struct operation {
    const char *name;
    int input_count;
    unsigned forms; /* 1 << form */
    shape_rule rule;
    float largest_input; /* so that values do not run away */
    unsigned saves[MAX_INPUTS];
    const char *last_argument; /* after the tensors and the dimension, in Python */
    wk_tensor *(*call)(call_form form, wk_tensor *out, wk_tensor *const *x, int dim);
    scalar (*element)(tape *t, const request *r, int position);
    /* Its foreach op, if it has one. With `results` NULL, that is in place. */
    wk_status (*each)(wk_tensor **results, const wk_tensors *x);
};

enum { OPERATION_COUNT = 20 };
extern const operation operations[OPERATION_COUNT];

#endif
