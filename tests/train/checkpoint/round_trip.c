/* What is saved comes back, in either format. */
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "core/runtime/scope.h"
#include "tests/train/checkpoint/files.h"

TEST_EACH(every_kind_of_entry_comes_back_and_bumps_versions, FORMAT_COUNT) {
    save_sample(run_path(_i, ""), 3, NULL);
    sample run;
    sample_init(&run, 0);
    wk_tensor *loss = wk_mul(LEAF(1), wk_select(wk_select(run.weight, 0, 0), 0, 0));
    wk_checkpoint_load(run.state, run_path(_i, ""), NULL);
    ck_assert(sample_holds(&run, 3));
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "checkpoint_load");
    wk_state_free(run.state);
}

/* Scalars, empty tensors, and shapes whose pieces are cut along each dimension and overhang its end. */
static const wk_ints shapes[] = {{0, {0}},      {2, {0, 3}},      {3, {2, 0, 5}},   {8, {2, 1, 2, 1, 2, 1, 2, 3}},
                                 {1, {300007}}, {2, {1031, 263}}, {2, {2, 150001}}, {3, {2, 521, 263}}};

TEST_EACH(every_dtype_and_shape_comes_back_at_any_strides, FORMAT_COUNT *COUNT_OF(shapes)) {
    const char *path = run_path(_i % FORMAT_COUNT, "");
    wk_ints shape = shapes[_i / FORMAT_COUNT];
    wk_tensor *values = wk_randint(0, 200, shape, WK_F32, WK_CPU, NULL);
    for (wk_dtype dtype = WK_F32; dtype <= WK_BOOL; dtype++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *plain = wk_to_dtype(values, dtype);
        wk_tensor *strided = shape.n < 2 ? plain : wk_transpose(wk_contiguous(wk_transpose(plain, 0, -1)), 0, -1);
        save_tensor(path, strided);
        wk_state *read = wk_checkpoint_read(path, NULL);
        wk_tensor *loaded = wk_zeros_like(strided);
        load_tensor(path, loaded, 0);
        wk_tensor *results[] = {wk_state_get_tensor(read, "t"), wk_contiguous(loaded)};
        assert_ok();
        for (size_t i = 0; i < COUNT_OF(results); i++) {
            size_t bytes = (size_t)wk_numel(plain) * wk_dtype_size(dtype);
            test_assert_shape(__FILE__, __LINE__, results[i], shape);
            ck_assert_int_eq(wk_dtype_of(results[i]), dtype);
            ck_assert(bytes == 0 || memcmp(wk_data_ptr(results[i]), wk_data_ptr(plain), bytes) == 0);
        }
        wk_state_free(read);
        wk_scope_end(scope, NULL);
    }
}

TEST_EACH(special_floats_keep_their_bits, FORMAT_COUNT) {
    const uint32_t bits[] = {0x80000000, 0x00000001, 0x7f800000, 0xffc12345, 0x7f81ffc1, 0xffffffff};
    for (wk_dtype dtype = WK_F32; dtype <= WK_BF16; dtype++) {
        wk_ints shape = WK_INTS((int64_t)(sizeof bits / wk_dtype_size(dtype)));
        wk_tensor *loaded = wk_zeros(shape, dtype, WK_CPU);
        save_tensor(run_path(_i, ""), wk_from_array(bits, shape, dtype, WK_CPU));
        load_tensor(run_path(_i, ""), loaded, 0);
        ck_assert_mem_eq(wk_data_ptr(loaded), bits, sizeof bits);
    }
}

TEST_EACH(texts_of_any_length_come_back, FORMAT_COUNT) {
    const size_t lengths[] = {0, 1, 59999, 60000, 3000000};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        char *text = memset(wki_scope_alloc(lengths[i] + 1, 1), ' ', lengths[i]);
        wk_state *state = wk_state_new();
        wk_state_add_text(state, NULL, "t", text);
        wk_checkpoint_save(state, run_path(_i, ""), NULL);
        wk_state_free(state);
        wk_checkpoint *file = wk_checkpoint_open(run_path(_i, ""), NULL);
        const char *found = wk_checkpoint_get_text(file, 0);
        assert_ok();
        ck_assert(strcmp(found, text) == 0 && wk_checkpoint_has_checksum(file, 0));
        wk_checkpoint_close(file);
    }
}

static const struct {
    const char *names[2];
    bool fits_hdf5;
} odd_names[] = {
    {{"enc/w", "enc"}, false},
    {{"a//b", "c"}, false},
    {{".", "c"}, false},
    {{"a/./b", "c"}, false},
    {{"/a", "a"}, false},
    {{"a/", "c"}, false},
    {{"", "c"}, false},
    {{"..", "a/../b"}, true},
    {{"enc/w", "enc.w"}, true},
    {{"größe \"x\"\n", "%s"}, true},
    {{"format_version", ".a"}, true},
    {{"a/b/c", "a/b.x/d"}, true},
};

TEST_EACH(an_odd_name_comes_back_or_is_refused_before_anything_is_written, FORMAT_COUNT *COUNT_OF(odd_names)) {
    int format = _i % FORMAT_COUNT;
    const char *const *names = odd_names[_i / FORMAT_COUNT].names;
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, NULL, names[0], F32(1));
    wk_state_add_tensor(state, NULL, names[1], F32(2));
    wk_checkpoint_save(state, run_path(format, ""), NULL);
    wk_state_free(state);
    if (strcmp(format_extension(format), ".h5") == 0 && !odd_names[_i / FORMAT_COUNT].fits_hdf5) {
        assert_error(WK_ERROR_ARGUMENT, "cannot hold the name", names[0]);
        ck_assert_str_eq(folder_listing("."), "");
        return;
    }
    state = wk_checkpoint_read(run_path(format, ""), NULL);
    assert_values(wk_state_get_tensor(state, names[0]), 1);
    assert_values(wk_state_get_tensor(state, names[1]), 2);
    ck_assert_uint_eq(wk_state_len(state), 2);
    wk_state_free(state);
}

static wk_state *pair_of(wk_tensor *embedding, wk_tensor *head) {
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, "model/", "embedding", embedding);
    wk_state_add_tensor(state, "model/", "head", head);
    return state;
}

TEST_EACH(tied_weights_stay_tied_and_a_conflict_is_reported, FORMAT_COUNT) {
    wk_tensor *first = F32(2);
    wk_tensor *tied = F32(0);
    wk_state *untied = pair_of(first, F32(9));
    wk_state *model = pair_of(tied, tied);
    wk_checkpoint_save(untied, run_path(_i, ""), NULL);
    wk_checkpoint_load(model, run_path(_i, ""), NULL);
    assert_error(WK_ERROR_MISMATCH, "'model/embedding' and 'model/head' are tied", "conflict", run_path(_i, ""));
    assert_values(tied, 0);

    wk_fill_(first, 9);
    wk_checkpoint_save(untied, run_path(_i, ""), NULL);
    wk_checkpoint_load(model, run_path(_i, ""), NULL);
    assert_values(tied, 9);
    ck_assert_ptr_eq(wk_state_get_tensor(model, "model/head"), tied);
    wk_state_free(untied);
    wk_state_free(model);
}

TEST_EACH(a_file_that_does_not_fit_is_listed_whole_and_serves_a_loose_load, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    wk_tensor *weight = wk_zeros(WK_INTS(2, 3), WK_F64, WK_CPU);
    wk_state *model = wk_state_new();
    wk_state_add_tensor(model, NULL, "0.weight", weight);
    wk_state_add_tensor(model, NULL, "mask", F32(0, 0));
    wk_state_add_tensor(model, NULL, "2.bias", F32(0));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = "model/";
    options.rename = "";
    wk_checkpoint_load(model, path, &options);
    assert_error(WK_ERROR_MISMATCH, "'2.bias' is missing", "'1.num_batches_tracked' is unexpected",
                 "'mask' is misshapen: [3]");
    assert_values(weight, 0, 0, 0, 0, 0, 0);
    options.loose = true;
    wk_checkpoint_load(model, path, &options);
    assert_values(weight, 3, -1.5, 0, 4, 5, 1e-3);
    wk_state_free(model);
}

TEST_EACH(settings_and_ranges_are_held_against_a_file, FORMAT_COUNT) {
    save_sample(run_path(_i, ""), 3, NULL);
    double rate = 0;
    wk_state *state = wk_state_new();
    wk_state_require_int(state, NULL, "step", 4, NULL);
    wk_state_add_double(state, "optimizer/groups/0/", "lr", &rate);
    wk_state_set_range(state, "optimizer/groups/0/", "lr", 0, 0.25);
    wk_checkpoint_load(state, run_path(_i, ""), NULL);
    assert_error(WK_ERROR_MISMATCH, "'step' is 3", "but 4 here", "lr' is 0.30000000000000004", "'note' is unexpected");
    wk_state_free(state);
}

TEST_EACH(an_open_file_lists_its_entries_by_name, FORMAT_COUNT) {
    save_sample(run_path(_i, ""), 3, NULL);
    wk_checkpoint *file = wk_checkpoint_open(run_path(_i, ""), NULL);
    const char *expected[][2] = {{"model/0.weight", "float32"},
                                 {"model/1.num_batches_tracked", "int64"},
                                 {"model/mask", "bool"},
                                 {"note", "text"},
                                 {"optimizer/groups/0/lr", "float64"},
                                 {"step", "int64"}};
    ck_assert_uint_eq(wk_checkpoint_len(file), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_str_eq(wk_checkpoint_name(file, i), expected[i][0]);
        ck_assert_str_eq(wk_checkpoint_type(file, i), expected[i][1]);
        ck_assert(wk_checkpoint_is_text(file, i) == (i == 3) && wk_checkpoint_has_checksum(file, i));
    }
    ck_assert_int_eq(wk_checkpoint_shape(file, 0).v[1], 3);
    assert_values(wk_checkpoint_get_tensor(file, 5), 3);
    wk_checkpoint_get_tensor(file, 3);
    assert_error(WK_ERROR_DTYPE, "'note'", "is a text");
    wk_checkpoint_get_text(file, 0);
    assert_error(WK_ERROR_DTYPE, "is not a text");
    ck_assert_ptr_null(wk_checkpoint_name(file, 6));
    assert_error(WK_ERROR_INDEX, "6 entries");
    wk_checkpoint_close(file);
}

TEST_EACH(equal_states_give_equal_files_whatever_their_name, FORMAT_COUNT) {
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.format = strcmp(format_extension(_i), ".h5") == 0 ? WK_FORMAT_HDF5 : WK_FORMAT_SAFETENSORS;
    save_sample(run_path(_i, ""), 3, NULL);
    save_sample("other.bin", 3, &options);
    file_bytes first = read_file(run_path(_i, ""));
    file_bytes second = read_file("other.bin");
    ck_assert_uint_eq(first.size, second.size);
    ck_assert_mem_eq(first.data, second.data, first.size);
    ck_assert_int_eq(seed_in("other.bin"), 3);
}

TEST_EACH(an_empty_state_comes_back, FORMAT_COUNT) {
    wk_state *state = wk_state_new();
    wk_checkpoint_save(state, run_path(_i, ""), NULL);
    ck_assert_int_eq(wk_checkpoint_load(state, run_path(_i, ""), NULL), WK_OK);
    wk_state_free(state);
}

TEST_EACH(neither_save_nor_load_acts_with_an_error_pending, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    sample run;
    sample_init(&run, 4);
    wk_error_set(WK_ERROR_USER, "pending");
    wk_checkpoint_save(run.state, path, NULL);
    wk_checkpoint_load(run.state, path, NULL);
    assert_error(WK_ERROR_USER, "pending");
    ck_assert(sample_holds(&run, 4) && seed_in(path) == 3);
    wk_state_free(run.state);
}

TEST(what_is_not_a_checkpoint_is_named_for_what_it_is) {
    const char *const cases[][2] = {
        {"", "empty"}, {"PK\3\4 and so on", "torch.save"}, {"version https://", "Git LFS"}, {"a,b\n1,2\n", "neither"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file("file", cases[i][0], strlen(cases[i][0]));
        load_tensor("file", F32(0), 0);
        assert_error(WK_ERROR_FORMAT, "checkpoint_load", "'file'", cases[i][1]);
    }
    load_tensor("absent", F32(0), 0);
    assert_error(WK_ERROR_NOT_FOUND, "'absent'");
    load_tensor(".", F32(0), 0);
    assert_error(WK_ERROR_IO, "a folder");
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    load_tensor("pipe", F32(0), 0);
    assert_error(WK_ERROR_IO, "not a regular file");
    load_tensor(NULL, F32(0), 0);
    assert_error(WK_ERROR_ARGUMENT, "NULL");
}

TEST_EACH(neither_save_nor_load_holds_a_second_copy, FORMAT_COUNT) {
    wk_tensor *large = wk_ones(WK_INTS(2000, 2000), WK_F32, WK_CPU);
    wk_state *tied = pair_of(large, large);
    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_memory_reset_peak(WK_CPU);
    wk_checkpoint_save(tied, run_path(_i, ""), NULL);
    wk_checkpoint_load(tied, run_path(_i, ""), NULL);
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - live, 3 << 20);
    wk_state_free(tied);

    wk_load_options options = WK_LOAD_DEFAULTS;
    options.memory_limit = 20 << 20; /* room for either entry, but not for both */
    ck_assert_ptr_null(wk_checkpoint_read(run_path(_i, ""), &options));
    assert_error(WK_ERROR_MEMORY, "'model/head'", "memory limit of 20971520");
    wk_checkpoint *file = wk_checkpoint_open(run_path(_i, ""), &options);
    ck_assert(wk_checkpoint_get_tensor(file, 0) && wk_checkpoint_get_tensor(file, 1));
    wk_checkpoint_close(file);
}

static void *save_and_load(void *path) {
    for (int seed = 1; seed < 6; seed++) {
        wk_scope scope = wk_scope_begin();
        sample run;
        sample_init(&run, seed);
        wk_checkpoint_save(run.state, path, NULL);
        wk_checkpoint_load(run.state, path, NULL);
        ck_assert(sample_holds(&run, (int)run.step));
        wk_state_free(run.state);
        wk_scope_end(scope, NULL);
    }
    return NULL;
}

TEST_EACH(threads_that_save_to_one_path_take_turns, FORMAT_COUNT) {
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, save_and_load, (void *)run_path(_i, "")), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(seed_in(run_path(_i, "")), 5);
    ck_assert_uint_eq(strlen(folder_listing(".")), strlen(run_path(_i, "")) + 1);
}

static void save_and_keep(void *path) {
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.keep_best = WK_KEEP_BEST_MIN;
    options.keep_last = 1;
    options.step = 2;
    struct stat old;
    struct stat now;
    ck_assert_int_eq(stat(path, &old), 0);
    if (save_sample(path, 2, &options)) {
        ck_assert(stat(path, &now) == 0 && now.st_ino == old.st_ino);
    }
}

static void load_and_read(void *path) {
    wk_state_free(wk_checkpoint_read(path, NULL));
    sample run;
    sample_init(&run, 0);
    if (wk_checkpoint_load(run.state, path, NULL)) {
        ck_assert(run.step == 0 && run.rate == 0 && (!run.weight || *(float *)wk_data_ptr(run.weight) == 0));
    }
    wk_state_free(run.state);
}

TEST_EACH(save_and_load_are_all_or_nothing_whichever_allocation_fails, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.keep_best = WK_KEEP_BEST_MIN;
    options.keep_last = 1;
    save_sample(path, 1, &options);
    ck_assert_int_gt(test_fail_each_allocation(save_and_keep, (void *)path), 30);
    ck_assert_int_gt(test_fail_each_allocation(load_and_read, (void *)path), 30);
    ck_assert_int_eq(seed_in(path), 2);
    ck_assert_ptr_null(strstr(folder_listing("."), ".wick-"));
}
