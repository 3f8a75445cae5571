/* What the checkpoint tests share: a small run's state, and files as bytes. */
#ifndef WICK_TESTS_TRAIN_CHECKPOINT_FILES_H
#define WICK_TESTS_TRAIN_CHECKPOINT_FILES_H

#include "tests/support/test.h"

/* A name for each format that this build has, for TEST_EACH(name, FORMAT_COUNT). */
enum { FORMAT_COUNT = WICK_WITH_HDF5 + WICK_WITH_JANSSON };
const char *format_extension(int format);
/* "run.h5" or "run.safetensors", with `infix` in front of the dot. It belongs to the scope. */
const char *run_path(int format, const char *infix);

/* An entry of every kind, each with values that follow from the seed. */
typedef struct {
    wk_state *state;
    wk_tensor *weight, *count, *mask;
    int64_t step;
    double rate;
} sample;
void sample_init(sample *run, int seed);
bool sample_holds(const sample *run, int seed);
wk_status save_sample(const char *path, int seed, const wk_save_options *options);
/* The seed of the sample in a file, which must be whole. */
int seed_in(const char *path);

/* Save and load a state of one tensor, named "t". */
wk_status save_tensor(const char *path, wk_tensor *t);
wk_status load_tensor(const char *path, wk_tensor *t, size_t memory_limit);

/* The bytes belong to the scope, and have a zero after them. */
typedef struct {
    unsigned char *data;
    size_t size;
} file_bytes;
file_bytes read_file(const char *path);
void write_file(const char *path, const void *data, size_t size);
/* Where `text` first occurs, which it must. */
unsigned char *find_bytes(file_bytes bytes, const void *text, size_t size);

/* The names in a folder, hidden ones too, sorted and each followed by a space. It belongs to the scope. */
const char *folder_listing(const char *path);

#endif
