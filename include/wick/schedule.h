/* Learning-rate schedules. A schedule is a pure function from the step to a factor on each group's "initial_lr". It
 * counts nothing, so a resumed run gets the same rates in whatever order things are built and loaded. Factors are
 * finite and not negative. */
#ifndef WICK_SCHEDULE_H
#define WICK_SCHEDULE_H

#include <wick/optimizer.h>

typedef struct wk_schedule wk_schedule;

WK_API wk_schedule *wk_constant_schedule_new(double factor);

/* A line from `start_factor` at step 0 to `end_factor` at `steps`, where it stays: PyTorch's LinearLR. */
WK_API wk_schedule *wk_linear_schedule_new(int64_t steps, double start_factor, double end_factor);

/* Half a cosine from 1 at step 0 to `final_factor` at `steps`, where it stays: PyTorch's CosineAnnealingLR. */
WK_API wk_schedule *wk_cosine_schedule_new(int64_t steps, double final_factor);

/* That cosine again and again, each `multiplier` times as long as the last: PyTorch's CosineAnnealingWarmRestarts. */
WK_API wk_schedule *wk_cosine_restarts_schedule_new(int64_t steps, int64_t multiplier, double final_factor);

/* (1 - step / steps) ^ power, and 0 from `steps` on: PyTorch's PolynomialLR. */
WK_API wk_schedule *wk_polynomial_schedule_new(int64_t steps, double power);

/* From 1, times `gamma` every `step_size` steps, at each milestone, or at every step: PyTorch's StepLR, MultiStepLR and
 * ExponentialLR. The milestones are copied, and may come in any order; one that is there twice counts twice. */
WK_API wk_schedule *wk_step_schedule_new(int64_t step_size, double gamma);
WK_API wk_schedule *wk_multi_step_schedule_new(const int64_t *milestones, size_t count, double gamma);
WK_API wk_schedule *wk_exponential_schedule_new(double gamma);

/* How a value goes from one end of a phase to the other, as the share x of the phase goes from 0 to 1. */
typedef enum {
    WK_ANNEAL_COSINE, /* by (1 - cos(pi x)) / 2 */
    WK_ANNEAL_LINEAR, /* by x */
    WK_ANNEAL_SQRT    /* by sqrt(x) */
} wk_anneal_strategy;

typedef struct wk_one_cycle_options {
    size_t size;
    wk_anneal_strategy anneal_strategy;
    bool cycle_momentum; /* also sets each group's "momentum" or "beta1", which falls as the rate rises */
    bool three_phase;    /* falls back to the first rate, as fast as it rose, before it falls to the last */
    double pct_start;    /* the share of the steps in which the rate rises */
    double base_momentum, max_momentum;
    double div_factor;       /* the peak over the first rate */
    double final_div_factor; /* the first rate over the last */
} wk_one_cycle_options;
#define WK_ONE_CYCLE_DEFAULTS \
    { sizeof(wk_one_cycle_options), WK_ANNEAL_COSINE, true, false, 0.3, 0.85, 0.95, 25, 1e4 }
WK_API wk_status wk_one_cycle_options_init(wk_one_cycle_options *options, size_t size);

/* PyTorch's OneCycleLR, with each group's "initial_lr" as its max_lr. After `total_steps` the last values stay. */
WK_API wk_schedule *wk_one_cycle_schedule_new(int64_t total_steps, const wk_one_cycle_options *options);

typedef struct wk_warmup_stable_decay_options {
    size_t size;
    wk_anneal_strategy anneal_strategy; /* of the decay */
    double start_factor, final_factor;
} wk_warmup_stable_decay_options;
#define WK_WARMUP_STABLE_DECAY_DEFAULTS \
    { sizeof(wk_warmup_stable_decay_options), WK_ANNEAL_COSINE, 0, 0 }
WK_API wk_status wk_warmup_stable_decay_options_init(wk_warmup_stable_decay_options *options, size_t size);

/* A line from `start_factor` up to 1, then 1, then a decay to `final_factor`, where it stays. A phase may be empty. */
WK_API wk_schedule *wk_warmup_stable_decay_schedule_new(int64_t warmup_steps, int64_t stable_steps, int64_t decay_steps,
                                                        const wk_warmup_stable_decay_options *options);

/* A line from `start_factor` at step 0 to where `after` starts, at `steps`; from there on `after`, counted from its own
 * step 0. NULL is a constant 1. It takes `after` over, even on failure. */
WK_API wk_schedule *wk_warmup_schedule_new(int64_t steps, double start_factor, wk_schedule *after);

/* `first` for `steps` steps, then `after`, counted from its own step 0: PyTorch's SequentialLR. It takes both over,
 * even on failure. */
WK_API wk_schedule *wk_sequential_schedule_new(wk_schedule *first, int64_t steps, wk_schedule *after);

/* The user's own. The factor must depend on the step alone. */
typedef double (*wk_schedule_fn)(int64_t step, void *user);
WK_API wk_schedule *wk_lambda_schedule_new(wk_schedule_fn factor, void *user);

WK_API void wk_schedule_free(wk_schedule *schedule);

/* `step` is the number of steps already taken, so the first step has 0. NaN on failure. */
WK_API double wk_schedule_factor(const wk_schedule *schedule, int64_t step);

/* Sets each group's "lr" to its "initial_lr" times that factor. Call it before wk_optimizer_step. */
WK_API wk_status wk_schedule_apply(const wk_schedule *schedule, wk_optimizer *optimizer, int64_t step);

/* Adds the numbers that the schedule was made with to `state`, behind `prefix`. */
WK_API wk_status wk_schedule_state(wk_schedule *schedule, wk_state *state, const char *prefix);

/* Lowers the rates when a metric stops getting better: PyTorch's ReduceLROnPlateau. It lowers "initial_lr", and "lr" in
 * proportion, so it also works beside a schedule. */
typedef struct wk_plateau wk_plateau;

typedef enum { WK_PLATEAU_MIN, WK_PLATEAU_MAX } wk_plateau_mode;
typedef enum { WK_THRESHOLD_REL, WK_THRESHOLD_ABS } wk_threshold_mode;

typedef struct wk_plateau_options {
    size_t size;
    wk_plateau_mode mode; /* whether a lower or a higher metric is better */
    wk_threshold_mode threshold_mode;
    double factor;    /* on the rates; below 1 */
    int64_t patience; /* so many metrics in a row may fail to beat the best */
    double threshold; /* by how much a metric must beat it */
    int64_t cooldown; /* so many metrics after a reduction do not count as failures */
    double min_lr;
    double eps; /* a reduction by no more than this is left out */
} wk_plateau_options;
#define WK_PLATEAU_DEFAULTS \
    { sizeof(wk_plateau_options), WK_PLATEAU_MIN, WK_THRESHOLD_REL, 0.1, 10, 1e-4, 0, 0, 1e-8 }
WK_API wk_status wk_plateau_options_init(wk_plateau_options *options, size_t size);

WK_API wk_plateau *wk_plateau_new(const wk_plateau_options *options);
WK_API void wk_plateau_free(wk_plateau *plateau);

/* Call it after each evaluation. A NaN beats nothing. */
WK_API wk_status wk_plateau_step(wk_plateau *plateau, wk_optimizer *optimizer, double metric);

/* Adds "best", "num_bad_epochs", "cooldown_counter" and "last_epoch" to `state`, behind `prefix`, and "mode", which a
 * load only compares. The rates are in the optimizer's state, and the two can be loaded in either order. */
WK_API wk_status wk_plateau_state(wk_plateau *plateau, wk_state *state, const char *prefix);

#endif
