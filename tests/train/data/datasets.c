/* Datasets from tensors and callbacks, subsets and splits. */
#include "tests/train/data/files.h"

TEST(tensor_dataset_reads_rows_at_any_strides) {
    wk_tensor *stored = wk_view(wk_arange(0, 12, 1, WK_F32, WK_CPU), WK_INTS(2, 3, 2));
    wk_dataset *data = wk_tensor_dataset(wk_transpose(stored, 0, 1), wk_slice(I64(5, 0, 6, 0, 7), 0, 0, 5, 2));
    wk_batch batch = wk_dataset_batch(data, 1, 3);
    assert_shape(batch.inputs, 2, 2, 2);
    assert_values(batch.inputs, 2, 3, 8, 9, 4, 5, 10, 11);
    assert_values(batch.targets, 6, 7);
    wk_tensor *repeated = wk_expand(F32(1, 2), WK_INTS(3, 2));
    assert_values(wk_dataset_batch(wk_tensor_dataset(repeated, NULL), 0, 3).inputs, 1, 2, 1, 2, 1, 2);
}

TEST(a_batch_is_a_copy_with_no_history) {
    wk_tensor *stored = LEAF(1, 2, 3);
    wk_batch batch = wk_dataset_batch(wk_dataset_reshape(wk_tensor_dataset(stored, NULL), WK_INTS(1)), 0, 3);
    ck_assert(!batch.targets && !wk_requires_grad(batch.inputs) && !wk_shares_storage(batch.inputs, stored));
    wk_add_(batch.inputs, LEAF(1)); /* no restricted view, though it was made with gradients off */
    assert_values(batch.inputs, 2, 3, 4);
}

TEST(tensor_dataset_refuses_what_has_no_matching_rows) {
    ck_assert(!wk_tensor_dataset(F32(1, 2, 3), I64(1, 2)));
    assert_error(WK_ERROR_SHAPE, "tensor_dataset()", "[3]", "[2]");
    ck_assert(!wk_tensor_dataset(wk_zeros(WK_NO_DIMS, WK_F32, WK_CPU), NULL));
    assert_error(WK_ERROR_SHAPE, "single number");
    ck_assert(!wk_tensor_dataset(NULL, I64(1)));
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    ck_assert(!wk_dataset_batch(counting_dataset(3), 2, 4).inputs);
    assert_error(WK_ERROR_INDEX, "2 to 4", "of 3");
}

TEST(a_retained_dataset_outlives_its_scope) {
    wk_scope scope = wk_scope_begin();
    wk_dataset *kept = wk_dataset_retain(wk_dataset_slice(counting_dataset(5), 2, 4));
    wk_scope_end(scope, NULL);
    assert_values(wk_dataset_batch(kept, 0, 2).targets, 20, 30);
    wk_dataset_release(kept);
    wk_dataset_release(counting_dataset(1));
    assert_error(WK_ERROR_OWNERSHIP, "not retained");
}

TEST(subset_picks_and_repeats_samples) {
    wk_dataset *data = wk_dataset_subset(counting_dataset(5), I64(4, 0, 1, 4));
    assert_values(wk_dataset_batch(data, 0, 4).targets, 40, 0, 10, 40);
    ck_assert(!wk_dataset_subset(data, I64(0, 4)));
    assert_error(WK_ERROR_INDEX, "index 4", "position 1");
    ck_assert(!wk_dataset_subset(data, F32(0)));
    assert_error(WK_ERROR_DTYPE, "int64");
}

TEST(a_split_puts_each_sample_in_one_part) {
    wk_dataset *parts[2];
    wk_dataset *again[2];
    wk_random_split(counting_dataset(101), 0.2, 7, &parts[0], &parts[1]);
    ck_assert_int_eq(wk_dataset_len(parts[1]), 20);
    wk_tensor *held = wk_dataset_batch(parts[1], 0, 20).inputs;
    wk_tensor *all = wk_cat(WK_TENSORS(wk_dataset_batch(parts[0], 0, 81).inputs, held), 0);
    assert_equal(wk_topk(all, 101, 0, false, NULL), wk_arange(0, 101, 1, WK_I64, WK_CPU));
    for (uint64_t seed = 7; seed <= 8; seed++) {
        wk_random_split(counting_dataset(101), 0.2, seed, &again[0], &again[1]);
        ck_assert((wk_item(wk_sum(wk_eq(wk_dataset_batch(again[1], 0, 20).inputs, held))) == 20) == (seed == 7));
    }
}

TEST(a_split_leaves_neither_part_empty) {
    wk_dataset *rest;
    wk_dataset *held;
    wk_random_split(counting_dataset(3), 0.01, 0, &rest, &held);
    ck_assert_int_eq(wk_dataset_len(held), 1);
    wk_random_split(counting_dataset(3), 0.99, 0, &rest, &held);
    ck_assert_int_eq(wk_dataset_len(rest), 1);
    wk_random_split(counting_dataset(1), 0.5, 0, &rest, &held);
    assert_error(WK_ERROR_ARGUMENT, "at least 2");
    wk_random_split(counting_dataset(3), NAN, 0, &rest, &held);
    assert_error(WK_ERROR_ARGUMENT, "between 0 and 1");
    ck_assert(!rest && !held);
}

static wk_sample make_odd_sample(int64_t index, int64_t epoch, wk_generator *generator, void *user) {
    (void)epoch, (void)generator, (void)user;
    if (index == 4) {
        wk_error_set(WK_ERROR_USER, "the simulation diverged");
    }
    wk_tensor *input = index == 5 ? NULL : wk_zeros(WK_INTS(index == 1 ? 3 : 2), index == 2 ? WK_F64 : WK_F32, WK_CPU);
    return (wk_sample){input, index == 3 ? wk_scalar(1) : NULL};
}

TEST(a_callback_is_held_to_its_first_sample) {
    wk_dataset *data = wk_callback_dataset(6, make_odd_sample, NULL);
    wk_dataset_batch(data, 0, 2);
    assert_error(WK_ERROR_SHAPE, "sample 1", "[3]", "[2]");
    wk_dataset_batch(data, 2, 3);
    assert_error(WK_ERROR_DTYPE, "sample 2", "float64");
    wk_dataset_batch(data, 3, 4);
    assert_error(WK_ERROR_ARGUMENT, "sample 3 has a target");
    wk_dataset_batch(data, 4, 5);
    assert_error(WK_ERROR_USER, "diverged");
    ck_assert_uint_eq(wk_generator_get_seed(NULL), 0); /* put back, though the callback failed */
    wk_dataset_batch(data, 5, 6);
    assert_error(WK_ERROR_ARGUMENT, "no input for sample 5");
}

TEST(a_pending_error_stops_every_call) {
    wk_dataset *data = counting_dataset(4);
    wk_loader *loader = wk_loader_new(data, NULL);
    wk_batch batch;
    write_text("a.csv", "a,b\n1,2\n");
    wk_error_set(WK_ERROR_USER, "first");
    ck_assert(!wk_dataset_slice(data, 0, 1) && !wk_dataset_cast(data, WK_F32) && !wk_loader_new(data, NULL));
    ck_assert(!wk_callback_dataset(1, make_odd_sample, NULL) && !wk_token_dataset("a.csv", 1, NULL));
    ck_assert(!wk_table_read("a.csv", NULL) && !wk_loader_next(loader, &batch) && !batch.inputs);
    ck_assert(wk_loader_seek(loader, 1, 1) == WK_ERROR_USER && wk_loader_epoch(loader) == 0);
    wk_loader_free(loader);
    assert_error(WK_ERROR_USER, "first");
}
