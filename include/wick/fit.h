/* The training loop, and evaluation. docs/training.md describes a run. */
#ifndef WICK_FIT_H
#define WICK_FIT_H

#include <wick/data.h>
#include <wick/ema.h>
#include <wick/metrics.h>
#include <wick/module.h>
#include <wick/schedule.h>

/* A batch's mean loss, as a tensor of one element. `targets` is NULL if the dataset has none. */
typedef wk_tensor *(*wk_loss_fn)(wk_tensor *outputs, wk_tensor *targets, void *user);

typedef struct wk_evaluate_options {
    size_t size;
    wk_loss_fn loss; /* NULL is wk_cross_entropy with its defaults */
    void *user;
} wk_evaluate_options;
#define WK_EVALUATE_DEFAULTS \
    { sizeof(wk_evaluate_options), NULL, NULL }
WK_API wk_status wk_evaluate_options_init(wk_evaluate_options *options, size_t size);

/* Only the library makes these, so later versions may append fields. */
typedef struct {
    int64_t samples;
    double loss; /* the mean over all samples, whatever the batch size */
    /* The share of targets that the largest output along dimension 1 names. Negative targets do not count. NaN unless
     * the targets are classes, shaped as wk_cross_entropy takes them. */
    double accuracy;
} wk_evaluation;

/* Runs the loader's first epoch through the model, in eval mode and with gradients off, and then puts each module's
 * mode and the loader's place back. The result belongs to the scope. */
WK_API const wk_evaluation *wk_evaluate(wk_module *model, wk_loader *loader, const wk_evaluate_options *options);

typedef enum {
    WK_FIT_RUNNING,
    WK_FIT_FINISHED,   /* all epochs are done */
    WK_FIT_STOPPED,    /* by `stop_after` or a callback */
    WK_FIT_INTERRUPTED /* by wk_request_stop */
} wk_fit_phase;

/* Where a run stands. Only the library makes these, so later versions may append fields. */
typedef struct {
    wk_fit_phase phase;
    int64_t step, total_steps; /* steps taken, in this call and before it, and steps in all epochs */
    int64_t epoch;             /* of the latest step, counted from 1 */
    int64_t resumed_step;      /* the step of the checkpoint that this call went on from, or -1 */
    /* Of the latest step, or NaN before the first. The rate is group 0's, and the norm is that before clipping. */
    double loss, lr, grad_norm;
    double epoch_loss;               /* the mean of the epoch's losses so far */
    const wk_evaluation *evaluation; /* the latest in this call, or NULL */
    const wk_state *state;           /* in on_start of a resumed run, all that was loaded; otherwise NULL */
} wk_fit_report;

/* Returns whether to go on, or fails through wk_error_set. It runs in a scope of its own. */
typedef bool (*wk_fit_callback)(const wk_fit_report *report, void *user);

typedef enum { WK_BEST_NONE, WK_BEST_LOSS, WK_BEST_ACCURACY } wk_fit_best;

/* Everything here is borrowed. A NULL, or a count of 0, turns its part off. */
typedef struct wk_fit_options {
    size_t size;
    int64_t epochs;
    int64_t stop_after; /* ends the run at this step of the full schedule, then saves and evaluates */

    wk_loss_fn loss;      /* NULL is wk_cross_entropy with its defaults */
    double max_grad_norm; /* clips the gradients' 2-norm */
    wk_schedule *schedule;
    wk_ema *ema; /* updated after each step; evaluation then uses the averages */

    wk_loader *validation;  /* evaluated after each epoch */
    int64_t evaluate_every; /* or after so many steps instead, and at the end */

    FILE *progress;           /* for the bar and the loop's few remarks: usually stderr */
    const char *metrics_path; /* JSON Lines */
    int64_t log_every;        /* steps between its training lines; the last of all always has one */

    const char *checkpoint_path; /* saved when the run ends or stops */
    int64_t checkpoint_every;    /* and after so many steps */
    int64_t keep_last;           /* as in wk_save_options */
    wk_fit_best keep_best;       /* also saves after each evaluation, and keeps the best as "run.best.h5" */
    bool resume;                 /* goes on from that file, or starts afresh, saying so, if it does not exist */

    bool error_if_nonfinite; /* fails, before the update, if the gradients' norm is NaN or infinite */

    /* Adds the user's own entries, at the start and before each save. The loop's lie behind "model/", "optimizer/",
     * "schedule/", "ema/", "generator/", "loader/" and "loop/". */
    wk_status (*add_state)(wk_state *state, void *user);

    /* In this order, and before that step's checkpoint. on_start follows the resume; on_step sees the gradients. */
    wk_fit_callback on_start, on_step, on_evaluation, on_epoch;
    void *user; /* for `loss`, `add_state` and the callbacks */
} wk_fit_options;
/* clang-format off */
#define WK_FIT_DEFAULTS \
    { sizeof(wk_fit_options), 1, 0, NULL, 0, NULL, NULL, NULL, 0, NULL, NULL, 1, \
      NULL, 0, 0, WK_BEST_NONE, false, true, NULL, NULL, NULL, NULL, NULL, NULL }
/* clang-format on */
WK_API wk_status wk_fit_options_init(wk_fit_options *options, size_t size);

/* Trains the model on the loader's batches. A run that is resumed, from wherever it was stopped or killed, ends with
 * the same bits and the same metrics file as one that never stopped. The report belongs to the scope. With a validation
 * loader, its evaluation is of the final weights, unless the run was interrupted. */
WK_API const wk_fit_report *wk_fit(wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                                   const wk_fit_options *options);

/* Asks every wk_fit in the process to finish its step, save and return. A signal handler may call it; the library
 * installs none. The request stands, for later calls too, until it is cleared. */
WK_API void wk_request_stop(void);
WK_API bool wk_stop_requested(void);
WK_API void wk_clear_stop_request(void);

#endif
