/* A small run with every part that has state, for the loop's tests. */
#ifndef WICK_TESTS_TRAIN_LOOP_TRAINER_H
#define WICK_TESTS_TRAIN_LOOP_TRAINER_H

#include "tests/support/test.h"

enum { SAMPLES = 30, BATCH_SIZE = 8, STEPS_PER_EPOCH = 4, EPOCHS = 3, TOTAL_STEPS = EPOCHS * STEPS_PER_EPOCH };

typedef struct {
    wk_module *model;
    wk_optimizer *optimizer;
    wk_loader *loader;
    wk_fit_options options; /* with a schedule, an EMA and a validation loader; trainer_free frees a plateau too */
} trainer;

/* Points of 4 features, whose class is the largest of the first 3. They depend on `seed` alone. */
wk_dataset *some_points(uint64_t seed);
wk_loader *loader_of(wk_dataset *dataset, int64_t batch_size, bool shuffle);

/* The weights depend on `seed`. The model adds noise from the thread's generator as it trains. */
trainer trainer_make(uint64_t seed, wk_dtype dtype);
const wk_fit_report *trainer_fit(trainer *self);
void trainer_free(trainer *self);

/* The model's parameters and buffers and the EMA's averages, as one float64 vector. */
wk_tensor *trainer_weights(const trainer *self);

/* A file's text, which the scope owns, and the number of times that `word` is in a text. */
const char *read_text(const char *path);
void write_text(const char *path, const char *text, size_t length);
int count_of(const char *text, const char *word);
void assert_same_file(const char *path, const char *other_path);

/* The step of a run's checkpoint. */
int64_t stored_step(const char *path);

/* The text of a TensorBoard event file, a line an event: "12: loss=0.5 lr=0.1". */
#define EVENT_FILE "events.out.tfevents.0.wick"
const char *read_events(const char *path);

#endif
