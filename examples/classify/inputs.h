/* The two kinds of data that wick-classify reads: images and tables. */
#ifndef WICK_EXAMPLES_CLASSIFY_INPUTS_H
#define WICK_EXAMPLES_CLASSIFY_INPUTS_H

#include "flags.h"
#include "recipe.h"

/* Raw samples, which the scope owns. */
typedef struct {
    wk_dataset *train, *test;
} data_split;

/* These read --data, and fill in all of the recipe but its model. */
data_split read_training_images(const classify_flags *flags, recipe *out);
data_split read_training_table(const classify_flags *flags, recipe *out);

/* These read --predict. */
wk_dataset *read_new_images(const classify_flags *flags, const recipe *trained);
wk_dataset *read_new_table(const classify_flags *flags, const recipe *trained);

#endif
