/* Adam, and AdamW, whose weight decay shrinks the parameter instead of joining the gradient. */
#include "core/runtime/error.h"
#include "optim/optimizer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_adam_options, weight_decay);

enum { BETA1 = WKI_FIRST_OWN, BETA2, EPS, WEIGHT_DECAY };

static const wki_hyperparameter hyperparameters[] = {
    [WKI_LR] = {"lr", WKI_NOT_NEGATIVE, NULL},
    [WKI_INITIAL_LR] = {"initial_lr", WKI_NOT_NEGATIVE, NULL},
    [BETA1] = {"beta1", WKI_BELOW_ONE, "betas/0"},
    [BETA2] = {"beta2", WKI_BELOW_ONE, "betas/1"},
    [EPS] = {"eps", WKI_NOT_NEGATIVE, NULL},
    [WEIGHT_DECAY] = {"weight_decay", WKI_NOT_NEGATIVE, NULL},
    {0},
};

static const wk_adam_options adam_defaults = WK_ADAM_DEFAULTS;
static const wk_adam_options adamw_defaults = WK_ADAMW_DEFAULTS;

static int state_count(const wki_hyperparameters *values) {
    (void)values;
    return 2;
}

static wki_adam_args kernel_args(const wki_hyperparameters *values, bool decoupled) {
    const double *v = values->v;
    return (wki_adam_args){v[WKI_LR], v[BETA1], v[BETA2], v[EPS], v[WEIGHT_DECAY], decoupled};
}

static wk_status adam_update(const wki_backend *backend, const wki_hyperparameters *values, const wki_step_job *jobs,
                             size_t count) {
    wki_adam_args args = kernel_args(values, false);
    return backend->optimizer->adam(&args, jobs, count);
}

static wk_status adamw_update(const wki_backend *backend, const wki_hyperparameters *values, const wki_step_job *jobs,
                              size_t count) {
    wki_adam_args args = kernel_args(values, true);
    return backend->optimizer->adam(&args, jobs, count);
}

static const wki_rule adam = {"Adam", hyperparameters, {"exp_avg", "exp_avg_sq"}, state_count, NULL, adam_update};
static const wki_rule adamw = {"AdamW", hyperparameters, {"exp_avg", "exp_avg_sq"}, state_count, NULL, adamw_update};

static wki_hyperparameters read_options(const wki_rule *rule, const wk_adam_options *given) {
    wk_adam_options o = rule == &adamw ? adamw_defaults : adam_defaults;
    wki_options_read(&o, given, "wk_adam_options");
    return (wki_hyperparameters){{o.lr, o.lr, o.beta1, o.beta2, o.eps, o.weight_decay}};
}

wk_status wk_adam_options_init(wk_adam_options *options, size_t size) {
    return wki_options_init(options, size, &adam_defaults, "wk_adam_options");
}

wk_status wk_adamw_options_init(wk_adam_options *options, size_t size) {
    return wki_options_init(options, size, &adamw_defaults, "wk_adam_options");
}

static wk_optimizer *make(const wki_rule *rule, wk_tensors parameters, const wk_adam_options *options, const char *call,
                          const void *caller) {
    bool entered = wki_enter(call, caller);
    wki_hyperparameters values = read_options(rule, options);
    wk_optimizer *optimizer = wki_optimizer_new(rule, parameters, &values);
    wki_leave(entered);
    return optimizer;
}

wk_optimizer *wk_adam_new(wk_tensors parameters, const wk_adam_options *options) {
    return make(&adam, parameters, options, "adam_new", WKI_CALLER);
}

wk_optimizer *wk_adamw_new(wk_tensors parameters, const wk_adam_options *options) {
    return make(&adamw, parameters, options, "adamw_new", WKI_CALLER);
}

wk_status wk_adam_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_adam_options *options) {
    if (wki_optimizer_check(optimizer, "adam_add_param_group")) {
        return wk_error();
    }
    bool entered = wki_enter("adam_add_param_group", WKI_CALLER);
    if (optimizer->rule != &adam && optimizer->rule != &adamw) {
        wki_fail(WK_ERROR_ARGUMENT, "the optimizer is %s, not Adam or AdamW", optimizer->rule->name);
    }
    wki_hyperparameters values = read_options(optimizer->rule, options);
    wki_optimizer_add_group(optimizer, parameters, options ? &values : NULL);
    wki_leave(entered);
    return wk_error();
}
