/* A process with no other ranks. */
#include <stdlib.h>

#include "dist/channel.h"
#include "tests/support/test.h"

TEST(without_a_launcher_the_world_is_one_rank_and_mpi_is_not_started) {
    setenv("SLURM_NTASKS", "8", 1); /* as in a batch script */
    wk_comm *comm = wk_comm_new(NULL), *subgroup = wk_comm_split(comm, 3, 0);
    ck_assert(wk_comm_rank(comm) == 0 && wk_comm_size(comm) == 1 && wk_comm_local_size(comm) == 1);
    assert_values(wk_allreduce_(subgroup, F32(1, 2), WK_REDUCE_MEAN), 1, 2);
    assert_values(wk_work_result(wk_allgather_async(comm, NULL, F32(3))), 3);
    ck_assert(wk_barrier(comm) == WK_OK && !wki_mpi_is_running());
    wk_comm_free(comm);
    wk_comm_free(subgroup);
}

TEST(srun_without_pmi_is_refused) {
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    ck_assert_ptr_null(wk_comm_new(NULL));
    assert_error(WK_ERROR_UNSUPPORTED, "4 tasks", "--mpi=pmix");
}

TEST(bad_options_are_refused) {
    wk_comm_options options;
    wk_comm_options_init(&options, sizeof options);
    options.timeout = NAN;
    ck_assert_ptr_null(wk_comm_new(&options));
    assert_error(WK_ERROR_ARGUMENT, "comm_new()", "timeout");
    setenv("WICK_COMM_TIMEOUT", "5m", 1);
    ck_assert_ptr_null(wk_comm_new(NULL));
    assert_error(WK_ERROR_ARGUMENT, "WICK_COMM_TIMEOUT", "5m");
}

TEST(a_null_communicator_is_refused) {
    ck_assert_ptr_null(wk_allreduce_(NULL, F32(1), WK_REDUCE_SUM));
    assert_error(WK_ERROR_ARGUMENT, "allreduce_()", "communicator is NULL");
    ck_assert_ptr_null(wk_barrier_async(NULL));
    assert_error(WK_ERROR_ARGUMENT, "communicator is NULL");
    ck_assert_ptr_null(wk_comm_split(NULL, 0, 0));
    assert_error(WK_ERROR_ARGUMENT, "communicator is NULL");
    wk_work_wait(NULL);
    assert_error(WK_ERROR_ARGUMENT, "handle is NULL");
}

#if WICK_WITH_MPI
TEST(a_hosts_communicator_needs_its_mpi_running) {
    ck_assert_ptr_null(wk_comm_from_mpi_fortran(0, NULL));
    assert_error(WK_ERROR_ARGUMENT, "MPI_Init");
}
#else
TEST_EACH(a_launcher_without_mpi_names_the_switch, 3) {
    const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"};
    setenv(variables[_i], "2", 1);
    ck_assert_ptr_null(wk_comm_new(NULL));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_MPI");
    ck_assert_ptr_null(wk_comm_from_mpi_fortran(0, NULL));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_MPI");
}
#endif

static void use_a_communicator(void *user) {
    (void)user;
    wk_comm *comm = wk_comm_new(NULL), *subgroup = wk_comm_split(comm, 0, 0);
    wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(2, 2), WK_F32, WK_CPU), true);
    wk_tensor *y = wk_allreduce_(subgroup, wk_transpose(wk_clone(x), 0, 1), WK_REDUCE_MAX);
    wk_backward(wk_sum(wk_work_result(wk_allgather_async(comm, NULL, y))));
    wk_comm_free(subgroup);
    wk_comm_free(comm);
}

TEST(every_allocation_may_fail) {
    ck_assert_int_gt(test_fail_each_allocation(use_a_communicator, NULL), 10);
}
