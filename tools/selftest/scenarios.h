/* What only a real GPU has the time and the memory for: whole models, large tensors, and a full card. */
#ifndef WICK_TOOLS_SELFTEST_SCENARIOS_H
#define WICK_TOOLS_SELFTEST_SCENARIOS_H

#include <wick/wick.h>

/* `passes` prints what it has measured. It leaves an error pending only if it did not expect one. */
typedef struct {
    const char *name;
    bool (*passes)(wk_device device, const void *details);
    const void *details;
} scenario;

/* Each list ends with an entry that has no name. */
extern const scenario model_scenarios[], size_scenarios[], device_scenarios[];

/* The 2-norm of t, and of the difference between two tensors of any devices and dtypes. */
static inline double scenario_norm(wk_tensor *t) {
    return wk_item(wk_norm(wk_to_dtype(wk_detach(t), WK_F32), 2));
}

static inline double scenario_distance(wk_tensor *a, wk_tensor *b) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *beside_a = wk_to_device(wk_detach(b), wk_device_of(a));
    double distance = scenario_norm(wk_sub(wk_to_dtype(wk_detach(a), WK_F32), beside_a));
    wk_scope_end(scope, NULL);
    return distance;
}

/* The larger, or NaN if either is. */
static inline double scenario_worse(double a, double b) {
    return a >= b || a != a ? a : b;
}

#endif
