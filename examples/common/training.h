/* What the training programs share: their common flags, and a run of wk_fit that follows them. */
#ifndef WICK_EXAMPLES_COMMON_TRAINING_H
#define WICK_EXAMPLES_COMMON_TRAINING_H

#include "arguments.h"

/* A text that was not given is NULL, and such a number is 0, unless the help names a default. */
typedef struct {
    const char *checkpoint, *metrics, *tensorboard, *curves;
    int64_t batch_size, accumulate, patience, threads, prefetch, checkpoint_every, stop_after, log_every;
    uint64_t seed;
    double lr, dropout;
    wk_device device;
    wk_dtype precision;
    bool tf32, resume, summary, sync_bn, shard_optimizer;
    wk_comm *comm; /* from prepare_to_run */
} training_flags;

#define TRAINING_FLAGS_DEFAULTS \
    { .accumulate = 1, .log_every = 1, .precision = WK_F32 }

/* It describes all of these but --batch-size, --lr, --dropout and --seed, which mean more to each program. */
extern const char TRAINING_HELP[];

bool take_training_flag(cursor *c, training_flags *flags);
/* `inputs` are the program's files that it must not write. */
void check_training_flags(const training_flags *flags, const named_file *inputs, size_t count);

/* Joins the other ranks, if a launcher started any, sets the threads and the seed, and checks that the device is there.
 * finish_run undoes it, and returns the exit status. */
wk_status prepare_to_run(training_flags *flags);
int finish_run(training_flags *flags);

/* Results and remarks come from rank 0 alone. `remark` prints on standard error. */
bool is_first_rank(void);
void remark(const char *format, ...) WK_PRINTF(1, 2);

/* A shuffling loader, and the options of a run with gradients clipped to norm 1. */
wk_loader *training_loader(const training_flags *flags, wk_dataset *dataset, int64_t batch_size);
wk_fit_options fit_options_from(const training_flags *flags);

/* wk_fit, during which SIGINT, SIGTERM and SIGUSR1 save the run and make this an error. `lr` is the optimizer's rate,
 * and `user` goes to `add_state`. The options' own on_start, add_state and user are not used. */
typedef struct {
    const training_flags *flags;
    double lr;
    wk_status (*add_state)(wk_state *state, const void *user);
    const void *user;
} training_run;
const wk_fit_report *run_training(training_run run, wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                                  wk_fit_options options);

/* Loads the weights alone from a run's checkpoint. */
wk_status load_weights(wk_module *model, const char *checkpoint);

#endif
