/* The numbers of an optimizer step that are the same for all of a tensor's elements, for host and device code alike. */
#ifndef WICK_CORE_BACKEND_STEP_TERMS_H
#define WICK_CORE_BACKEND_STEP_TERMS_H

#include "core/backend/optimizer.h"
#include "core/backend/scalars.h"

/* What gradients of that norm are multiplied by, or NaN if it is not finite. */
WKI_INLINE double wki_clip_factor(double norm, double max_norm) {
    const double guard = 1e-6; /* PyTorch's, against dividing by zero */
    if (!isfinite(norm)) {
        return (double)NAN;
    }
    return norm + guard > max_norm ? max_norm / (norm + guard) : 1;
}

WKI_INLINE bool wki_step_runs(const wki_step_args *args, bool is_skipped) {
    return is_skipped == (args->clipping == WKI_ONLY_IF_SKIPPED);
}

typedef struct {
    double grad_scale;      /* the clip factor, negated to maximize */
    double grad_decay;      /* the weight decay, unless it is decoupled */
    double parameter_scale; /* 1 - lr * decay, if it is */
    double step_size;       /* the rate, after Adam's bias correction or Adagrad's decay */
    double root_correction; /* Adam's 1 / sqrt(1 - beta2^step) */
    double momentum, mean_rate, smoothing, square_rate, undamped, eps;
    bool nesterov, is_first;
    bool drops_subnormals; /* of its running means: see wki_kept */
} wki_step_terms;

/* `step` counts this one. */
WKI_INLINE wki_step_terms wki_step_terms_of(const wki_step_args *args, double clip_factor, int64_t step) {
    bool is_adam = args->update == WKI_UPDATE_ADAM || args->update == WKI_UPDATE_AMSGRAD;
    wki_step_terms terms;
    terms.grad_scale = args->maximize ? -clip_factor : clip_factor;
    terms.grad_decay = args->decoupled ? 0 : args->weight_decay;
    terms.parameter_scale = args->decoupled ? 1 - args->lr * args->weight_decay : 1;
    double slowing = args->update == WKI_UPDATE_ADAGRAD ? 1 + (double)(step - 1) * args->lr_decay : 1;
    terms.step_size = args->lr / (is_adam ? 1 - pow(args->momentum, (double)step) : slowing);
    terms.root_correction = is_adam ? 1 / sqrt(1 - pow(args->smoothing, (double)step)) : 1;
    terms.momentum = args->momentum;
    terms.mean_rate = 1 - args->momentum;
    terms.smoothing = args->smoothing;
    terms.square_rate = 1 - args->smoothing;
    terms.undamped = 1 - args->dampening;
    terms.eps = args->eps;
    terms.nesterov = args->nesterov;
    terms.is_first = step == 1;
    /* A thousand subnormal float32 squares sum to a root of 3e-18 at most, which is lost in rounding beside this. */
    const double least_hiding_eps = 1e-10;
    terms.drops_subnormals = !is_adam || args->eps >= least_hiding_eps;
    return terms;
}

#endif
