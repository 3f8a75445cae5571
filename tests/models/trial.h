/* Training the examples' models from weights and batches that are the same on every machine and device: small whole
 * numbers over a power of two. It uses public calls only. */
#ifndef WICK_TESTS_MODELS_TRIAL_H
#define WICK_TESTS_MODELS_TRIAL_H

#include "models/models.h"

typedef enum {
    TRIAL_FULL,  /* the benchmark's model and batch */
    TRIAL_SHORT, /* the same model on a few small samples */
    TRIAL_SMALL  /* a narrower model too, where it has a size to choose */
} trial_size;

typedef struct {
    wk_module *model;
    wk_optimizer *optimizer; /* AdamW with its defaults */
    wk_generator *generator;
    wk_ints batch_shape;
    int64_t classes;
    bool takes_tokens;
    wk_dtype dtype;
    wk_device device;
} trial;

/* `name` is mlp, resnet or gpt. */
trial trial_begin(const char *name, trial_size size, wk_dtype dtype, wk_device device, double dropout);
void trial_end(trial *t);

wk_batch trial_next_batch(const trial *t);

/* Forward and backward. Returns the mean loss, and stores the logits. */
wk_tensor *trial_differentiate(wk_module *model, wk_batch batch, wk_tensor **logits);
/* That, and an update with the gradients clipped to norm 1. They stay as backward left them. */
wk_tensor *trial_step(const trial *t, wk_batch batch);

#endif
