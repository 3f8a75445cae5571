/* The plug-in's collectives, with a thread for each rank. */
#include <pthread.h>
#include <stdlib.h>

#include "core/backend/nccl.h"
#include "core/backend/plugin.h"
#include "tests/cuda/support/helpers.h"

static const double patient = 300, impatient = 0.2; /* seconds */

typedef struct {
    const wki_nccl_calls *nccl;
    wki_nccl_comm *comm;
    int number;
    wk_device device;
} rank;

static double timeout;
static char id[WKI_NCCL_ID_BYTES];
static pthread_barrier_t meeting;
static void (*body)(rank *self);

/* On a busy machine a short timeout can pass before both ranks have joined, and then they try a longer one. */
static void join(rank *self) {
    static wki_nccl_comm *joined[2];
    for (int doublings = 0; !joined[0] || !joined[1]; doublings++) {
        if (self->comm) {
            self->nccl->abort(self->comm, "another try");
            self->nccl->close(self->comm);
        }
        wk_error_clear();
        ck_assert(doublings < 10 && (self->number != 0 || self->nccl->new_id(id) == WK_OK));
        pthread_barrier_wait(&meeting);
        joined[self->number] = self->comm =
            self->nccl->open(self->number, id, self->number, 2, ldexp(timeout, doublings));
        pthread_barrier_wait(&meeting);
    }
}

static void *run_rank(void *argument) {
    rank *self = argument;
    wk_scope scope = wk_scope_begin();
    join(self);
    body(self);
    assert_ok();
    if (self->comm) {
        self->nccl->close(self->comm);
    }
    wk_scope_end(scope, NULL);
    ck_assert_uint_eq(wk_memory_stat(self->device, WK_MEMORY_LIVE_BYTES), 0);
    return NULL;
}

static void on_two_ranks(void (*function)(rank *self), double seconds) {
    const wki_nccl_calls *nccl = wki_plugin_for(1)->nccl;
    timeout = seconds;
    pthread_barrier_init(&meeting, NULL, 2);
    body = function;
    rank ranks[] = {{nccl, NULL, 0, WK_CUDA(0)}, {nccl, NULL, 1, WK_CUDA(1)}};
    pthread_t other;
    ck_assert_int_eq(pthread_create(&other, NULL, run_rank, &ranks[1]), 0);
    run_rank(&ranks[0]);
    pthread_join(other, NULL);
}

static wk_status collect(const rank *self, wki_nccl_request request) {
    uint64_t ticket;
    return self->nccl->start(self->comm, &request, &ticket) ? wk_error() : self->nccl->finish(self->comm, ticket);
}

static wki_nccl_request allreduce_of(wk_tensor *t, wki_nccl_reduction reduction) {
    return (wki_nccl_request){
        WKI_NCCL_ALLREDUCE, wk_data_ptr(t), wk_data_ptr(t), (size_t)wk_numel(t), wk_dtype_of(t), reduction, 0};
}

/* Made by a kernel, which the collective has to wait for. */
static wk_tensor *own(const rank *self, wk_tensor *first, wk_tensor *second, wk_dtype dtype) {
    return wk_to_dtype(wk_clone(wk_to_device(self->number ? second : first, self->device)), dtype);
}

static void reduce_everything(rank *self) {
    wk_tensor *const expected[] = {F64(6, 3, 0), F64(3, 1.5, 0), F64(2, 0, 0), F64(4, 3, 0), F64(8, 0, 0)};
    for (wk_dtype dtype = WK_F32; dtype <= WK_BOOL; dtype++) {
        for (wki_nccl_reduction how = WKI_NCCL_SUM; how <= WKI_NCCL_PRODUCT; how++) {
            if (how != WKI_NCCL_MEAN || wk_dtype_is_floating_point(dtype)) {
                wk_tensor *t = own(self, F64(2, 3, 0), F64(4, 0, 0), dtype);
                collect(self, allreduce_of(t, how));
                /* As bytes, so that a bool of 2 would show. */
                wk_dtype raw = dtype == WK_BOOL ? WK_U8 : dtype;
                assert_equal(wk_from_blob(wk_data_ptr(t), WK_INTS(3), WK_NO_DIMS, raw, self->device, NULL, NULL),
                             wk_to_dtype(wk_to_dtype(expected[how], dtype), raw));
            }
        }
    }
}

TEST(nccl_reduces_every_dtype_in_every_way) {
    on_two_ranks(reduce_everything, patient);
}

static void move_parts(rank *self) {
    wk_tensor *t = own(self, F32(1, 2, 3, 4), F32(10, 20, 30, 40), WK_F32);
    float *all = wk_data_ptr(t), *part = all + (self->number ? 2 : 0);
    collect(self, (wki_nccl_request){WKI_NCCL_REDUCE_SCATTER, all, part, 2, .dtype = WK_F32});
    collect(self, (wki_nccl_request){WKI_NCCL_ALLGATHER, part, all, 2, .dtype = WK_F32});
    wk_add_(t, wk_scalar(self->number));
    collect(self, (wki_nccl_request){WKI_NCCL_BROADCAST, all, all, 4, .dtype = WK_F32, .root = 1});
    assert_values(t, 12, 23, 34, 45);

    char words[2][4];
    wk_error_set(WK_ERROR_USER, "a rank that has failed still answers");
    ck_assert_int_eq(self->nccl->exchange(self->comm, words, self->number ? "one" : "nil", 4), WK_OK);
    assert_error(WK_ERROR_USER, "still answers");
    ck_assert_mem_eq(words, "nil\0one", sizeof words);
}

TEST(nccl_scatters_gathers_broadcasts_and_carries_messages) {
    on_two_ranks(move_parts, patient);
}

static void queue_many(rank *self) {
    wk_tensor *t = own(self, F64(1), F64(3), WK_F64);
    wki_nccl_request request = allreduce_of(t, WKI_NCCL_MEAN);
    for (int step = 0; step < 300; step++) {
        collect(self, request);
        wk_add_(t, wk_scalar(self->number));
    }
    pthread_barrier_wait(&meeting);
    ck_assert_uint_eq(sim_get_counters().synchronizations, 0);
    pthread_barrier_wait(&meeting);
    assert_values(t, 2 + 299 * 0.5 + self->number);
}

TEST(nccl_keeps_order_with_kernels_and_never_makes_the_host_wait) {
    on_two_ranks(queue_many, patient);
}

/* Queues an allreduce of the gradient and a step. Returns the weight. */
static wk_tensor *take_step(const rank *self, wk_tensor *grad) {
    wk_tensor *weight = test_twin(LEAF(1), self->device);
    wk_optimizer *optimizer = wk_adam_new(WK_TENSORS(weight), NULL);
    wk_set_grad(weight, grad);
    collect(self, allreduce_of(wk_grad(weight), WKI_NCCL_SUM));
    wk_optimizer_step(optimizer);
    wk_optimizer_free(optimizer);
    return weight;
}

static void spoil_one(rank *self) {
    for (int index = 0; index < 2; index++) {
        wk_tensor *grad =
            wk_index_select(wk_ones(WK_INTS(1), WK_F64, self->device), 0, own(self, I64(0), I64(index), WK_I64));
        collect(self, (wki_nccl_request){.kind = WKI_NCCL_SHARE_FAULTS});
        wk_tensor *weight = take_step(self, grad);
        wk_device_synchronize(self->device);
        if (index == 1) {
            assert_error(self->number ? WK_ERROR_INDEX : WK_ERROR_RANK, self->number ? "index 1" : "on rank 1");
        }
        assert_values(weight, index ? 1 : 0.999);
    }
}

TEST(nccl_lets_one_ranks_fault_stop_every_ranks_step) {
    on_two_ranks(spoil_one, patient);
}

static enum { TIMEOUT, ABORT, NCCL_ERROR, ENDINGS } ending;

/* Rank 1 never joins the collective. */
static void wait_in_vain(rank *self) {
    if (self->number == 0) {
        wk_tensor *weight = take_step(self, wk_ones(WK_INTS(1), WK_F64, self->device));
        assert_ok();
        if (ending == ABORT) {
            self->nccl->abort(self->comm, "rank 1 has died");
        } else if (ending == NCCL_ERROR) {
            sim_get_settings()->nccl_error = 6; /* ncclRemoteError */
        }
        const char *reason = ending == TIMEOUT ? "passed the timeout" : ending == ABORT ? "rank 1 has died" : "remote";
        wk_status status = ending == TIMEOUT ? WK_ERROR_TIMEOUT : WK_ERROR_RANK;
        for (int reads = 0; reads < 2; reads++) {
            ck_assert(isnan(wk_item(weight)));
            assert_error(status, "item()", "NCCL failed on rank 0 of 2", reason);
        }
        collect(self, allreduce_of(weight, WKI_NCCL_SUM));
        assert_error(status, reason);
        self->nccl->close(self->comm);
        self->comm = NULL;
        wk_device_synchronize(self->device);
        assert_error(WK_ERROR_RANK, "its communicator was aborted");
        assert_values(weight, 1);
    }
    pthread_barrier_wait(&meeting);
}

TEST_EACH(nccl_ends_a_collective_that_a_rank_never_joins_and_keeps_the_weights, ENDINGS) {
    ending = _i;
    on_two_ranks(wait_in_vain, ending == TIMEOUT ? impatient : patient);
}

/* Rank 1 joins neither collective. Had the first abort waited for the second collective, that would have timed out. */
static void hang_twice(rank *self) {
    pthread_barrier_wait(&meeting);
    ck_assert(self->number != 0 || self->nccl->new_id(id) == WK_OK);
    pthread_barrier_wait(&meeting);
    wki_nccl_comm *comms[] = {self->comm, self->nccl->open(self->number, id, self->number, 2, patient)};
    wki_nccl_request requests[] = {allreduce_of(wk_ones(WK_INTS(1), WK_F32, self->device), WKI_NCCL_SUM),
                                   allreduce_of(wk_ones(WK_INTS(1), WK_F32, self->device), WKI_NCCL_SUM)};
    uint64_t ticket = 0;
    for (int i = 0; i < 2 && self->number == 0; i++) {
        ck_assert_int_eq(self->nccl->start(comms[i], &requests[i], &ticket), WK_OK);
    }
    pthread_barrier_wait(&meeting);
    for (int i = 0; i < 2; i++) {
        self->nccl->abort(comms[i], "a third rank has died");
    }
    for (int i = 0; i < 2; i++) {
        self->nccl->start(comms[i], &requests[i], &ticket);
        assert_error(WK_ERROR_RANK, "a third rank has died");
        self->nccl->close(comms[i]);
    }
    self->comm = NULL;
    wk_device_synchronize(self->device);
    wk_error_clear();
}

TEST(nccl_aborts_two_communicators_that_hang_on_one_gpu) {
    on_two_ranks(hang_twice, patient);
}

TEST(nccl_gives_up_on_a_rank_that_never_starts) {
    const wki_nccl_calls *nccl = wki_plugin_for(0)->nccl;
    nccl->new_id(id);
    ck_assert_ptr_null(nccl->open(0, id, 0, 2, impatient));
    assert_error(WK_ERROR_TIMEOUT, "timeout of 0.2 s", "a rank did not join");
    ck_assert_uint_eq(wk_memory_stat(GPU, WK_MEMORY_LIVE_BYTES), 0);
    assert_values(wk_ones(WK_INTS(1), WK_F32, GPU), 1);
}

TEST(nccl_that_cannot_be_loaded_is_an_error) {
    const wki_nccl_calls *nccl = wki_plugin_for(0)->nccl;
    setenv("WICK_NCCL_LIBRARY", "/no/such/library.so", 1);
    nccl->new_id(id);
    assert_error(WK_ERROR_UNSUPPORTED, "NCCL could not be loaded", "WICK_NCCL_LIBRARY");
    setenv("WICK_NCCL_LIBRARY", "library.so", 1);
    ck_assert_ptr_null(nccl->open(0, id, 0, 1, patient));
    assert_error(WK_ERROR_ARGUMENT, "absolute path");
    unsetenv("WICK_NCCL_LIBRARY");
    ck_assert_int_eq(nccl->new_id(id), WK_OK);
}
