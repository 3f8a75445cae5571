/* An exponential moving average of weights, as PyTorch's AveragedModel keeps it. */
#ifndef WICK_EMA_H
#define WICK_EMA_H

#include <wick/state.h>

typedef struct wk_ema wk_ema;

/* Follows floating-point tensors, usually wk_parameters(model), and keeps them alive. `decay` lies in [0, 1]. The
 * average of a bfloat16 tensor is float32, in which small updates are not rounded away. When a parameter moves to
 * another device or dtype, its average follows it. */
WK_API wk_ema *wk_ema_new(wk_tensors parameters, double decay);
WK_API void wk_ema_free(wk_ema *ema);

/* average = decay * average + (1 - decay) * parameter. The first update copies. Call it after wk_optimizer_step. */
WK_API wk_status wk_ema_update(wk_ema *ema);

/* The averages, one for each distinct parameter; an empty list on failure. */
WK_API wk_tensors wk_ema_averages(const wk_ema *ema);

/* wk_ema_apply puts the averages into the parameters, to evaluate or export them, and wk_ema_restore puts the trained
 * values back, even with an error pending. In between, updating and applying are refused. Before the first update the
 * parameters keep their values. */
WK_API wk_status wk_ema_apply(wk_ema *ema);
WK_API void wk_ema_restore(wk_ema *ema);

/* Adds "decay", "n_averaged", and "averages/0" and so on to `state`, behind `prefix`. */
WK_API wk_status wk_ema_state(wk_ema *ema, wk_state *state, const char *prefix);

#endif
