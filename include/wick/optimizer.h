/* Optimizers, with PyTorch's update rules and defaults. docs/optimizers.md shows them in use.
 *
 * Parameters are floating-point leaves on one device, at any strides, which the optimizer keeps alive. One that is
 * listed twice is stepped once; two that share an element are refused. When a parameter moves to another device or
 * dtype, its state follows it. */
#ifndef WICK_OPTIMIZER_H
#define WICK_OPTIMIZER_H

#include <wick/clip.h>
#include <wick/state.h>

typedef struct wk_optimizer wk_optimizer;

typedef struct wk_sgd_options {
    size_t size;
    bool nesterov; /* needs momentum, and no dampening */
    bool maximize;
    double lr, momentum, dampening, weight_decay;
} wk_sgd_options;
#define WK_SGD_DEFAULTS \
    { sizeof(wk_sgd_options), false, false, 1e-3, 0, 0, 0 }
WK_API wk_status wk_sgd_options_init(wk_sgd_options *options, size_t size);

typedef struct wk_adam_options {
    size_t size;
    double lr, beta1, beta2, eps, weight_decay;
    int amsgrad, maximize; /* true or false */
} wk_adam_options;
#define WK_ADAM_DEFAULTS \
    { sizeof(wk_adam_options), 1e-3, 0.9, 0.999, 1e-8, 0, false, false }
#define WK_ADAMW_DEFAULTS \
    { sizeof(wk_adam_options), 1e-3, 0.9, 0.999, 1e-8, 1e-2, false, false }
WK_API wk_status wk_adam_options_init(wk_adam_options *options, size_t size);
WK_API wk_status wk_adamw_options_init(wk_adam_options *options, size_t size);

typedef struct wk_rmsprop_options {
    size_t size;
    bool centered, maximize;
    double lr, alpha, eps, weight_decay, momentum;
} wk_rmsprop_options;
#define WK_RMSPROP_DEFAULTS \
    { sizeof(wk_rmsprop_options), false, false, 1e-2, 0.99, 1e-8, 0, 0 }
WK_API wk_status wk_rmsprop_options_init(wk_rmsprop_options *options, size_t size);

typedef struct wk_adagrad_options {
    size_t size;
    bool maximize;
    double lr, lr_decay, weight_decay, initial_accumulator_value, eps;
} wk_adagrad_options;
#define WK_ADAGRAD_DEFAULTS \
    { sizeof(wk_adagrad_options), false, 1e-2, 0, 0, 0, 1e-10 }
WK_API wk_status wk_adagrad_options_init(wk_adagrad_options *options, size_t size);

/* What Muon multiplies the rate by, for a matrix of R rows and C columns. */
typedef enum {
    WK_MUON_ORIGINAL,          /* sqrt(max(1, R / C)) */
    WK_MUON_MATCH_RMS_ADAMW,   /* 0.2 * sqrt(max(R, C)), so that AdamW's rate and decay serve */
    WK_MUON_SPECTRAL_UNCLAMPED /* sqrt(R / C) */
} wk_muon_adjustment;

typedef struct wk_muon_options {
    size_t size;
    bool nesterov;
    bool full_precision; /* runs the Newton-Schulz iteration in the parameter's dtype, not in bfloat16 */
    wk_muon_adjustment adjust_lr_fn;
    double lr, weight_decay, momentum;
    double ns_a, ns_b, ns_c; /* PyTorch's ns_coefficients */
    double eps;
    int64_t ns_steps; /* below 100 */
} wk_muon_options;
#define WK_MUON_DEFAULTS \
    { sizeof(wk_muon_options), true, false, WK_MUON_ORIGINAL, 1e-3, 0.1, 0.95, 3.4445, -4.775, 2.0315, 1e-7, 5 }
WK_API wk_status wk_muon_options_init(wk_muon_options *options, size_t size);

/* The parameters, of which there is at least one, form group 0. Muon takes matrices only: give the other parameters to
 * a second optimizer, and combine the two. */
WK_API wk_optimizer *wk_sgd_new(wk_tensors parameters, const wk_sgd_options *options);
WK_API wk_optimizer *wk_adam_new(wk_tensors parameters, const wk_adam_options *options);
WK_API wk_optimizer *wk_adamw_new(wk_tensors parameters, const wk_adam_options *options);
WK_API wk_optimizer *wk_rmsprop_new(wk_tensors parameters, const wk_rmsprop_options *options);
WK_API wk_optimizer *wk_adagrad_new(wk_tensors parameters, const wk_adagrad_options *options);
WK_API wk_optimizer *wk_muon_new(wk_tensors parameters, const wk_muon_options *options);
WK_API void wk_optimizer_free(wk_optimizer *optimizer);

/* One optimizer with first's groups and then second's, each under its own rule, and so with one clipping norm, one
 * schedule and one state. It takes both over, even on failure. They may have no parameter in common. */
WK_API wk_optimizer *wk_optimizer_combine(wk_optimizer *first, wk_optimizer *second);

/* Adds a group with hyperparameters of its own; NULL options are those that the optimizer was made with. A parameter
 * can be in one group only. The second call serves Adam and AdamW. In a combination, the group goes to the first part
 * of that kind. */
WK_API wk_status wk_sgd_add_param_group(wk_optimizer *optimizer, wk_tensors parameters, const wk_sgd_options *options);
WK_API wk_status wk_adam_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                         const wk_adam_options *options);
WK_API wk_status wk_rmsprop_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                            const wk_rmsprop_options *options);
WK_API wk_status wk_adagrad_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                            const wk_adagrad_options *options);
WK_API wk_status wk_muon_add_param_group(wk_optimizer *optimizer, wk_tensors parameters,
                                         const wk_muon_options *options);
WK_API size_t wk_optimizer_group_count(const wk_optimizer *optimizer);
/* The parameters of all groups, in order; an empty list on failure. */
WK_API wk_tensors wk_optimizer_parameters(const wk_optimizer *optimizer);

/* A group's hyperparameter, by its name in the options; NaN on failure. A flag is 0 or 1. There is also "initial_lr",
 * the rate that a schedule scales, and setting "lr" sets that too. */
WK_API double wk_optimizer_get(const wk_optimizer *optimizer, size_t group, const char *name);
WK_API wk_status wk_optimizer_set(wk_optimizer *optimizer, size_t group, const char *name, double value);

/* Updates every parameter that has a gradient, in one fused pass a group, and bumps its version. Gradients stay as they
 * are. Those of a backward pass that failed midway are refused until they are cleared. A refusal changes nothing. */
WK_API wk_status wk_optimizer_step(wk_optimizer *optimizer);

/* Gives the parameters the same bits as wk_clip_grad_norm_ on all of them and then wk_optimizer_step would, but leaves
 * the gradients as they are, and so spares a pass over them. Returns the norm before clipping. A `max_norm` of INFINITY
 * clips nothing.
 *
 * Where the norm is NaN or infinite the step is skipped and counted: parameters and state keep their values, though
 * their versions move. The device decides that, so the host does not wait for it, unless the options ask for an error
 * instead. */
WK_API wk_tensor *wk_optimizer_clip_and_step(wk_optimizer *optimizer, double max_norm, const wk_clip_options *options);

/* How many steps have been skipped so far, as a new int64 tensor of rank 0 on the parameters' device. */
WK_API wk_tensor *wk_optimizer_skipped_steps(wk_optimizer *optimizer);

/* Clears the parameters' gradients, even with an error pending. */
WK_API void wk_optimizer_zero_grad(wk_optimizer *optimizer);

/* Adds PyTorch's state_dict to `state`, behind `prefix`: "state/3/exp_avg" and the like for each parameter, and
 * "param_groups/0/lr" and the like for each group; also "type" and "skipped_steps". Loading it restores the
 * hyperparameters too. */
WK_API wk_status wk_optimizer_state(wk_optimizer *optimizer, wk_state *state, const char *prefix);

#endif
