/* RMSprop, which divides by the root of a moving average of the gradient's square, or of its variance if centered. */
#include "core/runtime/error.h"
#include "optim/optimizer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_rmsprop_options, momentum);
static const wk_rmsprop_options defaults = WK_RMSPROP_DEFAULTS;

enum { ALPHA = WKI_FIRST_OWN, EPS, WEIGHT_DECAY, MOMENTUM, CENTERED, MAXIMIZE };

static const wki_hyperparameter hyperparameters[] = {
    WKI_RATES(wk_rmsprop_options),
    [ALPHA] = {WKI_OPTION(wk_rmsprop_options, alpha), .range = WKI_UP_TO_ONE},
    [EPS] = {WKI_OPTION(wk_rmsprop_options, eps), .range = WKI_NOT_NEGATIVE},
    [WEIGHT_DECAY] = {WKI_OPTION(wk_rmsprop_options, weight_decay), .range = WKI_NOT_NEGATIVE},
    [MOMENTUM] = {WKI_OPTION(wk_rmsprop_options, momentum), .range = WKI_NOT_NEGATIVE},
    [CENTERED] = {WKI_OPTION(wk_rmsprop_options, centered), .range = WKI_FLAG},
    [MAXIMIZE] = {WKI_OPTION(wk_rmsprop_options, maximize), .range = WKI_FLAG},
    {0},
};

static unsigned needed_state(const double *v) {
    return 1U | (v[MOMENTUM] != 0 ? 2U : 0U) | (v[CENTERED] != 0 ? 4U : 0U);
}

static wki_step_args kernel_args(const double *v) {
    static const wki_update updates[2][2] = {{WKI_UPDATE_RMSPROP, WKI_UPDATE_RMSPROP_MOMENTUM},
                                             {WKI_UPDATE_RMSPROP_CENTERED, WKI_UPDATE_RMSPROP_CENTERED_MOMENTUM}};
    return (wki_step_args){.update = updates[v[CENTERED] != 0][v[MOMENTUM] != 0],
                           .lr = v[WKI_LR],
                           .weight_decay = v[WEIGHT_DECAY],
                           .eps = v[EPS],
                           .momentum = v[MOMENTUM],
                           .smoothing = v[ALPHA],
                           .maximize = v[MAXIMIZE] != 0};
}

static const wki_rule rmsprop = {"RMSprop",
                                 hyperparameters,
                                 "wk_rmsprop_options",
                                 &defaults,
                                 {"square_avg", "momentum_buffer", "grad_avg"},
                                 needed_state,
                                 .kernel_args = kernel_args};

wk_status wk_rmsprop_options_init(wk_rmsprop_options *options, size_t size) {
    return wki_options_init(options, size, &defaults, rmsprop.options_name);
}

wk_optimizer *wk_rmsprop_new(wk_tensors parameters, const wk_rmsprop_options *options) {
    return wki_optimizer_new(&rmsprop, parameters, options, "rmsprop_new", WKI_CALLER);
}

wk_status wk_rmsprop_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                     const wk_rmsprop_options *options) {
    return wki_optimizer_add_group(optimizer, parameters, options,
                                   (wki_group_call){&rmsprop, rmsprop.name, "rmsprop_add_param_group", WKI_CALLER});
}
