/* Labelling new data. */
#ifndef WICK_EXAMPLES_CLASSIFY_PREDICT_H
#define WICK_EXAMPLES_CLASSIFY_PREDICT_H

#include "flags.h"
#include "recipe.h"

/* Prints the label column's name, then a label for each sample of --predict. */
wk_status predict(const classify_flags *flags, const recipe *trained, wk_module *model);

/* The same, with the recipe and the weights from --checkpoint. */
wk_status predict_from_checkpoint(const classify_flags *flags);

#endif
