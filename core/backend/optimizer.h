/* The back-end table's kernels for clipping and for optimizer steps. */
#ifndef WICK_CORE_BACKEND_OPTIMIZER_H
#define WICK_CORE_BACKEND_OPTIMIZER_H

#include "core/backend/backend.h"

/* The element-wise updates, whose formulas are in update_formulas.h: X(CONSTANT, name, state arrays, whether it writes
 * them). */
#define WKI_EACH_UPDATE(X) \
    X(SGD, sgd, 0, true) \
    X(SGD_MOMENTUM, sgd_momentum, 1, true) \
    X(ADAM, adam, 2, true) \
    X(AMSGRAD, amsgrad, 3, true) \
    X(RMSPROP, rmsprop, 1, true) \
    X(RMSPROP_MOMENTUM, rmsprop_momentum, 2, true) \
    X(RMSPROP_CENTERED, rmsprop_centered, 2, true) \
    X(RMSPROP_CENTERED_MOMENTUM, rmsprop_centered_momentum, 3, true) \
    X(ADAGRAD, adagrad, 1, true) \
    X(MUON_DIRECTION, muon_direction, 1, false) \
    X(AVERAGE, average, 0, true) \
    X(COPY, copy, 0, true)

#define WKI_UPDATE_CONSTANT(constant, name, states, writes) WKI_UPDATE_##constant,
typedef enum { WKI_EACH_UPDATE(WKI_UPDATE_CONSTANT) WKI_UPDATE_COUNT } wki_update;

/* A job's arrays. */
enum { WKI_PARAMETER, WKI_GRAD, WKI_STATE, WKI_MAX_STATE = 4, WKI_MAX_STEP_ARRAYS = WKI_STATE + WKI_MAX_STATE };

/* One parameter's part of a step. The arrays have one shape and one floating-point dtype; those beyond the update's
 * number are not looked at. The gradient may be the very elements of the parameter. */
typedef struct {
    wki_array arrays[WKI_MAX_STEP_ARRAYS];
    int64_t *step; /* NULL, or in the device's memory: the steps taken so far, which the kernel raises by one */
} wki_step_job;

typedef enum {
    WKI_CLIP_OR_SKIP,   /* unless the step is skipped, runs on the gradient times the factor, rounded to its dtype */
    WKI_SKIP_ONLY,      /* the same on the gradient as it is */
    WKI_ONLY_IF_SKIPPED /* to undo what was done in a step that is skipped */
} wki_clipping;

/* Each update reads the numbers that PyTorch's has. */
typedef struct {
    wki_update update;
    double lr, weight_decay, eps, dampening, lr_decay;
    double momentum;  /* Adam's beta1 */
    double smoothing; /* Adam's beta2, and RMSprop's alpha */
    bool decoupled;   /* the decay shrinks the parameter instead of joining the gradient */
    bool nesterov, maximize;

    /* NULL for 1, or in the device's memory: what `measure` has left. A step is skipped if this is NaN or the device
     * has flagged an error. A kernel that does not run writes and counts nothing. */
    const double *clip_factor;
    wki_clipping clipping;
} wki_step_args;

typedef struct {
    double p, max_norm;
    /* In the device's memory, and either may be NULL. */
    double *clip_factor; /* gets wki_clip_factor of the norm, as that was rounded */
    int64_t *skipped;    /* is raised by one if the factor is NaN */
} wki_measure_args;

/* Updates `count` contiguous elements of each of a job's arrays. They are float64 if the job's are, and else float32.
 */
typedef void wki_update_fn(const void *context, wk_dtype dtype, void *const *values, int64_t count, int64_t step);

typedef struct wki_optimizer_kernels {
    /* The p-norm of all the arrays' elements together, as `norms` defines it, or 0 if there are none. `norm` is one
     * float32 or float64. An array whose elements fill their span gives the same bits as that span would. */
    wk_status (*measure)(const wki_array *norm, const wki_array *in, size_t count, const wki_measure_args *args);

    /* Runs all jobs as one parallel pass. It never writes a gradient. It needs no memory on the CPU, and elsewhere only
     * a list of the jobs. */
    wk_status (*step)(const wki_step_args *args, const wki_step_job *jobs, size_t count);

    /* The same with a function of the host's, and no use for `args` but its clip factor. Only the CPU has it. */
    wk_status (*step_with)(wki_update_fn *update, const void *context, int states, const wki_step_args *args,
                           const wki_step_job *jobs, size_t count);
} wki_optimizer_kernels;

#endif
