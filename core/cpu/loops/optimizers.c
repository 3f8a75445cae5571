/* The optimizers' updates, each as one pass over a parameter and its state. */
#include "core/cpu/loops/vector.h"

#include "core/backend/update_formulas.h"
#include "core/cpu/optimizer_loops.h"

typedef void element_update(wki_element *e, const wki_terms *terms);

WKI_INLINE void update_all(element_update *update, int states, int written_states, void *const *values, int64_t count,
                           const wki_step_terms *exact_terms) {
    wki_terms terms;
    wki_round_terms(&terms, exact_terms);
    wki_value *parameter = values[WKI_PARAMETER];
    const wki_value *grad = values[WKI_GRAD];
    wki_value *state[WKI_MAX_STATE] = {NULL};
    for (int k = 0; k < states; k++) {
        state[k] = values[WKI_STATE + k];
    }
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        wki_element e = {parameter[i], grad[i] * terms.grad_scale, {0}};
        UNROLLED for (int k = 0; k < states; k++) {
            e.state[k] = state[k][i];
        }
        update(&e, &terms);
        parameter[i] = e.parameter;
        UNROLLED for (int k = 0; k < written_states; k++) {
            state[k][i] = e.state[k];
        }
    }
}

#define DEFINE_LOOP(constant, name, states, writes_state) \
    static void name##_loop(void *const *values, int64_t count, const wki_step_terms *terms) { \
        update_all(wki_update_##name, states, (writes_state) ? (states) : 0, values, count, terms); \
    }
WKI_EACH_UPDATE(DEFINE_LOOP)

static void clip(void *outs, const void *grads, int64_t count, double factor, wk_dtype dtype) {
    wki_value *out = outs;
    const wki_value *grad = grads;
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        wki_value product = grad[i] * (wki_value)factor;
        out[i] = dtype == WK_BF16 ? wki_bfloat16_to_float(wki_float_to_bfloat16((float)product)) : product;
    }
}

#define LIST_LOOP(constant, name, states, writes_state) name##_loop,
WKI_DEFINE_LOOPS(optimizer) = {.update = {WKI_EACH_UPDATE(LIST_LOOP)}, .clip = clip};
