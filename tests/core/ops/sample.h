/* The samples that a row of the op table lists: one call's arguments, as text.
 *
 *     "[2,3] pos[3] 0.5; refused: [2,3] [4] 0.5"
 *
 * Semicolons part samples, and spaces part arguments, which are in the C function's order:
 *
 *     [2,3]        a tensor of distinct values of both signs, none near zero; [] has rank 0
 *     [2]=1,nan    a tensor of these values
 *     <2.5> <2>    a wk_scalar and a wk_scalar_int
 *     {[2] [3]}    a list of tensors
 *     (0,-1)       a wk_ints
 *     3 -0.5 inf   a number, a bool or an enumerator
 *     none         NULL; the row's other samples may then leave this argument out too
 *     dtype        a wk_dtype, which is each in turn; u8.dtype is that one
 *
 * Words before a tensor's bracket, joined by dots, change it:
 *
 *     pos          positive values
 *     edge         NaN, infinities, zero and others; the first two such tensors hold every pair at [8,8]
 *     ties         few values, zero among them
 *     below4       int64 values from 0 to 3 (and never above 96)
 *     bool, u8 ... this dtype always, where other tensors take each dtype in turn
 *     const        never requires grad
 *     running      a running statistic: positive, const, and written by the op
 *
 * A word and a colon before a sample give its kind. */
#ifndef WICK_TESTS_CORE_OPS_SAMPLE_H
#define WICK_TESTS_CORE_OPS_SAMPLE_H

#include <wick/wick.h>

enum { OP_MAX_ARGUMENTS = 10, OP_MAX_OPERANDS = 12, OP_MAX_LITERALS = 12, OP_DTYPE_COUNT = WK_BOOL + 1 };

typedef enum {
    SAMPLE_PLAIN = 1,
    SAMPLE_MIXED = 2,    /* "mixed:" the first tensor takes each dtype against each dtype of the others */
    SAMPLE_LARGE = 4,    /* "large:" reaches vector loops and threads; too large to commit or for a Jacobian */
    SAMPLE_REFUSED = 8,  /* "refused:" by Wick and by PyTorch */
    SAMPLE_STRICTER = 16 /* "stricter:" refused by Wick alone; docs/pytorch-differences.md says why */
} op_sample_kind;

typedef enum {
    FILL_ANY,
    FILL_POSITIVE,
    FILL_EDGE,
    FILL_TIES,
    FILL_INDEX,
    FILL_LITERAL,
    FILL_SCALAR,
    FILL_DTYPE
} op_fill;

/* Anything in a sample that has a dtype. */
typedef struct {
    op_fill fill;
    wk_ints shape;
    wk_dtype dtype;
    bool typed, constant, written;
    int64_t parameter; /* an index's bound, or how many elements share an edge value */
    double literals[OP_MAX_LITERALS];
} op_operand;

typedef struct {
    enum { ARGUMENT_OPERAND, ARGUMENT_LIST, ARGUMENT_INTS, ARGUMENT_NUMBER, ARGUMENT_NONE } kind;
    int first, count; /* its operands */
    wk_ints ints;
    double number;
} op_argument;

typedef struct {
    char text[256];
    op_sample_kind kind;
    bool smooth;         /* no value lies on a kink or is not finite, so differences can check its gradient */
    wk_dtype last_dtype; /* the dtypes up to this one hold its values */
    int argument_count, operand_count;
    op_argument arguments[OP_MAX_ARGUMENTS];
    op_operand operands[OP_MAX_OPERANDS];
} op_sample;

/* Reads the sample at *cursor, with float64 tensors, and moves past it. Returns false at the end. A slip in the text
 * ends the program. */
bool op_sample_next(const char **cursor, op_sample *sample);

/* Gives the first operand whose dtype is free `first`, and the others `rest`. Returns how many there are. */
int op_sample_retype(op_sample *sample, wk_dtype first, wk_dtype rest);

/* Whether a tensor in it, or a shape that it gives, has no element. */
bool op_sample_is_empty(const op_sample *sample);

/* Stores an operand's values in row-major order. Its dtype holds them exactly. */
void op_sample_values(const op_sample *sample, int operand, double *values);

/* "f32", "f64", "bf16", "i64", "u8" and "bool". */
extern const char *const op_dtype_words[OP_DTYPE_COUNT];

int64_t op_count(wk_ints shape);

#endif
