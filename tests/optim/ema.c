/* The moving average of weights. */
#include "tests/support/test.h"

static void update_at(wk_ema *ema, wk_tensor *parameter, double value) {
    wk_fill_(wk_detach(parameter), value);
    wk_ema_update(ema);
}

TEST(the_first_update_copies_and_later_ones_blend) {
    wk_tensor *p = LEAF(100);
    wk_ema *ema = wk_ema_new(WK_TENSORS(p, p), 0.75);
    ck_assert_uint_eq(wk_ema_averages(ema).n, 1);
    wk_tensor *average = wk_ema_averages(ema).v[0];
    update_at(ema, p, 4);
    assert_values(average, 4);
    update_at(ema, p, 8);
    assert_values(average, 5);
    ck_assert(!wk_requires_grad(average));
    wk_ema_free(ema);
}

TEST(applied_averages_are_undone_even_with_an_error_pending) {
    wk_tensor *p = LEAF(0);
    wk_ema *ema = wk_ema_new(WK_TENSORS(p), 0.5);
    update_at(ema, p, 2);
    update_at(ema, p, 4);
    wk_tensor *stale = wk_mul(p, p);
    wk_ema_apply(ema);
    assert_values(p, 3);
    wk_ema_update(ema);
    wk_ema_restore(ema);
    assert_error(WK_ERROR_ARGUMENT, "wk_ema_restore");
    assert_values(p, 4);
    assert_values(wk_ema_averages(ema).v[0], 3);
    wk_backward(stale);
    assert_error(WK_ERROR_VERSION, "ema_restore");
    wk_ema_free(ema);
}

TEST(applying_before_any_update_keeps_the_parameters) {
    wk_tensor *p = LEAF(0);
    wk_ema *ema = wk_ema_new(WK_TENSORS(p), 0.5);
    wk_fill_(wk_detach(p), 7);
    wk_ema_apply(ema);
    assert_values(p, 7);
    wk_ema_free(ema);
}

TEST(small_updates_of_bfloat16_weights_add_up) {
    wk_tensor *p = wk_to_dtype(F32(1), WK_BF16);
    wk_ema *ema = wk_ema_new(WK_TENSORS(p), 0.999);
    wk_ema_update(ema);
    update_at(ema, p, 2);
    assert_values(wk_ema_averages(ema).v[0], 1.001);
    wk_ema_free(ema);
}

TEST(state_carries_the_average_on) {
    wk_tensor *p = LEAF(0);
    wk_ema *emas[] = {wk_ema_new(WK_TENSORS(p), 0.75), wk_ema_new(WK_TENSORS(p), 0.1)};
    wk_state *states[] = {wk_state_new(), wk_state_new()};
    update_at(emas[0], p, 4);
    wk_ema_state(emas[0], states[0], "ema/");
    wk_ema_state(emas[1], states[1], "ema/");
    wk_state_copy_(states[1], states[0], NULL);
    update_at(emas[1], p, 8);
    assert_values(wk_ema_averages(emas[1]).v[0], 5);
    for (int i = 0; i < 2; i++) {
        wk_state_free(states[i]);
        wk_ema_free(emas[i]);
    }
}

TEST(a_bad_decay_or_a_reshaped_parameter_is_refused) {
    wk_tensor *p = LEAF(0);
    ck_assert_ptr_null(wk_ema_new(WK_TENSORS(p), 1.5));
    assert_error(WK_ERROR_ARGUMENT, "decay", "1.5");
    ck_assert_ptr_null(wk_ema_new(WK_TENSORS(I64(1)), 0.5));
    assert_error(WK_ERROR_DTYPE, "int64");
    wk_ema *ema = wk_ema_new(WK_TENSORS(p), 0.5);
    wk_set_data(p, F64(1, 2));
    wk_ema_update(ema);
    assert_error(WK_ERROR_SHAPE, "[1]", "[2]");
    wk_ema_free(ema);
}

TEST(averages_follow_their_parameters_to_another_dtype) {
    wk_tensor *p = wk_requires_grad_(F32(1), true);
    wk_ema *ema = wk_ema_new(WK_TENSORS(p), 0.5);
    wk_tensor *average = wk_ema_averages(ema).v[0];
    wk_ema_update(ema);
    wk_set_data(p, F64(1 + 0x1p-40));
    wk_ema_update(ema);
    assert_equal(average, F64(1 + 0x1p-41));
    wk_ema_free(ema);
}
