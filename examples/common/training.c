/* The training programs' common flags, and running wk_fit by them. */
#include "training.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>

const char TRAINING_HELP[] =
    "Running\n"
    "  --device cpu|cuda         or a card such as cuda:1 (default cpu)\n"
    "  --precision f32|bf16      bf16 multiplies in bfloat16, and keeps float32 weights, norms and losses\n"
    "  --tf32                    let a GPU multiply float32 with 10 bits of fraction, which is faster\n"
    "  --threads N               the result is the same with any number (default: OpenMP's)\n"
    "  --prefetch N              batches to read ahead, on a thread of their own (default 0)\n"
    "  --accumulate N            add up the gradients of so many batches for each step (default 1)\n"
    "  --patience N              stop early after so many evaluations in a row with no lower loss\n"
    "  --summary                 print the model's layers before training\n"
    "\n"
    "Under mpirun or srun, the ranks share each batch of --batch-size samples, and with --device cuda take a GPU each\n"
    "  --sync-bn                 BatchNorm sees the whole batch, as in one process, and not only its rank's part\n"
    "  --shard-optimizer         each rank keeps a part of the optimizer's state, which saves memory\n"
    "\n"
    "Saving\n"
    "  --checkpoint FILE         save the run there when it ends, and on SIGINT, SIGTERM or SIGUSR1\n"
    "  --checkpoint-every STEPS  and after so many steps\n"
    "  --resume                  go on from that file, or start afresh if it does not exist\n"
    "  --stop-after STEP         end at that step of the full schedule, then save and evaluate\n"
    "  --metrics FILE            write JSON Lines: step, loss, lr and grad_norm, and each evaluation\n"
    "  --tensorboard FOLDER      write the same as an event file for TensorBoard\n"
    "  --log-every STEPS         between the training lines of those two (default 1)\n"
    "  --curves FILE             draw the curves as an SVG picture\n"
    "\n"
    "Results go to standard output, and progress to standard error. WICK_PROFILE=1 adds time and memory by op.\n"
    "Exit status: 0 on success, 2 for wrong usage, and 1 otherwise, an interrupted run included.\n";

static bool take_saving_flag(cursor *c, training_flags *flags) {
    if (take_switch(c, "--resume")) {
        flags->resume = true;
    } else if (take(c, "--checkpoint")) {
        flags->checkpoint = c->value;
    } else if (take(c, "--checkpoint-every")) {
        flags->checkpoint_every = count_from(c, 1);
    } else if (take(c, "--stop-after")) {
        flags->stop_after = (int64_t)whole_number(c, 1, INT64_MAX);
    } else if (take(c, "--metrics")) {
        flags->metrics = c->value;
    } else if (take(c, "--tensorboard")) {
        flags->tensorboard = c->value;
    } else if (take(c, "--log-every")) {
        flags->log_every = count_from(c, 1);
    } else if (take(c, "--curves")) {
        flags->curves = c->value;
    } else {
        return false;
    }
    return true;
}

bool take_training_flag(cursor *c, training_flags *flags) {
    enum { MAX_THREADS = 1024 };
    if (take(c, "--batch-size")) {
        flags->batch_size = count_from(c, 1);
    } else if (take(c, "--lr")) {
        flags->lr = positive_number(c, INFINITY);
    } else if (take(c, "--dropout")) {
        flags->dropout = number_from_zero(c, 1);
    } else if (take(c, "--seed")) {
        flags->seed = whole_number(c, 0, UINT64_MAX);
    } else if (take(c, "--device")) {
        flags->device = device_value(c);
    } else if (take(c, "--precision")) {
        flags->precision = precision_value(c);
    } else if (take_switch(c, "--tf32")) {
        flags->tf32 = true;
    } else if (take(c, "--threads")) {
        flags->threads = (int64_t)whole_number(c, 1, MAX_THREADS);
    } else if (take(c, "--prefetch")) {
        flags->prefetch = count_from(c, 0);
    } else if (take(c, "--accumulate")) {
        flags->accumulate = count_from(c, 1);
    } else if (take(c, "--patience")) {
        flags->patience = count_from(c, 1);
    } else if (take_switch(c, "--summary")) {
        flags->summary = true;
    } else if (take_switch(c, "--sync-bn")) {
        flags->sync_bn = true;
    } else if (take_switch(c, "--shard-optimizer")) {
        flags->shard_optimizer = true;
    } else {
        return take_saving_flag(c, flags);
    }
    return true;
}

void check_training_flags(const training_flags *flags, const named_file *inputs, size_t count) {
    if (!flags->checkpoint && (flags->resume || flags->checkpoint_every)) {
        usage_error("%s needs --checkpoint FILE", flags->resume ? "--resume" : "--checkpoint-every");
    }
    enum { WRITTEN = 3 };
    named_file files[WRITTEN + 1] = {
        {"--checkpoint", flags->checkpoint}, {"--metrics", flags->metrics}, {"--curves", flags->curves}};
    for (size_t i = 0; i < count; i++) {
        files[WRITTEN] = inputs[i];
        refuse_overwriting(files, WRITTEN + 1, WRITTEN);
    }
}

static int own_rank;

bool is_first_rank(void) {
    return own_rank == 0;
}

void remark(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (is_first_rank()) {
        vfprintf(stderr, format, arguments);
    }
    va_end(arguments);
}

wk_status prepare_to_run(training_flags *flags) {
    wk_set_num_threads((int)flags->threads);
    flags->comm = wk_comm_new(NULL);
    own_rank = wk_comm_rank(flags->comm);
    if (wk_comm_size(flags->comm) > 1) {
        if (flags->device.index > 0) {
            return wk_error_set(WK_ERROR_DEVICE, "each rank takes a GPU of its own: give --device cuda, and choose "
                                                 "among the cards with CUDA_VISIBLE_DEVICES");
        }
        wk_comm_device(flags->comm, flags->device.type, &flags->device);
    }
    wk_manual_seed(flags->seed);
    wk_set_tf32(flags->tf32);
    return wk_device_synchronize(flags->device);
}

/* A rank that fails says so before it tells the others, because a launcher ends them all once one exits. Of those that
 * only heard of a failure two speak, since rank 0 may be the one that died. An interruption is rank 0's to report. */
int finish_run(training_flags *flags) {
    bool has_news = is_first_rank() || (wk_error() == WK_ERROR_RANK ? own_rank == 1 : wk_error() != WK_ERROR_USER);
    int status = has_news ? finish_program() : EXIT_FAILURE;
    if (wk_error() && wk_error() != WK_ERROR_USER) {
        wk_comm_abort(flags->comm, NULL);
    }
    wk_comm_free(flags->comm);
    flags->comm = NULL;
    return status;
}

wk_loader *training_loader(const training_flags *flags, wk_dataset *dataset, int64_t batch_size) {
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = batch_size;
    options.shuffle = true;
    options.seed = flags->seed;
    options.prefetch = flags->prefetch;
    return wk_loader_new(dataset, &options);
}

wk_fit_options fit_options_from(const training_flags *flags) {
    wk_fit_options options = WK_FIT_DEFAULTS;
    options.stop_after = flags->stop_after;
    options.accumulate = flags->accumulate;
    options.precision = flags->precision;
    options.max_grad_norm = 1;
    options.patience = flags->patience;
    options.progress = stderr;
    options.metrics_path = flags->metrics;
    options.tensorboard_path = flags->tensorboard;
    options.curves_path = flags->curves;
    options.log_every = flags->log_every;
    options.checkpoint_path = flags->checkpoint;
    options.checkpoint_every = flags->checkpoint_every;
    options.resume = flags->resume;
    options.comm = flags->comm;
    return options;
}

static void request_stop(int number) {
    (void)number;
    wk_request_stop();
}

static void handle_stop_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL); /* which launchers pass on, with no SIGKILL behind it */
}

static wk_status add_state(wk_state *state, void *user) {
    const training_run *run = user;
    wk_state_require_double(state, "flags/", "dropout", run->flags->dropout,
                            "resume with the --dropout that the run began with");
    if (run->flags->dropout == 0) {
        wk_state_set_optional(state, "flags/", "dropout");
    }
    return run->add_state(state, run->user);
}

/* A checkpoint brings its own rate and order, which would otherwise override the flags in silence. */
static bool mention_overridden_flags(const wk_fit_report *report, void *user) {
    const training_run *run = user;
    double lr = 0;
    int64_t seed = 0;
    if (report->resumed_step >= 0 && !wk_state_get_double(report->state, "optimizer/param_groups/0/initial_lr", &lr) &&
        !wk_state_get_int(report->state, "loader/seed", &seed) &&
        (lr != run->lr || (uint64_t)seed != run->flags->seed)) {
        remark("The run goes on as it began, with --lr %g and --seed %" PRIu64 ".\n", lr, (uint64_t)seed);
    }
    return true;
}

const wk_fit_report *run_training(training_run run, wk_module *model, wk_optimizer *optimizer, wk_loader *loader,
                                  wk_fit_options options) {
    if (run.flags->sync_bn && wk_comm_size(options.comm) > 1) {
        wk_convert_sync_batchnorm(model, options.comm);
    }
    if (run.flags->shard_optimizer) {
        wk_optimizer_shard(optimizer, options.comm);
    }
    if (run.flags->summary && is_first_rank()) {
        wk_module_print(model, stderr);
    }
    options.add_state = add_state;
    options.on_start = mention_overridden_flags;
    options.user = &run;

    /* Before and after training there is nothing to save, and a signal ends the program as usual. */
    handle_stop_signals(request_stop);
    const wk_fit_report *report = wk_fit(model, optimizer, loader, &options);
    handle_stop_signals(SIG_DFL);

    if (report && report->phase == WK_FIT_INTERRUPTED) {
        wk_error_set(WK_ERROR_USER, "interrupted. %s",
                     run.flags->checkpoint ? "The run is saved: repeat the command with --resume to go on"
                                           : "Nothing is saved, since there is no --checkpoint");
        return NULL;
    }
    return report;
}

wk_status load_weights(wk_module *model, const char *checkpoint) {
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = "model/";
    wk_state *weights = wk_state_new();
    wk_module_state(model, weights, options.prefix);
    wk_checkpoint_load(weights, checkpoint, &options);
    wk_state_free(weights);
    return wk_error();
}
