/* Batches, their order, prefetching, and a loader's place as state. */
#include <string.h>

#include "tests/train/data/files.h"
#include "train/data/shuffle.h"

static wk_loader *loader_of(wk_dataset *data, int64_t batch_size, uint64_t seed, int64_t prefetch) {
    wk_loader_options options = {sizeof options, batch_size, true, false, seed, 2, prefetch, WK_CPU};
    return wk_loader_new(data, &options);
}

/* The inputs of the rest of the epoch, joined. */
static wk_tensor *rest_of_epoch(wk_loader *loader) {
    wk_tensor *joined = NULL;
    for (wk_batch batch; wk_loader_next(loader, &batch);) {
        joined = joined ? wk_cat(WK_TENSORS(joined, batch.inputs), 0) : batch.inputs;
    }
    assert_ok();
    return joined;
}

static wk_tensor *first_epoch(wk_loader *loader) {
    wk_tensor *inputs = rest_of_epoch(loader);
    wk_loader_free(loader);
    return inputs;
}

static bool differ(wk_tensor *a, wk_tensor *b) {
    return wk_item(wk_sum(wk_ne(a, b))) > 0;
}

static const struct {
    int64_t length, batch_size, min_last_batch;
    bool drop_last;
    int64_t batches, last;
} SIZES[] = {
    {8, 4, 2, false, 2, 4}, {9, 4, 2, false, 2, 5}, {10, 4, 2, false, 3, 2}, {9, 4, 1, false, 3, 1},
    {1, 4, 2, false, 1, 1}, {3, 1, 2, false, 3, 1}, {11, 4, 2, true, 2, 4},  {11, 4, 9, false, 2, 7},
};

TEST_EACH(a_short_last_batch_joins_the_one_before, COUNT_OF(SIZES)) {
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = SIZES[_i].batch_size;
    options.min_last_batch = SIZES[_i].min_last_batch;
    options.drop_last = SIZES[_i].drop_last;
    wk_loader *loader = wk_loader_new(counting_dataset(SIZES[_i].length), &options);
    int64_t samples = (SIZES[_i].batches - 1) * options.batch_size + SIZES[_i].last;
    ck_assert_int_eq(wk_loader_len(loader), SIZES[_i].batches);
    ck_assert_int_eq(wk_loader_samples(loader), samples);
    assert_equal(rest_of_epoch(loader), wk_arange(0, (double)samples, 1, WK_I64, WK_CPU));
    ck_assert(wk_loader_epoch(loader) == 1 && wk_loader_position(loader) == 0);
    wk_loader_seek(loader, 0, SIZES[_i].batches - 1);
    assert_shape(first_epoch(loader), SIZES[_i].last);
}

TEST(a_loader_refuses_bad_options) {
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = 0;
    ck_assert(!wk_loader_new(counting_dataset(3), &options));
    assert_error(WK_ERROR_ARGUMENT, "batch_size");
    options.batch_size = 4;
    options.drop_last = true;
    ck_assert(!wk_loader_new(counting_dataset(3), &options));
    assert_error(WK_ERROR_ARGUMENT, "3 samples", "no full batch of 4");
    wk_loader *loader = wk_loader_new(counting_dataset(3), NULL);
    wk_loader_seek(loader, 0, 4);
    assert_error(WK_ERROR_INDEX, "position 4", "3 batches");
    wk_loader_free(loader);
}

TEST(shuffled_batches_keep_inputs_with_their_targets) {
    wk_loader *loader = loader_of(counting_dataset(50), 7, 1, 0);
    wk_batch batch;
    ck_assert(wk_loader_next(loader, &batch));
    assert_equal(batch.targets, wk_mul_scalar(batch.inputs, 10));
    wk_loader_free(loader);
}

TEST(the_order_depends_on_seed_and_epoch_alone) {
    wk_dataset *data = counting_dataset(100);
    wk_loader *loader = loader_of(data, 7, 1, 0);
    wk_tensor *first = rest_of_epoch(loader);
    wk_tensor *second = first_epoch(loader);
    wk_manual_seed(99);
    assert_equal(first_epoch(loader_of(data, 32, 1, 0)), first);
    ck_assert(differ(first, second) && differ(first_epoch(loader_of(data, 7, 2, 0)), first));
    ck_assert(differ(first_epoch(loader_of(data, 7, 2, 0)), second));
    loader = loader_of(data, 9, 1, 0);
    wk_loader_seek(loader, 1, 0);
    assert_equal(first_epoch(loader), second);
}

TEST(a_shuffle_is_a_permutation_at_any_length) {
    for (int64_t length = 1; length < 600; length++) {
        bool seen[600] = {false};
        wki_shuffle shuffle = wki_shuffle_new(length, 5, (uint64_t)length);
        for (int64_t place = 0; place < length; place++) {
            seen[wki_shuffle_at(&shuffle, place)] = true;
        }
        ck_assert(!memchr(seen, false, (size_t)length));
    }
    wki_shuffle huge = wki_shuffle_new(INT64_MAX, 5, 0);
    ck_assert_int_gt(wki_shuffle_at(&huge, 0), UINT32_MAX);
}

TEST(all_orders_are_equally_likely) {
    enum { LENGTH = 4, ORDERS = 24, EACH = 1000 };
    int counts[LENGTH * LENGTH * LENGTH] = {0};
    for (int epoch = 0; epoch < ORDERS * EACH; epoch++) {
        wki_shuffle s = wki_shuffle_new(LENGTH, 0, (uint64_t)epoch);
        counts[(wki_shuffle_at(&s, 0) * LENGTH + wki_shuffle_at(&s, 1)) * LENGTH + wki_shuffle_at(&s, 2)]++;
    }
    double chi_square = 0;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        chi_square += counts[i] ? pow(counts[i] - EACH, 2) / EACH : 0;
    }
    ck_assert_double_lt(chi_square, 49.7); /* the 99.9th percentile, with 23 degrees of freedom */
}

/* A checkpoint's place means nothing if a release changes the order. */
TEST(the_order_is_the_same_in_every_release) {
    assert_values(first_epoch(loader_of(counting_dataset(10), 4, 0, 0)), 9, 4, 7, 5, 8, 1, 0, 6, 3, 2);
}

/* Draws from both generators, and fails at the index that `user` points to, if any. */
static wk_sample make_noise(int64_t index, int64_t epoch, wk_generator *generator, void *user) {
    if (user && index == *(const int64_t *)user) {
        wk_error_set(WK_ERROR_USER, "no sample %d", (int)index);
    }
    wk_tensor *given = wk_rand(WK_INTS(3, 3), WK_F32, WK_CPU, generator);
    wk_tensor *stray = wk_rand(WK_INTS(3, 3), WK_F32, WK_CPU, NULL);
    return (wk_sample){wk_add(given, stray), wk_scalar_int(100 * epoch + index)};
}

static wk_dataset *augmented_noise(void) {
    wk_dataset *noise = wk_callback_dataset(23, make_noise, NULL);
    return wk_dataset_random_horizontal_flip(wk_dataset_random_crop(noise, 3, 3, 1), 0.5);
}

TEST(a_callback_gets_index_epoch_and_a_stream_of_their_own) {
    wk_dataset *noise = wk_callback_dataset(2, make_noise, NULL);
    wk_loader_options options = WK_LOADER_DEFAULTS;
    options.batch_size = 2;
    wk_loader *loader = wk_loader_new(noise, &options);
    wk_tensor *first = rest_of_epoch(loader);
    wk_batch second;
    wk_loader_next(loader, &second);
    wk_loader_free(loader);
    assert_values(second.targets, 100, 101);
    ck_assert(differ(first, second.inputs) && differ(wk_select(first, 0, 0), wk_select(first, 0, 1)));
    assert_equal(wk_dataset_batch(noise, 0, 2).inputs, first);
    ck_assert(wk_generator_get_seed(NULL) == 0 && wk_generator_get_offset(NULL) == 0);
}

TEST_EACH(samples_do_not_depend_on_prefetching_or_the_batch_size, 3) {
    wk_loader *plain = loader_of(augmented_noise(), 4, 3, 0);
    wk_loader *ahead = loader_of(augmented_noise(), 5, 3, (int64_t[]){1, 2, 20}[_i]);
    for (int epoch = 0; epoch < 3; epoch++) {
        assert_equal(rest_of_epoch(ahead), rest_of_epoch(plain));
    }
    wk_loader_seek(plain, 1, 0);
    wk_loader_seek(ahead, 1, 0);
    assert_equal(first_epoch(ahead), first_epoch(plain));
}

TEST_EACH(an_error_comes_with_its_own_batch_and_moves_nothing, 2) {
    int64_t broken = 5;
    wk_loader_options options = {sizeof options, 2, false, false, 0, 2, 8 * (int64_t)_i, WK_CPU};
    wk_loader *loader = wk_loader_new(wk_callback_dataset(8, make_noise, &broken), &options);
    wk_batch batch;
    ck_assert(wk_loader_next(loader, &batch) && wk_loader_next(loader, &batch) && !wk_loader_next(loader, &batch));
    assert_error(WK_ERROR_USER, "no sample 5");
    broken = -1;
    ck_assert(wk_loader_next(loader, &batch));
    assert_values(batch.targets, 4, 5);
    wk_loader_free(loader);
}

static void copy_place(wk_loader *to, wk_loader *from) {
    wk_state *states[2] = {wk_state_new(), wk_state_new()};
    wk_loader_state(to, states[0], "loader/");
    wk_loader_state(from, states[1], "loader/");
    wk_state_copy_(states[0], states[1], NULL);
    wk_state_free(states[0]);
    wk_state_free(states[1]);
}

TEST_EACH(a_prefetching_loader_resumes_exactly_from_any_step, 8) {
    wk_loader *original = loader_of(augmented_noise(), 4, 3, 4);
    wk_loader *resumed = loader_of(augmented_noise(), 4, 77, 2);
    wk_batch expected;
    wk_batch batch;
    wk_loader_next(resumed, &batch); /* so that it has stale batches ready */
    for (int step = 0; step < _i; step++) {
        wk_loader_next(original, &expected);
    }
    copy_place(resumed, original);
    for (int step = 0; step < 10; step++) {
        ck_assert(wk_loader_next(original, &expected) == wk_loader_next(resumed, &batch));
        if (expected.inputs) {
            assert_equal(batch.inputs, expected.inputs);
        }
    }
    wk_loader_free(original);
    wk_loader_free(resumed);
}

static void assert_resume_refused(wk_dataset *saved, wk_dataset *data, int64_t batch_size, const char *words) {
    wk_loader *from = loader_of(saved, 4, 0, 0);
    wk_loader *to = loader_of(data, batch_size, 0, 0);
    wk_loader_seek(from, 2, 1);
    copy_place(to, from);
    assert_error(WK_ERROR_MISMATCH, words);
    ck_assert_int_eq(wk_loader_epoch(to), 0);
    wk_loader_free(from);
    wk_loader_free(to);
}

TEST(resuming_with_other_data_or_another_batch_size_says_so) {
    wk_tensor *values = wk_randn(WK_INTS(50000, 4), WK_F32, WK_CPU, NULL);
    wk_tensor *changed = wk_clone(values);
    wk_fill_(wk_select(wk_select(changed, 0, 31234), 0, 2), 0);
    wk_dataset *data = wk_tensor_dataset(values, NULL);
    assert_resume_refused(data, data, 5, "batch size");
    assert_resume_refused(data, wk_tensor_dataset(changed, NULL), 4, "other data");
    assert_resume_refused(wk_dataset_slice(data, 0, 9), wk_dataset_slice(data, 1, 10), 4, "other data");
    assert_resume_refused(wk_dataset_normalize(data, wk_scalar(0), wk_scalar(1)),
                          wk_dataset_normalize(data, wk_scalar(0), wk_scalar(2)), 4, "other data");
}

TEST(a_steady_epoch_asks_the_system_for_no_memory) {
    bool caching = wk_memory_set_caching(true);
    wk_loader *loader = loader_of(augmented_noise(), 4, 0, 0);
    size_t allocations[3];
    for (size_t epoch = 0; epoch < COUNT_OF(allocations); epoch++) {
        wk_scope scope = wk_scope_begin();
        rest_of_epoch(loader);
        wk_scope_end(scope, NULL);
        allocations[epoch] = wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS);
    }
    ck_assert_uint_eq(allocations[2], allocations[1]);
    wk_loader_free(loader);
    wk_memory_set_caching(caching);
}

static void run_pipeline(void *user) {
    (void)user;
    wk_dataset *rest;
    wk_dataset *held;
    wk_tensor *mean;
    wk_tensor *std;
    wk_random_split(wk_dataset_subset(augmented_noise(), wk_arange(0, 3, 1, WK_I64, WK_CPU)), 0.3, 0, &rest, &held);
    wk_dataset_mean_std(rest, WK_NO_DIMS, &mean, &std);
    wk_dataset *data = wk_dataset_reshape(wk_dataset_normalize(rest, mean, std), WK_INTS(-1));
    wk_loader *loader = loader_of(data, 2, 0, 0);
    wk_state *state = wk_state_new();
    wk_loader_state(loader, state, NULL);
    wk_batch batch;
    wk_loader_next(loader, &batch);
    wk_state_free(state);
    wk_loader_free(loader);
}

TEST(any_allocation_in_a_pipeline_may_fail) {
    ck_assert_int_gt(test_fail_each_allocation(run_pipeline, NULL), 50);
}

/* The limit leaves room for the thread but not for a batch. */
TEST(a_prefetching_thread_reports_that_memory_ran_out) {
    wk_tensor *wide = wk_expand(F32(1), WK_INTS(4, 1 << 20));
    wk_loader *loader = loader_of(wk_tensor_dataset(wide, NULL), 2, 0, 2);
    wk_batch batch;
    wk_memory_set_limit(WK_CPU, wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) + (1 << 20));
    ck_assert(!wk_loader_next(loader, &batch));
    assert_error(WK_ERROR_MEMORY, "limit");
    wk_memory_set_limit(WK_CPU, 0);
    assert_shape(first_epoch(loader), 4, 1 << 20);
}

/* 15 samples are batches of 5; 13 end with one of 3, which two ranks cannot share; and 11 end with one of 6. */
TEST_EACH(the_ranks_parts_make_up_each_batch, 4) {
    enum { MOST_RANKS = 7 };
    const struct {
        int64_t length;
        int ranks;
        int64_t last_parts[MOST_RANKS];
    } cases[] = {{15, 3, {2, 2, 1}}, {13, 2, {3, 0}}, {11, 4, {2, 2, 1, 1}}, {15, 7, {1, 1, 1, 1, 1, 0, 0}}};
    wk_tensor *images = wk_randn(WK_INTS(cases[_i].length, 12), WK_F32, WK_CPU, NULL);
    wk_dataset *data = wk_dataset_reshape(wk_tensor_dataset(images, NULL), WK_INTS(3, -1));
    data = wk_dataset_random_horizontal_flip(wk_dataset_random_crop(data, 3, 4, 1), 0.5);
    wk_loader *whole = loader_of(data, 5, 1, 0);
    wk_loader *loaders[MOST_RANKS] = {NULL};
    for (int rank = 0; rank < cases[_i].ranks; rank++) {
        loaders[rank] = loader_of(data, 5, 1, rank % 2);
        wk_loader_shard(loaders[rank], rank, cases[_i].ranks);
    }
    for (wk_batch expected; wk_loader_next(whole, &expected);) {
        wk_tensor *parts[MOST_RANKS];
        for (int rank = 0; rank < cases[_i].ranks; rank++) {
            wk_batch part;
            ck_assert(wk_loader_next(loaders[rank], &part));
            parts[rank] = part.inputs;
            ck_assert_int_eq(wk_loader_batch_samples(loaders[rank]), wk_size(expected.inputs, 0));
            ck_assert(wk_loader_position(whole) < wk_loader_len(whole) ||
                      wk_size(part.inputs, 0) == cases[_i].last_parts[rank]);
        }
        assert_equal(wk_cat((wk_tensors){parts, (size_t)cases[_i].ranks}, 0), expected.inputs);
    }
    wk_loader_shard(whole, 2, 2);
    assert_error(WK_ERROR_ARGUMENT, "no rank 2 among 2");
    wk_loader_free(whole);
    for (int rank = 0; rank < MOST_RANKS; rank++) {
        wk_loader_free(loaders[rank]);
    }
}
