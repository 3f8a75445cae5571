/* The initialisers. Seeds are fixed, so no test of a distribution fails by chance. */
#include <wick/init.h>

#include "tests/support/test.h"

static wk_tensor *parameter(wk_ints shape, wk_dtype dtype) {
    return wk_requires_grad_(wk_full(shape, NAN, dtype, WK_CPU), true);
}

TEST(initialisers_write_a_parameter_or_its_view_and_leave_it_a_leaf) {
    wk_tensor *t = parameter(WK_INTS(2, 3), WK_F32);
    assert_values(wk_init_eye_(t), 1, 0, 0, 0, 1, 0);
    assert_values(wk_init_ones_(t), 1, 1, 1, 1, 1, 1);
    wk_init_zeros_(wk_select(t, 0, 0));
    wk_init_constant_(wk_select(t, 1, 2), 7);
    assert_values(t, 0, 0, 7, 1, 1, 7);
    ck_assert(wk_is_leaf(t) && wk_requires_grad(t) && wk_is_grad_enabled());
    wk_tensor *loss = wk_sum(wk_mul(t, t));
    ck_assert_ptr_eq(wk_init_normal_(t, 3, 0, NULL), t);
    assert_values(t, 3, 3, 3, 3, 3, 3);
    assert_values(wk_init_uniform_(t, 2, 2, NULL), 2, 2, 2, 2, 2, 2);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "init_uniform_");
}

/* t is the first draw of seed 0, uniform or normal, at this deviation. */
static void assert_drawn(wk_tensor *t, bool is_uniform, double std) {
    wk_manual_seed(0);
    wk_tensor *like = wk_empty_like(t);
    assert_close(
        t, is_uniform ? wk_uniform_(like, -sqrt(3) * std, sqrt(3) * std, NULL) : wk_normal_(like, 0, std, NULL), 1e-14);
    wk_manual_seed(0);
}

TEST_EACH(xavier_and_kaiming_scale_by_the_fans_of_a_convolutions_weight, 2) {
    wk_tensor *t = parameter(WK_INTS(4, 5, 3, 2), WK_F64); /* 30 in, 24 out */
    wk_tensor *(*kaiming)(wk_tensor *, const wk_kaiming_options *) =
        _i ? wk_init_kaiming_uniform_ : wk_init_kaiming_normal_;
    assert_drawn((_i ? wk_init_xavier_uniform_ : wk_init_xavier_normal_)(t, 3, NULL), _i, 3 * sqrt(2.0 / 54));
    assert_drawn(kaiming(t, NULL), _i, sqrt(2.0 / 30));
    wk_kaiming_options options;
    wk_kaiming_options_init(&options, sizeof options);
    options.a = sqrt(5);
    assert_drawn(kaiming(t, &options), _i, sqrt(1.0 / 90));
    options.mode = WK_FAN_OUT;
    options.nonlinearity = WK_NONLINEARITY_TANH;
    assert_drawn(kaiming(t, &options), _i, 5.0 / 3 / sqrt(24));
    assert_shape(kaiming(parameter(WK_INTS(3, 0), WK_F32), NULL), 3, 0);
}

TEST(gains_are_pytorchs) {
    const double gains[] = {1, 1, 1.6666666666666667, 1.4142135623730951, 1.3867504905630728, 0.75};
    for (wk_nonlinearity f = WK_NONLINEARITY_LINEAR; f <= WK_NONLINEARITY_SELU; f++) {
        ck_assert_double_eq_tol(wk_init_calculate_gain(f, 0.2), gains[f], 1e-15);
    }
}

static const wk_ints orthogonal_shapes[] = {
    {2, {1, 1}}, {2, {200, 200}}, {2, {7, 30}}, {2, {30, 7}}, {4, {9, 2, 3, 3}}};

TEST_EACH(an_orthogonal_weight_has_orthonormal_rows_or_columns, COUNT_OF(orthogonal_shapes)) {
    for (wk_dtype dtype = WK_F32; dtype <= WK_BF16; dtype++) {
        wk_tensor *t = wk_init_orthogonal_(parameter(orthogonal_shapes[_i], dtype), 2, NULL);
        wk_tensor *m = wk_to_dtype(wk_flatten(t, 1, -1), WK_F64);
        m = wk_size(m, 0) > wk_size(m, 1) ? wk_transpose(m, 0, 1) : m;
        wk_tensor *expected = wk_mul_scalar(wk_eye(wk_size(m, 0), wk_size(m, 0), WK_F64, WK_CPU), 4);
        assert_close(wk_linear(m, m, NULL), expected, dtype == WK_F64 ? 1e-14 : (dtype == WK_F32 ? 3e-7 : 2e-2));
    }
}

/* That is what makes it uniform over all such matrices. */
TEST(an_orthogonal_weight_is_the_q_of_a_normal_matrix_whose_r_has_a_positive_diagonal) {
    wk_tensor *q = wk_init_orthogonal_(parameter(WK_INTS(6, 6), WK_F64), 1, NULL);
    wk_manual_seed(0);
    wk_tensor *r = wk_linear(q, wk_randn(WK_INTS(6, 6), WK_F64, WK_CPU, NULL), NULL);
    assert_close(r, wk_triu(r, 0), 1e-14);
    ck_assert_double_gt(wk_item(wk_min(wk_diagonal(r, 0, 0, 1))), 0);
}

/* In deviations from the mean: each kind of proposal, and its mirror image. */
static const double cuts[][2] = {{-2, 2},  {-100, 100}, {-0.5, 1},     {-1, 0.2},        {0, INFINITY},
                                 {1, 1.5}, {1, 2.5},    {8, INFINITY}, {-INFINITY, -30}, {-INFINITY, INFINITY}};

TEST_EACH(a_truncated_normal_follows_its_distribution, COUNT_OF(cuts)) {
    enum { COUNT = 20000 };
    const double mean = 1;
    const double std = 0.25;
    double low = cuts[_i][0];
    double high = cuts[_i][1];
    wk_tensor *t = parameter(WK_INTS(COUNT), _i % 2 ? WK_F32 : WK_F64);
    wk_init_trunc_normal_(t, mean, std, mean + std * low, mean + std * high, NULL);
    static double sorted[COUNT];
    wk_to_array(wk_topk(t, COUNT, 0, false, NULL), sorted, COUNT, WK_F64);
    ck_assert(sorted[0] >= mean + std * low && sorted[COUNT - 1] <= mean + std * high);
    double side = (low > 0 ? 1 : -1) / M_SQRT2; /* so that the tail's mass does not cancel */
    for (int i = 0; i < COUNT; i += 50) {
        double share =
            (erfc(side * (sorted[i] - mean) / std) - erfc(side * low)) / (erfc(side * high) - erfc(side * low));
        ck_assert_double_eq_tol(share, (double)i / COUNT, 2 / sqrt(COUNT));
    }
}

TEST(a_truncated_normal_takes_a_single_point_and_any_strides) {
    wk_tensor *t = parameter(WK_INTS(2, 2), WK_BF16);
    assert_values(wk_init_trunc_normal_(t, 0, 1, 3, 3, NULL), 3, 3, 3, 3);
    wk_tensor *turned = wk_transpose(wk_empty(WK_INTS(2, 2), WK_BF16, WK_CPU), 0, 1);
    wk_manual_seed(1);
    wk_init_trunc_normal_(turned, 0, 1, -1, 1, NULL);
    wk_manual_seed(1);
    assert_equal(wk_init_trunc_normal_(t, 0, 1, -1, 1, NULL), turned);
}

TEST(a_refused_initialiser_changes_nothing) {
    wk_tensor *vector = LEAF(1, 2);
    wk_tensor *overlapping = wk_expand(F64(1, 2), WK_INTS(2, 2));
    wk_kaiming_options options = WK_KAIMING_DEFAULTS;
    options.nonlinearity = (wk_nonlinearity)99;
    ck_assert_ptr_null(wk_init_kaiming_normal_(overlapping, &options));
    assert_error(WK_ERROR_ARGUMENT, "init_kaiming_normal_", "99");
    ck_assert_ptr_null(wk_init_xavier_uniform_(vector, 1, NULL));
    assert_error(WK_ERROR_SHAPE, "init_xavier_uniform_", "[2]");
    ck_assert_ptr_null(wk_init_eye_(vector));
    assert_error(WK_ERROR_SHAPE, "init_eye_", "matrix");
    ck_assert_ptr_null(wk_init_orthogonal_(wk_zeros(WK_INTS(2, 2), WK_I64, WK_CPU), 1, NULL));
    assert_error(WK_ERROR_DTYPE, "init_orthogonal_", "int64");
    ck_assert_ptr_null(wk_init_orthogonal_(overlapping, 1, NULL));
    assert_error(WK_ERROR_IN_PLACE, "init_orthogonal_");
    ck_assert_ptr_null(wk_init_trunc_normal_(vector, 0, 1, 2, -2, NULL));
    assert_error(WK_ERROR_ARGUMENT, "from 2 to -2");
    ck_assert_ptr_null(wk_init_trunc_normal_(vector, 0, 1, INFINITY, INFINITY, NULL));
    assert_error(WK_ERROR_ARGUMENT, "from inf to inf");
    ck_assert_ptr_null(wk_init_trunc_normal_(vector, 0, 0, -2, 2, NULL));
    assert_error(WK_ERROR_ARGUMENT, "std positive");
    ck_assert_ptr_null(wk_init_trunc_normal_(NULL, 0, 1, -2, 2, NULL));
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    assert_values(vector, 1, 2);
    ck_assert(wk_is_grad_enabled() && wk_generator_get_offset(NULL) == 0);
}

static void initialise(void *user) {
    (void)user;
    wk_tensor *t = wk_empty(WK_INTS(3, 2), WK_F32, WK_CPU);
    wk_manual_seed(0);
    wk_init_trunc_normal_(wk_init_orthogonal_(t, 1, NULL), 0, 1, 1, 4, NULL);
}

TEST(initialisers_survive_each_allocation_failing) {
    ck_assert_int_gt(test_fail_each_allocation(initialise, NULL), 10);
}
