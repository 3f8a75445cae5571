/* Checks of an op on another device, with the CPU as the reference. */
#include <wick/device.h>

#include "tests/core/ops/checks.h"

/* Evaluates the trial on the CPU. */
static bool evaluate_on_cpu(const op_trial *trial, op_trial *reference) {
    wk_device device = trial->run->device;
    trial->run->device = WK_CPU;
    *reference = *trial;
    bool accepted = op_evaluate(reference);
    trial->run->device = device;
    return accepted;
}

static void check_one_typing(op_trial *trial) {
    op_trial cpu;
    trial->wanted = op_differentiable(trial->row);
    if (!evaluate_on_cpu(trial, &cpu)) {
        bool accepted = op_evaluate(trial);
        op_expect(trial, !accepted, "accepted, and the CPU refuses it: %s", cpu.message);
        return;
    }
    op_trial again = *trial;
    if (!op_must_evaluate(trial)) {
        return;
    }
    for (int i = 0; i < trial->result_count && i < cpu.result_count; i++) {
        op_expect(trial, wk_dtype_of(trial->results[i]) == wk_dtype_of(cpu.results[i]), "result %d is %s", i,
                  wk_dtype_name(wk_dtype_of(trial->results[i])));
    }
    op_agree_with(trial, &cpu, 1);
    snprintf(again.note, sizeof again.note, "a second time");
    if (trial->sample.kind == SAMPLE_LARGE && op_must_evaluate(&again)) {
        op_agree_with(&again, trial, 0);
    }
}

/* Each floating-point dtype has a vector width of its own, so large samples take all three. */
void op_check_against_cpu(const op_trial *given) {
    bool large = given->sample.kind == SAMPLE_LARGE;
    op_for_each_typing(given, large ? WK_BF16 : given->sample.last_dtype, check_one_typing);
}

/* Each operand in turn is left on the CPU. The op may refuse that, but may not compute anything else from it. */
void op_check_two_devices(const op_trial *given) {
    op_trial together = *given;
    if (given->sample.operand_count < 2 || !op_must_evaluate(&together)) {
        return;
    }
    for (int i = 0; i < given->sample.operand_count; i++) {
        op_trial trial = *given;
        snprintf(trial.note, sizeof trial.note, "operand %d on the CPU", i);
        op_prepare(&trial);
        if (!trial.tensors[i] || given->sample.operands[i].fill == FILL_SCALAR) {
            continue;
        }
        trial.tensors[i] = wk_to_device(trial.tensors[i], WK_CPU);
        op_call(&trial);
        if (op_settle(&trial)) {
            op_agree_with(&trial, &together, 1);
        } else {
            op_expect(&trial, trial.status == WK_ERROR_DEVICE, "status %d: %s", trial.status, trial.message);
        }
    }
}
