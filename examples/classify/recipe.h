/* All that is needed, beside the weights, to turn new data into labels. It is saved with them, behind "classify/". */
#ifndef WICK_EXAMPLES_CLASSIFY_RECIPE_H
#define WICK_EXAMPLES_CLASSIFY_RECIPE_H

#include "common/training.h"
#include "models/models.h"

/* Its texts and tensors belong to the scope. */
typedef struct {
    const char *model;
    const char *label;     /* the name of the column of classes */
    wk_strings classes;    /* one for each of the model's outputs */
    wk_strings columns;    /* a table's, one for each of the model's inputs; none for images */
    wk_tensor *mean, *std; /* float64, shaped as one input of the model */
} recipe;

typedef struct {
    const char *name;
    classifier_fn make;
    bool takes_images; /* as [C, H, W]; the others take a vector */
    int64_t batch_size;
} model_kind;

/* NULL if no model has that name. */
const model_kind *find_model(const char *name);

/* The recipe's model with fresh weights on the flags' device, and raw samples as that model takes them. */
wk_module *recipe_model(const recipe *self, const training_flags *flags);
wk_dataset *recipe_prepare(const recipe *self, wk_dataset *raw);

/* Saving goes through a state, and loading straight from the file. */
wk_status recipe_state(const recipe *self, wk_state *state);
wk_status recipe_load(recipe *self, const char *checkpoint);

/* Zeroed memory, and a copy of a text, that the scope owns; NULL with an error raised on failure. */
void *scope_memory(size_t count, size_t size);
char *scope_text(const char *text);

#endif
