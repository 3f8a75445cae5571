/* Tensors at chosen strides. */
#include "tests/core/ops/layout.h"

#include <math.h>
#include <stdlib.h>

#include "tests/core/ops/sample.h"
#include "tests/support/twin.h"

const char *const op_layout_names[LAYOUT_COUNT + 1] = {"row-major",   "column-major", "channels-last",
                                                       "padded-rows", "sparse",       "broadcast"};

double *op_values_new(int64_t count) {
    double *values = calloc((size_t)count + 1, sizeof(double));
    if (!values) {
        abort();
    }
    return values;
}

double *op_values_of(const wk_tensor *t) {
    double *values = op_values_new(wk_numel(t));
    t = t && wk_device_of(t).type != WK_DEVICE_CPU ? test_twin(t, WK_CPU) : t;
    wk_to_array(t, values, (size_t)wk_numel(t), WK_F64);
    return values;
}

/* The dimension that is `depth` steps from the innermost. */
static int dimension_at(op_layout layout, int rank, int depth) {
    if (layout == LAYOUT_COLUMN_MAJOR) {
        return depth;
    }
    if (layout == LAYOUT_CHANNELS_LAST && rank > 2) {
        return depth == 0 ? 1 : depth == rank - 1 ? 0 : rank - depth;
    }
    return rank - 1 - depth;
}

op_geometry op_geometry_of(wk_ints shape, op_layout layout, op_repeat repeat) {
    bool gaps = layout == LAYOUT_PADDED_ROWS || layout == LAYOUT_SPARSE;
    int repeating = layout != LAYOUT_BROADCAST ? -1 : repeat == REPEAT_FIRST ? 0 : shape.n - 1;
    op_geometry geometry = {shape, shape, gaps, 0};
    int64_t stride = layout == LAYOUT_SPARSE ? 2 : 1;
    for (int depth = 0; depth < shape.n; depth++) {
        int d = dimension_at(layout, shape.n, depth);
        geometry.strides.v[d] = d == repeating ? 0 : stride;
        stride = stride * (d == repeating || shape.v[d] == 0 ? 1 : shape.v[d]) + gaps;
    }
    geometry.extent = geometry.offset + stride;
    return geometry;
}

void op_repeat_values(double *values, wk_ints shape, op_repeat repeat) {
    int64_t count = repeat == REPEAT_NONE || shape.n == 0 ? 0 : op_count(shape);
    for (int64_t i = 0; i < count; i++) {
        values[i] = values[repeat == REPEAT_FIRST ? i % (count / shape.v[0]) : i - i % shape.v[shape.n - 1]];
    }
}

/* Stores row-major values, `step` apart, in the cells that the dimensions from `dim` on cover. Returns the next one. */
static const double *place(double *cells, const op_geometry *geometry, int dim, const double *values, int step) {
    if (dim == geometry->shape.n) {
        *cells = *values;
        return values + step;
    }
    for (int64_t i = 0; i < geometry->shape.v[dim]; i++) {
        values = place(cells + i * geometry->strides.v[dim], geometry, dim + 1, values, step);
    }
    return values;
}

static double gap_value(wk_dtype dtype) {
    return wk_dtype_is_floating_point(dtype) ? NAN : 1;
}

wk_tensor *op_lay_out(const double *values, op_geometry geometry, wk_dtype dtype, wk_device device,
                      wk_tensor **buffer) {
    double *cells = op_values_new(geometry.extent);
    double gap = gap_value(dtype);
    for (int64_t i = 0; i < geometry.extent; i++) {
        cells[i] = gap;
    }
    place(cells + geometry.offset, &geometry, 0, values ? values : &gap, values != NULL);
    *buffer = wk_to_device(wk_to_dtype(wk_from_array(cells, WK_INTS(geometry.extent), WK_F64, WK_CPU), dtype), device);
    free(cells);
    return wk_detach(wk_as_strided(*buffer, geometry.shape, geometry.strides, geometry.offset));
}

bool op_gaps_are_intact(wk_tensor *buffer, op_geometry geometry) {
    double *cells = op_values_of(buffer);
    double gap = gap_value(wk_dtype_of(buffer));
    place(cells + geometry.offset, &geometry, 0, &gap, 0);
    bool intact = true;
    for (int64_t i = 0; i < geometry.extent; i++) {
        intact &= isnan(gap) ? isnan(cells[i]) != 0 : cells[i] == gap;
    }
    free(cells);
    return intact;
}
