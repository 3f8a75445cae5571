/* All that is needed, beside the weights, to turn new data into labels. It is saved with them, behind "classify/". */
#ifndef WICK_EXAMPLES_CLASSIFY_RECIPE_H
#define WICK_EXAMPLES_CLASSIFY_RECIPE_H

#include <wick/wick.h>

/* Its texts and tensors belong to the scope. */
typedef struct {
    const char *model;
    const char *label;     /* the name of the column of classes */
    wk_strings classes;    /* one for each of the model's outputs */
    wk_strings columns;    /* a table's, one for each of the model's inputs; none for images */
    wk_tensor *mean, *std; /* float64, one for each input */
} recipe;

typedef wk_module *(*model_fn)(int64_t inputs, int64_t classes);
/* NULL if no model has that name. */
model_fn find_model(const char *name);

/* The recipe's model with fresh weights, and raw samples as that model takes them. */
wk_module *recipe_model(const recipe *self);
wk_dataset *recipe_prepare(const recipe *self, wk_dataset *raw);

/* Saving goes through a state, and loading straight from the file. */
wk_status recipe_state(const recipe *self, wk_state *state);
wk_status recipe_load(recipe *self, const char *checkpoint);

/* Zeroed memory, and a copy of a text, that the scope owns; NULL with an error raised on failure. */
void *scope_memory(size_t count, size_t size);
char *scope_text(const char *text);

#endif
