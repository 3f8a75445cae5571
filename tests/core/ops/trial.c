/* Registering rows, and running one trial. */
#include <stdarg.h>
#include <stdlib.h>
#include <wick/device.h>

#include "tests/core/ops/table.h"

static op_row *first_row;

void op_register(op_row *row) {
    static op_row **end = &first_row;
    op_trial probe = {.form = OP_FORM_COUNT};
    row->call(&probe);
    for (int form = 0; form < OP_FORM_COUNT; form++) {
        row->functions[form] = probe.offered[form];
    }
    *end = row;
    end = &row->next;
}

const op_row *op_rows(void) {
    return first_row;
}

bool op_offer(op_trial *trial, op_form form, const char *function) {
    trial->offered[form] = function;
    return trial->form == form;
}

void op_keep_tensor(op_trial *trial, wk_tensor *result) {
    trial->signalled = !result;
    trial->results[0] = result;
    if (result && trial->form == OP_OUT) {
        trial->results[1] = trial->out[1];
    }
}

void op_keep_list(op_trial *trial, wk_tensors results) {
    trial->signalled = results.n == 0 && wk_error();
    op_expect(trial, results.n <= OP_MAX_RESULTS, "%zu results", results.n);
    for (size_t i = 0; i < results.n && i < OP_MAX_RESULTS; i++) {
        trial->results[i] = results.v[i];
    }
}

void op_keep_status(op_trial *trial, wk_status status) {
    trial->signalled = status != WK_OK;
    op_expect(trial, status == wk_error(), "returns status %d while %d is pending", status, wk_error());
    for (int i = 0; status == WK_OK && i < op_destination_count(trial); i++) {
        trial->results[i] = trial->tensors[i];
    }
}

wk_dtype op_operand_dtype(const op_trial *trial, int operand) {
    const op_operand *o = &trial->sample.operands[operand];
    return trial->widened && !o->typed ? WK_F64 : o->dtype;
}

int op_destination_count(const op_trial *trial) {
    return trial->form == OP_IN_PLACE ? trial->sample.arguments[0].count : 0;
}

bool op_writes(const op_trial *trial, int operand) {
    return operand < op_destination_count(trial) || trial->sample.operands[operand].written;
}

bool op_is_wanted(const op_trial *trial, int operand) {
    const op_operand *o = &trial->sample.operands[operand];
    return (trial->wanted >> operand & 1) && !o->constant && wk_dtype_is_floating_point(o->dtype);
}

double *op_operand_values(const op_trial *trial, int operand) {
    wk_ints shape = trial->sample.operands[operand].shape;
    double *values = op_values_new(op_count(shape));
    op_sample_values(&trial->sample, operand, values);
    op_repeat_values(values, shape, op_writes(trial, operand) ? REPEAT_NONE : trial->repeat);
    return values;
}

static wk_tensor *make_operand(op_trial *trial, int operand) {
    const op_operand *o = &trial->sample.operands[operand];
    if (o->fill == FILL_DTYPE) {
        return NULL;
    }
    if (o->fill == FILL_SCALAR) {
        return o->dtype == WK_I64 ? wk_scalar_int((int64_t)o->literals[0]) : wk_scalar(o->literals[0]);
    }
    double *values = op_operand_values(trial, operand);
    wk_tensor *t = op_lay_out(values, op_geometry_of(o->shape, trial->layouts[operand], trial->repeat),
                              op_operand_dtype(trial, operand), trial->run->device, &trial->buffers[operand]);
    free(values);
    return t;
}

void op_prepare(op_trial *trial) {
    wk_generator_set(trial->run->generator, OP_SEED, 0);
    for (int i = 0; i < trial->sample.operand_count; i++) {
        trial->leaves[i] = op_is_wanted(trial, i) ? wk_requires_grad_(make_operand(trial, i), true) : NULL;
        trial->tensors[i] = trial->leaves[i];
        if (!trial->leaves[i]) {
            trial->tensors[i] = make_operand(trial, i);
        } else if (i < op_destination_count(trial)) {
            trial->tensors[i] = wk_copy_(make_operand(trial, i), trial->leaves[i]);
        }
    }
}

void op_call(op_trial *trial) {
    for (int i = 0; i < OP_MAX_RESULTS; i++) {
        trial->results[i] = NULL;
    }
    trial->run->calls++;
    trial->row->call(trial);
    op_expect(trial, trial->signalled == (wk_error() != WK_OK), "the return value and wk_error disagree: \"%s\"",
              wk_error_message());
    trial->result_count = 0;
    while (!trial->signalled && trial->result_count < OP_MAX_RESULTS && trial->results[trial->result_count]) {
        trial->result_count++;
    }
}

/* answer.py makes the same values. */
static wk_tensor *make_upstream(const op_trial *trial, int result) {
    const wk_tensor *t = trial->results[result];
    wk_ints shape = wk_shape(t);
    double *values = op_values_new(op_count(shape));
    for (int64_t i = op_count(shape); i-- > 0;) {
        values[i] = (double)((i * 5 + result + 5) % 7) / 4 - 0.625;
    }
    op_repeat_values(values, shape, trial->repeat);
    wk_tensor *buffer = NULL;
    wk_tensor *upstream = op_lay_out(values, op_geometry_of(shape, trial->upstream_layout, trial->repeat),
                                     wk_dtype_of(t), trial->run->device, &buffer);
    free(values);
    return upstream;
}

void op_backward(op_trial *trial) {
    wk_tensor *outputs[OP_MAX_RESULTS], *upstream[OP_MAX_RESULTS];
    size_t count = 0;
    for (int i = 0; i < trial->result_count; i++) {
        if (wk_requires_grad(trial->results[i])) {
            outputs[count] = trial->results[i];
            upstream[count++] = make_upstream(trial, i);
        }
    }
    if (count > 0) {
        wk_backward_options options = WK_BACKWARD_DEFAULTS;
        options.upstream = (wk_tensors){upstream, count};
        wk_autograd_backward((wk_tensors){outputs, count}, WK_NO_TENSORS, &options);
    }
    for (int i = 0; i < trial->sample.operand_count; i++) {
        wk_tensor *leaf = trial->leaves[i];
        wk_tensor *grad = leaf ? wk_grad(leaf) : NULL;
        trial->grads[i] = leaf && !grad ? wk_zeros_like(leaf) : grad;
    }
}

bool op_settle(op_trial *trial) {
    trial->status = wk_device_synchronize(trial->run->device);
    snprintf(trial->message, sizeof trial->message, "%s", wk_error_message());
    wk_error_clear();
    if (trial->status != WK_OK) { /* a kernel may have found another error behind that one */
        wk_device_synchronize(trial->run->device);
        wk_error_clear();
    }
    return trial->status == WK_OK;
}

bool op_evaluate(op_trial *trial) {
    op_prepare(trial);
    op_expect(trial, wk_error() == WK_OK, "making the operands: %s", wk_error_message());
    op_call(trial);
    if (trial->wanted && !wk_error()) {
        op_backward(trial);
    }
    return op_settle(trial);
}

bool op_must_evaluate(op_trial *trial) {
    bool accepted = op_evaluate(trial);
    return op_expect(trial, accepted, "refused: %s", trial->message);
}

bool op_expect(const op_trial *trial, bool condition, const char *format, ...) {
    if (condition) {
        return true;
    }
    FILE *log = trial->run->log;
    if (++trial->run->failures > trial->run->log_limit && trial->run->log_limit > 0) {
        return false;
    }
    fprintf(log, "%s(%s) with", trial->row->functions[trial->form], trial->sample.text);
    for (int i = 0; i < trial->sample.operand_count; i++) {
        op_layout layout = trial->layouts[i];
        fprintf(log, " %s%s%s%s", op_dtype_words[op_operand_dtype(trial, i)], layout ? "." : "",
                layout ? op_layout_names[layout] : "", op_is_wanted(trial, i) ? ".grad" : "");
    }
    fprintf(log, "%s%s: ", trial->note[0] ? ", " : "", trial->note);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fputc('\n', log);
    return false;
}
