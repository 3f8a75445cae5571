/* What communicators rest on: the host's MPI, NCCL with no MPI, and counts that an int cannot hold. */
#include <sys/mman.h>
#include <unistd.h>

#include <wick/mpi.h>

#include "dist/communicator.h"
#include "tests/dist/ranks.h"

RANKS_TEST(the_hosts_handlers_and_messages_are_left_alone, 4, 4) {
    int received = -1, is_done = 0;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    wk_comm *world = wk_comm_new(NULL);
    assert_values(wk_allgather(world, F32(rank)), 0, 1, 2, 3);
    wk_comm_free(world);
    wk_shutdown();
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    ck_assert(!is_done);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    ck_assert(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    ck_assert_ptr_null(wk_comm_from_mpi(MPI_COMM_NULL, NULL));
    assert_error(WK_ERROR_ARGUMENT, "null");
    wk_barrier(comm);
}

RANKS_TEST(the_host_may_free_its_communicator_first, 4, 4) {
    MPI_Comm pairs;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &pairs);
    wk_comm *pair = wk_comm_from_mpi(pairs, NULL);
    MPI_Comm_free(&pairs);
    assert_values(wk_allgather(pair, F32(rank)), rank % 2 + 2, rank % 2);
    wk_comm_free(pair);
}

RANKS_TEST(splits_that_are_under_way_at_once_cannot_get_one_tag, 2, 3) {
    int first = wki_channel_propose_context(comm->channel);
    wk_tensor *all = wk_allgather(comm, I64(first, wki_channel_propose_context(comm->channel)));
    assert_values(wk_sum(wk_eq(all, wk_unsqueeze(all, 1))), 2 * size);
}

DEVICE_RANKS_TEST(an_nccl_id_makes_a_communicator_with_no_mpi, 3, 3) {
    wk_nccl_id id = {{0}};
    if (device.type == WK_DEVICE_CPU) {
        ck_assert_ptr_null(wk_comm_from_nccl_id(&id, rank, size, device, NULL));
        assert_error(WK_ERROR_DEVICE, "GPUs");
        return;
    }
    ck_assert_int_eq(device.index, rank);
    if (rank == 0) {
        wk_nccl_get_unique_id(&id);
    }
    wk_to_array(wk_broadcast_(comm, wk_from_array(&id, WK_INTS(sizeof id), WK_U8, WK_CPU), 0), &id, sizeof id, WK_U8);
    wk_comm *gpus = wk_comm_from_nccl_id(&id, size - 1 - rank, size, device, NULL);
    wk_tensor *own = wk_full(WK_INTS(1), rank, WK_F32, device);
    assert_values(wk_allgather(gpus, own), 2, 1, 0);
    wk_allreduce_(gpus, own, rank ? WK_REDUCE_SUM : WK_REDUCE_MIN);
    assert_error(WK_ERROR_MISMATCH, "rank 2 asked for allreduce (min)");
    wk_allreduce_(gpus, rank ? own : F32(1), WK_REDUCE_SUM);
    assert_error(rank ? WK_ERROR_RANK : WK_ERROR_DEVICE, "has no MPI");
    wk_comm *subgroup = wk_comm_split(gpus, rank > 0, rank);
    assert_equal(wk_allgather(subgroup, own), rank ? F32(1, 2) : F32(0));
    wk_barrier(gpus);
    wk_comm_free(subgroup);
    wk_comm_free(gpus);
}

#ifndef __SANITIZE_ADDRESS__ /* which makes it many times slower */
/* One small file, mapped again and again, stands in for the first 2 GiB: a maximum does not mind meeting an element
 * twice. The rest has memory of its own. */
RANKS_TEST(a_count_may_exceed_2_to_the_31, 2, 2) {
    const size_t window = (size_t)1 << 20, head = (size_t)1 << 31, count = head + 5;
    int file = memfd_create("window", 0);
    unsigned char *data = mmap(NULL, count, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(data != MAP_FAILED && ftruncate(file, (off_t)window) == 0);
    for (size_t at = 0; at < head; at += window) {
        ck_assert(mmap(data + at, window, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) !=
                  MAP_FAILED);
    }
    ck_assert_int_eq(mprotect(data + head, count - head, PROT_READ | PROT_WRITE), 0);
    data[rank] = (unsigned char)(1 + rank);
    data[count - 1 - (size_t)rank] = (unsigned char)(3 + rank);
    wk_scope scope = wk_scope_begin();
    wk_allreduce_(comm, wk_from_blob(data, WK_INTS((int64_t)count), WK_INTS(1), WK_U8, WK_CPU, NULL, NULL),
                  WK_REDUCE_MAX);
    wk_scope_end(scope, NULL);
    assert_ok();
    ck_assert(data[0] == 1 && data[1] == 2 && data[count - 1] == 3 && data[count - 2] == 4 && data[count - 3] == 0);
    munmap(data, count);
    close(file);
}
#endif
