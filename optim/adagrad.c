/* Adagrad, which divides by the root of the sum of all the gradient's squares so far. */
#include "core/runtime/error.h"
#include "optim/optimizer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_adagrad_options, eps);
static const wk_adagrad_options defaults = WK_ADAGRAD_DEFAULTS;

enum { LR_DECAY = WKI_FIRST_OWN, WEIGHT_DECAY, INITIAL_SUM, EPS, MAXIMIZE };

static const wki_hyperparameter hyperparameters[] = {
    WKI_RATES(wk_adagrad_options),
    [LR_DECAY] = {WKI_OPTION(wk_adagrad_options, lr_decay), .range = WKI_NOT_NEGATIVE},
    [WEIGHT_DECAY] = {WKI_OPTION(wk_adagrad_options, weight_decay), .range = WKI_NOT_NEGATIVE},
    [INITIAL_SUM] = {WKI_OPTION(wk_adagrad_options, initial_accumulator_value), .range = WKI_NOT_NEGATIVE},
    [EPS] = {WKI_OPTION(wk_adagrad_options, eps), .range = WKI_NOT_NEGATIVE},
    [MAXIMIZE] = {WKI_OPTION(wk_adagrad_options, maximize), .range = WKI_FLAG},
    {0},
};

static wki_step_args kernel_args(const double *v) {
    return (wki_step_args){.update = WKI_UPDATE_ADAGRAD,
                           .lr = v[WKI_LR],
                           .weight_decay = v[WEIGHT_DECAY],
                           .eps = v[EPS],
                           .lr_decay = v[LR_DECAY],
                           .maximize = v[MAXIMIZE] != 0};
}

static const wki_rule adagrad = {"Adagrad",
                                 hyperparameters,
                                 "wk_adagrad_options",
                                 &defaults,
                                 {"sum"},
                                 .initial_state = INITIAL_SUM,
                                 .kernel_args = kernel_args};

wk_status wk_adagrad_options_init(wk_adagrad_options *options, size_t size) {
    return wki_options_init(options, size, &defaults, adagrad.options_name);
}

wk_optimizer *wk_adagrad_new(wk_tensors parameters, const wk_adagrad_options *options) {
    return wki_optimizer_new(&adagrad, parameters, options, "adagrad_new", WKI_CALLER);
}

wk_status wk_adagrad_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                     const wk_adagrad_options *options) {
    return wki_optimizer_add_group(optimizer, parameters, options,
                                   (wki_group_call){&adagrad, adagrad.name, "adagrad_add_param_group", WKI_CALLER});
}
