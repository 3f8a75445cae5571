/* The helpers of files.h. */
#include "tests/train/checkpoint/files.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/runtime/scope.h"

const char *format_extension(int format) {
    return WICK_WITH_HDF5 && format == 0 ? ".h5" : ".safetensors";
}

const char *run_path(int format, const char *infix) {
    char *path = wki_scope_alloc(NAME_MAX, 1);
    snprintf(path, NAME_MAX, "run%s%s", infix, format_extension(format));
    return path;
}

static const char *note_of(int seed) {
    return seed % 2 ? "setosa\nversicolor" : "größe";
}

void sample_init(sample *run, int seed) {
    *run = (sample){.state = wk_state_new(), .step = seed, .rate = 0.1 * seed};
    run->weight = wk_from_array((float[]){(float)seed, -1.5F, 0, 4, 5, 1e-3F}, WK_INTS(2, 3), WK_F32, WK_CPU);
    run->count = wk_from_array(&(int64_t){100 + seed}, WK_NO_DIMS, WK_I64, WK_CPU);
    run->mask = wk_from_array((bool[]){true, false, seed % 2}, WK_INTS(3), WK_BOOL, WK_CPU);
    wk_state_add_tensor(run->state, "model/", "0.weight", run->weight);
    wk_state_add_tensor(run->state, "model/", "1.num_batches_tracked", run->count);
    wk_state_add_tensor(run->state, "model/", "mask", run->mask);
    wk_state_add_int(run->state, NULL, "step", &run->step);
    wk_state_add_double(run->state, "optimizer/groups/0/", "lr", &run->rate);
    wk_state_add_text(run->state, NULL, "note", note_of(seed));
}

static bool same_bits(const wk_tensor *a, const wk_tensor *b) {
    return memcmp(wk_data_ptr(a), wk_data_ptr(b), (size_t)wk_numel(a) * wk_dtype_size(wk_dtype_of(a))) == 0;
}

bool sample_holds(const sample *run, int seed) {
    assert_ok();
    sample expected;
    sample_init(&expected, seed);
    wk_state_free(expected.state);
    return same_bits(run->weight, expected.weight) && same_bits(run->count, expected.count) &&
           same_bits(run->mask, expected.mask) && run->step == expected.step && run->rate == expected.rate &&
           strcmp(wk_state_get_text(run->state, "note"), note_of(seed)) == 0;
}

wk_status save_sample(const char *path, int seed, const wk_save_options *options) {
    sample run;
    sample_init(&run, seed);
    wk_checkpoint_save(run.state, path, options);
    wk_state_free(run.state);
    return wk_error();
}

int seed_in(const char *path) {
    sample run;
    sample_init(&run, 0);
    wk_checkpoint_load(run.state, path, NULL);
    ck_assert(sample_holds(&run, (int)run.step));
    wk_state_free(run.state);
    return (int)run.step;
}

wk_status save_tensor(const char *path, wk_tensor *t) {
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, NULL, "t", t);
    wk_checkpoint_save(state, path, NULL);
    wk_state_free(state);
    return wk_error();
}

wk_status load_tensor(const char *path, wk_tensor *t, size_t memory_limit) {
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.memory_limit = memory_limit;
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, NULL, "t", t);
    wk_checkpoint_load(state, path, &options);
    wk_state_free(state);
    return wk_error();
}

file_bytes read_file(const char *path) {
    struct stat status;
    ck_assert_msg(stat(path, &status) == 0, "no file '%s'", path);
    file_bytes bytes = {wki_scope_alloc((size_t)status.st_size + 1, 1), (size_t)status.st_size};
    FILE *file = fopen(path, "rb");
    ck_assert(file && fread(bytes.data, 1, bytes.size, file) == bytes.size);
    fclose(file);
    return bytes;
}

void write_file(const char *path, const void *data, size_t size) {
    remove(path); /* ext4 syncs a file that is truncated and written again */
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

unsigned char *find_bytes(file_bytes bytes, const void *text, size_t size) {
    unsigned char *place = memmem(bytes.data, bytes.size, text, size);
    ck_assert_ptr_nonnull(place);
    return place;
}

const char *folder_listing(const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    ck_assert_int_gt(count, 0);
    char *listing = wki_scope_alloc((size_t)count, NAME_MAX + 2);
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0) {
            sprintf(strchr(listing, '\0'), "%s ", entries[i]->d_name);
        }
        free(entries[i]);
    }
    free((void *)entries);
    return listing;
}
