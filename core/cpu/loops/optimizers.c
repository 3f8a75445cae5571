/* The optimizers' update rules, each as one pass over a parameter and its state. */
#include "core/cpu/loops/vector.h"
#include "core/cpu/optimizer_loops.h"

/* No decay adds nothing, even to an infinite parameter. */
WKI_INLINE wki_value with_decay(wki_value grad, wki_value parameter, wki_value decay) {
    return decay != 0 ? WKI_MULTIPLY_ADD(decay, parameter, grad) : grad;
}

static void adam(void *parameters, const void *grads, void *exp_avg, void *exp_avg_sq, int64_t count,
                 const wki_adam_terms *terms) {
    wki_value *p = parameters;
    wki_value *m = exp_avg;
    wki_value *v = exp_avg_sq;
    const wki_value *g = grads;
    const wki_value parameter_scale = (wki_value)terms->parameter_scale;
    const wki_value decay = (wki_value)terms->grad_decay;
    const wki_value rate1 = (wki_value)(1 - terms->beta1);
    const wki_value beta2 = (wki_value)terms->beta2;
    const wki_value rate2 = (wki_value)(1 - terms->beta2);
    const wki_value eps = (wki_value)terms->eps;
    const wki_value step_size = (wki_value)terms->step_size;
    const wki_value root_correction = (wki_value)terms->root_correction;
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        wki_value grad = with_decay(g[i], p[i], decay);
        wki_value mean = wki_formula_lerp(m[i], grad, rate1, 0);
        wki_value square = WKI_MULTIPLY_ADD(rate2 * grad, grad, beta2 * v[i]);
        wki_value denominator = WKI_MULTIPLY_ADD(WKI_LIBM(sqrt)(square), root_correction, eps);
        p[i] = WKI_MULTIPLY_ADD(-step_size, mean / denominator, parameter_scale * p[i]);
        m[i] = mean;
        v[i] = square;
    }
}

static void sgd(void *parameters, const void *grads, void *velocities, int64_t count, const wki_sgd_args *args,
                bool first) {
    wki_value *p = parameters;
    wki_value *v = velocities;
    const wki_value *g = grads;
    const wki_value lr = (wki_value)args->lr;
    const wki_value decay = (wki_value)args->weight_decay;
    const wki_value momentum = (wki_value)args->momentum;
    const wki_value undamped = (wki_value)(1 - args->dampening);
    const bool nesterov = args->nesterov;
    if (!v) {
        INDEPENDENT for (int64_t i = 0; i < count; i++) {
            p[i] = WKI_MULTIPLY_ADD(-lr, with_decay(g[i], p[i], decay), p[i]);
        }
        return;
    }
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        wki_value grad = with_decay(g[i], p[i], decay);
        wki_value velocity = first ? grad : WKI_MULTIPLY_ADD(undamped, grad, momentum * v[i]);
        p[i] = WKI_MULTIPLY_ADD(-lr, nesterov ? WKI_MULTIPLY_ADD(momentum, velocity, grad) : velocity, p[i]);
        v[i] = velocity;
    }
}

WKI_DEFINE_LOOPS(optimizer) = {.adam = adam, .sgd = sgd};
