/* Choosing the simulated plug-in, and comparing a function on it with the CPU. */
#include "tests/cuda/support/helpers.h"

#include <stdlib.h>

enum { MAX_INPUTS = 16, MAX_OUTCOMES = 1 + 2 * MAX_INPUTS };

__attribute__((constructor)) static void choose_plugin(void) {
    setenv("WICK_CUDA_PLUGIN", WICK_SIMULATED_PLUGIN, 1);
}

/* The result, then each input and its gradient. */
typedef struct {
    wk_tensor *tensors[MAX_OUTCOMES];
} outcome;

static outcome evaluate(test_function function, wk_tensors inputs, void *user, wk_device device) {
    wk_tensor *twins[MAX_INPUTS];
    for (size_t i = 0; i < inputs.n; i++) {
        twins[i] = test_twin(inputs.v[i], device);
    }
    wk_manual_seed(1);
    wk_tensor *result = function((wk_tensors){twins, inputs.n}, user);
    if (result && wk_requires_grad(result)) {
        wk_manual_seed(2);
        wk_tensor *upstream = wk_to_device(wk_randn(wk_shape(result), wk_dtype_of(result), WK_CPU, NULL), device);
        wk_backward_options options = WK_BACKWARD_DEFAULTS;
        options.upstream = (wk_tensors){&upstream, 1};
        wk_autograd_backward((wk_tensors){&result, 1}, WK_NO_TENSORS, &options);
    }
    outcome found = {{result}};
    for (size_t i = 0; i < inputs.n; i++) {
        found.tensors[1 + 2 * i] = twins[i];
        found.tensors[2 + 2 * i] = twins[i] ? wk_grad(twins[i]) : NULL;
    }
    wk_device_synchronize(device);
    return found;
}

/* Returns NULL, or how the two differ. */
static const char *difference(wk_tensor *actual, wk_tensor *expected, double tolerance) {
    if (!actual || !expected) {
        return actual == expected ? NULL : "is missing on one side";
    }
    if (wk_dtype_of(actual) != wk_dtype_of(expected) || wk_numel(actual) != wk_numel(expected)) {
        return "has another dtype or size";
    }
    size_t count = (size_t)wk_numel(actual), i = 0;
    double *have = calloc(2 * count + 1, sizeof(double)), *want = have + count, largest = 0;
    wk_to_array(actual, have, count, WK_F64);
    wk_to_array(expected, want, count, WK_F64);
    for (size_t k = 0; k < count; k++) {
        largest = isfinite(want[k]) ? fmax(largest, fabs(want[k])) : largest;
    }
    double allowed = wk_dtype_is_floating_point(wk_dtype_of(actual)) ? tolerance * (1 + largest) : 0;
    while (i < count &&
           (have[i] == want[i] || fabs(have[i] - want[i]) <= allowed || (isnan(have[i]) && isnan(want[i])))) {
        i++;
    }
    static char text[128];
    snprintf(text, sizeof text, "has %.17g at %zu, expected %.17g", have[i], i, want[i]);
    free(have);
    return i < count ? text : NULL;
}

static void assert_same(const char *file, int line, const char *which, const outcome *actual, const outcome *expected,
                        double tolerance) {
    for (int i = 0; i < MAX_OUTCOMES; i++) {
        const char *how = wk_error() ? NULL : difference(actual->tensors[i], expected->tensors[i], tolerance);
        if (wk_error()) {
            _ck_assert_failed(file, line, which, "%s", wk_error_message());
        } else if (how) {
            const char *what = i == 0 ? "result" : i % 2 ? "input" : "gradient";
            _ck_assert_failed(file, line, which, "%s: %s %d %s", which, what, (i - 1) / 2, how);
        }
    }
}

void test_assert_like_cpu(const char *file, int line, test_function function, wk_tensors inputs, void *user,
                          double tolerance) {
    ck_assert_uint_le(inputs.n, MAX_INPUTS);
    if (sim_get_settings()->reversed) {
        setenv("WICK_CUDA_NO_CACHING", "1", 0);
    }
    wk_scope scope = wk_scope_begin();
    outcome cpu = evaluate(function, inputs, user, WK_CPU), gpu = evaluate(function, inputs, user, GPU);
    assert_same(file, line, "against the CPU", &gpu, &cpu, tolerance);
    test_assert_shape(file, line, gpu.tensors[0], wk_shape(cpu.tensors[0]));
    outcome again = evaluate(function, inputs, user, GPU);
    assert_same(file, line, "a second time", &again, &gpu, 0);
    wk_scope_end(scope, NULL);
}
