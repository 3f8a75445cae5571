/* Optimizers, with PyTorch's update rules and defaults.
 *
 * Parameters are floating-point leaves at any strides, which the optimizer keeps alive. One that is listed twice is
 * stepped once; two that share an element are refused. */
#ifndef WICK_OPTIMIZER_H
#define WICK_OPTIMIZER_H

#include <wick/state.h>

typedef struct wk_optimizer wk_optimizer;

typedef struct wk_sgd_options {
    size_t size;
    bool nesterov; /* needs momentum, and no dampening */
    double lr, momentum, dampening, weight_decay;
} wk_sgd_options;
#define WK_SGD_DEFAULTS \
    { sizeof(wk_sgd_options), false, 1e-3, 0, 0, 0 }
WK_API wk_status wk_sgd_options_init(wk_sgd_options *options, size_t size);

typedef struct wk_adam_options {
    size_t size;
    double lr, beta1, beta2, eps, weight_decay;
} wk_adam_options;
#define WK_ADAM_DEFAULTS \
    { sizeof(wk_adam_options), 1e-3, 0.9, 0.999, 1e-8, 0 }
#define WK_ADAMW_DEFAULTS \
    { sizeof(wk_adam_options), 1e-3, 0.9, 0.999, 1e-8, 1e-2 }
WK_API wk_status wk_adam_options_init(wk_adam_options *options, size_t size);
WK_API wk_status wk_adamw_options_init(wk_adam_options *options, size_t size);

/* The parameters, of which there is at least one, form group 0. */
WK_API wk_optimizer *wk_sgd_new(wk_tensors parameters, const wk_sgd_options *options);
WK_API wk_optimizer *wk_adam_new(wk_tensors parameters, const wk_adam_options *options);
WK_API wk_optimizer *wk_adamw_new(wk_tensors parameters, const wk_adam_options *options);
WK_API void wk_optimizer_free(wk_optimizer *optimizer);

/* Adds a group with hyperparameters of its own; NULL options are those that the optimizer was made with. A parameter
 * can be in one group only. The second call serves Adam and AdamW. */
WK_API wk_status wk_sgd_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_sgd_options *options);
WK_API wk_status wk_adam_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                         const wk_adam_options *options);
WK_API size_t wk_optimizer_group_count(const wk_optimizer *optimizer);
/* The parameters of all groups, in order; an empty list on failure. */
WK_API wk_tensors wk_optimizer_parameters(const wk_optimizer *optimizer);

/* A group's hyperparameter, by its name in the options; NaN on failure. There is also "initial_lr", the rate that a
 * schedule scales, and setting "lr" sets that too. */
WK_API double wk_optimizer_get(const wk_optimizer *optimizer, size_t group, const char *name);
WK_API wk_status wk_optimizer_set(wk_optimizer *optimizer, size_t group, const char *name, double value);

/* Updates every parameter that has a gradient, in one fused pass a group, and bumps its version. Gradients stay as they
 * are. Those of a backward pass that failed midway are refused until they are cleared. A refusal changes nothing. */
WK_API wk_status wk_optimizer_step(wk_optimizer *optimizer);

/* Clears the parameters' gradients, even with an error pending. */
WK_API void wk_optimizer_zero_grad(wk_optimizer *optimizer);

/* Adds PyTorch's state_dict to `state`, behind `prefix`: "state/3/exp_avg" and the like for each parameter, and
 * "param_groups/0/lr" and the like for each group. Loading it restores the hyperparameters too. */
WK_API wk_status wk_optimizer_state(wk_optimizer *optimizer, wk_state *state, const char *prefix);

#endif
