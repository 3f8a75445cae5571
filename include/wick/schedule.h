/* Learning-rate schedules. A schedule is a pure function from the step to a factor on each group's "initial_lr". It
 * counts nothing, so a resumed run gets the same rates in whatever order things are built and loaded. */
#ifndef WICK_SCHEDULE_H
#define WICK_SCHEDULE_H

#include <wick/optimizer.h>

typedef struct wk_schedule wk_schedule;

WK_API wk_schedule *wk_constant_schedule_new(double factor);

/* Half a cosine from 1 at step 0 to `final_factor` at `steps`, where it stays: PyTorch's CosineAnnealingLR. */
WK_API wk_schedule *wk_cosine_schedule_new(int64_t steps, double final_factor);

/* A line from `start_factor` at step 0 to where `after` starts, at `steps`; from there on `after`, counted from its own
 * step 0. NULL is a constant 1. It takes `after` over, even on failure. */
WK_API wk_schedule *wk_warmup_schedule_new(int64_t steps, double start_factor, wk_schedule *after);

/* The user's own. The factor must be finite, not negative, and depend on the step alone. */
typedef double (*wk_schedule_fn)(int64_t step, void *user);
WK_API wk_schedule *wk_lambda_schedule_new(wk_schedule_fn factor, void *user);

WK_API void wk_schedule_free(wk_schedule *schedule);

/* `step` is the number of steps already taken, so the first step has 0. NaN on failure. */
WK_API double wk_schedule_factor(const wk_schedule *schedule, int64_t step);

/* Sets each group's "lr" to its "initial_lr" times that factor. Call it before wk_optimizer_step. */
WK_API wk_status wk_schedule_apply(const wk_schedule *schedule, wk_optimizer *optimizer, int64_t step);

/* Adds the numbers that the schedule was made with to `state`, behind `prefix`. */
WK_API wk_status wk_schedule_state(wk_schedule *schedule, wk_state *state, const char *prefix);

#endif
