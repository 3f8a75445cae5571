/* Repeats and overlaps in a list of parameters, and moving state after them. */
#include "optim/parameters.h"

#include <stdlib.h>
#include <wick/views.h>

#include "core/runtime/error.h"
#include "core/runtime/pointer_set.h"
#include "core/runtime/scope.h"

wk_tensor **wki_distinct_parameters(wk_tensors parameters, size_t *count) {
    *count = 0;
    for (size_t i = 0; i < parameters.n; i++) {
        if (!parameters.v || !parameters.v[i]) {
            wki_fail(WK_ERROR_ARGUMENT, "parameter %zu is NULL", i);
            return NULL;
        }
    }
    wk_tensor **distinct = wk_error() ? NULL : wki_scope_alloc(parameters.n, sizeof *distinct);
    if (!distinct) {
        return NULL;
    }
    wki_pointer_set seen = wki_pointer_set_make(parameters.n);
    if (!seen.slots) {
        return NULL;
    }
    for (size_t i = 0; i < parameters.n; i++) {
        if (wki_pointer_set_insert(seen, parameters.v[i])) {
            distinct[(*count)++] = parameters.v[i];
        }
    }
    wki_free(seen.slots);
    return distinct;
}

/* The addresses from a parameter's first byte up to its last. */
typedef struct {
    uintptr_t start, end;
    size_t index;
} span;

static span span_of(const wk_tensor *t, size_t index) {
    wki_array array = wki_array_of(t);
    int64_t elements = 1;
    for (int d = 0; d < array.rank; d++) {
        if (array.sizes[d] == 0) {
            return (span){0, 0, index};
        }
        elements += (array.sizes[d] - 1) * array.strides[d];
    }
    return (span){(uintptr_t)array.data, (uintptr_t)array.data + (size_t)elements * wk_dtype_size(array.dtype), index};
}

static int compare_starts(const void *left, const void *right) {
    const span *a = left;
    const span *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Only parameters whose spans meet need the exact test, and sorting puts those side by side. */
static wk_status check_disjoint(wk_tensors parameters) {
    span *spans = wki_alloc_array(parameters.n, sizeof *spans);
    if (!spans) {
        return wk_error();
    }
    for (size_t i = 0; i < parameters.n; i++) {
        spans[i] = span_of(parameters.v[i], i);
    }
    qsort(spans, parameters.n, sizeof *spans, compare_starts);
    for (size_t i = 0; i < parameters.n && !wk_error(); i++) {
        for (size_t j = i + 1; j < parameters.n && spans[j].start < spans[i].end && !wk_error(); j++) {
            size_t a = spans[i].index;
            size_t b = spans[j].index;
            if (wki_overlap(parameters.v[a], parameters.v[b])) {
                wki_fail(WK_ERROR_IN_PLACE,
                         "parameters %zu and %zu overlap in memory. To tie weights, use one tensor in both places.",
                         a < b ? a : b, a < b ? b : a);
            }
        }
    }
    wki_free(spans);
    return wk_error();
}

wk_status wki_check_writable_together(wk_tensors parameters) {
    for (size_t i = 0; i < parameters.n && !wk_error(); i++) {
        wk_dtype dtype = wk_dtype_of(parameters.v[i]);
        if (!wk_dtype_is_floating_point(dtype)) {
            wki_fail(WK_ERROR_DTYPE, "parameter %zu is %s, not floating point", i, wk_dtype_name(dtype));
        } else if (!wki_on_one_device(parameters.v[i], parameters.v[0])) {
            wki_fail(WK_ERROR_DEVICE, "parameters 0 and %zu are on different devices", i);
        } else {
            wki_check_writable(parameters.v[i]);
        }
    }
    return wk_error() ? wk_error() : check_disjoint(parameters);
}

wk_status wki_follow(wk_tensor *state, wk_tensor *parameter, wk_dtype dtype) {
    if (wk_dtype_of(state) != dtype || !wki_on_one_device(state, parameter)) {
        wk_scope scope = wk_scope_begin();
        wk_set_data(state, wk_to_dtype(wk_to_device(state, wk_device_of(parameter)), dtype));
        wk_scope_end(scope, NULL);
    }
    return wk_error();
}
