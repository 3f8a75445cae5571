/* wick-classify: trains a classifier on images or on a table, and labels new data with it. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "inputs.h"
#include "predict.h"

enum {
    USUAL_BATCH_SIZE = 128,
    LEAST_BATCH_SIZE = 8,     /* below this, a batch's statistics are mostly noise */
    LEAST_STEPS_AN_EPOCH = 32 /* a small table needs steps too, for its weights and BatchNorm's averages to settle */
};

static int64_t choose_batch_size(const classify_flags *flags, int64_t samples) {
    int64_t size = samples / LEAST_STEPS_AN_EPOCH;
    size = size < LEAST_BATCH_SIZE ? LEAST_BATCH_SIZE : size > USUAL_BATCH_SIZE ? USUAL_BATCH_SIZE : size;
    return flags->batch_size ? flags->batch_size : size;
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
}

typedef struct {
    const classify_flags *flags;
    const recipe *made;
} fit_context;

static wk_status add_recipe(wk_state *state, void *context) {
    return recipe_state(((const fit_context *)context)->made, state);
}

/* A checkpoint brings its own rate and order, which would otherwise override the flags in silence. */
static bool mention_overridden_flags(const wk_fit_report *report, void *context) {
    const classify_flags *flags = ((const fit_context *)context)->flags;
    double lr = 0;
    int64_t seed = 0;
    if (report->resumed_step >= 0 && !wk_state_get_double(report->state, "optimizer/param_groups/0/initial_lr", &lr) &&
        !wk_state_get_int(report->state, "loader/seed", &seed) && (lr != flags->lr || (uint64_t)seed != flags->seed)) {
        fprintf(stderr, "The run goes on as it began, with --lr %g and --seed %" PRIu64 ".\n", lr, (uint64_t)seed);
    }
    return true;
}

static const wk_fit_report *fit(const classify_flags *flags, const recipe *made, data_split data, wk_module *model) {
    wk_loader_options batches = WK_LOADER_DEFAULTS;
    batches.prefetch = flags->prefetch;
    batches.batch_size = USUAL_BATCH_SIZE;
    wk_loader *test = wk_loader_new(recipe_prepare(made, data.test), &batches);
    batches.batch_size = choose_batch_size(flags, wk_dataset_len(data.train));
    batches.shuffle = true;
    batches.seed = flags->seed;
    wk_loader *train = wk_loader_new(recipe_prepare(made, data.train), &batches);

    wk_adam_options adam = WK_ADAMW_DEFAULTS;
    adam.lr = flags->lr;
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), &adam);

    wk_fit_options options = WK_FIT_DEFAULTS;
    options.epochs = flags->epochs;
    options.stop_after = flags->stop_after;
    options.max_grad_norm = 1;
    options.schedule = wk_cosine_schedule_new(flags->epochs * wk_loader_len(train), 0);
    options.validation = test;
    options.progress = stderr;
    options.metrics_path = flags->metrics;
    options.log_every = flags->log_every;
    options.checkpoint_path = flags->checkpoint;
    options.checkpoint_every = flags->checkpoint_every;
    options.resume = flags->resume;
    options.add_state = add_recipe;
    options.on_start = mention_overridden_flags;
    options.user = &(fit_context){flags, made};

    /* Before and after training there is nothing to save, and a signal ends the program as usual. */
    handle_stop_signals(request_stop);
    const wk_fit_report *report = wk_fit(model, optimizer, train, &options);
    handle_stop_signals(SIG_DFL);

    wk_schedule_free(options.schedule);
    wk_optimizer_free(optimizer);
    wk_loader_free(train);
    wk_loader_free(test);
    return report;
}

static void train(const classify_flags *flags) {
    recipe made = {.model = flags->model};
    data_split data = flags->label ? read_training_table(flags, &made) : read_training_images(flags, &made);
    if (wk_dataset_len(data.train) < 2) {
        wk_error_set(WK_ERROR_SHAPE, "training takes at least 2 samples, beside those that are held out");
        return;
    }
    if (wk_error()) {
        return;
    }
    fprintf(stderr,
            "Training %s on %" PRId64 " samples with %" PRId64 " inputs and %zu classes; testing on %" PRId64 ".\n",
            made.model, wk_dataset_len(data.train), wk_numel(made.mean), made.classes.n, wk_dataset_len(data.test));

    wk_manual_seed(flags->seed);
    wk_module *model = recipe_model(&made);
    const wk_fit_report *report = fit(flags, &made, data, model);
    if (report && report->phase == WK_FIT_INTERRUPTED) {
        wk_error_set(WK_ERROR_USER, "interrupted. %s",
                     flags->checkpoint ? "The run is saved: repeat the command with --resume to go on"
                                       : "Nothing is saved, since there is no --checkpoint");
    } else if (report && (!flags->predict || predict(flags, &made, model) == WK_OK)) {
        printf("test_accuracy=%.4f\n", report->evaluation->accuracy);
    }
    wk_module_free(model);
}

/* Each rank would train alone, and all would write the same files. */
static bool is_one_of_several_ranks(void) {
    static const char *const SIZES[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < sizeof SIZES / sizeof SIZES[0]; i++) {
        const char *size = getenv(SIZES[i]);
        if (size && strtol(size, NULL, 10) > 1) {
            return true;
        }
    }
    return false;
}

int main(int argc, char **argv) {
    classify_flags flags = parse_flags(argc, argv);
    wk_set_num_threads((int)flags.threads);
    wk_scope run = wk_scope_begin();
    if (strcmp(flags.device, "cpu") != 0) {
        wk_error_set(WK_ERROR_UNSUPPORTED, "this version has no CUDA back end. Use --device cpu");
    } else if (is_one_of_several_ranks()) {
        wk_error_set(WK_ERROR_UNSUPPORTED, "this version trains in one process only. Start it without mpirun or srun");
    } else if (flags_ask_to_train(&flags)) {
        train(&flags);
    } else {
        predict_from_checkpoint(&flags);
    }
    wk_scope_end(run, NULL);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        wk_error_set(WK_ERROR_IO, "cannot write the results: %s", strerror(errno));
    }
    if (wk_error()) {
        fprintf(stderr, "wick-classify: %s\n", wk_error_message());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
