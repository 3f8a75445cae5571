/* The vector loops of the optimizers' update rules. */
#ifndef WICK_CORE_CPU_OPTIMIZER_LOOPS_H
#define WICK_CORE_CPU_OPTIMIZER_LOOPS_H

#include "core/backend/optimizer.h"
#include "core/cpu/loops.h"

/* What an Adam step needs, worked out in float64 for one step count. */
typedef struct {
    double parameter_scale; /* 1 - lr * decay, for AdamW */
    double grad_decay;      /* the decay, for Adam */
    double beta1, beta2, eps;
    double step_size;       /* lr / (1 - beta1^step) */
    double root_correction; /* 1 / sqrt(1 - beta2^step) */
} wki_adam_terms;

typedef struct {
    void (*adam)(void *parameter, const void *grad, void *exp_avg, void *exp_avg_sq, int64_t count,
                 const wki_adam_terms *terms);
    /* The first step does not read `velocity`, and without momentum it is NULL. */
    void (*sgd)(void *parameter, const void *grad, void *velocity, int64_t count, const wki_sgd_args *args, bool first);
} wki_optimizer_loops;
WKI_DECLARE_LOOPS(optimizer)

#endif
