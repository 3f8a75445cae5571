/* Checks that bad calls are refused, with the right status, and change nothing. */
#include <string.h>

#include "tests/core/ops/checks.h"

static wk_tensor **destination_of(op_trial *trial, int index) {
    return trial->form == OP_OUT ? &trial->out[index] : &trial->tensors[index];
}

static void expect_refused_with(const op_trial *prepared, int index, wk_tensor *destination, wk_status status,
                                const char *note) {
    op_trial trial = *prepared;
    snprintf(trial.note, sizeof trial.note, "destination %d %s", index, note);
    *destination_of(&trial, index) = destination;
    op_call_refused(&trial, status);
}

static void check_bad_out(const op_trial *trial, int index) {
    const wk_tensor *good = trial->out[index];
    wk_ints shape = wk_shape(good), longer = shape, raised = {shape.n + 1, {1}};
    wk_dtype dtype = wk_dtype_of(good), other = dtype == WK_F64 ? WK_F32 : WK_F64;
    wk_device device = trial->run->device;
    memcpy(&raised.v[1], shape.v, (size_t)shape.n * sizeof(int64_t));
    longer.n += shape.n == 0;
    longer.v[longer.n - 1] = shape.n ? shape.v[shape.n - 1] + 1 : 2;
    expect_refused_with(trial, index, wk_ones(longer, dtype, device), WK_ERROR_SHAPE, "too long");
    expect_refused_with(trial, index, wk_ones(raised, dtype, device), WK_ERROR_SHAPE, "of a higher rank");
    expect_refused_with(trial, index, wk_ones(shape, other, device), WK_ERROR_DTYPE, "of another dtype");
    if (op_count(shape) > 0) {
        expect_refused_with(trial, index, wk_ones(WK_INTS(0), dtype, device), WK_ERROR_SHAPE, "empty");
    }
}

static void check_bad_self(const op_trial *trial, int index) {
    wk_tensor *leaf = wk_requires_grad_(wk_clone(trial->tensors[index]), true);
    wk_tensor *stack = wk_stack(WK_TENSORS(leaf, leaf), 0);
    expect_refused_with(trial, index, leaf, WK_ERROR_IN_PLACE, "a leaf");
    expect_refused_with(trial, index, wk_select(wk_unsqueeze(leaf, 0), 0, 0), WK_ERROR_IN_PLACE, "a view of a leaf");
    expect_refused_with(trial, index, wk_unbind(stack, 0).v[1], WK_ERROR_IN_PLACE, "one of several outputs");
    wk_set_grad_enabled(false);
    wk_tensor *unrecorded = wk_select(stack, 0, 0);
    wk_set_grad_enabled(true);
    expect_refused_with(trial, index, unrecorded, WK_ERROR_IN_PLACE, "a view made with gradients off");
}

void op_check_bad_destinations(const op_trial *given) {
    op_trial trial = *given;
    op_prepare_any_form(&trial);
    int count = given->form == OP_OUT ? 1 + (trial.out[1] != NULL) : op_destination_count(given);
    for (int i = 0; i < count && !given->row->keeps_version; i++) {
        wk_tensor *good = *destination_of(&trial, i);
        if (wk_numel(good) > 1 && !given->row->changes_geometry) {
            wk_tensor *one = wk_ones(WK_NO_DIMS, wk_dtype_of(good), given->run->device);
            expect_refused_with(&trial, i, wk_expand(one, wk_shape(good)), WK_ERROR_IN_PLACE, "overlapping itself");
        }
        if (given->form == OP_OUT) {
            check_bad_out(&trial, i);
        } else if (wk_dtype_is_floating_point(wk_dtype_of(good))) {
            check_bad_self(&trial, i);
        }
    }
}

/* Each operand in turn requires grad, and then the destination does. With gradients off the call goes through. */
void op_check_out_requires_grad(const op_trial *given) {
    op_trial fresh;
    op_baseline(given, &fresh);
    for (int i = 0; i <= given->sample.operand_count; i++) {
        op_trial trial = *given;
        bool destination = i == given->sample.operand_count;
        trial.wanted = destination ? 0 : 1U << i;
        if (destination ? wk_dtype_of(fresh.results[0]) != WK_F64 : !op_is_wanted(&trial, i)) {
            continue;
        }
        op_prepare_any_form(&trial);
        if (destination) {
            snprintf(trial.note, sizeof trial.note, "out requires grad");
            wk_requires_grad_(trial.out[0], true);
        }
        if (op_call_refused(&trial, WK_OK)) {
            op_expect(&trial,
                      strstr(trial.message, "(): functions with out=... arguments don't support automatic "
                                            "differentiation, but one of the arguments requires grad."),
                      "%s", trial.message);
        }
        bool recording = wk_set_grad_enabled(false);
        if (op_call_accepted(&trial)) {
            op_agree_with(&trial, &fresh, 1);
        }
        wk_set_grad_enabled(recording);
    }
}

/* No right destination can be known for a call that is refused. Each out form gets a guess for each operand's shape, so
 * that an op that finds a bad index midway meets one that fits. */
void op_check_bad_samples(const op_trial *given) {
    op_trial trial = *given;
    op_prepare(&trial);
    if (given->form != OP_OUT) {
        op_call_refused(&trial, WK_OK);
        return;
    }
    op_trial usual = *given, fresh;
    const char *cursor = given->row->samples;
    op_sample_next(&cursor, &usual.sample);
    op_baseline(&usual, &fresh);
    for (int i = 0; i < given->sample.operand_count; i++) {
        for (int k = 0; k < fresh.result_count; k++) {
            trial.out[k] = wk_ones(given->sample.operands[i].shape, wk_dtype_of(fresh.results[k]), given->run->device);
        }
        op_call_refused(&trial, WK_OK);
    }
}

static bool is_optional(const op_row *row, int argument) {
    op_sample sample;
    bool optional = false;
    for (const char *cursor = row->samples; op_sample_next(&cursor, &sample);) {
        optional |= (sample.kind & SAMPLES_ACCEPTED) && sample.arguments[argument].kind == ARGUMENT_NONE;
    }
    return optional;
}

static void check_null(const op_trial *prepared) {
    for (int a = 0; a < prepared->sample.argument_count; a++) {
        const op_argument *argument = &prepared->sample.arguments[a];
        for (int i = argument->first; i < argument->first + argument->count; i++) {
            if (prepared->tensors[i] && !is_optional(prepared->row, a)) {
                op_trial trial = *prepared;
                snprintf(trial.note, sizeof trial.note, "operand %d NULL", i);
                trial.tensors[i] = NULL;
                op_call_refused(&trial, WK_ERROR_ARGUMENT);
            }
        }
    }
    for (int i = 0; i < OP_MAX_OUTS && prepared->out[i]; i++) {
        expect_refused_with(prepared, i, NULL, WK_ERROR_ARGUMENT, "NULL");
    }
}

void op_check_null_and_pending(const op_trial *given) {
    op_trial trial = *given;
    op_prepare_any_form(&trial);
    check_null(&trial);

    snprintf(trial.note, sizeof trial.note, "an error pending");
    op_snapshot before = op_take_snapshot(&trial);
    wk_error_set(WK_ERROR_USER, "the first error");
    op_call(&trial);
    op_settle(&trial);
    op_expect(&trial, trial.status == WK_ERROR_USER && strcmp(trial.message, "the first error") == 0,
              "it became \"%s\"", trial.message);
    op_expect_unchanged(&trial, &before);
}
