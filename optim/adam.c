/* Adam, and AdamW, whose weight decay shrinks the parameter instead of joining the gradient. */
#include "core/runtime/error.h"
#include "optim/optimizer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_adam_options, maximize);
static const wk_adam_options adam_defaults = WK_ADAM_DEFAULTS;
static const wk_adam_options adamw_defaults = WK_ADAMW_DEFAULTS;

enum { BETA1 = WKI_FIRST_OWN, BETA2, EPS, WEIGHT_DECAY, AMSGRAD, MAXIMIZE };

static const wki_hyperparameter hyperparameters[] = {
    WKI_RATES(wk_adam_options),
    [BETA1] = {WKI_OPTION(wk_adam_options, beta1), .range = WKI_BELOW_ONE, .state_name = "betas/0"},
    [BETA2] = {WKI_OPTION(wk_adam_options, beta2), .range = WKI_BELOW_ONE, .state_name = "betas/1"},
    [EPS] = {WKI_OPTION(wk_adam_options, eps), .range = WKI_NOT_NEGATIVE},
    [WEIGHT_DECAY] = {WKI_OPTION(wk_adam_options, weight_decay), .range = WKI_NOT_NEGATIVE},
    [AMSGRAD] = {WKI_OPTION(wk_adam_options, amsgrad), .range = WKI_FLAG, .is_optional = true},
    [MAXIMIZE] = {WKI_OPTION(wk_adam_options, maximize), .range = WKI_FLAG, .is_optional = true},
    {0},
};

static unsigned needed_state(const double *v) {
    return 1U | 2U | (v[AMSGRAD] != 0 ? 4U : 0U);
}

static wki_step_args adam_args(const double *v) {
    return (wki_step_args){.update = v[AMSGRAD] != 0 ? WKI_UPDATE_AMSGRAD : WKI_UPDATE_ADAM,
                           .lr = v[WKI_LR],
                           .weight_decay = v[WEIGHT_DECAY],
                           .eps = v[EPS],
                           .momentum = v[BETA1],
                           .smoothing = v[BETA2],
                           .maximize = v[MAXIMIZE] != 0};
}

static wki_step_args adamw_args(const double *v) {
    wki_step_args args = adam_args(v);
    args.decoupled = true;
    return args;
}

static const wki_rule adam = {"Adam",
                              hyperparameters,
                              "wk_adam_options",
                              &adam_defaults,
                              {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"},
                              needed_state,
                              .kernel_args = adam_args};
static const wki_rule adamw = {"AdamW",
                               hyperparameters,
                               "wk_adam_options",
                               &adamw_defaults,
                               {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"},
                               needed_state,
                               .kernel_args = adamw_args};

wk_status wk_adam_options_init(wk_adam_options *options, size_t size) {
    return wki_options_init(options, size, &adam_defaults, adam.options_name);
}

wk_status wk_adamw_options_init(wk_adam_options *options, size_t size) {
    return wki_options_init(options, size, &adamw_defaults, adamw.options_name);
}

wk_optimizer *wk_adam_new(wk_tensors parameters, const wk_adam_options *options) {
    return wki_optimizer_new(&adam, parameters, options, "adam_new", WKI_CALLER);
}

wk_optimizer *wk_adamw_new(wk_tensors parameters, const wk_adam_options *options) {
    return wki_optimizer_new(&adamw, parameters, options, "adamw_new", WKI_CALLER);
}

wk_status wk_adam_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_adam_options *options) {
    return wki_optimizer_add_group(optimizer, parameters, options,
                                   (wki_group_call){&adam, "Adam or AdamW", "adam_add_param_group", WKI_CALLER});
}
