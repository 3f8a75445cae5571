/* Checks of an op's gradients: against differences, and after what it saved has been overwritten. */
#include <string.h>

#include "tests/core/ops/checks.h"

/* The op as wk_gradcheck wants it: from the wanted operands to one vector. The sine at its end makes the upstream
 * gradient depend on the operands, so that a linear op's backward is differentiated too. */
static wk_tensor *as_function(wk_tensors inputs, void *user) {
    op_trial trial = *(const op_trial *)user;
    wk_generator_set(trial.run->generator, OP_SEED, 0);
    size_t used = 0;
    for (int i = 0; i < trial.sample.operand_count; i++) {
        wk_tensor *t = trial.leaves[i] ? inputs.v[used++] : trial.tensors[i];
        trial.tensors[i] = op_writes(&trial, i) ? wk_clone(t) : t;
    }
    op_call(&trial);
    wk_tensor *parts[OP_MAX_RESULTS];
    size_t count = 0;
    for (int i = 0; i < trial.result_count; i++) {
        if (wk_dtype_of(trial.results[i]) == WK_F64) {
            parts[count++] = wk_reshape(trial.results[i], WK_INTS(wk_numel(trial.results[i])));
        }
    }
    return wk_sin(wk_mul_scalar(wk_cat((wk_tensors){parts, count}, 0), 0.25));
}

static bool passes_gradcheck(op_trial *trial, bool second_order) {
    wk_tensor *inputs[OP_MAX_OPERANDS];
    size_t count = 0;
    for (int i = 0; i < trial->sample.operand_count; i++) {
        if (trial->leaves[i]) {
            inputs[count++] = trial->leaves[i];
        }
    }
    wk_gradcheck_options options = WK_GRADCHECK_DEFAULTS;
    options.second_order = second_order;
    options.atol = 1e-6;
    options.rtol = 1e-5;
    wk_gradcheck(as_function, (wk_tensors){inputs, count}, trial, &options);
    return op_settle(trial);
}

static bool wants_any(const op_trial *trial) {
    bool any = false;
    for (int i = 0; i < trial->sample.operand_count; i++) {
        any |= op_is_wanted(trial, i);
    }
    return any;
}

static bool has_history(const op_trial *trial) {
    return trial->result_count > 0 && wk_requires_grad(trial->results[0]);
}

static void expect_refused_by_name(const op_trial *trial, const char *what) {
    op_expect(trial, trial->status == WK_ERROR_AUTOGRAD && op_is_named(trial), "%s is not refused by name: \"%s\"",
              what, trial->message);
}

void op_check_gradients(const op_trial *given) {
    op_trial trial = *given;
    trial.wanted = OP_ALL_WANTED;
    if (!wants_any(&trial)) {
        return;
    }
    if (given->row->gradient == GRADIENT_REFUSED) {
        op_evaluate(&trial);
        expect_refused_by_name(&trial, "a gradient");
        return;
    }
    if (!op_must_evaluate(&trial) || trial.result_count == 0) {
        return;
    }
    bool recorded = given->row->gradient != GRADIENT_CUT && wk_dtype_of(trial.results[0]) == WK_F64;
    op_expect(&trial, has_history(&trial) == recorded, "its result %s grad", recorded ? "lacks" : "requires");
    if (!recorded || !given->sample.smooth) {
        return;
    }
    op_prepare(&trial);
    bool passed = passes_gradcheck(&trial, given->row->gradient == GRADIENT_ANY_ORDER);
    op_expect(&trial, passed, "%s", trial.message);
    if (given->row->gradient == GRADIENT_FIRST_ORDER && !op_sample_is_empty(&given->sample)) {
        passes_gradcheck(&trial, true);
        expect_refused_by_name(&trial, "a second gradient");
    }
}

/* Overwrites an operand or a result between the call and backward, where history does not see it. */
static void check_one_write(op_trial *trial, const op_trial *undisturbed, int written) {
    int operands = trial->sample.operand_count;
    op_prepare(trial);
    op_call(trial);
    wk_tensor *victim = written < operands ? trial->tensors[written] : trial->results[written - operands];
    if (!victim || (written < operands && trial->sample.operands[written].fill == FILL_SCALAR)) {
        return;
    }
    snprintf(trial->note, sizeof trial->note, "tensor %d overwritten", written);
    char torch = op_torch_survives(trial, written);
    wk_tensor *alias = wk_detach(victim);
    if (!wk_fill_(alias, 0)) {
        wk_error_clear(); /* it overlaps itself */
        wk_increment_version(alias);
    }
    op_backward(trial);
    if (!op_settle(trial)) {
        wk_status status = wk_is_view(trial->results[0]) ? WK_ERROR_IN_PLACE : WK_ERROR_VERSION;
        op_expect(trial, trial->status == status && strstr(trial->message, "fill_"), "%s", trial->message);
        op_expect(trial, torch != OP_TORCH_ACCEPTS || trial->row->saves_more || op_sample_is_empty(&trial->sample),
                  "refused, and PyTorch accepts it: %s", trial->message);
        return;
    }
    for (int i = 0; i < operands; i++) {
        if (trial->grads[i]) {
            op_agree(trial, "gradient", i, trial->grads[i], undisturbed->grads[i], op_gradient_tolerance(trial));
        }
    }
}

/* With every operand wanted, and then each alone, since an op saves only what the wanted gradients need. */
void op_check_saved(const op_trial *given) {
    op_trial all = *given;
    all.wanted = op_differentiable(given->row);
    if (!given->sample.smooth || !wants_any(&all) || !op_must_evaluate(&all) || !has_history(&all)) {
        return;
    }
    int operands = given->sample.operand_count;
    for (int alone = -1; alone < (operands > 1 ? operands : 0); alone++) {
        op_trial trial = *given;
        trial.wanted = alone < 0 ? OP_ALL_WANTED : 1U << alone;
        if (!wants_any(&trial) || !op_must_evaluate(&trial)) {
            continue;
        }
        op_agree_with(&trial, &all, 1);
        for (int written = 0; written < operands + (given->form == OP_FRESH ? all.result_count : 0); written++) {
            wk_scope scope = wk_scope_begin();
            check_one_write(&trial, &all, written);
            wk_scope_end(scope, NULL);
        }
    }
}
