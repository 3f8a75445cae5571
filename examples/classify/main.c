/* wick-classify: trains a classifier on images or on a table, and labels new data with it. */
#include <inttypes.h>

#include "inputs.h"
#include "predict.h"

enum {
    LEAST_BATCH_SIZE = 8,     /* below this, a batch's statistics are mostly noise */
    LEAST_STEPS_AN_EPOCH = 32 /* a small table needs steps too, for its weights and BatchNorm's averages to settle */
};

static int64_t choose_batch_size(const classify_flags *flags, int64_t samples) {
    int64_t usual = find_model(flags->model)->batch_size;
    int64_t size = samples / LEAST_STEPS_AN_EPOCH;
    size = size < LEAST_BATCH_SIZE ? LEAST_BATCH_SIZE : size > usual ? usual : size;
    /* BatchNorm cannot train on one row, and unless it is synchronised it sees only its rank's. */
    int64_t least = flags->training.sync_bn ? 2 : 2 * (int64_t)wk_comm_size(flags->training.comm);
    if (flags->training.batch_size && flags->training.batch_size < least) {
        wk_error_set(WK_ERROR_ARGUMENT,
                     "BatchNorm needs 2 samples on each rank. Give --sync-bn, or a --batch-size of at least %" PRId64,
                     least);
    }
    return flags->training.batch_size ? flags->training.batch_size : size > least ? size : least;
}

static wk_status add_recipe(wk_state *state, const void *made) {
    return recipe_state(made, state);
}

static const wk_fit_report *fit(const classify_flags *flags, const recipe *made, data_split data, wk_module *model) {
    const training_flags *training = &flags->training;
    wk_loader_options batches = WK_LOADER_DEFAULTS;
    batches.prefetch = training->prefetch;
    batches.batch_size = find_model(flags->model)->batch_size;
    wk_loader *test = wk_loader_new(recipe_prepare(made, data.test), &batches);
    wk_loader *train = training_loader(training, recipe_prepare(made, data.train),
                                       choose_batch_size(flags, wk_dataset_len(data.train)));

    wk_adam_options adam = WK_ADAMW_DEFAULTS;
    adam.lr = training->lr;
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), &adam);

    wk_fit_options options = fit_options_from(training);
    options.epochs = flags->epochs;
    options.schedule = wk_cosine_schedule_new(wk_fit_total_steps(train, &options), 0);
    options.validation = test;
    const wk_fit_report *report =
        run_training((training_run){training, adam.lr, add_recipe, made}, model, optimizer, train, options);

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
    remark("Training %s on %" PRId64 " samples with %" PRId64 " inputs and %zu classes; testing on %" PRId64 ".\n",
           made.model, wk_dataset_len(data.train), wk_numel(made.mean), made.classes.n, wk_dataset_len(data.test));

    wk_module *model = recipe_model(&made, &flags->training);
    const wk_fit_report *report = fit(flags, &made, data, model);
    if (report && is_first_rank() && (!flags->predict || predict(flags, &made, model) == WK_OK)) {
        printf("test_accuracy=%.4f\n", report->evaluation->accuracy);
    }
    wk_module_free(model);
}

int main(int argc, char **argv) {
    classify_flags flags = parse_flags(argc, argv);
    wk_scope run = wk_scope_begin();
    if (prepare_to_run(&flags.training) == WK_OK) {
        if (flags_ask_to_train(&flags)) {
            train(&flags);
        } else if (is_first_rank()) {
            predict_from_checkpoint(&flags);
        }
    }
    wk_scope_end(run, NULL);
    return finish_run(&flags.training);
}
