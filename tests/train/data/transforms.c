/* Reshaping, normalising, statistics, crops and flips. */
#include "tests/train/data/files.h"

TEST(normalize_broadcasts_and_leaves_the_source_alone) {
    wk_tensor *stored = TENSOR(WK_U8, WK_INTS(2, 2, 2), 0, 2, 10, 30, 4, 255, 50, 70);
    wk_tensor *mean = TENSOR(WK_F64, WK_INTS(2, 1), 2, 10);
    wk_dataset *data = wk_dataset_normalize(wk_tensor_dataset(stored, NULL), mean, wk_scalar(2));
    wk_zero_(mean);
    wk_tensor *inputs = wk_dataset_batch(data, 0, 2).inputs;
    ck_assert_int_eq(wk_dtype_of(inputs), WK_F32);
    assert_values(inputs, -1, 0, 0, 10, 1, 126.5, 20, 30);
    assert_values(stored, 0, 2, 10, 30, 4, 255, 50, 70);
}

TEST(float64_is_normalised_before_it_is_narrowed) {
    wk_dataset *raw = wk_tensor_dataset(F64(1e12 + 1, 1e12 + 3), NULL);
    wk_dataset *data = wk_dataset_cast(wk_dataset_normalize(raw, wk_scalar(1e12 + 2), wk_scalar(1)), WK_F32);
    assert_equal(wk_dataset_batch(data, 0, 2).inputs, F32(-1, 1));
}

TEST(transforms_refuse_what_does_not_fit) {
    wk_dataset *data = wk_tensor_dataset(wk_zeros(WK_INTS(2, 3, 4), WK_F32, WK_CPU), NULL);
    wk_dataset_normalize(data, F32(1, 2, 3), wk_scalar(1));
    assert_error(WK_ERROR_SHAPE, "mean", "[3]", "[3, 4]");
    wk_dataset_normalize(data, wk_scalar(0), F64(1, 1, 1e-60, 1));
    assert_error(WK_ERROR_ARGUMENT, "std", "above zero in float32", "element 2");
    wk_dataset_normalize(data, wk_scalar(NAN), wk_scalar(1));
    assert_error(WK_ERROR_ARGUMENT, "mean must be finite");
    wk_dataset_reshape(data, WK_INTS(5, -1));
    assert_error(WK_ERROR_SHAPE, "dataset_reshape()", "[3, 4]");
    wk_dataset_random_crop(data, 6, 4, 1);
    assert_error(WK_ERROR_SHAPE, "6 x 4", "[3, 4]");
    wk_dataset_random_horizontal_flip(data, 1.5);
    assert_error(WK_ERROR_ARGUMENT, "from 0 to 1");
    wk_tensor *mean;
    wk_tensor *std;
    wk_dataset_mean_std(data, WK_INTS(2), &mean, &std);
    assert_error(WK_ERROR_INDEX, "[3, 4]", "[2]");
}

TEST(statistics_in_pieces_equal_those_of_the_whole) {
    wk_tensor *trend = wk_view(wk_linspace(1e6, 1e6 + 50, 9001, WK_F64, WK_CPU), WK_INTS(-1, 1, 1));
    wk_tensor *all = wk_add(wk_randn(WK_INTS(9001, 3, 4), WK_F64, WK_CPU, NULL), trend);
    wk_tensor *mean;
    wk_tensor *std;
    wk_dataset_mean_std(wk_tensor_dataset(all, NULL), WK_INTS(-1), &mean, &std);
    assert_shape(mean, 3, 1);
    assert_close(mean, wk_squeeze(wk_mean_dims(all, WK_INTS(0, 2), true), 0), 1e-13);
    assert_close(std, wk_squeeze(wk_std_dims(all, 0, WK_INTS(0, 2), true), 0), 1e-10);
}

TEST(a_constant_feature_standardises_to_zero) {
    wk_dataset *data = wk_tensor_dataset(TENSOR(WK_F64, WK_INTS(3, 2), 0.1, 1, 0.1, 1, 0.1, 4), NULL);
    wk_tensor *mean;
    wk_tensor *std;
    wk_dataset_mean_std(data, WK_NO_DIMS, &mean, &std);
    assert_values(std, 1, sqrt(2));
    wk_tensor *inputs = wk_dataset_batch(wk_dataset_normalize(data, mean, std), 0, 3).inputs;
    assert_equal(wk_select(inputs, 1, 0), F64(0, 0, 0));
}

/* `count` copies of a [2, 3, 4] image whose elements all differ, and are not zero. */
static wk_tensor *image(void) {
    return wk_view(wk_arange(1, 25, 1, WK_F32, WK_CPU), WK_INTS(2, 3, 4));
}

static wk_dataset *copies(int64_t count) {
    return wk_tensor_dataset(wk_expand(image(), WK_INTS(count, 2, 3, 4)), NULL);
}

static double count_equal_to(wk_tensor *batch, wk_tensor *sample) {
    return wk_item(wk_sum(wk_amin(wk_to_dtype(wk_eq(batch, sample), WK_I64), WK_INTS(1, 2, 3), false)));
}

TEST(crops_are_all_windows_of_the_padded_image_equally_often) {
    enum { SAMPLES = 3000, TOPS = 4, LEFTS = 5 };
    wk_tensor *crops = wk_dataset_batch(wk_dataset_random_crop(copies(SAMPLES), 4, 4, 2), 0, SAMPLES).inputs;
    wk_tensor *padded = wk_pad(image(), WK_INTS(2, 2, 2, 2), WK_PAD_CONSTANT, 0);
    double total = 0;
    for (int top = 0; top < TOPS; top++) {
        for (int left = 0; left < LEFTS; left++) {
            double count = count_equal_to(crops, wk_slice(wk_slice(padded, 1, top, top + 4, 1), 2, left, left + 4, 1));
            ck_assert_double_eq_tol(count, 150, 50); /* four standard deviations */
            total += count;
        }
    }
    ck_assert_double_eq(total, SAMPLES);
}

TEST(a_crop_may_lie_wholly_in_the_padding) {
    wk_tensor *crops = wk_dataset_batch(wk_dataset_random_crop(copies(2000), 1, 1, 3), 0, 2000).inputs;
    double in_padding = count_equal_to(crops, wk_scalar(0));
    ck_assert_double_eq_tol(in_padding, 2000 * (1 - 12.0 / 90), 60);
}

TEST(flips_reverse_the_width_with_their_probability) {
    wk_tensor *flipped = wk_index_select(image(), 2, I64(3, 2, 1, 0));
    wk_dataset *once = wk_dataset_random_horizontal_flip(copies(2000), 0.25);
    wk_tensor *inputs = wk_dataset_batch(once, 0, 2000).inputs;
    ck_assert_double_eq_tol(count_equal_to(inputs, flipped), 500, 80);
    ck_assert_double_eq(count_equal_to(inputs, flipped) + count_equal_to(inputs, image()), 2000);
    /* With one stream for both, the second would undo the first. */
    inputs = wk_dataset_batch(wk_dataset_random_horizontal_flip(once, 0.25), 0, 2000).inputs;
    ck_assert_double_eq_tol(count_equal_to(inputs, flipped), 750, 90);
}
