/* A tensor as a plain list of cells. */
#include <string.h>

#include "tests/core/programs/model.h"

int shape_count(wk_ints shape) {
    int64_t count = 1;
    for (int d = 0; d < shape.n; d++) {
        count *= shape.v[d];
    }
    return (int)count;
}

bool same_shape(wk_ints a, wk_ints b) {
    return a.n == b.n && memcmp(a.v, b.v, (size_t)a.n * sizeof(int64_t)) == 0;
}

wk_ints row_major_steps(wk_ints shape) {
    wk_ints steps = shape;
    int64_t step = 1;
    for (int d = shape.n - 1; d >= 0; d--) {
        steps.v[d] = step;
        step *= shape.v[d];
    }
    return steps;
}

int position_under(wk_ints shape, wk_ints steps, int start, int position) {
    for (int d = shape.n - 1; d >= 0; d--) {
        start += position % (int)shape.v[d] * (int)steps.v[d];
        position /= (int)shape.v[d];
    }
    return start;
}

elements pick_elements(const elements *from, wk_ints shape, wk_ints steps, int start) {
    elements at = {.shape = shape, .count = shape_count(shape)};
    for (int i = 0; i < at.count; i++) {
        int position = position_under(shape, steps, start, i);
        at.cells[i] = from ? from->cells[position] : position;
    }
    return at;
}

uint64_t cell_set(const elements *at) {
    uint64_t set = 0;
    for (int i = 0; i < at->count; i++) {
        set |= UINT64_C(1) << (at->cells[i] < MAX_CELLS ? at->cells[i] : MAX_CELLS);
    }
    return set;
}

bool overlaps_itself(const elements *at) {
    return __builtin_popcountll(cell_set(at)) < at->count;
}

bool evenly_spaced(const elements *at) {
    wk_ints spacing = row_major_steps(at->shape);
    for (int d = 0; d < at->shape.n && at->count > 0; d++) {
        spacing.v[d] = at->shape.v[d] > 1 ? at->cells[spacing.v[d]] - at->cells[0] : 0;
    }
    bool even = true;
    for (int i = 0; i < at->count; i++) {
        even &= at->cells[i] == position_under(at->shape, spacing, at->cells[0], i);
    }
    return even;
}
