/* The run that the loop's tests share. */
#include "tests/train/loop/trainer.h"

#include <string.h>

#include "core/runtime/scope.h"

wk_dataset *some_points(uint64_t seed) {
    wk_generator *generator = wk_generator_new(seed);
    wk_tensor *inputs = wk_randn(WK_INTS(SAMPLES, 4), WK_F32, WK_CPU, generator);
    wk_generator_free(generator);
    return wk_tensor_dataset(inputs, wk_argmax_dim(wk_slice(inputs, 1, 0, 3, 1), 1, false));
}

wk_loader *loader_of(wk_dataset *dataset, int64_t batch_size, bool shuffle) {
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = batch_size;
    options.shuffle = shuffle;
    return wk_loader_new(dataset, &options);
}

static wk_tensor *add_noise(wk_module *self, wk_tensor *x) {
    return wk_module_is_training(self) ? wk_add(x, wk_normal_(wk_empty_like(x), 0, 0.1, NULL)) : x;
}

trainer trainer_make(uint64_t seed, wk_dtype dtype) {
    wk_manual_seed(seed);
    wk_linear_options linear = WK_LINEAR_DEFAULTS;
    wk_batch_norm_options norm = WK_BATCH_NORM_DEFAULTS;
    linear.dtype = norm.dtype = dtype;
    trainer self = {.options = WK_FIT_DEFAULTS};
    self.model =
        wk_sequential_new(WK_MODULES(wk_linear_new(4, 8, &linear), wk_batch_norm_new(8, &norm), wk_relu_new(NULL),
                                     wk_module_new("Noise", add_noise, NULL, 0), wk_linear_new(8, 3, &linear)));
    wk_tensors parameters = wk_parameters(self.model);
    wk_adam_options adam = WK_ADAMW_DEFAULTS;
    adam.lr = 0.05;
    self.optimizer = wk_adamw_new(wk_parameters(wk_get_submodule(self.model, "4")), &adam);
    adam.weight_decay = 0;
    wk_adam_add_param_group(self.optimizer, (wk_tensors){parameters.v, parameters.n ? parameters.n - 2 : 0}, &adam);
    self.loader = loader_of(wk_dataset_cast(some_points(1), dtype), BATCH_SIZE, true);
    self.options.epochs = EPOCHS;
    self.options.max_grad_norm = 1;
    self.options.schedule = wk_warmup_schedule_new(2, 0.5, wk_cosine_schedule_new(TOTAL_STEPS - 2, 0));
    self.options.ema = wk_ema_new(parameters, 0.5);
    self.options.validation = loader_of(wk_dataset_cast(some_points(2), dtype), 16, false);
    return self;
}

const wk_fit_report *trainer_fit(trainer *self) {
    return wk_fit(self->model, self->optimizer, self->loader, &self->options);
}

void trainer_free(trainer *self) {
    wk_loader_free(self->options.validation);
    wk_plateau_free(self->options.plateau);
    wk_ema_free(self->options.ema);
    wk_schedule_free(self->options.schedule);
    wk_loader_free(self->loader);
    wk_optimizer_free(self->optimizer);
    wk_module_free(self->model);
}

wk_tensor *trainer_weights(const trainer *self) {
    wk_tensors lists[] = {wk_parameters(self->model), wk_buffers(self->model), wk_ema_averages(self->options.ema)};
    wk_tensor *all = wk_zeros(WK_INTS(0), WK_F64, WK_CPU);
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        for (size_t i = 0; i < lists[k].n; i++) {
            all = wk_cat(WK_TENSORS(all, wk_reshape(wk_to_device(wk_detach(lists[k].v[i]), WK_CPU), WK_INTS(-1))), 0);
        }
    }
    return all;
}

const char *read_text(const char *path) {
    enum { MOST = 1 << 16 };
    char *text = wki_scope_alloc(MOST, 1);
    FILE *file = fopen(path, "r");
    ck_assert_msg(text && file, "cannot read %s", path);
    ck_assert_uint_lt(fread(text, 1, MOST, file), MOST);
    fclose(file);
    return text;
}

void write_text(const char *path, const char *text, size_t length) {
    FILE *file = fopen(path, "w");
    ck_assert(file && fwrite(text, 1, length, file) == length && fclose(file) == 0);
}

int count_of(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++) {
        count++;
    }
    return count;
}

void assert_same_file(const char *path, const char *other_path) {
    FILE *file = fopen(path, "r");
    FILE *other = fopen(other_path, "r");
    ck_assert_msg(file && other, "cannot read %s and %s", path, other_path);
    int byte = 0;
    bool is_same = true;
    while (is_same && byte != EOF) {
        byte = getc(file);
        is_same = byte == getc(other);
    }
    ck_assert_msg(is_same, "%s and %s differ at byte %ld", path, other_path, ftell(file));
    fclose(file);
    fclose(other);
}

int64_t stored_step(const char *path) {
    wk_state *state = wk_checkpoint_read(path, NULL);
    int64_t step = -1;
    wk_state_get_int(state, "loop/step", &step);
    wk_state_free(state);
    assert_ok();
    return step;
}
