/* A whole sequence is one node. A step costs one product and one kernel each way, and each weight's gradient is one
 * product over all the steps. */
#include "core/ops/recurrent.h"

#include "core/ops/op.h"

enum { INPUT_GATES, HIDDEN, WEIGHT, BIAS, CELL, PROJECTION, INPUTS };
/* GATES is what each step leaves for backward, and CELLS an LSTM's c after each. With no backward to come, all steps
 * take turns in the room of one. */
enum { OUTPUT, LAST_STATE, GATES, CELLS };

typedef struct {
    wki_cell_kind kind;
    bool reverse;
} recurrence_attributes;

static int64_t size_of(const wk_tensor *t, int dim) {
    return wki_shape(t)->v[dim];
}

static wk_status plan_recurrence(wki_call *call) {
    const recurrence_attributes *a = call->attributes;
    const wk_tensor *input = call->inputs.v[INPUT_GATES];
    int64_t batch = size_of(input, 1);
    int64_t width = size_of(call->inputs.v[a->kind == WKI_LSTM ? CELL : HIDDEN], 1);
    int64_t kept = call->recording ? size_of(input, 0) : 1;
    const wk_ints shapes[] = {[OUTPUT] = WK_INTS(size_of(input, 0), batch, size_of(call->inputs.v[HIDDEN], 1)),
                              [LAST_STATE] = WK_INTS(batch, width),
                              [GATES] = WK_INTS(kept, batch, WKI_LSTM_GATES * width),
                              [CELLS] = WK_INTS(a->kind == WKI_LSTM ? kept : 0, batch, width)};
    for (size_t o = 0; o < sizeof shapes / sizeof shapes[0] && !wk_error(); o++) {
        wki_result_row_major(call, shapes[o], input->dtype);
    }
    return wk_error();
}

/* What both passes need to walk the sequence. */
typedef struct {
    const wki_backend *backend;
    recurrence_attributes attributes;
    int64_t length;
    wk_tensor *const *out;
    wk_tensor *first_state; /* row-major */
} sequence;

static sequence sequence_of(const void *attributes, wk_tensor *const *in, wk_tensor *const *out) {
    sequence s = {out[OUTPUT]->storage->backend, *(const recurrence_attributes *)attributes, size_of(out[OUTPUT], 0),
                  out, NULL};
    s.first_state = wk_contiguous(in[s.attributes.kind == WKI_LSTM ? CELL : HIDDEN]);
    return s;
}

/* The matrix that t [T, ...] has for the step that is taken after `step` others; an absent one for NULL. */
static wki_array at(const sequence *s, const wk_tensor *t, int64_t step) {
    wki_array array = wki_array_of(t);
    if (t) {
        int64_t time = array.sizes[0] == 1 ? 0 : s->attributes.reverse ? s->length - 1 - step : step;
        array.data = (char *)array.data + time * array.strides[0] * (int64_t)wk_dtype_size(t->dtype);
        array.sizes++;
        array.strides++;
        array.rank--;
    }
    return array;
}

static wki_cell_args cell_at(const sequence *s, int64_t step) {
    const wk_tensor *states = s->out[s->attributes.kind == WKI_LSTM ? CELLS : OUTPUT];
    return (wki_cell_args){.kind = s->attributes.kind,
                           .gates = at(s, s->out[GATES], step),
                           .previous = step == 0 ? wki_array_of(s->first_state) : at(s, states, step - 1),
                           .next = at(s, states, step)};
}

/* out = a b + addend, unless an error is pending. */
static wk_status multiply(const sequence *s, wki_array out, wki_array a, wki_array b, wki_array addend) {
    wki_matmul_args args = {.out = out, .a = a, .b = b, .addend = addend, .alpha = 1, .beta = 1};
    return wk_error() ? wk_error() : s->backend->matmul(&args);
}

static wk_tensor *transposed(wk_tensor *t) {
    return t ? wk_transpose(t, 0, 1) : NULL;
}

static wk_status run_recurrence(const wki_call *call) {
    wk_tensor *const *in = call->inputs.v;
    sequence s = sequence_of(call->attributes, in, call->outputs);
    bool is_lstm = s.attributes.kind == WKI_LSTM;
    const wk_tensor *input = wk_contiguous(in[INPUT_GATES]);
    const wk_tensor *weight = transposed(in[WEIGHT]);
    const wk_tensor *projection = transposed(in[PROJECTION]);
    const wk_tensor *unprojected = projection ? wki_new_like(s.out[LAST_STATE], projection->dtype) : NULL;
    for (int64_t step = 0; step < s.length && !wk_error(); step++) {
        wki_cell_args cell = cell_at(&s, step);
        wki_array output = at(&s, s.out[OUTPUT], step);
        wki_array product = cell.gates;
        cell.input_gates = at(&s, input, step);
        cell.hidden = projection ? wki_array_of(unprojected) : output;
        product.sizes = cell.input_gates.sizes;
        if (multiply(&s, product, step == 0 ? wki_array_of(in[HIDDEN]) : at(&s, s.out[OUTPUT], step - 1),
                     wki_array_of(weight), is_lstm ? cell.input_gates : wki_array_of(in[BIAS])) ||
            s.backend->recurrent->step(&cell)) {
            break;
        }
        if (projection) {
            multiply(&s, output, cell.hidden, wki_array_of(projection), wki_array_of(NULL));
        }
    }
    return wk_error() ? wk_error()
                      : wki_copy_array(s.backend, wki_array_of(s.out[LAST_STATE]), cell_at(&s, s.length - 1).next);
}

/* The fused backward */

typedef struct {
    wk_tensor *input_gates, *gates; /* [T, B, G * H]; an LSTM's are one tensor */
    wk_tensor *hidden;              /* [T, B, P], or with no projection only the latest step's */
    wk_tensor *carry;
} step_gradients;

static wk_tensor *new_for(const wki_backward *b, wk_ints shape) {
    return wk_empty(shape, b->out[OUTPUT]->dtype, wk_device_of(b->out[OUTPUT]));
}

static wk_status run_steps_backward(const sequence *s, const wki_backward *b, step_gradients *g) {
    const wk_tensor *projection = b->in[PROJECTION];
    wk_ints shape = *wki_shape(s->out[OUTPUT]);
    shape.v[0] = projection ? s->length : 1;
    g->hidden = new_for(b, shape);
    g->gates = new_for(b, *wki_input_shape(b, INPUT_GATES));
    g->input_gates = s->attributes.kind == WKI_LSTM ? g->gates : new_for(b, *wki_input_shape(b, INPUT_GATES));
    wk_ints state = WK_INTS(shape.v[1], size_of(s->out[CELLS], 2));
    g->carry = b->grads[LAST_STATE] ? wki_copy_elements(new_for(b, state), b->grads[LAST_STATE])
                                    : wki_fill_elements(new_for(b, state), 0);
    const wk_tensor *unprojected = projection ? new_for(b, state) : NULL;
    for (int64_t step = s->length - 1; step >= 0 && !wk_error(); step--) {
        wki_cell_args cell = cell_at(s, step);
        wki_array hidden = at(s, g->hidden, step);
        wki_array from_output = at(s, b->grads[OUTPUT], step);
        cell.grad_hidden = projection ? wki_array_of(unprojected) : hidden;
        cell.carry = wki_array_of(g->carry);
        cell.grad_gates = at(s, g->gates, step);
        cell.grad_input_gates = at(s, g->input_gates, step);
        if (step + 1 < s->length) {
            multiply(s, hidden, at(s, g->gates, step + 1), wki_array_of(b->in[WEIGHT]), from_output);
        } else if (b->grads[OUTPUT]) {
            wki_copy_array(s->backend, hidden, from_output);
        } else {
            wki_fill_array(s->backend, hidden, 0);
        }
        if (projection) {
            multiply(s, cell.grad_hidden, hidden, wki_array_of(projection), wki_array_of(NULL));
        }
        if (!wk_error()) {
            s->backend->recurrent->step_backward(&cell);
        }
    }
    return wk_error();
}

/* The rows of t [T, B, ...] for `count` steps, from the one that is taken after `step` others. */
static wk_tensor *rows_of(const sequence *s, wk_tensor *t, int64_t step, int64_t count) {
    int64_t time = s->attributes.reverse ? s->length - step - count : step;
    return wk_flatten(wk_slice(t, 0, time, time + count, 1), 0, 1);
}

static wk_status fused_backward(const wki_backward *b) {
    sequence s = sequence_of(b->attributes, b->in, b->out);
    step_gradients g;
    if (run_steps_backward(&s, b, &g)) {
        return wk_error();
    }
    wk_tensor *first = rows_of(&s, g.gates, 0, 1);
    b->results[INPUT_GATES] = g.input_gates;
    b->results[BIAS] = g.gates;
    b->results[CELL] = g.carry;
    if (b->needs[HIDDEN]) {
        b->results[HIDDEN] = s.attributes.kind == WKI_LSTM ? wk_matmul(first, b->in[WEIGHT])
                                                           : wk_addmm(g.carry, first, b->in[WEIGHT], 1, 1);
    }
    if (b->needs[WEIGHT]) {
        b->results[WEIGHT] = wk_matmul(transposed(first), b->in[HIDDEN]);
    }
    if (b->needs[WEIGHT] && s.length > 1) {
        wk_addmm_(b->results[WEIGHT], transposed(rows_of(&s, g.gates, 1, s.length - 1)),
                  rows_of(&s, s.out[OUTPUT], 0, s.length - 1), 1, 1);
    }
    if (b->needs[PROJECTION]) {
        wk_tensor *output_gate = wk_slice(s.out[GATES], 2, -size_of(g.carry, 1), INT64_MAX, 1);
        wk_tensor *unprojected = wk_mul_(wk_tanh(s.out[CELLS]), output_gate);
        b->results[PROJECTION] = wk_matmul(transposed(wk_flatten(g.hidden, 0, 1)), wk_flatten(unprojected, 0, 1));
    }
    return wk_error();
}

/* Gradients of gradients, from the same recurrence in ops that can be recorded */

/* Returns the next h, and moves the state on. */
static wk_tensor *composed_step(wki_cell_kind kind, wk_tensor *const *in, wk_tensor *input, wk_tensor *hidden,
                                wk_tensor **state) {
    wk_tensor *product = wk_linear(hidden, in[WEIGHT], in[BIAS]);
    if (kind == WKI_LSTM) {
        wk_tensors gates = wk_chunk(wk_add(input, product), WKI_LSTM_GATES, 1);
        if (wk_error()) {
            return NULL;
        }
        *state = wk_addcmul(wk_mul(wk_sigmoid(gates.v[1]), *state), wk_sigmoid(gates.v[0]), wk_tanh(gates.v[2]), 1);
        hidden = wk_mul(wk_sigmoid(gates.v[3]), wk_tanh(*state));
        return in[PROJECTION] ? wk_linear(hidden, in[PROJECTION], NULL) : hidden;
    }
    wk_tensors x = wk_chunk(input, WKI_GRU_GATES, 1);
    wk_tensors h = wk_chunk(product, WKI_GRU_GATES, 1);
    if (wk_error()) {
        return NULL;
    }
    wk_tensor *fresh = wk_tanh(wk_addcmul(x.v[2], wk_sigmoid(wk_add(x.v[0], h.v[0])), h.v[2], 1));
    *state = wk_lerp(fresh, hidden, wk_sigmoid(wk_add(x.v[1], h.v[1])));
    return *state;
}

static wk_status composed_backward(const wki_backward *b) {
    const recurrence_attributes *a = b->attributes;
    wk_tensor *in[INPUTS];
    wk_tensor *wanted[INPUTS];
    size_t wanted_count = 0;
    for (size_t i = 0; i < INPUTS; i++) {
        /* One input may have come from another, and a gradient for the copy takes in no such path. */
        in[i] = b->needs[i] ? (wanted[wanted_count++] = wk_clone(b->in[i])) : b->in[i];
    }
    wk_tensors inputs = wk_unbind(in[INPUT_GATES], 0);
    wk_tensor **steps = wki_scope_alloc(inputs.n, sizeof *steps);
    wk_tensor *hidden = in[HIDDEN];
    wk_tensor *state = in[CELL];
    for (size_t step = 0; step < inputs.n && !wk_error(); step++) {
        size_t time = a->reverse ? inputs.n - 1 - step : step;
        hidden = steps[time] = composed_step(a->kind, in, inputs.v[time], hidden, &state);
    }
    wk_tensor *outputs[] = {wk_stack((wk_tensors){steps, inputs.n}, 0), state};
    size_t first = b->grads[OUTPUT] ? OUTPUT : LAST_STATE;
    size_t count = b->grads[OUTPUT] && b->grads[LAST_STATE] ? 2 : 1;
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    options.allow_unused = true;
    options.upstream = (wk_tensors){b->grads + first, count};
    wk_tensor *grads[INPUTS] = {NULL};
    wk_autograd_grad(grads, (wk_tensors){outputs + first, count}, (wk_tensors){wanted, wanted_count}, &options);
    for (size_t i = 0, next = 0; i < INPUTS; i++) {
        b->results[i] = b->needs[i] ? grads[next++] : NULL;
    }
    return wk_error();
}

static wk_status recurrence_backward(const wki_backward *b) {
    return b->recording ? composed_backward(b) : fused_backward(b);
}

#define NEEDED ((WKI_IN(INPUTS) - 1) | WKI_OUT(OUTPUT) | WKI_OUT(GATES) | WKI_OUT(CELLS))
static const wki_op recurrence_op = {"recurrence",
                                     .optional = WKI_IN(BIAS) | WKI_IN(CELL) | WKI_IN(PROJECTION),
                                     .statistics = WKI_OUT(GATES) | WKI_OUT(CELLS),
                                     .plan = plan_recurrence,
                                     .run = run_recurrence,
                                     .saves = {NEEDED, NEEDED, NEEDED, NEEDED, NEEDED, NEEDED},
                                     .backward = recurrence_backward};

wk_tensor *wki_recur(wki_cell_kind kind, bool reverse, const wki_recurrence *inputs, wk_tensor **state) {
    wk_scope scope = wk_scope_begin();
    wk_tensors results =
        wki_run_many(WKI_CALL_OF(recurrence_op, WKI_WITH(recurrence_attributes, kind, reverse),
                                 .inputs = WK_TENSORS(inputs->input_gates, inputs->hidden, inputs->weight, inputs->bias,
                                                      inputs->cell, inputs->projection)));
    results.n = results.n ? GATES : 0;
    results = wk_scope_end_many(scope, results);
    *state = results.n ? results.v[LAST_STATE] : NULL;
    return results.n ? results.v[OUTPUT] : NULL;
}
