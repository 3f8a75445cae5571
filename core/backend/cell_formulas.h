/* One unit's step in an LSTM or a GRU, and its gradient, for every back end. Like formulas.h, it is compiled once for
 * each compute type. */
#ifndef WICK_CORE_BACKEND_CELL_FORMULAS_H
#define WICK_CORE_BACKEND_CELL_FORMULAS_H

#include "core/backend/formulas.h"
#include "core/backend/recurrent.h"

/* The data of wki_cell_args, with nothing that points to the host's memory, and H. */
typedef struct {
    wki_value *gates, *input_gates, *previous, *next, *hidden, *grad_hidden, *carry, *grad_gates, *grad_input_gates;
    int64_t width;
} wki_cells;

WKI_INLINE wki_cells wki_cells_of(const wki_cell_args *args) {
    wki_cells cells = {(wki_value *)args->gates.data,
                       (wki_value *)args->input_gates.data,
                       (wki_value *)args->previous.data,
                       (wki_value *)args->next.data,
                       (wki_value *)args->hidden.data,
                       (wki_value *)args->grad_hidden.data,
                       (wki_value *)args->carry.data,
                       (wki_value *)args->grad_gates.data,
                       (wki_value *)args->grad_input_gates.data,
                       args->next.sizes[1]};
    return cells;
}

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
WKI_INLINE void wki_lstm_step(wki_cells c, int64_t row, int64_t unit) {
    int64_t at = row * c.width + unit;
    wki_value *gates = c.gates + row * WKI_LSTM_GATES * c.width + unit;
    wki_value input = wki_gate(gates[0]);
    wki_value forget = wki_gate(gates[c.width]);
    wki_value cell = WKI_FAST(tanh)(gates[2 * c.width]);
    wki_value output = wki_gate(gates[3 * c.width]);
    wki_value state = WKI_MULTIPLY_ADD(forget, c.previous[at], input * cell);
    gates[0] = input;
    gates[c.width] = forget;
    gates[2 * c.width] = cell;
    gates[3 * c.width] = output;
    c.next[at] = state;
    c.hidden[at] = output * WKI_FAST(tanh)(state);
}

WKI_INLINE void wki_lstm_step_backward(wki_cells c, int64_t row, int64_t unit) {
    int64_t at = row * c.width + unit;
    int64_t first = row * WKI_LSTM_GATES * c.width + unit;
    wki_value input = c.gates[first];
    wki_value forget = c.gates[first + c.width];
    wki_value cell = c.gates[first + 2 * c.width];
    wki_value output = c.gates[first + 3 * c.width];
    wki_value squashed = WKI_FAST(tanh)(c.next[at]);
    wki_value grad = c.grad_hidden[at];
    wki_value of_state = c.carry[at] + wki_through_tanh(grad * output, squashed);
    c.grad_gates[first] = wki_through_gate(of_state * cell, input);
    c.grad_gates[first + c.width] = wki_through_gate(of_state * c.previous[at], forget);
    c.grad_gates[first + 2 * c.width] = wki_through_tanh(of_state * input, cell);
    c.grad_gates[first + 3 * c.width] = wki_through_gate(grad * squashed, output);
    c.carry[at] = of_state * forget;
}

/* fresh = tanh(x's part + reset * h's part); h' = fresh + update * (h - fresh). h's part stays in the third run of the
 * gates, and `fresh` goes in the fourth. */
WKI_INLINE void wki_gru_step(wki_cells c, int64_t row, int64_t unit) {
    int64_t at = row * c.width + unit;
    wki_value *gates = c.gates + row * WKI_LSTM_GATES * c.width + unit;
    const wki_value *inputs = c.input_gates + row * WKI_GRU_GATES * c.width + unit;
    wki_value reset = wki_gate(inputs[0] + gates[0]);
    wki_value update = wki_gate(inputs[c.width] + gates[c.width]);
    wki_value fresh = WKI_FAST(tanh)(WKI_MULTIPLY_ADD(reset, gates[2 * c.width], inputs[2 * c.width]));
    gates[0] = reset;
    gates[c.width] = update;
    gates[3 * c.width] = fresh;
    c.next[at] = WKI_MULTIPLY_ADD(update, c.previous[at] - fresh, fresh);
}

WKI_INLINE void wki_gru_step_backward(wki_cells c, int64_t row, int64_t unit) {
    int64_t at = row * c.width + unit;
    int64_t first = row * WKI_GRU_GATES * c.width + unit;
    const wki_value *gates = c.gates + row * WKI_LSTM_GATES * c.width + unit;
    wki_value reset = gates[0];
    wki_value update = gates[c.width];
    wki_value fresh = gates[3 * c.width];
    wki_value grad = c.grad_hidden[at] + c.carry[at];
    wki_value of_fresh = wki_through_tanh(grad * (1 - update), fresh);
    wki_value of_reset = wki_through_gate(of_fresh * gates[2 * c.width], reset);
    wki_value of_update = wki_through_gate(grad * (c.previous[at] - fresh), update);
    c.grad_gates[first] = c.grad_input_gates[first] = of_reset;
    c.grad_gates[first + c.width] = c.grad_input_gates[first + c.width] = of_update;
    c.grad_gates[first + 2 * c.width] = of_fresh * reset;
    c.grad_input_gates[first + 2 * c.width] = of_fresh;
    c.carry[at] = grad * update;
}

#endif
