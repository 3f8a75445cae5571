/* Stochastic gradient descent, with momentum, dampening and Nesterov's look-ahead. */
#include "core/runtime/error.h"
#include "optim/optimizer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_sgd_options, weight_decay);
static const wk_sgd_options defaults = WK_SGD_DEFAULTS;

enum { MOMENTUM = WKI_FIRST_OWN, DAMPENING, WEIGHT_DECAY, NESTEROV, MAXIMIZE };

static const wki_hyperparameter hyperparameters[] = {
    WKI_RATES(wk_sgd_options),
    [MOMENTUM] = {WKI_OPTION(wk_sgd_options, momentum), .range = WKI_NOT_NEGATIVE},
    [DAMPENING] = {WKI_OPTION(wk_sgd_options, dampening), .range = WKI_UP_TO_ONE},
    [WEIGHT_DECAY] = {WKI_OPTION(wk_sgd_options, weight_decay), .range = WKI_NOT_NEGATIVE},
    [NESTEROV] = {WKI_OPTION(wk_sgd_options, nesterov), .range = WKI_FLAG},
    [MAXIMIZE] = {WKI_OPTION(wk_sgd_options, maximize), .range = WKI_FLAG, .is_optional = true},
    {0},
};

static unsigned needed_state(const double *v) {
    return v[MOMENTUM] != 0;
}

static wk_status check(const double *v) {
    if (v[NESTEROV] != 0 && (v[MOMENTUM] == 0 || v[DAMPENING] != 0)) {
        return wki_fail(WK_ERROR_ARGUMENT, "nesterov needs a momentum above 0 and no dampening");
    }
    return wk_error();
}

static wki_step_args kernel_args(const double *v) {
    return (wki_step_args){.update = v[MOMENTUM] != 0 ? WKI_UPDATE_SGD_MOMENTUM : WKI_UPDATE_SGD,
                           .lr = v[WKI_LR],
                           .weight_decay = v[WEIGHT_DECAY],
                           .dampening = v[DAMPENING],
                           .momentum = v[MOMENTUM],
                           .nesterov = v[NESTEROV] != 0,
                           .maximize = v[MAXIMIZE] != 0};
}

static const wki_rule sgd = {"SGD",
                             hyperparameters,
                             "wk_sgd_options",
                             &defaults,
                             {"momentum_buffer"},
                             needed_state,
                             .fills_at_step_1 = true,
                             .check = check,
                             .kernel_args = kernel_args};

wk_status wk_sgd_options_init(wk_sgd_options *options, size_t size) {
    return wki_options_init(options, size, &defaults, sgd.options_name);
}

wk_optimizer *wk_sgd_new(wk_tensors parameters, const wk_sgd_options *options) {
    return wki_optimizer_new(&sgd, parameters, options, "sgd_new", WKI_CALLER);
}

wk_status wk_sgd_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_sgd_options *options) {
    return wki_optimizer_add_group(optimizer, parameters, options,
                                   (wki_group_call){&sgd, sgd.name, "sgd_add_param_group", WKI_CALLER});
}
