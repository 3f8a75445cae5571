/* One batch through the model, as training and evaluation share it. */
#ifndef WICK_TRAIN_LOOP_STEP_H
#define WICK_TRAIN_LOOP_STEP_H

#include <wick/fit.h>

#include "train/loop/ranks.h"
#include "train/loop/tally.h"

/* What all batches of a run or an evaluation have in common. */
typedef struct {
    const char *call; /* for errors: "fit" or "evaluate" */
    wk_module *model;
    wk_device device;            /* the model's */
    wk_evaluate_options options; /* with no communicator for one rank */
    wki_tally tally;
} wki_model_task;

/* Checks the model and the options, and finds the device. */
wk_status wki_task_prepare(wki_model_task *task);

/* Has the loader give this rank's batches, and leave sending them to a GPU to the task. Returns the hash of
 * wki_ranks_share_loader. The caller puts the loader's view back. */
uint64_t wki_task_take_loader(const wki_model_task *task, wk_loader *loader);

/* What the batch's mean loss divides by. */
double wki_task_weight(const wki_model_task *task, wk_batch batch);

/* Sends the batch to the model's device, returns its mean loss, and tallies it and the metrics with that weight. */
wk_tensor *wki_task_run(wki_model_task *task, wk_batch batch, double weight, bool training, int64_t step);

/* wk_evaluate, for a run that has taken `step` steps. The tally is empty before and after. */
const wk_evaluation *wki_evaluate(wki_model_task *task, wk_loader *loader, int64_t step);

#endif
