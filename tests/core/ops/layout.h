/* Tensors at chosen strides, laid out on the host so that no op under test has a hand in it. */
#ifndef WICK_TESTS_CORE_OPS_LAYOUT_H
#define WICK_TESTS_CORE_OPS_LAYOUT_H

#include <wick/wick.h>

typedef enum {
    LAYOUT_ROW_MAJOR,
    LAYOUT_COLUMN_MAJOR,
    LAYOUT_CHANNELS_LAST,
    LAYOUT_PADDED_ROWS, /* rows are dense, start at an odd offset, and have gaps between them */
    LAYOUT_SPARSE,      /* gaps between all elements */
    LAYOUT_COUNT,
    LAYOUT_BROADCAST = LAYOUT_COUNT /* stride 0 along the dimension that repeats */
} op_layout;

/* The dimension along which values are all the same. */
typedef enum { REPEAT_NONE, REPEAT_FIRST, REPEAT_LAST } op_repeat;

typedef struct {
    wk_ints shape, strides;
    int64_t offset, extent; /* the buffer takes `extent` elements */
} op_geometry;

extern const char *const op_layout_names[LAYOUT_COUNT + 1];

op_geometry op_geometry_of(wk_ints shape, op_layout layout, op_repeat repeat);
/* Gives row-major values those at the start of the dimension that repeats. */
void op_repeat_values(double *values, wk_ints shape, op_repeat repeat);

/* A tensor of these row-major values, which is no view. Its gaps hold NaN, or 1 if its dtype has none, and so do its
 * elements if `values` is NULL. *buffer is all of its storage. */
wk_tensor *op_lay_out(const double *values, op_geometry geometry, wk_dtype dtype, wk_device device, wk_tensor **buffer);
/* Whether the gaps of such a tensor are as they were. */
bool op_gaps_are_intact(wk_tensor *buffer, op_geometry geometry);

/* Room for `count` values, and t's values in it. The caller frees them. */
double *op_values_new(int64_t count);
double *op_values_of(const wk_tensor *t);

#endif
