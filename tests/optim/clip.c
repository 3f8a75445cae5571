/* The gradients' total norm, and clipping. */
#include "tests/support/test.h"

static wk_tensor *with_grad(wk_tensor *grad) {
    wk_tensor *parameter = wk_requires_grad_(wk_zeros_like(grad), true);
    wk_set_grad(parameter, grad);
    return parameter;
}

static wk_tensor *clip_with_norm_type(wk_tensors parameters, double p) {
    wk_clip_options options;
    wk_clip_options_init(&options, sizeof options);
    options.norm_type = p;
    return wk_clip_grad_norm_(parameters, 1, &options);
}

TEST(clipping_scales_all_gradients_by_one_factor) {
    wk_tensors p = WK_TENSORS(with_grad(F32(3, 4)), LEAF(1), with_grad(F64(-12)));
    wk_tensor *norm = wk_clip_grad_norm_(p, 6.5, NULL);
    assert_values(norm, 13);
    ck_assert(!wk_requires_grad(norm) && wk_is_grad_enabled());
    assert_values(wk_grad(p.v[0]), 1.5, 2);
    assert_values(wk_grad(p.v[2]), -6);
    wk_clip_grad_norm_(p, 0, NULL);
    assert_values(wk_grad(p.v[0]), 0, 0);
}

TEST(gradients_within_the_norm_keep_their_bits) {
    wk_tensor *p = with_grad(F32(0.3, 0.4));
    assert_values(wk_clip_grad_norm_(WK_TENSORS(p), 1, NULL), 0.5);
    assert_values(wk_clip_grad_norm_(WK_TENSORS(p), INFINITY, NULL), 0.5);
    assert_equal(wk_grad(p), F32(0.3, 0.4));
}

TEST_EACH(a_norm_that_is_not_finite_leaves_the_gradients, 2) {
    double bad = _i ? NAN : INFINITY;
    wk_tensors p = WK_TENSORS(with_grad(F32(bad, 2)), with_grad(F32(3)));
    assert_values(wk_clip_grad_norm_(p, 1, NULL), bad);
    wk_clip_options options = WK_CLIP_DEFAULTS;
    options.error_if_nonfinite = true;
    ck_assert_ptr_null(wk_clip_grad_norm_(p, 1, &options));
    assert_error(WK_ERROR_NOT_FINITE, "clip_grad_norm_", _i ? "NaN" : "infinite");
    assert_values(wk_grad(p.v[0]), bad, 2);
    assert_values(wk_grad(p.v[1]), 3);
}

TEST(a_long_gradient_loses_no_accuracy) {
    wk_tensor *p = wk_requires_grad_(wk_empty(WK_INTS(1 << 24), WK_F32, WK_CPU), true);
    wk_set_grad(p, wk_expand(F32(0.1), WK_INTS(1 << 24)));
    assert_values(wk_clip_grad_norm_(WK_TENSORS(p), 1, NULL), 409.6);
    assert_values(wk_get_total_grad_norm(WK_TENSORS(p), 2), 1);
}

TEST(no_gradients_and_empty_ones_count_for_nothing) {
    assert_values(wk_clip_grad_norm_(WK_NO_TENSORS, 1, NULL), 0);
    assert_values(wk_clip_grad_norm_(WK_TENSORS(LEAF(1)), 1, NULL), 0);
    wk_tensors p = WK_TENSORS(with_grad(wk_zeros(WK_INTS(0), WK_F32, WK_CPU)), with_grad(F32(3, -4)));
    assert_values(clip_with_norm_type(p, INFINITY), 4);
    assert_values(wk_grad(p.v[1]), 0.75, -1);
}

TEST_EACH(any_p_gives_the_norm_of_all_elements_together, 4) {
    const double cases[][2] = {{INFINITY, 4}, {-INFINITY, 1}, {-1, 0.5714286}, {0, 3}};
    wk_tensors p = WK_TENSORS(with_grad(F32(2, -4)), with_grad(F32(1)));
    assert_values(wk_get_total_grad_norm(p, cases[_i][0]), cases[_i][1]);
    assert_values(wk_grad(p.v[0]), 2, -4);
    assert_values(clip_with_norm_type(p, cases[_i][0]), cases[_i][1]);
}

TEST_EACH(a_negative_or_nan_bound_is_refused, 2) {
    wk_tensor *p = with_grad(F32(3, 4));
    ck_assert_ptr_null(wk_clip_grad_norm_(WK_TENSORS(p), _i ? NAN : -1, NULL));
    assert_error(WK_ERROR_ARGUMENT, "max_norm");
    wk_clip_grad_value_(WK_TENSORS(p), _i ? NAN : -1);
    assert_error(WK_ERROR_ARGUMENT, "clip_value");
    assert_values(wk_grad(p), 3, 4);
}

TEST(a_parameter_listed_twice_is_clipped_once) {
    wk_tensor *p = with_grad(F32(3, 4));
    uint64_t version = wk_version(wk_grad(p));
    assert_values(wk_clip_grad_norm_(WK_TENSORS(p, p), 1, NULL), 5);
    assert_values(wk_grad(p), 0.6, 0.8);
    ck_assert_uint_eq(wk_version(wk_grad(p)), version + 1);
}

TEST(clipping_by_value_clamps_each_element) {
    wk_tensor *p = with_grad(F32(-3, 0.5, INFINITY, NAN));
    wk_clip_grad_value_(WK_TENSORS(p, LEAF(1), p), 1.5);
    assert_values(wk_grad(p), -1.5, 0.5, 1.5, NAN);
}
