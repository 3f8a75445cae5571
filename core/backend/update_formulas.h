/* The updates that optimizer.h lists, for one element: PyTorch's rules, each written once for both real compute types
 * and every back end. Like the formulas of formulas.h, they have selections but no branches. */
#ifndef WICK_CORE_BACKEND_UPDATE_FORMULAS_H
#define WICK_CORE_BACKEND_UPDATE_FORMULAS_H

#include <float.h>

#include "core/backend/formulas.h"
#include "core/backend/step_terms.h"

/* wki_step_terms in the compute type. */
typedef struct {
    wki_value grad_scale, grad_decay, parameter_scale, step_size, root_correction;
    wki_value momentum, mean_rate, smoothing, square_rate, undamped, eps;
    wki_value least_kept;
    bool nesterov, is_first;
} wki_terms;

WKI_INLINE void wki_round_terms(wki_terms *to, const wki_step_terms *from) {
    to->grad_scale = (wki_value)from->grad_scale;
    to->grad_decay = (wki_value)from->grad_decay;
    to->parameter_scale = (wki_value)from->parameter_scale;
    to->step_size = (wki_value)from->step_size;
    to->root_correction = (wki_value)from->root_correction;
    to->momentum = (wki_value)from->momentum;
    to->mean_rate = (wki_value)from->mean_rate;
    to->smoothing = (wki_value)from->smoothing;
    to->square_rate = (wki_value)from->square_rate;
    to->undamped = (wki_value)from->undamped;
    to->eps = (wki_value)from->eps;
    to->least_kept = !from->drops_subnormals ? 0 : (wki_value)(sizeof(wki_value) == sizeof(float) ? FLT_MIN : DBL_MIN);
    to->nesterov = from->nesterov;
    to->is_first = from->is_first;
}

/* The gradient has been multiplied by grad_scale already. */
typedef struct {
    wki_value parameter, grad, state[WKI_MAX_STATE];
} wki_element;

#define WKI_UPDATE(name) WKI_INLINE void wki_update_##name(wki_element *e, const wki_terms *terms)

/* No decay adds nothing, even to an infinite parameter. */
WKI_INLINE wki_value wki_decayed_grad(const wki_element *e, const wki_terms *terms) {
    return terms->grad_decay != 0 ? WKI_MULTIPLY_ADD(terms->grad_decay, e->parameter, e->grad) : e->grad;
}

WKI_INLINE void wki_descend(wki_element *e, const wki_terms *terms, wki_value direction) {
    e->parameter = WKI_MULTIPLY_ADD(-terms->step_size, direction, terms->parameter_scale * e->parameter);
}

WKI_INLINE wki_value wki_smoothed_square(wki_value average, wki_value grad, const wki_terms *terms) {
    return WKI_MULTIPLY_ADD(terms->square_rate * grad, grad, terms->smoothing * average);
}

/* Where gradients stay zero, as for a dead unit or a rare token, a running mean decays until it is subnormal and then
 * sticks, since the decay rounds back to it. A CPU takes from twice to many times as long over such numbers. */
WKI_INLINE wki_value wki_kept(wki_value mean, const wki_terms *terms) {
    return WKI_LIBM(fabs)(mean) < terms->least_kept ? 0 : mean;
}

WKI_UPDATE(sgd) {
    wki_descend(e, terms, wki_decayed_grad(e, terms));
}

/* momentum_buffer */
WKI_UPDATE(sgd_momentum) {
    wki_value grad = wki_decayed_grad(e, terms);
    wki_value damped = WKI_MULTIPLY_ADD(terms->undamped, grad, terms->momentum * e->state[0]);
    e->state[0] = terms->is_first ? grad : damped;
    wki_descend(e, terms, terms->nesterov ? WKI_MULTIPLY_ADD(terms->momentum, e->state[0], grad) : e->state[0]);
    e->state[0] = wki_kept(e->state[0], terms);
}

/* exp_avg, exp_avg_sq, and for AMSGrad max_exp_avg_sq */
WKI_INLINE void wki_adam(wki_element *e, const wki_terms *terms, bool amsgrad) {
    wki_value grad = wki_decayed_grad(e, terms);
    e->state[0] = wki_formula_lerp(e->state[0], grad, terms->mean_rate, 0);
    e->state[1] = wki_smoothed_square(e->state[1], grad, terms);
    e->state[2] = amsgrad ? wki_formula_maximum(e->state[2], e->state[1], 0, 0) : e->state[1];
    wki_value root = WKI_LIBM(sqrt)(e->state[2]);
    wki_descend(e, terms, e->state[0] / WKI_MULTIPLY_ADD(root, terms->root_correction, terms->eps));
    e->state[0] = wki_kept(e->state[0], terms);
    e->state[1] = wki_kept(e->state[1], terms);
}

WKI_UPDATE(adam) {
    wki_adam(e, terms, false);
}

WKI_UPDATE(amsgrad) {
    wki_adam(e, terms, true);
}

/* square_avg, then momentum_buffer if there is momentum, then grad_avg if it is centered */
WKI_INLINE void wki_rmsprop(wki_element *e, const wki_terms *terms, bool centered, bool has_momentum) {
    wki_value grad = wki_decayed_grad(e, terms);
    e->state[0] = wki_smoothed_square(e->state[0], grad, terms);
    wki_value mean = wki_formula_lerp(e->state[has_momentum ? 2 : 1], grad, terms->square_rate, 0);
    e->state[has_momentum ? 2 : 1] = mean;
    wki_value variance = centered ? WKI_MULTIPLY_ADD(-mean, mean, e->state[0]) : e->state[0];
    wki_value direction = grad / (WKI_LIBM(sqrt)(variance) + terms->eps);
    if (has_momentum) {
        direction = e->state[1] = WKI_MULTIPLY_ADD(terms->momentum, e->state[1], direction);
    }
    wki_descend(e, terms, direction);
}

WKI_UPDATE(rmsprop) {
    wki_rmsprop(e, terms, false, false);
}

WKI_UPDATE(rmsprop_momentum) {
    wki_rmsprop(e, terms, false, true);
}

WKI_UPDATE(rmsprop_centered) {
    wki_rmsprop(e, terms, true, false);
}

WKI_UPDATE(rmsprop_centered_momentum) {
    wki_rmsprop(e, terms, true, true);
}

/* sum */
WKI_UPDATE(adagrad) {
    wki_value grad = wki_decayed_grad(e, terms);
    e->state[0] = WKI_MULTIPLY_ADD(grad, grad, e->state[0]);
    wki_descend(e, terms, grad / (WKI_LIBM(sqrt)(e->state[0]) + terms->eps));
}

/* The last three set a tensor that stands in the parameter's place. */

/* What Muon orthogonalises, from momentum_buffer as the last step left it. */
WKI_UPDATE(muon_direction) {
    wki_value mean = wki_formula_lerp(e->state[0], e->grad, terms->mean_rate, 0);
    e->parameter = terms->nesterov ? wki_formula_lerp(e->grad, mean, terms->momentum, 0) : mean;
}

WKI_UPDATE(average) {
    e->parameter = wki_formula_lerp(e->parameter, e->grad, terms->mean_rate, 0);
}

WKI_UPDATE(copy) {
    (void)terms;
    e->parameter = e->grad;
}

#endif
