/* Collectives that return a handle. */
#include "tests/dist/ranks.h"

DEVICE_RANKS_TEST(handles_may_be_waited_for_in_any_order, 1, 3) {
    wk_tensor *sum = wk_ones(WK_INTS(3, 2), WK_F32, device), *sent = wk_full(WK_INTS(2), rank + 4, WK_I64, device);
    wk_tensor *ones = wk_ones(WK_INTS(size), WK_F64, device), *part = wk_empty(WK_INTS(1), WK_F64, device);
    wk_work *works[] = {wk_allreduce_async_(comm, wk_select(sum, 1, 0), WK_REDUCE_SUM),
                        wk_broadcast_async_(comm, sent, size - 1), wk_barrier_async(comm),
                        wk_reduce_scatter_async(comm, part, ones, WK_REDUCE_SUM), wk_allgather_async(comm, NULL, ones)};
    assert_values(wk_allreduce_(comm, wk_ones(WK_INTS(1), WK_F32, device), WK_REDUCE_SUM), size);
    assert_equal(wk_work_result(works[4]), wk_ones(WK_INTS((int64_t)size * size), WK_F64, WK_CPU));
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(wk_work_wait(works[(i + rank) % 4]), WK_OK);
    }
    assert_values(sum, size, 1, size, 1, size, 1);
    assert_values(sent, size + 3, size + 3);
    assert_values(part, size);
}

RANKS_TEST(a_start_does_not_wait_and_polling_finishes_it, 2, 2) {
    wk_tensor *t = wk_ones(WK_INTS(300000), WK_F32, WK_CPU);
    wk_work *work = NULL;
    if (rank == 0) {
        work = wk_allreduce_async_(comm, t, WK_REDUCE_SUM);
        ck_assert(work && !wk_work_is_completed(work));
    }
    ranks_meet();
    work = rank ? wk_allreduce_async_(comm, t, WK_REDUCE_SUM) : work;
    while (!wk_work_is_completed(work)) {
    }
    assert_values(wk_min(wk_work_result(work)), 2);
}

RANKS_TEST(a_wait_on_one_communicator_moves_the_others_on, 2, 2) {
    wk_comm *comms[] = {comm, ranks_new_comm(NULL)};
    wk_work *first = wk_allreduce_async_(comms[rank], F32(rank), WK_REDUCE_SUM);
    assert_values(wk_allreduce_(comms[1 - rank], F32(1 - rank), WK_REDUCE_SUM), 2 - 2 * rank);
    assert_values(wk_work_result(first), 2 * rank);
    wk_comm_free(comms[1]);
}

DEVICE_RANKS_TEST(a_handle_outlives_its_scope_and_its_communicator, 2, 2) {
    wk_comm *brief = wk_comm_split(comm, 0, 0);
    wk_scope scope = wk_scope_begin();
    wk_work *work = wk_allgather_async(brief, NULL, wk_full(WK_INTS(1), rank, WK_F32, device));
    wk_scope_end(scope, NULL);
    wk_comm_free(brief);
    assert_values(wk_work_result(work), 0, 1);
}

RANKS_TEST(a_write_before_the_wait_is_an_error, 2, 2) {
    wk_tensor *t = F32(1, 2);
    wk_work *work = wk_allgather_async(comm, NULL, t);
    wk_fill_(t, 0);
    ck_assert_ptr_null(wk_work_result(work));
    assert_error(WK_ERROR_VERSION, "allgather_async()", "fill_", "before the wait");
}

RANKS_TEST(a_destination_that_is_saved_before_the_wait_fails_backward, 2, 2) {
    wk_tensor *c = F64(1);
    wk_work *work = wk_allreduce_async_(comm, c, WK_REDUCE_SUM);
    wk_tensor *y = wk_mul(LEAF(1), c);
    wk_work_wait(work);
    wk_backward(wk_sum(y));
    assert_error(WK_ERROR_VERSION, "allreduce_async_");
}

RANKS_TEST(a_recorded_write_happens_at_the_wait_in_the_mode_of_the_start, 2, 2) {
    wk_tensor *x = LEAF(3), *y = wk_clone(x);
    wk_work *work = wk_allreduce_async_(comm, y, WK_REDUCE_SUM);
    while (!wk_work_is_completed(work)) {
    }
    assert_values(y, 3);
    wk_set_grad_enabled(false);
    wk_work_wait(work);
    wk_set_grad_enabled(true);
    wk_backward(wk_sum(y));
    assert_values(y, 6);
    assert_values(wk_grad(x), 2);
}

RANKS_TEST(the_wait_raises_a_disagreement, 2, 2) {
    wk_tensor *t = rank ? F32(1) : F32(1, 2);
    wk_work_wait(wk_allreduce_async_(comm, t, WK_REDUCE_SUM));
    assert_error(WK_ERROR_MISMATCH, "rank 0 asked for allreduce (sum) of 2", "rank 1 asked for allreduce (sum) of 1");
    assert_values(wk_select(t, 0, 0), 1);
}
