/* Errors that kernels find. */
#include <pthread.h>

#include "tests/cuda/support/helpers.h"

static wk_tensor *look_up(wk_tensor *indices, wk_device device) {
    return wk_index_select(wk_ones(WK_INTS(4), WK_F32, device), 0, wk_to_device(indices, device));
}

TEST_EACH(any_read_reports_a_bad_index_once, 4) {
    wk_tensor *other = wk_ones(WK_INTS(1), WK_F32, WK_CUDA(_i == 3));
    ck_assert_ptr_nonnull(look_up(I64(0, 4), GPU));
    ck_assert_uint_eq(sim_get_counters().synchronizations, 0);
    float value = -1;
    if (_i == 0) {
        wk_device_synchronize(GPU);
    } else if (_i == 1) {
        ck_assert_ptr_null(wk_to_device(other, WK_CPU));
    } else {
        wk_to_array(other, &value, 1, WK_F32);
    }
    assert_error(WK_ERROR_INDEX, "an earlier index_select failed on cuda:0", "index 4 at position 1", "size 4");
    ck_assert(value == -1);
    assert_values(look_up(I64(3), GPU), 1);
}

TEST(the_first_calls_lowest_position_is_reported_with_its_whole_value) {
    int64_t indices[3000] = {[700] = INT64_MIN + 12345678901, [701] = INT64_MAX, [2999] = -1};
    look_up(wk_from_array(indices, WK_INTS(COUNT_OF(indices)), WK_I64, WK_CPU), GPU);
    look_up(I64(9), GPU);
    wk_device_synchronize(GPU);
    assert_error(WK_ERROR_INDEX, "index -9223372024509096907 at position 700");
}

static void *read_after_a_lookup(void *index) {
    wk_scope scope = wk_scope_begin();
    look_up(I64(1), GPU);
    *(double *)index = wk_item(look_up(I64(*(double *)index), GPU));
    wk_error_clear();
    look_up(I64(-1), GPU); /* never read, and so not the next thread's to hear of */
    wk_scope_end(scope, NULL);
    return NULL;
}

TEST(a_fault_belongs_to_the_thread_that_caused_it) {
    look_up(I64(77), GPU);
    for (int i = 0; i < 3; i++) {
        double value = i == 1 ? 5 : 0;
        pthread_t thread;
        ck_assert(pthread_create(&thread, NULL, read_after_a_lookup, &value) == 0 && pthread_join(thread, NULL) == 0);
        ck_assert(i == 1 ? isnan(value) : value == 1);
    }
    wk_device_synchronize(GPU);
    assert_error(WK_ERROR_INDEX, "index 77");
}

TEST(gradients_from_a_bad_batch_move_no_weight_before_or_after_the_read) {
    wk_tensor *weights = test_twin(LEAF(1, 2), GPU);
    wk_optimizer *optimizer = wk_adam_new(WK_TENSORS(weights), NULL);
    wk_backward(wk_sum(wk_index_select(weights, 0, wk_to_device(I64(0, 2), GPU))));
    ck_assert_int_eq(wk_optimizer_step(optimizer), WK_OK);
    wk_device_synchronize(GPU);
    assert_error(WK_ERROR_INDEX, "index 2");
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_AUTOGRAD, "optimizer_step()");
    assert_values(weights, 1, 2);

    wk_optimizer_zero_grad(optimizer);
    wk_backward(wk_sum(weights));
    wk_optimizer_step(optimizer);
    assert_values(weights, 0.999, 1.999);
    wk_optimizer_free(optimizer);
}
