/* Checks of what an op computes: against PyTorch, and across dtypes, strides and threads. */
#include <string.h>

#include "tests/core/ops/checks.h"

/* Compares an evaluated trial with PyTorch's answer. */
static void compare_with_torch(const op_trial *trial, bool must_accept, double slack) {
    op_trial torch;
    if (!op_torch_values(trial, &torch)) {
        return;
    }
    op_expect(trial, !must_accept || torch.status == WK_OK, "PyTorch refuses it");
    if (torch.status == WK_OK && trial->status == WK_OK) {
        for (int i = 0; trial->row->distribution && i < torch.result_count && i < trial->result_count; i++) {
            op_expect(trial, op_same_ints(wk_shape(trial->results[i]), wk_shape(torch.results[i])), "a wrong shape");
            torch.results[i] = trial->results[i];
        }
        if (trial->row->torch_gradient_is_wrong) {
            memset(torch.grads, 0, sizeof torch.grads);
        }
        op_agree_with(trial, &torch, slack);
    }
}

void op_check_reference(const op_trial *given) {
    bool thorough = op_answers_are_thorough(given->run->answers);
    bool other_form = given->form == OP_IN_PLACE && given->row->functions[OP_FRESH];
    op_sample_kind kind = given->sample.kind;
    op_trial trial = *given;
    if (kind & SAMPLES_REFUSED) {
        bool stricter = kind == SAMPLE_STRICTER;
        op_expect(&trial, other_form || op_torch_accepts(&trial) != (stricter ? OP_TORCH_REFUSES : OP_TORCH_ACCEPTS),
                  "PyTorch %s it", stricter ? "refuses" : "accepts");
    } else if (thorough || (!other_form && kind != SAMPLE_LARGE)) {
        /* Differences check a smooth sample's gradients, so PyTorch's need not be stored. */
        trial.wanted = thorough || !given->sample.smooth ? op_differentiable(given->row) : 0;
        op_must_evaluate(&trial);
        compare_with_torch(&trial, !other_form, 1);
    }
}

static void check_one_typing(op_trial *trial) {
    char torch = op_torch_dtype(trial);
    trial->wanted = op_differentiable(trial->row);
    if (!op_evaluate(trial)) {
        /* PyTorch returns before it looks at the dtype of an empty tensor. */
        op_expect(trial, torch == OP_NO_ANSWER || torch == OP_TORCH_REFUSES || op_sample_is_empty(&trial->sample),
                  "refused, and PyTorch accepts it: %s", trial->message);
        op_prepare(trial);
        op_call_refused(trial, WK_OK);
        return;
    }
    if (torch != OP_NO_ANSWER && torch != OP_TORCH_REFUSES && trial->result_count > 0) {
        wk_dtype dtype = wk_dtype_of(trial->results[0]);
        op_expect(trial, torch == OP_DTYPE_LETTERS[dtype], "gives %s, and PyTorch '%c'", wk_dtype_name(dtype), torch);
    }
    op_trial wide = *trial;
    wide.widened = true;
    wide.wanted = trial->result_count && wk_requires_grad(trial->results[0]) ? trial->wanted : 0;
    memset(wide.grads, 0, sizeof wide.grads);
    if (!trial->row->distribution && op_must_evaluate(&wide)) {
        op_agree_with(trial, &wide, 1);
    }
    if (op_answers_are_thorough(trial->run->answers) && trial->sample.kind != SAMPLE_LARGE) {
        compare_with_torch(trial, false, 2); /* both sides round */
    }
}

/* The result's dtype, or a refusal, is PyTorch's; values and gradients are float64's, rounded. */
void op_check_dtypes(const op_trial *given) {
    op_sample sample = given->sample;
    if (op_sample_retype(&sample, WK_F64, WK_F64) > 0) {
        op_for_each_typing(given, sample.kind == SAMPLE_LARGE ? WK_F32 : sample.last_dtype, check_one_typing);
    }
}

static void check_strided(op_trial *trial, const op_trial *plain) {
    snprintf(trial->note, sizeof trial->note, "upstream %s", op_layout_names[trial->upstream_layout]);
    wk_scope scope = wk_scope_begin();
    if (op_must_evaluate(trial)) {
        op_agree_with(trial, plain, 1);
    }
    wk_scope_end(scope, NULL);
}

/* Every operand in turn has stride 0 along a dimension, and then the upstream gradient has. */
static void check_broadcast(const op_trial *given, op_repeat repeat) {
    op_trial plain = *given;
    plain.repeat = repeat;
    if (!op_evaluate(&plain)) {
        return; /* repetition took the values out of the op's domain */
    }
    for (int i = 0; i <= given->sample.operand_count; i++) {
        op_trial trial = plain;
        if (i == given->sample.operand_count) {
            trial.upstream_layout = LAYOUT_BROADCAST;
        } else if (op_writes(&trial, i)) {
            continue;
        } else {
            trial.layouts[i] = LAYOUT_BROADCAST;
        }
        check_strided(&trial, &plain);
    }
}

void op_check_layouts(const op_trial *given) {
    op_trial plain = *given;
    plain.wanted = op_differentiable(given->row);
    if (given->row->reads_strides || !op_must_evaluate(&plain)) {
        return;
    }
    /* All in one layout, and then each in the next. */
    for (int step = 0; step < (given->sample.kind == SAMPLE_LARGE ? 1 : 2); step++) {
        for (int layout = !step; layout < LAYOUT_COUNT; layout++) {
            op_trial trial = plain;
            for (int i = 0; i < given->sample.operand_count; i++) {
                trial.layouts[i] = (layout + step * i) % LAYOUT_COUNT;
            }
            trial.upstream_layout = (layout + LAYOUT_COUNT - step) % LAYOUT_COUNT;
            check_strided(&trial, &plain);
        }
    }
    if (given->sample.kind != SAMPLE_LARGE) {
        check_broadcast(&plain, REPEAT_FIRST);
        check_broadcast(&plain, REPEAT_LAST);
    }
}

void op_check_threads(const op_trial *given) {
    op_trial alone = *given;
    alone.wanted = op_differentiable(given->row);
    wk_set_num_threads(1);
    bool accepted = op_must_evaluate(&alone);
    for (int threads = 2; accepted && threads <= 3; threads++) {
        op_trial trial = alone;
        snprintf(trial.note, sizeof trial.note, "%d threads", threads);
        wk_set_num_threads(threads);
        if (op_must_evaluate(&trial)) {
            op_agree_with(&trial, &alone, 0);
        }
    }
    wk_set_num_threads(0);
}
