/* Comparing tensors and trials. */
#include "tests/core/ops/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/twin.h"

bool op_same_ints(wk_ints a, wk_ints b) {
    return a.n == b.n && memcmp(a.v, b.v, (size_t)a.n * sizeof(int64_t)) == 0;
}

double op_tolerance(wk_dtype dtype) {
    /* Reference values have 12 digits; float32 gets 16 units in the last place, and bfloat16 two. */
    return dtype == WK_F64 ? 1e-11 : dtype == WK_F32 ? 0x1p-20 : dtype == WK_BF16 ? 0x1p-7 : 0;
}

double op_gradient_tolerance(const op_trial *trial) {
    double tolerance = 0;
    for (int i = 0; i < trial->sample.operand_count; i++) {
        tolerance = fmax(tolerance, op_tolerance(op_operand_dtype(trial, i)));
    }
    for (int i = 0; i < trial->result_count; i++) {
        tolerance = fmax(tolerance, op_tolerance(wk_dtype_of(trial->results[i])));
    }
    return 4 * tolerance; /* a formula of a few ops, each of which rounds */
}

static double convert(double value, wk_dtype dtype) {
    if (wk_dtype_is_floating_point(dtype)) {
        return value;
    }
    if (dtype == WK_BOOL) {
        return value != 0;
    }
    if (isinf(value)) {
        return 0; /* zero to a negative power */
    }
    return dtype == WK_U8 ? trunc(value) - 256 * floor(trunc(value) / 256) : trunc(value);
}

bool op_agree(const op_trial *trial, const char *what, int index, const wk_tensor *actual, const wk_tensor *expected,
              double tolerance) {
    if (!op_expect(trial, op_same_ints(wk_shape(actual), wk_shape(expected)),
                   "%s %d has the wrong shape: rank %d and %lld elements, for rank %d and %lld", what, index,
                   wk_dim(actual), (long long)wk_numel(actual), wk_dim(expected), (long long)wk_numel(expected))) {
        return false;
    }
    int64_t count = wk_numel(actual);
    wk_dtype dtype = wk_dtype_of(actual);
    double *have = op_values_of(actual), *want = op_values_of(expected);
    double scale = 0;
    for (int64_t i = 0; i < count; i++) {
        want[i] = convert(want[i], dtype);
        scale = isfinite(want[i]) && fabs(want[i]) > scale ? fabs(want[i]) : scale;
    }
    int64_t i = 0;
    while (i < count && (have[i] == want[i] || fabs(have[i] - want[i]) <= tolerance * (1 + scale) ||
                         (isnan(have[i]) && isnan(want[i])))) {
        i++;
    }
    op_expect(trial, i == count, "%s %d has %.12g at %lld, expected %.12g", what, index, have[i], (long long)i,
              want[i]);
    free(have);
    free(want);
    return i == count;
}

static void agree_in_own_dtype(const op_trial *trial, const char *what, int index, const wk_tensor *actual,
                               const wk_tensor *expected, double slack) {
    op_agree(trial, what, index, actual, expected, slack * op_tolerance(wk_dtype_of(actual)));
}

void op_agree_with(const op_trial *trial, const op_trial *expected, double slack) {
    if (!op_expect(trial, trial->result_count == expected->result_count, "%d results, expected %d", trial->result_count,
                   expected->result_count)) {
        return;
    }
    slack *= trial->run->device.type == WK_DEVICE_CPU ? 1 : 2;
    for (int i = 0; i < trial->result_count && !trial->row->unset; i++) {
        agree_in_own_dtype(trial, "result", i, trial->results[i], expected->results[i], slack);
    }
    for (int i = 0; i < trial->sample.operand_count; i++) {
        if (trial->sample.operands[i].written) {
            agree_in_own_dtype(trial, "operand", i, trial->tensors[i], expected->tensors[i], slack);
        }
        if (trial->grads[i] && expected->grads[i]) {
            op_expect(trial, wk_dtype_of(trial->grads[i]) == op_operand_dtype(trial, i), "gradient %d is %s", i,
                      wk_dtype_name(wk_dtype_of(trial->grads[i])));
            op_agree(trial, "gradient", i, trial->grads[i], expected->grads[i], slack * op_gradient_tolerance(trial));
        }
    }
}

op_snapshot op_take_snapshot(const op_trial *trial) {
    op_snapshot snapshot = {.draws = wk_generator_get_offset(trial->run->generator)};
    for (int i = 0; i < OP_MAX_OPERANDS + OP_MAX_OUTS; i++) {
        wk_tensor *t = i < OP_MAX_OPERANDS ? trial->tensors[i] : trial->out[i - OP_MAX_OPERANDS];
        if (t) {
            snapshot.entries[i].tensor = t;
            snapshot.entries[i].copy =
                wk_device_of(t).type == WK_DEVICE_CPU ? wk_clone(wk_detach(t)) : test_twin(t, WK_CPU);
            snapshot.entries[i].strides = wk_strides(t);
            snapshot.entries[i].data = wk_data_ptr(t);
            snapshot.entries[i].version = wk_version(t);
            snapshot.entries[i].leaf = wk_is_leaf(t);
        }
    }
    return snapshot;
}

static void expect_unmoved(const op_trial *trial, const op_snapshot *before, int i) {
    const wk_tensor *t = before->entries[i].tensor;
    op_expect(trial,
              wk_data_ptr(t) == before->entries[i].data && op_same_ints(wk_strides(t), before->entries[i].strides) &&
                  wk_dtype_of(t) == wk_dtype_of(before->entries[i].copy),
              "tensor %d has moved", i);
}

static void expect_untouched(const op_trial *trial, const op_snapshot *before, int i) {
    const wk_tensor *t = before->entries[i].tensor;
    expect_unmoved(trial, before, i);
    op_expect(trial, wk_version(t) == before->entries[i].version, "tensor %d has a new version", i);
    op_expect(trial, wk_is_leaf(t) == before->entries[i].leaf, "tensor %d has a new history", i);
    op_agree(trial, "unwritten tensor", i, t, before->entries[i].copy, 0);
}

void op_expect_unchanged(const op_trial *trial, const op_snapshot *before) {
    op_expect(trial, wk_generator_get_offset(trial->run->generator) == before->draws, "the generator has moved");
    for (int i = 0; i < OP_MAX_OPERANDS + OP_MAX_OUTS; i++) {
        if (before->entries[i].tensor) {
            expect_untouched(trial, before, i);
        }
    }
}

bool op_call_accepted(op_trial *trial) {
    op_snapshot before = op_take_snapshot(trial);
    op_call(trial);
    bool accepted = op_settle(trial);
    if (!op_expect(trial, accepted, "refused: %s", trial->message)) {
        return false;
    }
    for (int i = 0; i < OP_MAX_OPERANDS + OP_MAX_OUTS; i++) {
        const wk_tensor *t = before.entries[i].tensor;
        bool out = i >= OP_MAX_OPERANDS;
        if (!t) {
            continue;
        }
        if (out || i < op_destination_count(trial)) {
            op_expect(trial, trial->results[i % OP_MAX_OPERANDS] == t, "does not return its destination");
            op_expect(trial, (wk_version(t) == before.entries[i].version) == trial->row->keeps_version,
                      "its destination's version is %llu", (unsigned long long)wk_version(t));
            if (!trial->row->changes_geometry) {
                expect_unmoved(trial, &before, i);
            }
        } else if (op_writes(trial, i) && wk_version(t) != before.entries[i].version) {
            expect_unmoved(trial, &before, i);
        } else {
            expect_untouched(trial, &before, i);
        }
    }
    return true;
}

bool op_is_named(const op_trial *trial) {
    /* Messages use PyTorch's name, which lacks the endings that tell its overloads apart in C. */
    char name[64];
    snprintf(name, sizeof name, "%s", trial->row->name);
    static const char *const endings[] = {"_scalar", "_dim"};
    for (int i = 0; i < 2; i++) {
        char *ending = strstr(name, endings[i]);
        if (ending) {
            *ending = '\0';
        }
    }
    return strstr(trial->message, name) != NULL;
}

bool op_call_refused(op_trial *trial, wk_status status) {
    op_snapshot before = op_take_snapshot(trial);
    op_expect(trial, wk_error() == WK_OK, "before the call: %s", wk_error_message());
    op_call(trial);
    if (!op_expect(trial, !op_settle(trial), "is not refused")) {
        return false;
    }
    op_expect(trial, !status || trial->status == status, "status %d, expected %d: %s", trial->status, status,
              trial->message);
    op_expect(trial, op_is_named(trial), "the message does not name the op: %s", trial->message);
    if (trial->signalled) {
        op_expect_unchanged(trial, &before);
    } else { /* only a kernel can see a bad value, and by then the destination is spent */
        op_expect(trial, trial->status == WK_ERROR_INDEX || trial->status == WK_ERROR_ARGUMENT,
                  "is refused only at the next read: %s", trial->message);
    }
    return true;
}
