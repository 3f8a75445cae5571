/* Collectives under autograd: versions, the rules for writes, and gradients. */
#include "tests/dist/ranks.h"

static wk_tensor *leaf_on(wk_device device, wk_tensor *values) {
    return wk_requires_grad_(wk_clone(wk_to_device(values, device)), true);
}

static void backward_with(wk_tensor *y, wk_tensor *upstream) {
    wk_backward(wk_sum(wk_mul(y, wk_to_device(upstream, wk_device_of(y)))));
}

DEVICE_RANKS_TEST(allreduce_of_a_saved_tensor_is_named_by_backward, 2, 2) {
    wk_tensor *w = leaf_on(device, F64(1)), *c = wk_full(WK_INTS(1), rank ? 5 : 2, WK_F64, device), *y = wk_mul(w, c);
    wk_allreduce_(comm, c, WK_REDUCE_SUM);
    wk_backward(wk_sum(y));
    assert_error(WK_ERROR_VERSION, "mul", "allreduce_");
}

DEVICE_RANKS_TEST(each_collective_bumps_its_destination_once, 2, 2) {
    wk_tensor *t = wk_ones(WK_INTS(2), WK_F32, device), *all = wk_zeros(WK_INTS(4), WK_F32, device);
    wk_allreduce_(comm, wk_select(t, 0, 0), WK_REDUCE_SUM);
    wk_broadcast_(comm, t, 0);
    wk_allgather_out(comm, all, t);
    wk_reduce_scatter_out(comm, t, all, WK_REDUCE_SUM);
    ck_assert(wk_version(t) == 3 && wk_version(all) == 1);
}

RANKS_TEST(a_write_that_one_rank_may_not_make_fails_on_all, 2, 2) {
    wk_tensor *leaf = LEAF(1, 2), *plain = F64(1, 2);
    wk_tensor *refused[] = {leaf, wk_slice(leaf, 0, 0, 2, 1), wk_split(wk_clone(LEAF(1, 2, 3, 4)), 2, 0).v[0],
                            wk_expand(F64(1), WK_INTS(2))};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        ck_assert_ptr_null(wk_allreduce_(comm, rank ? refused[i] : plain, WK_REDUCE_SUM));
        assert_error(rank ? WK_ERROR_IN_PLACE : WK_ERROR_RANK, "allreduce_()");
    }
    wk_allgather_out(comm, F64(0, 0, 0, 0), leaf);
    assert_error(WK_ERROR_AUTOGRAD, "out=...");
    ck_assert(wk_version(leaf) == 0 && wk_version(plain) == 0);
    wk_set_grad_enabled(false);
    assert_values(wk_allreduce_(comm, leaf, WK_REDUCE_SUM), 2, 4);
}

/* The ranks hold [2, 3, 0, 4] and [5, 3, 7, 1], and the upstream gradients of the reduction add up to 11, 22, 33, 44.
 */
static const double expected_gradients[][2][4] = {
    [WK_REDUCE_SUM] = {{11, 22, 33, 44}, {11, 22, 33, 44}},
    [WK_REDUCE_MEAN] = {{5.5, 11, 16.5, 22}, {5.5, 11, 16.5, 22}},
    [WK_REDUCE_MIN] = {{11, 11, 33, 0}, {0, 11, 0, 44}},
    [WK_REDUCE_MAX] = {{0, 11, 0, 44}, {11, 11, 33, 0}},
    [WK_REDUCE_PRODUCT] = {{55, 66, 231, 44}, {22, 66, 0, 176}},
};

DEVICE_RANKS_TEST(each_reduction_has_the_gradient_of_the_summed_losses, 2, 2) {
    for (wk_reduce_op op = WK_REDUCE_SUM; op <= WK_REDUCE_PRODUCT; op++) {
        wk_tensor *expected = wk_from_array(expected_gradients[op][rank], WK_INTS(4), WK_F64, WK_CPU), *x[4];
        for (size_t i = 0; i < COUNT_OF(x); i++) {
            x[i] = leaf_on(device, rank ? F64(5, 3, 7, 1) : F64(2, 3, 0, 4));
        }
        wk_tensor *own = rank ? F64(10, 20, 30, 40) : F64(1, 2, 3, 4);
        backward_with(wk_allreduce_(comm, wk_clone(x[0]), op), own);
        backward_with(wk_work_result(wk_allreduce_async_(comm, wk_clone(x[1]), op)), own);
        backward_with(wk_allreduce_replicated_(comm, wk_clone(x[2]), op), F64(11, 22, 33, 44));
        backward_with(wk_reduce_scatter(comm, x[3], op), rank ? F64(33, 44) : F64(11, 22));
        for (size_t i = 0; i < COUNT_OF(x); i++) {
            assert_equal(wk_grad(x[i]), expected);
        }
    }
}

DEVICE_RANKS_TEST(broadcast_sends_all_gradients_to_the_root, 2, 2) {
    wk_tensor *x = leaf_on(device, F64(1, 2));
    backward_with(wk_broadcast_(comm, wk_clone(x), 1), rank ? F64(10, INFINITY) : F64(1, 2));
    assert_equal(wk_grad(x), rank ? F64(11, INFINITY) : F64(0, 0));
}

DEVICE_RANKS_TEST(allgather_gives_each_rank_the_gradients_of_its_part, 2, 2) {
    wk_tensor *x = leaf_on(device, F64(1, 2)), *scalar = leaf_on(device, wk_sum(F64(1)));
    backward_with(wk_allgather(comm, x), rank ? F64(10, 20, 30, 40) : F64(1, 2, 3, 4));
    assert_equal(wk_grad(x), rank ? F64(33, 44) : F64(11, 22));
    backward_with(wk_work_result(wk_allgather_async(comm, NULL, scalar)), F64(1, 2));
    assert_values(wk_grad(scalar), rank ? 4 : 2);
}

DEVICE_RANKS_TEST(allreduce_grad_sums_only_the_gradient, 2, 2) {
    wk_tensor *x = leaf_on(device, F64(1, 2)), *y = wk_allreduce_grad(comm, x);
    assert_values(y, 1, 2);
    backward_with(wk_mul_scalar_(y, 2), rank ? F64(10, 20) : F64(1, 2));
    assert_values(wk_grad(x), 22, 44);
}

DEVICE_RANKS_TEST(allreduce_through_a_view_rewrites_its_base, 2, 2) {
    wk_tensor *x = leaf_on(device, F64(1, 2, 3)), *y = wk_mul_scalar(x, rank + 1);
    wk_allreduce_(comm, wk_slice(y, 0, 0, 3, 2), WK_REDUCE_SUM);
    assert_values(y, 3, 2 * (rank + 1), 9);
    backward_with(y, F64(1, 10, 100));
    assert_equal(wk_grad(x), wk_mul_scalar(F64(2, 10, 200), rank + 1));
}

static wk_tensor *gradient_with_graph(wk_tensor *loss, wk_tensor *x) {
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *grad = NULL;
    wk_autograd_grad(&grad, WK_TENSORS(loss), WK_TENSORS(x), &options);
    return grad;
}

RANKS_TEST(collectives_have_second_gradients, 2, 2) {
    /* With a = 2 and b = 3, each y is squared, and then the sum of both first gradients is differentiated. */
    const double second[][2] = {{8, 8},   /* 2 (a + b)^2 */
                                {84, 64}, /* 2 (a b)^2 */
                                {4, 0},   /* 2 a^2 */
                                {4, 4},   /* 2 (a^2 + b^2) */
                                {4, 4}};  /* (a + b)^2, held once */
    for (size_t i = 0; i < COUNT_OF(second); i++) {
        wk_tensor *x = LEAF(rank + 2), *y = wk_clone(x);
        y = i == 0   ? wk_allreduce_(comm, y, WK_REDUCE_SUM)
            : i == 1 ? wk_allreduce_(comm, y, WK_REDUCE_PRODUCT)
            : i == 2 ? wk_broadcast_(comm, y, 0)
            : i == 3 ? wk_allgather(comm, y)
                     : wk_allreduce_replicated_(comm, y, WK_REDUCE_SUM);
        wk_backward(wk_sum(gradient_with_graph(wk_sum(wk_mul(y, y)), x)));
        assert_values(wk_grad(x), second[i][rank]);
    }
}

typedef struct {
    wk_comm *comm;
    wk_tensor *counter; /* from outside the region */
    bool uses_handles;
} block_state;

static wk_tensor *sum_over_ranks(const block_state *state, wk_tensor *t) {
    return state->uses_handles ? wk_work_result(wk_allreduce_async_(state->comm, t, WK_REDUCE_SUM))
                               : wk_allreduce_(state->comm, t, WK_REDUCE_SUM);
}

static wk_tensor *block(wk_tensors inputs, void *user) {
    const block_state *state = user;
    sum_over_ranks(state, state->counter);
    return wk_tanh(sum_over_ranks(state, wk_mul(inputs.v[0], inputs.v[0])));
}

DEVICE_RANKS_TEST(activation_checkpointing_repeats_a_collective_but_not_its_outside_write, 2, 2) {
    for (int uses_handles = 0; uses_handles <= 1; uses_handles++) {
        block_state state = {comm, wk_ones(WK_INTS(1), WK_F64, device), uses_handles};
        wk_tensor *x = leaf_on(device, F64(0.1 + rank, 0.5)), *twin = leaf_on(device, wk_detach(x));
        wk_backward(wk_sum(wk_activation_checkpoint(block, WK_TENSORS(x), &state)));
        assert_values(state.counter, 2);
        wk_backward(wk_sum(block(WK_TENSORS(twin), &state)));
        assert_equal(wk_grad(x), wk_grad(twin));
    }
}

RANKS_TEST(a_backward_is_not_taken_for_another_collective_of_its_size, 2, 2) {
    wk_tensor *first = wk_allreduce_(comm, wk_clone(LEAF(1)), 0), *second = wk_allreduce_(comm, wk_clone(LEAF(2)), 0);
    wk_backward(wk_sum(rank ? first : second));
    assert_error(WK_ERROR_MISMATCH, "in the backward of allreduce, but another one");
    wk_tensor *third = wk_allreduce_(comm, wk_clone(LEAF(3)), WK_REDUCE_SUM);
    if (rank) {
        wk_backward(wk_sum(third));
    } else {
        wk_allreduce_(comm, F64(1), WK_REDUCE_SUM);
    }
    assert_error(WK_ERROR_MISMATCH, "rank 1 asked for allreduce (sum) of 1 float64 on cpu in the backward of");
}

RANKS_TEST(backward_after_the_communicator_is_freed_is_an_error, 2, 2) {
    wk_comm *brief = wk_comm_split(comm, 0, 0);
    wk_tensor *y = wk_allreduce_(brief, wk_clone(LEAF(1)), WK_REDUCE_SUM);
    wk_comm_free(brief);
    wk_backward(wk_sum(y));
    assert_error(WK_ERROR_AUTOGRAD, "allreduce", "freed");
}
