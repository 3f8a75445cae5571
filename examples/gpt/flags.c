/* Reading and checking wick-gpt's command line. */
#include "flags.h"

#include <math.h>
#include <stdlib.h>

static const char HELP[] =
    "Usage: wick-gpt [FLAGS]\n"
    "Trains a GPT on text, byte by byte, or fine-tunes GPT-2 on token ids. It then prints a sample, and a last line\n"
    "such as val_loss=1.4321.\n"
    "\n"
    "  wick-gpt --data novel.txt --checkpoint novel.h5 --resume\n"
    "  wick-gpt --checkpoint novel.h5 --sample-only --prompt 'It was'\n"
    "  wick-gpt --pretrained gpt2/model.safetensors --data tokens.npy --export tuned.safetensors\n"
    "\n"
    "Data\n"
    "  --data FILE               any file as bytes, or a .npy vector of token ids; may be repeated\n"
    "                            (default: Wick's own sources)\n"
    "  --holdout SHARE           the share at the end to evaluate on (default 0.05)\n"
    "\n"
    "Model: GPT-2's architecture\n"
    "  --layers N                (default 4)\n"
    "  --width N                 (default 128)\n"
    "  --heads N                 (default 4; with --pretrained, an export's own, or one for each 64 of the width)\n"
    "  --context N               tokens in a training window (default 128, or 256 with --pretrained)\n"
    "  --vocabulary N            one more than the largest token id (default 256)\n"
    "  --pretrained FILE         take the sizes and weights from GPT-2's published safetensors\n"
    "  --export FILE             save the final weights in that format\n"
    "\n"
    "Training: AdamW, with a warm-up, a cosine decay and gradients clipped to norm 1\n"
    "  --steps N                 (default 2000, or 200 with --pretrained)\n"
    "  --batch-size N            windows in a batch (default 16, or 4 with --pretrained)\n"
    "  --lr RATE                 at its peak (default 3e-3, or 1e-4 with --pretrained)\n"
    "  --dropout SHARE           (default 0)\n"
    "  --evaluate-every STEPS    on at most 20 batches (default: ten times a run)\n"
    "  --seed N                  for the weights, the order and the sample (default 0)\n"
    "\n"
    "Sampling: text if the vocabulary is 256, and otherwise token ids with spaces between\n"
    "  --sample N                tokens to add to the prompt (default 400, or 40 with --pretrained)\n"
    "  --prompt TEXT             text, or ids likewise (default: a line break, or the last id)\n"
    "  --temperature T           0 always takes the likeliest token (default 0.8)\n"
    "  --top-k N                 choose among so many of the likeliest (default 40)\n"
    "  --sample-only             do not train: sample from --checkpoint, or else from --pretrained\n"
    "\n";

static bool take_model_flag(cursor *c, gpt_flags *flags) {
    if (take(c, "--layers")) {
        flags->sizes.layers = count_from(c, 1);
    } else if (take(c, "--width")) {
        flags->sizes.width = count_from(c, 1);
    } else if (take(c, "--heads")) {
        flags->sizes.heads = count_from(c, 1);
    } else if (take(c, "--context")) {
        flags->sizes.context = count_from(c, 1);
    } else if (take(c, "--vocabulary")) {
        flags->sizes.vocabulary = count_from(c, 2);
    } else if (take(c, "--pretrained")) {
        flags->pretrained = c->value;
    } else if (take(c, "--export")) {
        flags->export_path = c->value;
    } else {
        return false;
    }
    return true;
}

static void take_flag(cursor *c, gpt_flags *flags) {
    if (asks_for_help(c)) {
        printf("%s%s", HELP, TRAINING_HELP);
        exit(EXIT_SUCCESS);
    } else if (take(c, "--data")) {
        if (flags->data_count == MAX_DATA_FILES) {
            usage_error("--data can be given at most %d times", MAX_DATA_FILES);
        }
        flags->data[flags->data_count++] = c->value;
    } else if (take(c, "--holdout")) {
        flags->holdout = positive_number(c, 1);
    } else if (take(c, "--steps")) {
        flags->steps = count_from(c, 1);
    } else if (take(c, "--evaluate-every")) {
        flags->evaluate_every = count_from(c, 1);
    } else if (take(c, "--sample")) {
        flags->sample = count_from(c, 0);
    } else if (take(c, "--prompt")) {
        flags->prompt = c->value;
    } else if (take(c, "--temperature")) {
        flags->temperature = number_from_zero(c, INFINITY);
    } else if (take(c, "--top-k")) {
        flags->top_k = count_from(c, 1);
    } else if (take_switch(c, "--sample-only")) {
        flags->sample_only = true;
    } else if (!take_model_flag(c, flags) && !take_training_flag(c, &flags->training)) {
        refuse_argument(c);
    }
}

static void check_files(const gpt_flags *flags) {
    const named_file weights[] = {{"--export", flags->export_path}, {"--pretrained", flags->pretrained}};
    check_training_flags(&flags->training, weights, 2);
    refuse_overwriting(weights, 2, 1);
    refuse_unwritable(weights[0]);
    for (size_t i = 0; i < flags->data_count; i++) {
        const named_file files[] = {weights[0], {"--data", flags->data[i]}};
        check_training_flags(&flags->training, &files[1], 1);
        refuse_overwriting(files, 2, 1);
    }
}

static void check_together(const gpt_flags *flags) {
    if (flags->sample_only && !flags->training.checkpoint && !flags->pretrained) {
        usage_error("--sample-only needs --checkpoint FILE or --pretrained FILE");
    }
    if (flags->pretrained && !flags->sample_only && flags->data_count == 0) {
        usage_error("--pretrained needs --data FILE to train on, or --sample-only");
    }
    if (flags->pretrained && (flags->sizes.layers || flags->sizes.width || flags->sizes.vocabulary)) {
        usage_error("--pretrained brings its own --layers, --width and --vocabulary");
    }
    check_files(flags);
}

static void fill_in_defaults(gpt_flags *flags) {
    enum { EVALUATIONS = 10 };
    bool tunes = flags->pretrained != NULL;
    training_flags *training = &flags->training;
    flags->steps = flags->steps ? flags->steps : tunes ? 200 : 2000;
    training->batch_size = training->batch_size ? training->batch_size : tunes ? 4 : 16;
    training->lr = training->lr > 0 ? training->lr : tunes ? 1e-4 : 3e-3;
    flags->sample = flags->sample >= 0 ? flags->sample : tunes ? 40 : 400;
    if (!flags->evaluate_every) {
        flags->evaluate_every = (flags->steps + EVALUATIONS - 1) / EVALUATIONS;
    }
}

void parse_flags(gpt_flags *flags, int argc, char **argv) {
    *flags = (gpt_flags){
        .training = TRAINING_FLAGS_DEFAULTS, .sample = -1, .top_k = 40, .holdout = 0.05, .temperature = 0.8};
    for (cursor c = {.next = argv + 1}; c.next < argv + argc; c.next++) {
        take_flag(&c, flags);
    }
    check_together(flags);
    fill_in_defaults(flags);
}
