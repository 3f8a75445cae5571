/* One unit's step in an LSTM or a GRU, and its gradient, for every back end. Like formulas.h, it is compiled once for
 * each compute type. */
#ifndef WICK_CORE_BACKEND_CELL_FORMULAS_H
#define WICK_CORE_BACKEND_CELL_FORMULAS_H

#include "core/backend/formulas.h"
#include "core/backend/recurrent.h"

/* One row of each array of wki_cell_args that the call has, and H. */
typedef struct {
    wki_value *gates, *input_gates, *previous, *next, *hidden, *grad_hidden, *carry, *grad_gates, *grad_input_gates;
    int64_t width;
} wki_cell_row;

WKI_INLINE wki_value wki_gate(wki_value x) {
    return wki_formula_sigmoid(x, 0, 0, 0);
}

/* The gradient before a gate or a tanh, from the one after it and its value. */
WKI_INLINE wki_value wki_through_gate(wki_value grad, wki_value gate) {
    return wki_formula_sigmoid_backward(grad, gate, 0, 0);
}

WKI_INLINE wki_value wki_through_tanh(wki_value grad, wki_value value) {
    return wki_formula_tanh_backward(grad, value, 0, 0);
}

/* c' = forget * c + input * cell; h' = output * tanh(c') */
WKI_INLINE void wki_lstm_step(wki_cell_row r, int64_t i) {
    wki_value input = wki_gate(r.gates[i]);
    wki_value forget = wki_gate(r.gates[r.width + i]);
    wki_value cell = WKI_FAST(tanh)(r.gates[2 * r.width + i]);
    wki_value output = wki_gate(r.gates[3 * r.width + i]);
    wki_value state = WKI_MULTIPLY_ADD(forget, r.previous[i], input * cell);
    r.gates[i] = input;
    r.gates[r.width + i] = forget;
    r.gates[2 * r.width + i] = cell;
    r.gates[3 * r.width + i] = output;
    r.next[i] = state;
    r.hidden[i] = output * WKI_FAST(tanh)(state);
}

WKI_INLINE void wki_lstm_step_backward(wki_cell_row r, int64_t i) {
    wki_value input = r.gates[i];
    wki_value forget = r.gates[r.width + i];
    wki_value cell = r.gates[2 * r.width + i];
    wki_value output = r.gates[3 * r.width + i];
    wki_value squashed = WKI_FAST(tanh)(r.next[i]);
    wki_value grad = r.grad_hidden[i];
    wki_value of_state = r.carry[i] + wki_through_tanh(grad * output, squashed);
    r.grad_gates[i] = wki_through_gate(of_state * cell, input);
    r.grad_gates[r.width + i] = wki_through_gate(of_state * r.previous[i], forget);
    r.grad_gates[2 * r.width + i] = wki_through_tanh(of_state * input, cell);
    r.grad_gates[3 * r.width + i] = wki_through_gate(grad * squashed, output);
    r.carry[i] = of_state * forget;
}

/* fresh = tanh(x's part + reset * h's part); h' = fresh + update * (h - fresh). h's part stays in the third run of the
 * gates, and `fresh` goes in the fourth. */
WKI_INLINE void wki_gru_step(wki_cell_row r, int64_t i) {
    wki_value reset = wki_gate(r.input_gates[i] + r.gates[i]);
    wki_value update = wki_gate(r.input_gates[r.width + i] + r.gates[r.width + i]);
    wki_value fresh = WKI_FAST(tanh)(WKI_MULTIPLY_ADD(reset, r.gates[2 * r.width + i], r.input_gates[2 * r.width + i]));
    r.gates[i] = reset;
    r.gates[r.width + i] = update;
    r.gates[3 * r.width + i] = fresh;
    r.next[i] = WKI_MULTIPLY_ADD(update, r.previous[i] - fresh, fresh);
}

WKI_INLINE void wki_gru_step_backward(wki_cell_row r, int64_t i) {
    wki_value reset = r.gates[i];
    wki_value update = r.gates[r.width + i];
    wki_value fresh = r.gates[3 * r.width + i];
    wki_value grad = r.grad_hidden[i] + r.carry[i];
    wki_value of_fresh = wki_through_tanh(grad * (1 - update), fresh);
    wki_value of_reset = wki_through_gate(of_fresh * r.gates[2 * r.width + i], reset);
    wki_value of_update = wki_through_gate(grad * (r.previous[i] - fresh), update);
    r.grad_gates[i] = r.grad_input_gates[i] = of_reset;
    r.grad_gates[r.width + i] = r.grad_input_gates[r.width + i] = of_update;
    r.grad_gates[2 * r.width + i] = of_fresh * reset;
    r.grad_input_gates[2 * r.width + i] = of_fresh;
    r.carry[i] = grad * update;
}

/* The arrays' data, and their rows' lengths, with nothing that points to the host's memory. */
typedef struct {
    wki_cell_row first;
    int64_t grad_width;
} wki_cell_rows;

WKI_INLINE wki_cell_rows wki_cell_rows_of(const wki_cell_args *args) {
    wki_cell_rows rows = {{(wki_value *)args->gates.data, (wki_value *)args->input_gates.data,
                           (wki_value *)args->previous.data, (wki_value *)args->next.data,
                           (wki_value *)args->hidden.data, (wki_value *)args->grad_hidden.data,
                           (wki_value *)args->carry.data, (wki_value *)args->grad_gates.data,
                           (wki_value *)args->grad_input_gates.data, args->next.sizes[1]},
                          (args->kind == WKI_LSTM ? WKI_LSTM_GATES : WKI_GRU_GATES) * args->next.sizes[1]};
    return rows;
}

WKI_INLINE wki_value *wki_skip(wki_value *values, int64_t count) {
    return values ? values + count : values;
}

WKI_INLINE wki_cell_row wki_cell_row_at(wki_cell_rows rows, int64_t row) {
    wki_cell_row r = rows.first;
    r.gates = wki_skip(r.gates, row * WKI_LSTM_GATES * r.width);
    r.input_gates = wki_skip(r.input_gates, row * rows.grad_width);
    r.previous = wki_skip(r.previous, row * r.width);
    r.next = wki_skip(r.next, row * r.width);
    r.hidden = wki_skip(r.hidden, row * r.width);
    r.grad_hidden = wki_skip(r.grad_hidden, row * r.width);
    r.carry = wki_skip(r.carry, row * r.width);
    r.grad_gates = wki_skip(r.grad_gates, row * rows.grad_width);
    r.grad_input_gates = wki_skip(r.grad_input_gates, row * rows.grad_width);
    return r;
}

#endif
