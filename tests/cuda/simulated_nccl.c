/* What the double of NCCL promises the tests that use it, with ranks as processes. The contracts show what it mimics.
 */
#include "tests/cuda/support/helpers.h"

#if __has_include(<nccl.h>)

#include <nccl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Two ranks, with a pipe each way. */
typedef struct {
    int rank, to_peer, from_peer;
    pid_t child;
    ncclComm_t comm;
    ncclResult_t joined;
    float *data; /* pinned, so the test can look at it */
} pair;

static pair start_pair(bool same_device) {
    int down[2], up[2];
    ck_assert(pipe(down) == 0 && pipe(up) == 0);
    pid_t child = fork();
    pair p = {child == 0, child ? down[1] : up[1], child ? up[0] : down[0], .child = child};
    ncclUniqueId id;
    if (p.rank == 0) {
        ck_assert(ncclGetUniqueId(&id) == ncclSuccess && write(p.to_peer, &id, sizeof id) == sizeof id);
    } else if (read(p.from_peer, &id, sizeof id) != sizeof id) {
        _exit(EXIT_FAILURE);
    }
    setenv("CUDA_VISIBLE_DEVICES", same_device ? "0" : "1", 1); /* too late for rank 0, which stays on card 0 */
    cudaMallocHost((void **)&p.data, 2 * sizeof(float));
    p.data[0] = p.data[1] = (float)(1 + p.rank);
    p.joined = ncclCommInitRankConfig(&p.comm, 2, id, p.rank, NULL);
    return p;
}

static void meet(const pair *p) {
    char byte = 0;
    if (write(p->to_peer, &byte, 1) != 1 || read(p->from_peer, &byte, 1) != 1) {
        abort();
    }
}

/* Rank 1 ends here, and both must have found `right`. */
static void finish_pair(const pair *p, bool right) {
    ncclCommAbort(p->comm);
    if (p->rank == 1) {
        _exit(!right);
    }
    int status = -1;
    waitpid(p->child, &status, 0);
    ck_assert_msg(right && status == 0, "rank 0 is %s, and rank 1 ends with %#x", right ? "right" : "wrong", status);
}

TEST(a_rank_that_is_blocked_elsewhere_still_takes_part) {
    pair p = start_pair(false);
    ncclAllReduce(p.data, p.data, 2, ncclFloat32, ncclSum, p.comm, NULL);
    if (p.rank == 0) {
        cudaStreamSynchronize(NULL);
    }
    meet(&p);
    cudaStreamSynchronize(NULL);
    finish_pair(&p, p.data[0] == 3 && p.data[1] == 3 && sim_get_counters().collectives == 1);
}

TEST(two_ranks_on_one_card_are_refused) {
    pair p = start_pair(true);
    finish_pair(&p, p.joined == ncclInvalidUsage);
}

TEST(ranks_that_disagree_hang_until_they_abort) {
    pair p = start_pair(false);
    ck_assert(freopen("/dev/null", "w", stderr));
    ncclAllReduce(p.data, p.data, (size_t)p.rank + 1, ncclFloat32, ncclSum, p.comm, NULL);
    bool hangs = true;
    for (int i = 0; i < 4; i++) {
        meet(&p);
        hangs &= cudaStreamQuery(NULL) == cudaErrorNotReady;
    }
    ncclResult_t state = ncclInternalError;
    ncclCommGetAsyncError(p.comm, &state);
    ncclCommAbort(p.comm);
    p.comm = NULL;
    finish_pair(&p, hangs && state == ncclSuccess && cudaStreamSynchronize(NULL) == cudaSuccess);
}

TEST(a_call_in_progress_is_not_yet_in_its_stream) {
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    ncclResult_t state = ncclInternalError;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    float *data = NULL;
    cudaMallocHost((void **)&data, 2 * sizeof(float));
    data[0] = 5;
    ncclGetUniqueId(&id);
    ck_assert_int_eq(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInProgress);
    ncclCommGetAsyncError(comm, &state);
    ck_assert_int_eq(ncclAllGather(data, data + 1, 1, ncclFloat32, comm, NULL), ncclInProgress);
    cudaStreamSynchronize(NULL);
    ck_assert(isnan(data[1]));
    ncclCommGetAsyncError(comm, &state);
    cudaStreamSynchronize(NULL);
    ck_assert(state == ncclSuccess && data[1] == 5);
    ck_assert_int_eq(ncclCommDestroy(comm), ncclSuccess);
}

#endif
