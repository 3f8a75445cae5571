/* The recurrence of one layer of an LSTM or a GRU, in one direction, as one op. */
#ifndef WICK_CORE_OPS_RECURRENT_H
#define WICK_CORE_OPS_RECURRENT_H

#include "core/backend/recurrent.h"

/* The caller has checked the shapes. All are float32 or all float64. There are G gates, and P is H with no projection.
 */
typedef struct {
    wk_tensor *input_gates; /* [T, B, G * H], with T > 0: each step's product of x, with both of an LSTM's biases */
    wk_tensor *hidden;      /* [B, P] */
    wk_tensor *weight;      /* [G * H, P] */
    wk_tensor *bias;        /* [G * H], a GRU's; optional */
    wk_tensor *cell;        /* [B, H], an LSTM's */
    wk_tensor *projection;  /* [P, H], an LSTM's; optional */
} wki_recurrence;

/* Returns h after each step, [T, B, P], which backward needs unchanged, or NULL. Stores the last state, [B, H]. */
wk_tensor *wki_recur(wki_cell_kind kind, bool reverse, const wki_recurrence *inputs, wk_tensor **state);

#endif
