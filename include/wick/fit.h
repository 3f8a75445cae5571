/* The training loop, and evaluation. docs/training.md describes a run. */
#ifndef WICK_FIT_H
#define WICK_FIT_H

#include <wick/comm.h>
#include <wick/data.h>
#include <wick/ema.h>
#include <wick/metrics.h>
#include <wick/module.h>
#include <wick/schedule.h>

/* One batch on its way through the model. Only the library makes these, so later versions may append fields. */
typedef struct {
    wk_module *model;
    wk_batch batch;     /* on the model's device; a rank's part of one may have no rows */
    bool training;      /* false in an evaluation, where gradients start off */
    int64_t step;       /* updates so far; 0 in wk_evaluate */
    wk_tensor *outputs; /* the model's. A step function may set them, for accuracy and for the metrics function. */
} wk_step;

/* Has `value`, a tensor of one element on any device or a wk_scalar, reported as the metric `name`: in evaluations as
 * "val_" and that name. It is a mean over the batch, and batches are averaged with the loss's weights. Nothing waits
 * for the device. The loop keeps "step", "epoch", "loss", "lr", "grad_norm", "skipped_steps" and "val_..." for itself.
 */
WK_API wk_status wk_step_log(wk_step *step, const char *name, wk_tensor *value);
/* The same for a metric such as precision: the sum of all batches' numerators over the sum of their denominators. */
WK_API wk_status wk_step_log_ratio(wk_step *step, const char *name, wk_tensor *numerator, wk_tensor *denominator);

/* The user's functions fail through wk_error_set. What they make lasts until the batch's backward is done. */

/* A batch's mean loss, as a tensor of one element. `targets` is NULL if the dataset has none. */
typedef wk_tensor *(*wk_loss_fn)(wk_tensor *outputs, wk_tensor *targets, void *user);
/* The same from the batch: it runs the model itself, in any way, and may log metrics. Backward is the loop's job. */
typedef wk_tensor *(*wk_step_fn)(wk_step *step, void *user);
/* Logs metrics once the loss is known. It runs with gradients and autocast off, and not for an empty batch. */
typedef void (*wk_metrics_fn)(wk_step *step, void *user);
/* What the batch's mean loss divides by, such as the tokens that are not padding, as a tensor of one element. The
 * batch has not yet gone to a GPU, and a result on one is waited for. */
typedef wk_tensor *(*wk_weight_fn)(wk_batch batch, void *user);

/* A metrics function that logs "accuracy", for a run that wants it in training too. */
WK_API void wk_step_log_accuracy(wk_step *step, void *user);

/* Where the outputs hold the classes' scores, for the built-in loss and for accuracy. */
typedef enum {
    WK_CLASS_DIM_AUTO, /* as the targets' shape tells. Where both of the next fit, the built-in loss refuses. */
    WK_CLASS_DIM_1,    /* [N, C, ...], as wk_cross_entropy takes them */
    WK_CLASS_DIM_LAST  /* [N, ..., C], as a language model gives them */
} wk_class_dim;

typedef struct wk_evaluate_options {
    size_t size;
    wk_loss_fn loss_fn; /* NULL is wk_cross_entropy with its defaults */
    wk_step_fn step_fn; /* instead of wk_forward and `loss_fn` */
    wk_metrics_fn metrics_fn;
    wk_weight_fn
        weight_fn; /* NULL is the batch's samples or, for the built-in loss, its targets that are not ignored */
    wk_class_dim class_dim;
    wk_dtype precision;  /* WK_BF16 runs the forward and the loss under autocast; WK_F32 leaves that as it is */
    int64_t max_batches; /* only so many, from the first on; 0 for all */
    void *user;
    bool own_data; /* these two as in wk_fit_options: every rank gets the result over all ranks' samples */
    wk_comm *comm;
} wk_evaluate_options;
#define WK_EVALUATE_DEFAULTS \
    { sizeof(wk_evaluate_options), NULL, NULL, NULL, NULL, WK_CLASS_DIM_AUTO, WK_F32, 0, NULL, false, NULL }
WK_API wk_status wk_evaluate_options_init(wk_evaluate_options *options, size_t size);

/* Only the library makes these, so later versions may append fields. */
typedef struct {
    int64_t samples;
    double loss; /* the mean over all samples, whatever the batch size */
    /* The share of targets that the largest score names, unless the user logs an "accuracy". Negative targets do not
     * count. NaN unless the targets are classes. */
    double accuracy;
    wk_metrics metrics; /* those two and the user's, as "val_loss" and so on */
} wk_evaluation;

/* Runs the loader's first epoch through the model, on the model's device, in eval mode and with gradients off, and then
 * puts each module's mode and the loader's place back. The result belongs to the scope. */
WK_API const wk_evaluation *wk_evaluate(wk_module *model, wk_loader *loader, const wk_evaluate_options *options);

typedef enum {
    WK_FIT_RUNNING,
    WK_FIT_FINISHED,     /* all steps are done */
    WK_FIT_STOPPED,      /* by `stop_after` or a callback */
    WK_FIT_INTERRUPTED,  /* by wk_request_stop */
    WK_FIT_STOPPED_EARLY /* `patience` ran out */
} wk_fit_phase;

/* Where a run stands. A step is one update. Only the library makes these, so later versions may append fields. */
typedef struct {
    wk_fit_phase phase;
    int64_t step, total_steps; /* steps taken, in this call and before it, and steps in the whole run */
    int64_t epoch;             /* of the latest step, counted from 1 */
    int64_t resumed_step;      /* the step of the checkpoint that this call went on from, or -1 */

    /* The step that the next fields are of. It is `step`, except that in on_step it can lag: see `read_every`. */
    int64_t read_step;
    double loss, lr, grad_norm; /* NaN before the first step. The rate is group 0's, the norm that before clipping. */
    int64_t skipped_steps;      /* so far, whose norm was not finite */
    double epoch_loss;          /* the mean of the epoch's finite losses so far */
    wk_metrics metrics;         /* "loss" and the user's, averaged since the last evaluation or the epoch's start */

    const wk_evaluation *evaluation; /* the latest in this call, or NULL */
    double best_score;               /* of `monitor`, in the whole run; NaN if it has none yet */
    int64_t best_step;               /* or -1 */
    const wk_state *state;           /* in on_start of a resumed run, all that was loaded; otherwise NULL */
} wk_fit_report;

/* Returns whether to go on. What the report points at lasts until it returns. */
typedef bool (*wk_fit_callback)(const wk_fit_report *report, void *user);

/* Which scores are better. WK_MONITOR_AUTO is higher ones if the name holds "accuracy", and otherwise lower ones. */
typedef enum { WK_MONITOR_AUTO, WK_MONITOR_MIN, WK_MONITOR_MAX } wk_monitor_mode;

/* Everything here is borrowed. A NULL, or a count of 0, turns its part off. */
typedef struct wk_fit_options {
    size_t size;
    int64_t epochs;
    int64_t steps;      /* instead: so many steps, through as many epochs as that takes */
    int64_t stop_after; /* ends the run at this step of the full schedule, then saves and evaluates */
    /* Batches a step, or what is left of the epoch. Each counts by its weight, so the gradient is that of one batch of
     * all their samples. */
    int64_t accumulate;

    /* As in wk_evaluate_options, for training and evaluation alike. */
    wk_loss_fn loss_fn;
    wk_step_fn step_fn;
    wk_metrics_fn metrics_fn;
    wk_weight_fn weight_fn;
    wk_class_dim class_dim;
    wk_dtype precision;

    bool manual_update; /* in training, `step_fn` also runs backward and the optimizers, as a GAN's must */
    /* A step whose gradients' norm is NaN or infinite is never applied. It ends the run with an error or, with this
     * off, is counted. */
    bool error_if_nonfinite;
    double max_grad_norm; /* clips the gradients' 2-norm, inside the optimizer's step */
    wk_schedule *schedule;
    wk_ema *ema; /* updated after each step; evaluation then uses the averages */

    wk_loader *validation;    /* evaluated after each epoch, and at the end */
    int64_t evaluate_every;   /* or after so many steps instead, and at the end */
    int64_t evaluate_batches; /* only its first so many */

    /* The evaluation's metric that the next three and `keep_best` go by; NULL is "val_loss". */
    const char *monitor;
    wk_monitor_mode monitor_mode;
    int64_t patience;    /* stops early after so many evaluations in a row that are no improvement */
    double min_delta;    /* which one is only if it beats the last improvement by more than this */
    wk_plateau *plateau; /* is given each score */

    FILE *progress;               /* for the bar and the loop's few remarks: usually stderr */
    const char *metrics_path;     /* JSON Lines */
    const char *tensorboard_path; /* a folder, for an event file with the same values */
    const char *curves_path;      /* an SVG of every step and evaluation, drawn again as the run goes */
    int64_t log_every;            /* steps between the training lines of the first two; the last of all has one too */
    /* Steps between the host's reads of the loss and the metrics, each of which waits for the device. The lines that
     * fell due are then written, so no file depends on it. 0 is each step on the CPU, and elsewhere the first multiple
     * of `log_every` from 50 on, or 1000 at most. Evaluations, saves and the ends of epochs read too. */
    int64_t read_every;

    const char *checkpoint_path; /* saved when the run ends or stops */
    int64_t checkpoint_every;    /* and after so many steps */
    int64_t keep_last;           /* as in wk_save_options */
    bool keep_best;              /* also saves after each evaluation, and keeps the best as "run.best.h5" */
    bool resume;                 /* goes on from that file, or starts afresh, saying so, if it does not exist */

    /* Adds the user's own entries, at the start and before each save. The loop's lie behind "model/", "optimizer/",
     * "schedule/", "plateau/", "ema/", "generator/", "loader/" and "loop/". */
    wk_status (*add_state)(wk_state *state, void *user);

    /* In this order, and before that step's checkpoint. on_start follows the resume. on_step sees the gradients, which
     * are not clipped. */
    wk_fit_callback on_start, on_step, on_evaluation, on_epoch;
    void *user; /* for all the functions above */

    /* Each rank's loaders hold samples of its own, in any number and batch size. An epoch has as many batches as the
     * longest, and a step trains on all ranks' together. Otherwise all ranks have the same loaders, whose batch size is
     * the global one, and each reads its part of each batch. */
    bool own_data;
    /* Trains with data parallelism on its ranks, which all make this call with the same options, and from rank 0's
     * weights. Callbacks run on all, and the report is the same on all. Rank 0 alone prints and writes; to resume, all
     * read the checkpoint. A failure on one rank is an error on all, and breaks the communicator. */
    wk_comm *comm;
} wk_fit_options;
/* clang-format off */
#define WK_FIT_DEFAULTS \
    { sizeof(wk_fit_options), 1, 0, 0, 1, \
      NULL, NULL, NULL, NULL, WK_CLASS_DIM_AUTO, WK_F32, \
      false, true, 0, NULL, NULL, \
      NULL, 0, 0, \
      NULL, WK_MONITOR_AUTO, 0, 0, NULL, \
      NULL, NULL, NULL, NULL, 1, 0, \
      NULL, 0, 0, false, false, \
      NULL, NULL, NULL, NULL, NULL, NULL, \
      false, NULL }
/* clang-format on */
WK_API wk_status wk_fit_options_init(wk_fit_options *options, size_t size);

/* The steps of the whole run, for making its schedule: from `epochs`, `steps` and `accumulate`. 0 on failure. With
 * `own_data` it is a collective. */
WK_API int64_t wk_fit_total_steps(const wk_loader *loader, const wk_fit_options *options);

/* Trains the model on the loader's batches, on the device of its first parameter. A run that is resumed, from wherever
 * it was stopped or killed, ends with the same bits and the same files as one that never stopped. The report belongs to
 * the scope. With a validation loader, its evaluation is of the final weights, unless the run was interrupted. */
WK_API const wk_fit_report *wk_fit(wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                                   const wk_fit_options *options);

/* Asks every wk_fit in the process, and so on their other ranks, to finish its step, save and return. A signal handler
 * may call it; the library installs none. The request stands, for later calls too, until it is cleared. */
WK_API void wk_request_stop(void);
WK_API bool wk_stop_requested(void);
WK_API void wk_clear_stop_request(void);

#endif
