/* Wick's side of model_parity.py. It writes all that PyTorch needs to repeat a run, and what came out, to a safetensors
 * file.
 *
 *     record_model train mlp|resnet|gpt full|short float32|float64 STEPS OUT
 *     record_model published gpt2|resnet18 WEIGHTS BATCH OUT */
#include <stdlib.h>
#include <string.h>

#include "common/arguments.h"
#include "tests/models/trial.h"

static void add_numbered(wk_state *record, const char *prefix, long step, wk_tensor *t) {
    char name[24];
    snprintf(name, sizeof name, "%ld", step);
    wk_state_add_tensor(record, prefix, name, t);
}

/* The linker sends the models' ReLUs through here, so that PyTorch can be told what each gave. */
static wk_state *relu_record;
static long relu_count;

static wk_tensor *note_relu(wk_tensor *result) {
    if (relu_record) {
        add_numbered(relu_record, "relu/", relu_count++, wk_clone(wk_detach(result)));
    }
    return result;
}

wk_tensor *__real_wk_relu(wk_tensor *t), *__real_wk_relu_(wk_tensor *self);
wk_tensor *__wrap_wk_relu(wk_tensor *t), *__wrap_wk_relu_(wk_tensor *self);

wk_tensor *__wrap_wk_relu(wk_tensor *t) {
    return note_relu(__real_wk_relu(t));
}

wk_tensor *__wrap_wk_relu_(wk_tensor *self) {
    return note_relu(__real_wk_relu_(self));
}

static void add_copies(wk_state *record, const char *prefix, wk_tensors tensors, wk_strings names,
                       wk_tensor *(*part)(wk_tensor *)) {
    for (size_t i = 0; i < tensors.n; i++) {
        wk_state_add_tensor(record, prefix, names.v[i], wk_clone(part(tensors.v[i])));
    }
}

static void add_parameters(wk_state *record, const char *prefix, wk_module *model, wk_tensor *(*part)(wk_tensor *)) {
    wk_strings names;
    wk_tensors parameters = wk_named_parameters(model, &names);
    add_copies(record, prefix, parameters, names, part);
}

static void add_buffers(wk_state *record, wk_module *model) {
    wk_strings names;
    wk_tensors buffers = wk_named_buffers(model, &names);
    add_copies(record, "buffer/", buffers, names, wk_detach);
}

static void record_training(wk_state *record, const char *name, trial_size size, wk_dtype dtype, long steps) {
    trial t = trial_begin(name, size, dtype, WK_CPU, 0);
    relu_record = dtype == WK_F32 ? record : NULL;
    add_parameters(record, "start/", t.model, wk_detach);
    for (long step = 0; step < steps && !wk_error(); step++) {
        wk_batch batch = trial_next_batch(&t);
        add_numbered(record, "inputs/", step, batch.inputs);
        add_numbered(record, "targets/", step, batch.targets);
        add_numbered(record, "loss/", step, trial_step(&t, batch));
        if (step == 0) {
            add_parameters(record, "grad/", t.model, wk_grad);
        }
    }
    add_buffers(record, t.model);
    trial_end(&t);
}

static wk_module *load_published(const char *name, const char *weights) {
    if (strcmp(name, "gpt2") == 0) {
        return gpt_load_published(gpt_published_config(weights), weights);
    }
    wk_module *model = resnet18_new(3, 1000, 0);
    wk_state *state = wk_state_new();
    wk_module_state(model, state, NULL);
    wk_checkpoint_load(state, weights, NULL);
    wk_state_free(state);
    return wk_module_finish(model);
}

/* A pass in eval mode, and then one in training mode. */
static void record_published(wk_state *record, const char *name, const char *weights, const char *batch_path) {
    wk_module *model = load_published(name, weights);
    wk_state *given = wk_checkpoint_read(batch_path, NULL);
    wk_batch batch = {wk_state_get_tensor(given, "inputs"), wk_state_get_tensor(given, "targets")};
    wk_module_eval(model);
    wk_state_add_tensor(record, NULL, "eval_logits", wk_detach(wk_forward(model, batch.inputs)));
    wk_module_train(model, true);
    relu_record = record;
    wk_tensor *logits = NULL;
    wk_state_add_tensor(record, NULL, "loss", trial_differentiate(model, batch, &logits));
    wk_state_add_tensor(record, NULL, "logits", wk_detach(logits));
    add_parameters(record, "grad/", model, wk_grad);
    add_buffers(record, model);
    wk_state_free(given);
    wk_module_free(model);
}

int main(int argc, char **argv) {
    wk_scope scope = wk_scope_begin();
    wk_state *record = wk_state_new();
    if (argc == 7 && strcmp(argv[1], "train") == 0) {
        record_training(record, argv[2], strcmp(argv[3], "full") == 0 ? TRIAL_FULL : TRIAL_SHORT,
                        strcmp(argv[4], "float64") == 0 ? WK_F64 : WK_F32, strtol(argv[5], NULL, 10));
    } else if (argc == 6 && strcmp(argv[1], "published") == 0) {
        record_published(record, argv[2], argv[3], argv[4]);
    } else {
        wk_error_set(WK_ERROR_ARGUMENT, "this is a part of scripts/parity, which gives it its arguments");
    }
    wk_checkpoint_save(record, argv[argc - 1], NULL);
    wk_state_free(record);
    wk_scope_end(scope, NULL);
    return finish_program();
}
