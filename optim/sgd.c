/* Stochastic gradient descent, with momentum, dampening and Nesterov's look-ahead. */
#include "core/runtime/error.h"
#include "optim/optimizer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_sgd_options, weight_decay);

enum { MOMENTUM = WKI_FIRST_OWN, DAMPENING, WEIGHT_DECAY, NESTEROV };

static const wki_hyperparameter hyperparameters[] = {
    [WKI_LR] = {"lr", WKI_NOT_NEGATIVE, NULL},
    [WKI_INITIAL_LR] = {"initial_lr", WKI_NOT_NEGATIVE, NULL},
    [MOMENTUM] = {"momentum", WKI_NOT_NEGATIVE, NULL},
    [DAMPENING] = {"dampening", WKI_UP_TO_ONE, NULL},
    [WEIGHT_DECAY] = {"weight_decay", WKI_NOT_NEGATIVE, NULL},
    [NESTEROV] = {"nesterov", WKI_UP_TO_ONE, NULL},
    {0},
};

static int state_count(const wki_hyperparameters *values) {
    return values->v[MOMENTUM] != 0;
}

static wk_status check(const wki_hyperparameters *values) {
    if (values->v[NESTEROV] != 0 && (values->v[MOMENTUM] == 0 || values->v[DAMPENING] != 0)) {
        return wki_fail(WK_ERROR_ARGUMENT, "nesterov needs a momentum above 0 and no dampening");
    }
    return wk_error();
}

static wk_status update(const wki_backend *backend, const wki_hyperparameters *values, const wki_step_job *jobs,
                        size_t count) {
    const double *v = values->v;
    return backend->optimizer->sgd(
        &(wki_sgd_args){v[WKI_LR], v[MOMENTUM], v[DAMPENING], v[WEIGHT_DECAY], v[NESTEROV] != 0}, jobs, count);
}

static const wki_rule sgd = {"SGD", hyperparameters, {"momentum_buffer"}, state_count, check, update};

static wki_hyperparameters read_options(const wk_sgd_options *given) {
    wk_sgd_options o = WK_SGD_DEFAULTS;
    wki_options_read(&o, given, "wk_sgd_options");
    return (wki_hyperparameters){{o.lr, o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov}};
}

wk_status wk_sgd_options_init(wk_sgd_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_sgd_options)WK_SGD_DEFAULTS, "wk_sgd_options");
}

wk_optimizer *wk_sgd_new(wk_tensors parameters, const wk_sgd_options *options) {
    bool entered = wki_enter("sgd_new", WKI_CALLER);
    wki_hyperparameters values = read_options(options);
    wk_optimizer *optimizer = wki_optimizer_new(&sgd, parameters, &values);
    wki_leave(entered);
    return optimizer;
}

wk_status wk_sgd_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_sgd_options *options) {
    if (wki_optimizer_check(optimizer, "sgd_add_param_group")) {
        return wk_error();
    }
    bool entered = wki_enter("sgd_add_param_group", WKI_CALLER);
    if (optimizer->rule != &sgd) {
        wki_fail(WK_ERROR_ARGUMENT, "the optimizer is %s, not SGD", optimizer->rule->name);
    }
    wki_hyperparameters values = read_options(options);
    wki_optimizer_add_group(optimizer, parameters, options ? &values : NULL);
    wki_leave(entered);
    return wk_error();
}
