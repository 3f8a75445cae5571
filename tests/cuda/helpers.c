/* The helpers of this suite, as an example of their use. */
#include "tests/cuda/support/helpers.h"

static wk_tensor *gated_product(wk_tensors in, void *user) {
    (void)user;
    return wk_sigmoid(wk_matmul(in.v[0], in.v[1]));
}

TEST(misaligned_and_transposed_operands_are_like_the_cpu) {
    wk_tensor *a = wk_slice(wk_randn(WK_INTS(9, 34), WK_F32, WK_CPU, NULL), 1, 1, 34, 1);
    wk_tensor *b = wk_transpose(wk_randn(WK_INTS(5, 33), WK_F32, WK_CPU, NULL), 0, 1);
    assert_like_cpu(gated_product, WK_TENSORS(wk_requires_grad_(wk_detach(a), true), b), NULL, 1e-5);
}

TEST(a_twin_keeps_strides_and_alignment) {
    wk_tensor *view = wk_slice(wk_randn(WK_INTS(3, 8), WK_F32, WK_CPU, NULL), 1, 1, 5, 1), *twin = test_twin(view, GPU);
    ck_assert_int_eq(wk_strides(twin).v[0], 8);
    ck_assert_uint_eq((uintptr_t)wk_data_ptr(twin) % 16, sizeof(float));
    assert_equal(twin, view);
}

TEST(counters_tell_a_launch_from_a_read) {
    wk_tensor *t = wk_to_device(F32(1, 2), GPU);
    sim_counters start = sim_get_counters();
    wk_neg_(t);
    ck_assert_uint_eq(sim_counters_since(start).launches, 1);
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    assert_values(t, -1, -2);
    ck_assert_uint_gt(sim_counters_since(start).synchronizations, 0);
    ck_assert_uint_eq(sim_counters_since(start).downloads, 1);
}
