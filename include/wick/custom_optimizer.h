/* An optimizer of the user's own. It is an update rule and the names of its hyperparameters and state; groups, checks,
 * checkpoints, schedules, clipping and skipped steps then work as they do for the built-in ones. */
#ifndef WICK_CUSTOM_OPTIMIZER_H
#define WICK_CUSTOM_OPTIMIZER_H

#include <wick/optimizer.h>

/* Later versions may raise these. */
enum { WK_MAX_HYPERPARAMETERS = 14, WK_MAX_OPTIMIZER_STATE = 4 };

typedef struct {
    const char *name;
    double value;     /* what a new group starts with */
    double low, high; /* any other value is refused, from wk_optimizer_set and from a checkpoint */
} wk_hyperparameter;

/* A group's step, as lists with an entry for each parameter that has a gradient. Only the library makes these, so later
 * versions may append fields. */
typedef struct {
    double lr;
    const double *hyperparameters; /* in the rule's order */
    wk_tensors parameters;
    wk_tensors grads;        /* clipped already, and not to be written */
    wk_tensors steps;        /* int64, of rank 0: the parameter's steps, this one included */
    const wk_tensors *state; /* a list for each of the rule's state_names */
    void *user;
} wk_tensor_update;

/* A run of `count` elements of one parameter, side by side in memory whatever its strides. They are double for a
 * float64 parameter, and float for any other. Only the library makes these, so later versions may append fields. */
typedef struct {
    double lr;
    const double *hyperparameters;
    int64_t count;
    int64_t step; /* the parameter's steps, this one included */
    void *parameter;
    const void *grad; /* clipped already */
    void *const *state;
    void *user;
} wk_element_update;

/* A rule has one or more of the three functions. */
typedef struct wk_optimizer_rule {
    size_t size;
    const char *name; /* a checkpoint of another rule is refused by it */

    /* Apart from "lr" and "initial_lr", which every rule has. A one-cycle schedule sets "momentum" or "beta1". */
    const wk_hyperparameter *hyperparameters;
    size_t hyperparameter_count;
    /* The tensors that each parameter gets, of its own shape and dtype, and at first zero. */
    const char *const *state_names;
    size_t state_count;

    /* Writes the parameters and the state in place, with any ops, and so serves any device. It runs once a group, with
     * gradients off and in a scope of its own. It must leave other groups' parameters and gradients alone. If it fails,
     * what it has written stays. */
    wk_status (*update)(const wk_tensor_update *update);

    /* For a rule that treats each element alone. On the CPU, where a group's dtypes have their functions, these are
     * used instead, in one pass over all its tensors. Threads call them at once, so they may not call the library. */
    void (*update_floats)(const wk_element_update *update);
    void (*update_doubles)(const wk_element_update *update);

    void *user;
} wk_optimizer_rule;
#define WK_OPTIMIZER_RULE_DEFAULTS \
    { sizeof(wk_optimizer_rule), NULL, NULL, 0, NULL, 0, NULL, NULL, NULL, NULL }
WK_API wk_status wk_optimizer_rule_init(wk_optimizer_rule *rule, size_t size);

/* The parameters form group 0. The rule, its tables and its names are copied. */
WK_API wk_optimizer *wk_custom_optimizer_new(wk_tensors parameters, const wk_optimizer_rule *rule, double lr);

/* Adds a group with the values that the optimizer was made with, for wk_optimizer_set to change. */
WK_API wk_status wk_custom_optimizer_add_param_group(wk_optimizer *optimizer, wk_tensors parameters);

#endif
