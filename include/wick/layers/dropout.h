/* Dropout layers. In eval mode they return their input. */
#ifndef WICK_LAYERS_DROPOUT_H
#define WICK_LAYERS_DROPOUT_H

#include <wick/module.h>
#include <wick/random.h>

typedef struct wk_dropout_options {
    size_t size;
    bool inplace; /* write the result over the input */
    /* For the masks. NULL is that of the thread that runs the module, which the training loop saves and resumes. Any
     * other must outlive the module, and is the caller's to save. */
    wk_generator *generator;
} wk_dropout_options;
#define WK_DROPOUT_DEFAULTS \
    { sizeof(wk_dropout_options), false, NULL }
WK_API wk_status wk_dropout_options_init(wk_dropout_options *options, size_t size);

/* wk_dropout, and the three that drop whole channels. PyTorch's default p is 0.5. */
WK_API wk_module *wk_dropout_new(double p, const wk_dropout_options *options);
WK_API wk_module *wk_dropout1d_new(double p, const wk_dropout_options *options);
WK_API wk_module *wk_dropout2d_new(double p, const wk_dropout_options *options);
WK_API wk_module *wk_dropout3d_new(double p, const wk_dropout_options *options);

#endif
