/* Muon, which steps along each matrix's momentum after a Newton-Schulz iteration has made that nearly orthogonal.
 *
 * Matrices of one shape and dtype go through the iteration together, as batched products. All directions are found
 * before anything is written, so a step that runs out of memory changes nothing. */
#include <math.h>
#include <wick/elementwise.h>
#include <wick/views.h>

#include "core/ops/norms.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_muon_options, ns_steps);
static const wk_muon_options defaults = WK_MUON_DEFAULTS;

enum { WEIGHT_DECAY = WKI_FIRST_OWN, MOMENTUM, NESTEROV, NS_A, NS_B, NS_C, EPS, NS_STEPS, ADJUSTMENT, FULL_PRECISION };

/* Of a batch of several matrices. It is enough to fill any device, and bounds the iteration's own memory. */
enum { MAX_BATCH_ELEMENTS = 1 << 25 };

static const wki_hyperparameter hyperparameters[] = {
    WKI_RATES(wk_muon_options),
    [WEIGHT_DECAY] = {WKI_OPTION(wk_muon_options, weight_decay), .range = WKI_NOT_NEGATIVE},
    [MOMENTUM] = {WKI_OPTION(wk_muon_options, momentum), .range = WKI_NOT_NEGATIVE},
    [NESTEROV] = {WKI_OPTION(wk_muon_options, nesterov), .range = WKI_FLAG},
    [NS_A] = {WKI_OPTION(wk_muon_options, ns_a), .range = WKI_FINITE, .state_name = "ns_coefficients/0"},
    [NS_B] = {WKI_OPTION(wk_muon_options, ns_b), .range = WKI_FINITE, .state_name = "ns_coefficients/1"},
    [NS_C] = {WKI_OPTION(wk_muon_options, ns_c), .range = WKI_FINITE, .state_name = "ns_coefficients/2"},
    [EPS] = {WKI_OPTION(wk_muon_options, eps), .range = WKI_NOT_NEGATIVE},
    [NS_STEPS] = {WKI_OPTION(wk_muon_options, ns_steps), .range = WKI_WHOLE(0, 99)},
    [ADJUSTMENT] = {WKI_OPTION(wk_muon_options, adjust_lr_fn), .range = WKI_WHOLE(0, WK_MUON_SPECTRAL_UNCLAMPED)},
    [FULL_PRECISION] = {WKI_OPTION(wk_muon_options, full_precision), .range = WKI_FLAG},
    {0},
};

/* Jobs in the order of their batches. */
typedef struct {
    wki_step_job *descents; /* each parameter, with its direction in the gradient's place */
    wki_step_job *averages; /* each momentum buffer, with the gradient */
    size_t *batch_ends;
    size_t count, batch_count;
} directions;

/* out = alpha * a b + beta * addend, for batches of matrices. */
static void multiply(const wki_backend *backend, wk_tensor *out, wk_tensor *a, wk_tensor *b, double alpha,
                     wk_tensor *addend, double beta) {
    if (!wk_error()) {
        backend->matmul(
            &(wki_matmul_args){wki_array_of(out), wki_array_of(a), wki_array_of(b), wki_array_of(addend), alpha, beta});
    }
}

/* Orthogonalises each of the matrices [N, R, C] in place. */
static void newton_schulz(const wki_group_step *step, wk_tensor *matrices) {
    const double *v = step->group->values.v;
    wk_ints shape = wk_shape(matrices);
    wk_dtype dtype = v[FULL_PRECISION] != 0 ? wk_dtype_of(matrices) : WK_BF16;
    wk_tensor *x = wk_to_dtype(matrices, dtype);
    wk_tensor *norms = wk_to_dtype(wki_norms(wk_unbind(x, 0), 2), dtype);
    wk_div_(x, wk_view(wk_maximum(norms, wk_scalar(v[EPS])), WK_INTS(-1, 1, 1)));
    /* The Gram matrix is the smaller of the two. */
    if (shape.v[1] > shape.v[2]) {
        x = wk_transpose(x, 1, 2);
        matrices = wk_transpose(matrices, 1, 2);
    }
    int64_t side = shape.v[1] < shape.v[2] ? shape.v[1] : shape.v[2];
    wk_tensor *next = wk_empty_like(x);
    wk_tensor *gram = wk_empty(WK_INTS(shape.v[0], side, side), dtype, step->device);
    wk_tensor *polynomial = wk_empty_like(gram);
    for (int i = 0; i < (int)v[NS_STEPS]; i++) {
        multiply(step->backend, gram, x, wk_transpose(x, 1, 2), 1, NULL, 0);
        multiply(step->backend, polynomial, gram, gram, v[NS_C], gram, v[NS_B]);
        multiply(step->backend, next, polynomial, x, 1, x, v[NS_A]);
        wk_tensor *previous = x;
        x = next;
        next = previous;
    }
    wk_copy_(matrices, x);
}

/* Finds the directions of the jobs from `first` on, which so far are copies of the step's own. */
static void find_directions(const wki_group_step *step, directions *all, size_t first) {
    const double *v = step->group->values.v;
    wki_step_job *jobs = &all->descents[first];
    size_t count = all->count - first;
    const wki_array *model = &jobs[0].arrays[WKI_PARAMETER];
    wk_ints shape = WK_INTS((int64_t)count, model->sizes[0], model->sizes[1]);
    /* A step that is skipped leaves these as they are. */
    wk_tensor *batch = wk_zeros(shape, model->dtype, step->device);
    if (!batch) {
        return;
    }
    wki_array whole = wki_array_of(batch);
    wki_step_job *starts = &all->averages[first];
    for (size_t j = 0; j < count; j++) {
        char *data = (char *)whole.data + j * (size_t)whole.strides[0] * wk_dtype_size(whole.dtype);
        starts[j] = jobs[j];
        starts[j].arrays[WKI_PARAMETER] = (wki_array){data, whole.sizes + 1, whole.strides + 1, 2, whole.dtype, false};
        jobs[j].arrays[WKI_GRAD] = starts[j].arrays[WKI_PARAMETER];
    }
    wki_step_args args = {WKI_UPDATE_MUON_DIRECTION, .momentum = v[MOMENTUM], .nesterov = v[NESTEROV] != 0,
                          .clip_factor = step->clip_factor};
    step->backend->optimizer->step(&args, starts, count);
    for (size_t j = 0; j < count; j++) {
        starts[j].arrays[WKI_PARAMETER] = starts[j].arrays[WKI_STATE];
    }
    wk_scope scope = wk_scope_begin();
    newton_schulz(step, batch);
    wk_scope_end(scope, NULL);
}

static wk_status prepare(wki_group_step *step) {
    directions *all = wki_scope_alloc(1, sizeof *all);
    bool *is_taken = wki_scope_alloc(step->count, sizeof *is_taken);
    if (!all || !is_taken) {
        return wk_error();
    }
    all->descents = wki_scope_alloc(step->count, sizeof *all->descents);
    all->averages = wki_scope_alloc(step->count, sizeof *all->averages);
    all->batch_ends = wki_scope_alloc(step->count, sizeof *all->batch_ends);
    for (size_t j = 0; j < step->count && !wk_error(); j++) {
        const wki_array *model = &step->jobs[j].arrays[WKI_PARAMETER];
        int64_t elements = model->sizes[0] * model->sizes[1];
        if (is_taken[j] || elements == 0) {
            continue;
        }
        size_t first = all->count;
        size_t limit = first + (size_t)(elements < MAX_BATCH_ELEMENTS ? MAX_BATCH_ELEMENTS / elements : 1);
        for (size_t k = j; k < step->count && all->count < limit; k++) {
            const wki_array *other = &step->jobs[k].arrays[WKI_PARAMETER];
            if (!is_taken[k] && other->dtype == model->dtype && wki_arrays_have_one_shape(other, model)) {
                is_taken[k] = true;
                all->descents[all->count++] = step->jobs[k];
            }
        }
        all->batch_ends[all->batch_count++] = all->count;
        find_directions(step, all, first);
    }
    step->prepared = all;
    return wk_error();
}

static double rate_adjustment(wk_muon_adjustment how, const wki_array *matrix) {
    double rows = (double)matrix->sizes[0];
    double columns = (double)matrix->sizes[1];
    if (how == WK_MUON_MATCH_RMS_ADAMW) {
        return 0.2 * sqrt(fmax(rows, columns));
    }
    return sqrt(how == WK_MUON_ORIGINAL ? fmax(1, rows / columns) : rows / columns);
}

static wk_status update(const wki_group_step *step) {
    const double *v = step->group->values.v;
    const directions *all = step->prepared;
    const wki_optimizer_kernels *kernels = step->backend->optimizer;
    kernels->step(&(wki_step_args){WKI_UPDATE_AVERAGE, .momentum = v[MOMENTUM], .clip_factor = step->clip_factor},
                  all->averages, all->count);
    for (size_t b = 0, first = 0; b < all->batch_count && !wk_error(); first = all->batch_ends[b++]) {
        const wki_step_job *jobs = &all->descents[first];
        double adjustment = rate_adjustment((wk_muon_adjustment)v[ADJUSTMENT], &jobs->arrays[WKI_PARAMETER]);
        /* The decay goes by the rate before its adjustment. */
        wki_step_args args = {
            WKI_UPDATE_SGD,    .lr = v[WKI_LR] * adjustment,     .weight_decay = v[WEIGHT_DECAY] / adjustment,
            .decoupled = true, .clip_factor = step->clip_factor, .clipping = WKI_SKIP_ONLY};
        kernels->step(&args, jobs, all->batch_ends[b] - first);
    }
    return wk_error();
}

static const wki_rule muon = {"Muon",
                              hyperparameters,
                              "wk_muon_options",
                              &defaults,
                              {"momentum_buffer"},
                              .has_no_step = true,
                              .is_for_matrices = true,
                              .needs_whole_tensors = true,
                              .prepare = prepare,
                              .update = update};

wk_status wk_muon_options_init(wk_muon_options *options, size_t size) {
    return wki_options_init(options, size, &defaults, muon.options_name);
}

wk_optimizer *wk_muon_new(wk_tensors parameters, const wk_muon_options *options) {
    return wki_optimizer_new(&muon, parameters, options, "muon_new", WKI_CALLER);
}

wk_status wk_muon_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_muon_options *options) {
    return wki_optimizer_add_group(optimizer, parameters, options,
                                   (wki_group_call){&muon, muon.name, "muon_add_param_group", WKI_CALLER});
}
