/* wick-gpt: trains a GPT on text or fine-tunes GPT-2, and samples from it. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "sample.h"
#include "sizes.h"

enum { EVALUATION_BATCHES = 20, STEPS_TO_EACH_WARM_UP_STEP = 20 };

static const double WEIGHT_DECAY = 0.1, FINAL_RATE_FACTOR = 0.1;
static const double BETA2 = 0.95; /* a short memory of the gradients' size keeps a transformer's loss from spiking */

/* The build joins the project's sources into one file, which lies beside the programs' folder. */
static const char *find_own_sources(void) {
    static const char FROM_PROGRAMS[] = "/../share/wick/sources.txt";
    static char path[PATH_MAX + sizeof FROM_PROGRAMS];
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    if (slash) {
        memcpy(slash, FROM_PROGRAMS, sizeof FROM_PROGRAMS);
    }
    if (!slash || access(path, R_OK) != 0) {
        wk_error_set(WK_ERROR_NOT_FOUND, "Wick's sources, the default text, are not at '%s'. Give --data FILE", path);
    }
    return path;
}

static wk_dataset *read_windows(const gpt_flags *flags, gpt_config config) {
    const char *own_sources = flags->data_count ? NULL : find_own_sources();
    wk_strings paths = own_sources ? WK_STRINGS(own_sources) : (wk_strings){flags->data, flags->data_count};
    for (size_t i = 0; i < paths.n && config.vocabulary != BYTE_VOCABULARY; i++) {
        if (!strcasestr(basename(paths.v[i]), ".npy")) {
            wk_error_set(WK_ERROR_ARGUMENT,
                         "'%s' would be read as bytes, but the model has %" PRId64 " tokens. Give a .npy of their ids",
                         paths.v[i], config.vocabulary);
        }
    }
    wk_token_options options = WK_TOKEN_DEFAULTS;
    options.stride = 1; /* a window may start anywhere */
    return wk_token_files_dataset(paths, choose_window(flags, config), &options);
}

/* Matrices decay. Biases and the norms' gains, which come second, do not. */
static wk_optimizer *optimizer_new(const wk_module *model, double lr) {
    wk_tensors all = wk_parameters(model);
    wk_tensor **sorted = wk_data_ptr(wk_empty(WK_INTS((int64_t)all.n, sizeof *sorted), WK_U8, WK_CPU));
    size_t matrices = 0;
    size_t others = all.n;
    for (size_t i = 0; sorted && i < all.n; i++) {
        sorted[wk_dim(all.v[i]) == 2 ? matrices++ : --others] = all.v[i];
    }
    wk_adam_options options = WK_ADAMW_DEFAULTS;
    options.lr = lr;
    options.beta2 = BETA2;
    options.weight_decay = WEIGHT_DECAY;
    wk_optimizer *optimizer = wk_adamw_new((wk_tensors){sorted, matrices}, &options);
    if (optimizer) {
        options.weight_decay = 0;
        wk_adam_add_param_group(optimizer, (wk_tensors){sorted + matrices, all.n - matrices}, &options);
    }
    return optimizer;
}

static const wk_fit_report *fit(const gpt_flags *flags, gpt_config config, wk_dataset *windows, wk_module *model) {
    const training_flags *training = &flags->training;
    wk_dataset *train = NULL;
    wk_dataset *held_out = NULL;
    wk_token_split(windows, flags->holdout, &train, &held_out);
    wk_loader *loader = training_loader(training, train, training->batch_size);
    wk_optimizer *optimizer = optimizer_new(model, training->lr);
    int64_t warm_up = flags->steps / STEPS_TO_EACH_WARM_UP_STEP;

    wk_fit_options options = fit_options_from(training);
    options.steps = flags->steps;
    options.class_dim = WK_CLASS_DIM_LAST;
    options.schedule = wk_warmup_schedule_new(warm_up, 1 / (double)(warm_up + 1),
                                              wk_cosine_schedule_new(flags->steps - warm_up, FINAL_RATE_FACTOR));
    /* Shuffled, so that the few batches of an evaluation come from all over the held-out part. */
    options.validation = training_loader(training, held_out, training->batch_size);
    options.evaluate_every = flags->evaluate_every;
    options.evaluate_batches = EVALUATION_BATCHES;
    const wk_fit_report *report =
        run_training((training_run){training, training->lr, add_sizes, &config}, model, optimizer, loader, options);

    wk_loader_free(options.validation);
    wk_schedule_free(options.schedule);
    wk_optimizer_free(optimizer);
    wk_loader_free(loader);
    return report;
}

static wk_module *model_new(const gpt_flags *flags, gpt_config config, const char *checkpoint) {
    if (wk_error()) {
        return NULL;
    }
    wk_module *model = checkpoint          ? gpt_skeleton_new(config)
                       : flags->pretrained ? gpt_load_published(config, flags->pretrained)
                                           : gpt_new(config);
    if (checkpoint) {
        load_weights(model, checkpoint);
    }
    wk_module_to(model, flags->training.device);
    return wk_module_finish(model);
}

/* What can be refused comes before the model, which may take seconds to make. */
static void run(const gpt_flags *flags) {
    const char *checkpoint = flags->sample_only ? flags->training.checkpoint : NULL;
    gpt_config config = checkpoint ? read_sizes(checkpoint) : choose_sizes(flags);
    wk_tensor *prompt = read_prompt(flags, config.vocabulary);
    wk_dataset *windows = flags->sample_only ? NULL : read_windows(flags, config);
    wk_module *model = model_new(flags, config, checkpoint);
    const wk_fit_report *report = model && windows ? fit(flags, config, windows, model) : NULL;
    if (flags->export_path && is_first_rank() && !wk_error()) {
        gpt_save_published(model, flags->export_path);
    }
    if (is_first_rank() && print_sample(flags, config, model, prompt) == WK_OK && report) {
        printf("val_loss=%.4f\n", report->evaluation->loss);
    }
    wk_module_free(model);
}

int main(int argc, char **argv) {
    gpt_flags flags;
    parse_flags(&flags, argc, argv);
    wk_scope scope = wk_scope_begin();
    if (prepare_to_run(&flags.training) == WK_OK) {
        run(&flags);
    }
    wk_scope_end(scope, NULL);
    return finish_run(&flags.training);
}
