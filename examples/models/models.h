/* The models that the examples train and the benchmark times. They are made in float32 on the CPU, so a seed gives the
 * same weights whatever device they then move to. */
#ifndef WICK_EXAMPLES_MODELS_H
#define WICK_EXAMPLES_MODELS_H

#include <wick/wick.h>

/* Classifiers, which give [N, classes]. `dropout` comes before the last layer, and leaves the state's names alone. */
typedef wk_module *(*classifier_fn)(int64_t inputs, int64_t classes, double dropout);

/* For [N, widths[0]]: Linear, BatchNorm and ReLU to each further width, and a last Linear. */
wk_module *perceptron_new(wk_ints widths, int64_t classes, double dropout);
/* For [N, inputs]: Linear to 512, BatchNorm, ReLU, Linear to 256, BatchNorm, ReLU, Linear. */
wk_module *mlp_new(int64_t inputs, int64_t classes, double dropout);
/* For [N, inputs]: Linear to 64, BatchNorm, ReLU, Linear. */
wk_module *tiny_new(int64_t inputs, int64_t classes, double dropout);
/* For [N, channels, H, W]: a 3x3 convolution, residual blocks of width 16, 32 and 64, an average over the image, and a
 * Linear. */
wk_module *resnet_new(int64_t channels, int64_t classes, double dropout);
/* ResNet-18, under the state names of torchvision and timm. */
wk_module *resnet18_new(int64_t channels, int64_t classes, double dropout);

typedef struct {
    int64_t vocabulary, context, layers, width, heads;
    double dropout;
} gpt_config;

extern const gpt_config SMALL_GPT; /* for bytes: 4 layers of width 128 */
extern const gpt_config GPT2_124M;

/* GPT-2's architecture and state names: tokens [B, T], with T at most the context, give logits [B, T, vocabulary]. */
wk_module *gpt_new(gpt_config config);

/* The sizes of a model in GPT-2's published safetensors format. Only a file of gpt_save_published says how many
 * heads there are. In others they are taken to be 64 wide, as in all of GPT-2's sizes, and `heads` is 0 if that fails.
 */
gpt_config gpt_published_config(const char *path);
/* A model with that file's weights, and the reverse. */
wk_module *gpt_load_published(gpt_config config, const char *path);
wk_status gpt_save_published(wk_module *model, const char *path);

/* gpt_new without GPT-2's initial values, for weights that are about to be loaded. */
wk_module *gpt_skeleton_new(gpt_config config);

#endif
