/* The back-end table's kernels for recurrent layers: all of a step but its matrix products. */
#ifndef WICK_CORE_BACKEND_RECURRENT_H
#define WICK_CORE_BACKEND_RECURRENT_H

#include "core/backend/backend.h"

typedef enum { WKI_LSTM, WKI_GRU } wki_cell_kind;

/* A row of gates has a run of H values for each: input, forget, cell and output, or reset, update and new. */
enum { WKI_LSTM_GATES = 4, WKI_GRU_GATES = 3 };

/* All arrays are row-major matrices of B rows, and all are float32 or all float64. A cell's state is an LSTM's c or a
 * GRU's h. */
typedef struct {
    wki_cell_kind kind;
    /* [B, 4H]. It comes with an LSTM's two products added up, or with the three runs of a GRU's product of h. `step`
     * leaves there what `step_backward` needs. */
    wki_array gates;
    wki_array input_gates;    /* [B, 3H], a GRU's product of x */
    wki_array previous, next; /* [B, H], the states, which may be one array */
    wki_array hidden;         /* [B, H], an LSTM's h before any projection */

    wki_array grad_hidden; /* [B, H] */
    /* [B, H], the gradient that passes from state to state by no product: `next`'s, and afterwards `previous`'s. */
    wki_array carry;
    wki_array grad_gates;       /* [B, 4H] or [B, 3H], for what `gates` came with */
    wki_array grad_input_gates; /* [B, 3H], a GRU's */
} wki_cell_args;

typedef struct wki_recurrent_kernels {
    /* gates, input_gates, previous -> gates, next, hidden */
    wk_status (*step)(const wki_cell_args *args);
    /* gates, previous, next, grad_hidden, carry -> carry, grad_gates, grad_input_gates */
    wk_status (*step_backward)(const wki_cell_args *args);
} wki_recurrent_kernels;

#endif
