/* Convolution's three kernels, each as one or more correlations. */
#include "core/backend/convolution.h"

#include <math.h>

#include "core/cpu/correlation.h"
#include "core/cpu/parallel.h"
#include "core/runtime/allocator.h"

static wki_channels channels_of(const wki_array *array, int dim, int64_t groups) {
    if (!wki_array_present(array)) {
        return (wki_channels){0};
    }
    return (wki_channels){array->data, array->sizes[dim] / groups * array->strides[dim], array->strides[dim]};
}

/* From x to y. */
static wki_correlation forward_correlation(const wki_convolution_args *args) {
    const wki_array *x = &args->x;
    const wki_array *y = &args->y;
    const wki_array *weight = &args->weight;
    const wki_convolution_window *window = &args->window;
    wki_correlation c = {.dtype = x->dtype,
                         .axes = {{x->sizes[0], y->sizes[0], 1, x->strides[0], y->strides[0], 0, 0, 1, 1}},
                         .groups = window->groups,
                         .in_channels = weight->sizes[1],
                         .out_channels = weight->sizes[0] / window->groups,
                         .in = channels_of(x, 1, window->groups),
                         .out = channels_of(y, 1, window->groups),
                         .weight = channels_of(weight, 0, window->groups),
                         .bias = channels_of(&args->bias, 0, window->groups),
                         .weight_in_step = weight->strides[1],
                         .most_parts = wki_parts_for(INT64_MAX, INFINITY)};
    for (int i = 0, d = 2; i < 2; i++, d++) {
        c.axes[WKI_HEIGHT + i] = (wki_correlation_axis){.in_size = x->sizes[d],
                                                        .out_size = y->sizes[d],
                                                        .taps = wki_array_numel(weight) > 0 ? weight->sizes[d] : 0,
                                                        .in_step = x->strides[d],
                                                        .out_step = y->strides[d],
                                                        .weight_step = weight->strides[d],
                                                        .first = -window->padding[i],
                                                        .stride = window->stride[i],
                                                        .dilation = window->dilation[i]};
    }
    return c;
}

static char *allocate(double bytes) {
    return wki_alloc(bytes < 0x1p62 ? (size_t)bytes : SIZE_MAX);
}

static wk_status correlate(wki_correlation c, bool fills_weights) {
    c.fills_weights = fills_weights;
    char *memory = allocate(wki_correlation_bytes(&c));
    if (!memory) {
        return WK_ERROR_MEMORY;
    }
    wki_correlate(&c, memory);
    wki_free(memory);
    return WK_OK;
}

static wk_status forward(const wki_convolution_args *args) {
    return wki_array_numel(&args->y) == 0 ? WK_OK : correlate(forward_correlation(args), false);
}

static wk_status backward_weight(const wki_convolution_args *args) {
    if (wki_array_numel(&args->y) > 0 && wki_array_numel(&args->weight) > 0) {
        return correlate(forward_correlation(args), true);
    }
    const int64_t none = 0;
    wki_array zero = {.data = &(double){0}, .sizes = &none, .strides = &none, .dtype = WK_F64};
    return wki_cpu_map(WKI_FORMULA_COPY, 0, &(wki_map_job){args->weight, {zero}, WK_F64}, 1);
}

/* The positions of x that are `phase` plus a multiple of the stride all meet the same taps, which are evenly spaced,
 * and so get a correlation of stride 1 from y. Returns where the first of those taps lies in the weights. */
static int64_t reverse_axis(wki_correlation_axis *axis, int64_t phase) {
    const wki_correlation_axis was = *axis;
    *axis = (wki_correlation_axis){.in_size = was.out_size,
                                   .out_size = wki_divide_up(was.in_size - phase, was.stride),
                                   .in_step = was.out_step,
                                   .stride = 1};
    axis->out_step = axis->out_size > 1 ? was.stride * was.in_step : 0;
    int64_t first_tap = 0;
    for (int64_t tap = 0; tap < was.taps; tap++) {
        int64_t distance = phase - was.first - tap * was.dilation;
        if (distance % was.stride != 0) {
            continue;
        }
        if (axis->taps == 0) {
            first_tap = tap;
            axis->first = distance / was.stride;
        } else if (axis->taps == 1) {
            axis->weight_step = (tap - first_tap) * was.weight_step;
            axis->dilation = distance / was.stride - axis->first;
        }
        axis->taps++;
    }
    return first_tap * was.weight_step;
}

static int64_t phases_along(const wki_correlation_axis *axis) {
    return wki_min(axis->stride, axis->in_size);
}

/* From y to one phase of x. */
static wki_correlation reversed(const wki_correlation *forward, int64_t phase) {
    wki_correlation c = *forward;
    c.in = forward->out;
    c.out = forward->in;
    c.in_channels = forward->out_channels;
    c.out_channels = forward->in_channels;
    c.weight.channel_step = forward->weight_in_step;
    c.weight_in_step = forward->weight.channel_step;
    int64_t element_size = (int64_t)wk_dtype_size(c.dtype);
    for (int a = WKI_CORRELATION_AXES - 1; a >= 0; a--) {
        int64_t phases = phases_along(&c.axes[a]);
        c.out.data += phase % phases * c.axes[a].in_step * element_size;
        c.weight.data += reverse_axis(&c.axes[a], phase % phases) * element_size;
        phase /= phases;
    }
    return c;
}

/* All phases share one allocation, since none may fail after another has written. */
static wk_status backward_input(const wki_convolution_args *args) {
    if (wki_array_numel(&args->x) == 0) {
        return WK_OK;
    }
    const wki_correlation whole = forward_correlation(args);
    const int64_t phases = phases_along(&whole.axes[WKI_HEIGHT]) * phases_along(&whole.axes[WKI_WIDTH]);
    double bytes = 0;
    for (int64_t phase = 0; phase < phases; phase++) {
        wki_correlation c = reversed(&whole, phase);
        bytes = fmax(bytes, wki_correlation_bytes(&c));
    }
    char *memory = allocate(bytes);
    for (int64_t phase = 0; memory && phase < phases; phase++) {
        wki_correlation c = reversed(&whole, phase);
        wki_correlate(&c, memory);
    }
    wki_free(memory);
    return memory ? WK_OK : WK_ERROR_MEMORY;
}

const wki_convolution_kernels wki_cpu_convolution = {
    .forward = forward, .backward_input = backward_input, .backward_weight = backward_weight};
