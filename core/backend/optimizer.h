/* The back-end table's kernels for optimizer steps. */
#ifndef WICK_CORE_BACKEND_OPTIMIZER_H
#define WICK_CORE_BACKEND_OPTIMIZER_H

#include "core/backend/backend.h"

/* One parameter's part of an optimizer step. All but `step` have one shape and one floating-point dtype. */
typedef struct {
    wki_array parameter, grad;
    wki_array state[2]; /* Adam: exp_avg and exp_avg_sq. SGD: the momentum buffer, if there is momentum. */
    int64_t *step;      /* in the device's memory: the steps taken so far, which the kernel raises by one */
} wki_step_job;

typedef struct {
    double lr, beta1, beta2, eps, weight_decay;
    bool decoupled; /* AdamW's decay */
} wki_adam_args;

typedef struct {
    double lr, momentum, dampening, weight_decay;
    bool nesterov;
} wki_sgd_args;

typedef struct wki_optimizer_kernels {
    /* PyTorch's update rules, over all jobs as one parallel pass. They never write a gradient and need no memory. */
    wk_status (*adam)(const wki_adam_args *args, const wki_step_job *jobs, size_t count);
    wk_status (*sgd)(const wki_sgd_args *args, const wki_step_job *jobs, size_t count);
} wki_optimizer_kernels;

#endif
