/* Ranks that disagree, fail, leave or keep the others waiting. The default timeout here is minutes, so a test that
 * expects another error than WK_ERROR_TIMEOUT also shows that it comes without one. */
#include <pthread.h>

#include "dist/transfer.h"
#include "tests/dist/ranks.h"

static wk_comm *comm_with(double timeout, bool check_agreement) {
    wk_comm_options options = WK_COMM_DEFAULTS;
    options.timeout = timeout;
    options.check_agreement = check_agreement;
    return ranks_new_comm(&options);
}

DEVICE_RANKS_TEST(a_mismatch_names_the_ranks_and_changes_nothing, 4, 4) {
    wk_tensor *t = wk_ones(WK_INTS(rank == 1 ? 3 : 2), WK_F32, device);
    ck_assert_ptr_null(wk_allreduce_(comm, t, WK_REDUCE_SUM));
    assert_error(WK_ERROR_MISMATCH, "allreduce_(): the ranks disagree",
                 "ranks 0, 2, 3 asked for allreduce (sum) of 2 float32",
                 "rank 1 asked for allreduce (sum) of 3 float32");
    ck_assert(wk_version(t) == 0 && wk_item(wk_max(t)) == 1);

    t = wk_ones(WK_INTS(4), WK_F32, device);
    wk_allreduce_(comm, rank == 3 ? wk_to_dtype(t, WK_BF16) : t, WK_REDUCE_SUM);
    assert_error(WK_ERROR_MISMATCH, "ranks 0-2 asked", "rank 3 asked for allreduce (sum) of 4 bfloat16");
    wk_allreduce_(comm, t, rank ? WK_REDUCE_MAX : WK_REDUCE_SUM);
    assert_error(WK_ERROR_MISMATCH, "(sum)", "(max)");
    wk_broadcast_(comm, t, rank / 2);
    assert_error(WK_ERROR_MISMATCH, "(root 0)", "(root 1)");
    if (rank == 0) {
        wk_barrier(comm);
    } else if (rank == 1) {
        wk_comm_split(comm, 0, 0);
    } else if (rank == 2) {
        wk_allgather(comm, t);
    } else {
        wk_reduce_scatter(comm, t, WK_REDUCE_SUM);
    }
    assert_error(WK_ERROR_MISMATCH, "0 asked for barrier", "1 asked for comm_split", "2 asked for allgather",
                 "3 asked for reduce_scatter");
    if (device.type != WK_DEVICE_CPU) {
        wk_allreduce_(comm, rank ? t : wk_to_device(t, WK_CPU), WK_REDUCE_SUM);
        assert_error(WK_ERROR_MISMATCH, "on cpu", "on cuda");
    }
    assert_values(wk_allreduce_(comm, t, WK_REDUCE_SUM), 4, 4, 4, 4);
}

DEVICE_RANKS_TEST(a_pending_error_reaches_every_rank_once, 2, 3) {
    wk_tensor *t = wk_ones(WK_INTS(1), WK_F32, device);
    if (rank == 1) {
        wk_error_set(WK_ERROR_USER, "the disk is full");
    }
    wk_allreduce_(comm, wk_clone(t), WK_REDUCE_SUM);
    for (int i = 0; i < rank; i++) {
        wk_barrier(comm);
    }
    assert_error(rank == 1 ? WK_ERROR_USER : WK_ERROR_RANK, rank == 1 ? "" : "rank 1 failed: ", "the disk is full");
    assert_values(wk_allreduce_(comm, t, WK_REDUCE_SUM), size);
}

RANKS_TEST(bad_arguments_on_one_rank_fail_on_all, 2, 2) {
    wk_status status = rank ? WK_ERROR_ARGUMENT : WK_ERROR_RANK;
    wk_broadcast_(comm, F32(1), 2 * rank);
    assert_error(status, "the root must be a rank from 0 to 1, not 2");
    wk_allreduce_(comm, F32(1), (wk_reduce_op)(7 * rank));
    assert_error(status, "7 is not a wk_reduce_op");
    wk_work_wait(wk_allgather_async(comm, NULL, rank ? NULL : F32(1)));
    assert_error(status, "NULL");
    wk_allgather_out(comm, rank ? NULL : F32(1, 2), F32(1));
    assert_error(status, "the destination is NULL");
    ck_assert_ptr_null(comm_with(-rank, true));
    assert_error(status, "timeout");
    wk_reduce_scatter(comm, rank ? F32(1, 2, 3) : F32(1, 2), WK_REDUCE_SUM);
    assert_error(rank ? WK_ERROR_SHAPE : WK_ERROR_RANK, "[3] does not divide among 2 ranks");
    ck_assert_ptr_null(comm_with(0, rank));
    assert_error(WK_ERROR_MISMATCH, "without checks");
}

DEVICE_RANKS_TEST(an_abort_reaches_ranks_that_wait_on_a_subgroup, 3, 3) {
    ranks_allow_leaks();
    wk_comm *twin = wki_comm_duplicate(comm, device);
    wk_tensor *t = wk_ones(WK_INTS(1), WK_F32, device);
    ranks_meet();
    if (rank == 2) {
        wk_comm_abort(comm, "no more data");
    }
    wk_allreduce_(twin, t, WK_REDUCE_SUM);
    assert_error(WK_ERROR_RANK, "rank 2 failed: no more data");
    wk_barrier(comm);
    assert_error(WK_ERROR_RANK, "rank 2 failed: no more data");
    wk_comm_free(twin);
}

RANKS_TEST(a_rank_may_leave_after_its_last_collective_but_not_before, 3, 3) {
    ranks_allow_leaks();
    wk_comm *brief = wk_comm_split(comm, 0, 0);
    assert_values(wk_broadcast_(brief, F32(rank), 1), 1);
    if (rank == 1) {
        wk_comm_free(brief);
    }
    ranks_meet();
    if (rank != 1) {
        wk_barrier(brief);
        assert_error(WK_ERROR_RANK, "rank 1 has freed the communicator or exited");
        wk_comm_free(brief);
    }
}

RANKS_TEST(a_rank_that_leaves_with_an_error_passes_it_on, 2, 2) {
    ranks_allow_leaks();
    wk_comm *brief = wk_comm_split(comm, 0, 0);
    if (rank) {
        wk_error_set(WK_ERROR_USER, "no such file");
    } else {
        wk_barrier(brief);
    }
    wk_comm_free(brief);
    assert_error(rank ? WK_ERROR_USER : WK_ERROR_RANK, rank ? "" : "rank 1 failed and left", "no such file");
}

/* Making the communicator has the same short timeout, and on a busy machine may take a few tries. */
static wk_comm *impatient_comm(wk_comm *patient, bool check_agreement) {
    for (int tries = 1;; tries++) {
        wk_comm *comm = comm_with(0.25 * tries, check_agreement);
        wk_error_clear();
        if (wk_item(wk_allreduce_(patient, F32(comm != NULL), WK_REDUCE_MIN)) == 1) {
            return comm;
        }
        wk_comm_free(comm);
    }
}

RANKS_TEST(a_timeout_names_the_rank_that_did_not_come, 2, 2) {
    ranks_allow_leaks();
    for (int check_agreement = 0; check_agreement <= 1; check_agreement++) {
        wk_comm *impatient = impatient_comm(comm, check_agreement);
        wk_tensor *t = wk_ones(WK_INTS(100000), WK_F32, WK_CPU);
        if (rank == 0) {
            wk_allreduce_(impatient, t, WK_REDUCE_SUM);
            assert_error(WK_ERROR_TIMEOUT, "rank 0 waited", "for rank 1", check_agreement ? "allreduce (sum)" : "");
            ck_assert_uint_eq(wk_version(t), 1);
        }
        ranks_meet();
        wk_allreduce_(impatient, t, WK_REDUCE_SUM);
        assert_error(WK_ERROR_TIMEOUT, "rank 0 waited");
        wk_comm_free(impatient);
    }
}

RANKS_TEST(an_error_reaches_a_rank_that_waits_on_another_subgroup, 2, 2) {
    ranks_allow_leaks();
    wk_comm *other = wk_comm_split(comm, 0, 0);
    if (rank) {
        wk_error_set(WK_ERROR_USER, "a bad batch");
    }
    wk_barrier(rank ? comm : other);
    assert_error(rank ? WK_ERROR_USER : WK_ERROR_RANK, "a bad batch");
    wk_comm_free(other);
}

RANKS_TEST(making_a_communicator_has_a_deadline, 2, 2) {
    if (rank == 0) {
        ck_assert_ptr_null(comm_with(0.01, true));
        assert_error(WK_ERROR_TIMEOUT, "not all of the 2 ranks came");
    }
    wk_barrier(comm);
    if (rank == 1) {
        ranks_allow_leaks();
        ck_assert_ptr_null(comm_with(0.3, true));
        assert_error(WK_ERROR_TIMEOUT, "");
    }
    wk_barrier(comm);
}

RANKS_TEST(without_checks_an_error_breaks_the_communicator, 2, 2) {
    ranks_allow_leaks();
    wk_comm *unchecked = comm_with(0, false);
    assert_values(wk_allreduce_(unchecked, F32(1), WK_REDUCE_SUM), 2);
    ranks_meet();
    wk_allreduce_(unchecked, rank ? NULL : F32(1), WK_REDUCE_SUM);
    assert_error(rank ? WK_ERROR_ARGUMENT : WK_ERROR_RANK, "input 0 is NULL");
    wk_comm_free(unchecked);
}

RANKS_TEST(without_checks_messages_of_the_wrong_length_are_still_caught, 2, 2) {
    ranks_allow_leaks();
    wk_comm *unchecked = comm_with(0, false);
    wk_allreduce_(unchecked, wk_ones(WK_INTS(rank ? 4 : 8), WK_F32, WK_CPU), WK_REDUCE_SUM);
    assert_error(WK_ERROR_MISMATCH, "not checked");
    wk_comm_free(unchecked);
}

RANKS_TEST(bare_transfers_go_on_with_an_error_pending, 2, 2) {
    wk_tensor *t = F32(1, 2);
    if (rank) {
        wk_error_set(WK_ERROR_USER, "midway");
    }
    ck_assert_int_eq(wki_transfer_wait(wki_transfer_start(comm, &(wki_collective){WKI_ALLREDUCE, t, t, 0, 0})),
                     rank ? WK_ERROR_USER : WK_OK);
    wk_error_clear();
    assert_values(t, 2, 4);
}

static void *meet_on_this_thread(void *comm) {
    wk_barrier(comm);
    assert_error(WK_ERROR_UNSUPPORTED, "the thread that started MPI");
    return NULL;
}

RANKS_TEST(a_thread_that_may_not_call_mpi_is_refused, 2, 2) {
    pthread_t thread;
    ck_assert(pthread_create(&thread, NULL, meet_on_this_thread, comm) == 0 && pthread_join(thread, NULL) == 0);
    wk_barrier(comm);
}
