/* What the optimizers' tests share. */
#include "tests/optim/helpers.h"

#include <stdio.h>
#include <string.h>

#include "core/runtime/scope.h"

const char *const kind_names[] = {"SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Muon"};

/* Lion steps by the sign of a blend of its average and the gradient. This one also slows down with the step's root. */
enum { BETA1, BETA2 };

static wk_status lion_by_ops(const wk_tensor_update *u) {
    for (size_t i = 0; i < u->parameters.n; i++) {
        wk_tensor *blend = wk_lerp(u->grads.v[i], u->state[0].v[i], wk_scalar(u->hyperparameters[BETA1]));
        wk_tensor *rate = wk_div(wk_scalar(u->lr), wk_sqrt(wk_to_dtype(u->steps.v[i], WK_F64)));
        wk_sub_(u->parameters.v[i], wk_mul(wk_sign(blend), rate));
    }
    return wk_foreach_lerp_(u->state[0], u->grads, WK_TENSORS(wk_scalar(1 - u->hyperparameters[BETA2])));
}

#define DEFINE_LION(name, type) \
    static void name(const wk_element_update *u) { \
        typedef type value; \
        value *parameter = u->parameter; \
        value *average = u->state[0]; \
        const value *grad = u->grad; \
        for (int64_t i = 0; i < u->count; i++) { \
            double blend = grad[i] + u->hyperparameters[BETA1] * (average[i] - grad[i]); \
            parameter[i] -= (value)(((blend > 0) - (blend < 0)) * u->lr / sqrt((double)u->step)); \
            average[i] += (value)((1 - u->hyperparameters[BETA2]) * (grad[i] - average[i])); \
        } \
    }
DEFINE_LION(lion_floats, float)
DEFINE_LION(lion_doubles, double)

wk_optimizer_rule lion_rule(int kind) {
    static const wk_hyperparameter hyperparameters[] = {{"beta1", 0.9, 0, 1}, {"beta2", 0.75, 0, 1}};
    static const char *const state_names[] = {"exp_avg"};
    wk_optimizer_rule rule = {sizeof rule, "Lion", hyperparameters, 2, state_names, .state_count = 1};
    if (kind == LION_BY_OPS) {
        rule.update = lion_by_ops;
    } else {
        rule.update_floats = lion_floats;
        rule.update_doubles = lion_doubles;
    }
    return rule;
}

wk_optimizer *default_optimizer(int kind, wk_tensors parameters) {
    wk_optimizer_rule rule = lion_rule(kind);
    switch (kind) {
    case SGD:
        return wk_sgd_new(parameters, NULL);
    case ADAM:
        return wk_adam_new(parameters, NULL);
    case ADAMW:
        return wk_adamw_new(parameters, NULL);
    case RMSPROP:
        return wk_rmsprop_new(parameters, NULL);
    case ADAGRAD:
        return wk_adagrad_new(parameters, NULL);
    case MUON:
        return wk_muon_new(parameters, NULL);
    default:
        return wk_custom_optimizer_new(parameters, &rule, 1e-3);
    }
}

wk_optimizer *full_optimizer(int kind, wk_tensors parameters) {
    static const struct {
        int kind;
        const char *name;
        double value;
    } settings[] = {{SGD, "momentum", 0.5},   {ADAM, "amsgrad", 1},     {RMSPROP, "momentum", 0.5},
                    {RMSPROP, "centered", 1}, {RMSPROP, "alpha", 0.75}, {ADAGRAD, "lr_decay", 0.5},
                    {ADAGRAD, "maximize", 1}};
    wk_optimizer *optimizer = default_optimizer(kind, parameters);
    wk_optimizer_set(optimizer, 0, "lr", 0.0625);
    if (kind < BUILT_IN_KINDS) {
        wk_optimizer_set(optimizer, 0, "weight_decay", 0.1);
    }
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (settings[i].kind == kind) {
            wk_optimizer_set(optimizer, 0, settings[i].name, settings[i].value);
        }
    }
    return optimizer;
}

wk_tensor *wavy(wk_ints shape, int seed, wk_dtype dtype) {
    wk_tensor *t = wk_empty(shape, WK_F64, WK_CPU);
    double *values = wk_data_ptr(t);
    for (int64_t i = 0, count = t ? wk_numel(t) : 0; values && i < count; i++) {
        values[i] = sin(0.37 * (double)(i + 1) * (double)(i + seed) + seed) * (1 + seed % 3);
    }
    return wk_to_dtype(t, dtype);
}

wk_tensor *by_columns(wk_tensor *matrix) {
    return wk_detach(wk_transpose(wk_contiguous(wk_transpose(matrix, 0, 1)), 0, 1));
}

void set_wavy_grads(wk_tensors parameters, int step) {
    wk_scope scope = wk_scope_begin();
    for (size_t k = 0; k < parameters.n; k++) {
        wk_tensor *p = parameters.v[k];
        wk_tensor *grad = wk_to_device(wavy(wk_shape(p), 3 + (int)k + 4 * step, wk_dtype_of(p)), wk_device_of(p));
        wk_set_grad(p, k == 1 && step % 3 == 1 ? NULL : grad);
    }
    wk_scope_end(scope, NULL);
}

wk_tensors assorted_parameters(wk_device device) {
    enum { COUNT = 10 };
    wk_tensor **p = wki_scope_alloc(COUNT, sizeof *p);
    for (int k = 0; p && k < COUNT; k++) {
        wk_ints shape = k == 9 ? WK_INTS(0, 3) : k / 3 == 1 ? WK_INTS(7, 90) : WK_INTS(6, 4);
        wk_tensor *t = wk_to_device(wavy(shape, k, (wk_dtype)(k % 3)), device);
        t = k / 3 == 1 ? by_columns(t) : k / 3 == 2 ? wk_detach(wk_slice(t, 1, 1, 4, 2)) : t;
        p[k] = wk_requires_grad_(t, true);
    }
    return (wk_tensors){p, p ? COUNT : 0};
}

wk_state *state_of(wk_optimizer *optimizer) {
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, NULL);
    wk_tensors parameters = wk_optimizer_parameters(optimizer);
    for (size_t k = 0; k < parameters.n; k++) {
        char name[32];
        snprintf(name, sizeof name, "%zu", k);
        wk_state_add_tensor(state, "parameters/", name, parameters.v[k]);
    }
    return state;
}

void reload(wk_optimizer *to, wk_optimizer *from) {
    wk_state *source = state_of(from);
    wk_state *destination = state_of(to);
    wk_state_copy_(destination, source, NULL);
    wk_state_free(source);
    wk_state_free(destination);
}

void assert_optimizers_agree(wk_optimizer *found, wk_optimizer *expected, double tolerance, double bfloat16_tolerance) {
    wk_state *a = state_of(found);
    wk_state *b = state_of(expected);
    assert_ok();
    ck_assert_uint_eq(wk_state_len(a), wk_state_len(b));
    for (size_t i = 0; i < wk_state_len(b); i++) {
        const char *name = wk_state_name(b, i);
        if (wk_state_kind_of(b, i) != WK_STATE_TEXT && strcmp(name, "skipped_steps") != 0) {
            wk_tensor *t = wk_to_device(wk_state_get_tensor(a, name), WK_CPU);
            test_assert_close(name, 0, t, wk_to_device(wk_state_get_tensor(b, name), WK_CPU),
                              wk_dtype_of(t) == WK_BF16 ? bfloat16_tolerance : tolerance);
        }
    }
    wk_state_free(a);
    wk_state_free(b);
}
