/* Sharded optimizers, with a thread for each rank and collectives of the test's own. */
#include <pthread.h>
#include <string.h>

#include "optim/optimizer.h"
#include "tests/optim/helpers.h"

enum { MAX_RANKS = 7, ROUND_BYTES = 2000 /* so few that tensors, and even rows, span rounds */ };

typedef struct world world;

typedef struct {
    world *world;
    int rank;
    bool failed;
    uint64_t fingerprint;
    const wk_tensor *slice;
} member;

struct world {
    int size, kind;
    void (*body)(member *me);
    pthread_barrier_t barrier;
    member members[MAX_RANKS];
};

static wk_status agree(void *comm, const char *what, uint64_t fingerprint) {
    member *me = comm;
    me->failed = wk_error() != WK_OK;
    me->fingerprint = fingerprint;
    pthread_barrier_wait(&me->world->barrier);
    for (const member *other = me->world->members; other < me->world->members + me->world->size; other++) {
        if (other->failed || other->fingerprint != fingerprint) {
            wk_error_set(WK_ERROR_MISMATCH, "rank %d %s %s", other->rank, other->failed ? "failed in" : "differs in",
                         what);
        }
    }
    pthread_barrier_wait(&me->world->barrier);
    return wk_error();
}

static wk_status allgather(void *comm, wk_tensor *all, wk_tensor *mine) {
    member *me = comm;
    int64_t length = wk_numel(mine);
    me->slice = mine;
    if (agree(comm, "a length", (uint64_t)length)) {
        return wk_error();
    }
    size_t bytes = (size_t)length * wk_dtype_size(wk_dtype_of(all));
    for (int rank = 0; rank < me->world->size; rank++) {
        if (rank != me->rank) {
            memcpy((char *)wk_data_ptr(all) + (size_t)rank * bytes,
                   wk_data_ptr((wk_tensor *)me->world->members[rank].slice), bytes);
        }
    }
    pthread_barrier_wait(&me->world->barrier);
    return WK_OK;
}

static void abandon(void *comm) {
    ck_abort_msg("rank %d failed after the ranks had agreed: %s", ((member *)comm)->rank, wk_error_message());
}

static wk_optimizer *sharded(wk_optimizer *optimizer, member *me) {
    wki_optimizer_shard(optimizer,
                        (wki_sharding){me->rank, me->world->size, ROUND_BYTES, me, agree, allgather, abandon});
    return optimizer;
}

static void *run_member(void *argument) {
    member *me = argument;
    wk_set_num_threads(1);
    wk_scope scope = wk_scope_begin();
    me->world->body(me);
    assert_ok();
    wk_scope_end(scope, NULL);
    return NULL;
}

static void run_world(int size, int kind, void (*body)(member *me)) {
    world w = {size, kind, .body = body};
    pthread_barrier_init(&w.barrier, NULL, (unsigned)size);
    pthread_t threads[MAX_RANKS];
    for (int rank = 0; rank < size; rank++) {
        w.members[rank] = (member){&w, .rank = rank};
        ck_assert_int_eq(pthread_create(&threads[rank], NULL, run_member, &w.members[rank]), 0);
    }
    for (int rank = 0; rank < size; rank++) {
        pthread_join(threads[rank], NULL);
    }
    pthread_barrier_destroy(&w.barrier);
}

/* Beside the kind's matrices, a group with a scalar and a tensor that is cut along its last dimension. */
static wk_optimizer *two_groups(int kind) {
    wk_tensors others = WK_TENSORS(wk_requires_grad_(wavy(WK_NO_DIMS, 1, WK_F32), true),
                                   wk_requires_grad_(wavy(WK_INTS(1, 2, 45), 2, WK_F32), true));
    return wk_optimizer_combine(full_optimizer(kind, assorted_parameters(WK_CPU)), full_optimizer(ADAM, others));
}

static void step_both(wk_optimizer *const *both, int step) {
    wk_tensor *norms[2];
    for (int i = 0; i < 2; i++) {
        wk_tensors p = wk_optimizer_parameters(both[i]);
        set_wavy_grads(p, step);
        if (step == 2) {
            wk_fill_(wk_grad(p.v[0]), INFINITY);
        }
        norms[i] = wk_optimizer_clip_and_step(both[i], 10, NULL);
    }
    assert_equal(norms[0], norms[1]);
    for (size_t k = 0; k < both[0]->count; k++) {
        assert_equal(both[0]->parameters[k], both[1]->parameters[k]);
    }
}

/* Rank 0's consolidated state is that of the second optimizer, which is whole. */
static void assert_same_state(const member *me, wk_optimizer *const *both) {
    wk_state *found = wk_state_new();
    wk_state *expected = wk_state_new();
    wki_consolidated_state(both[0], found, NULL);
    wk_optimizer_state(both[1], expected, NULL);
    ck_assert_uint_eq(wk_state_len(found), wk_state_len(expected));
    for (size_t i = 0; me->rank == 0 && i < wk_state_len(expected); i++) {
        const char *name = wk_state_name(expected, i);
        if (wk_state_kind_of(expected, i) != WK_STATE_TEXT) {
            assert_equal(wk_state_get_tensor(found, name), wk_state_get_tensor(expected, name));
        }
    }
    wk_state_free(found);
    wk_state_free(expected);
}

/* It is sharded after its first step, and gets another group after its second. */
static void follow_the_whole(member *me) {
    wk_optimizer *both[] = {two_groups(me->world->kind), two_groups(me->world->kind)};
    step_both(both, 0);
    sharded(both[0], me);
    step_both(both, 1);
    for (int i = 0; i < 2; i++) {
        wk_adam_add_param_group(both[i], WK_TENSORS(wk_requires_grad_(wavy(WK_INTS(11), 0, WK_F64), true)), NULL);
    }
    step_both(both, 2);
    step_both(both, 3);
    assert_same_state(me, both);
    wk_optimizer_free(both[0]);
    wk_optimizer_free(both[1]);
}

TEST_EACH(each_rank_gets_the_bits_of_the_whole_optimizer, KINDS) {
    run_world((const int[]){2, 3, MAX_RANKS}[_i % 3], _i, follow_the_whole);
}

static void resume_from_the_whole(member *me) {
    wk_optimizer *both[] = {sharded(default_optimizer(me->world->kind, assorted_parameters(WK_CPU)), me),
                            full_optimizer(me->world->kind, assorted_parameters(WK_CPU))};
    set_wavy_grads(wk_optimizer_parameters(both[1]), 0);
    wk_optimizer_step(both[1]);
    reload(both[0], both[1]);
    step_both(both, 1);
    assert_same_state(me, both);
    wk_optimizer_free(both[0]);
    wk_optimizer_free(both[1]);
}

TEST_EACH(ranks_load_their_parts_of_a_whole_state, 3) {
    run_world(3, (const int[]){SGD, RMSPROP, MUON}[_i], resume_from_the_whole);
}

/* Each file has several pieces of each tensor, of which a rank needs some, and some only in part. */
static void resume_from_a_file(member *me) {
    const char *path = me->world->kind ? "run.safetensors" : "run.h5";
    wk_tensor *p = wk_zeros(WK_INTS(700, 500), WK_F64, WK_CPU);
    wk_optimizer *optimizer = sharded(wk_adagrad_new(WK_TENSORS(p), NULL), me);
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, NULL);
    /* HDF5 is not built for threads everywhere. */
    for (int turn = 0; turn < me->world->size; turn++) {
        if (turn == me->rank) {
            wk_checkpoint_load(state, path, NULL);
        }
        pthread_barrier_wait(&me->world->barrier);
    }
    const int64_t cuts[] = {0, 233, 467, 700};
    wk_tensor *expected = wk_arange((double)cuts[me->rank] * 500, (double)cuts[me->rank + 1] * 500, 1, WK_F64, WK_CPU);
    wk_tensor *found = wk_reshape(wk_state_get_tensor(state, "state/0/sum"), WK_INTS(-1));
    assert_values(wk_sum(wk_ne(found, expected)), 0);
    wk_checkpoint_save(state, "part.h5", NULL);
    assert_error(WK_ERROR_ARGUMENT, "state/0/sum", "wk_optimizer_consolidated_state");
    wk_state_free(state);
    wk_optimizer_free(optimizer);
}

TEST_EACH(ranks_load_even_parts_of_a_file_and_cannot_save_them, 2) {
    if (!(const bool[]){WICK_WITH_HDF5, WICK_WITH_JANSSON}[_i]) {
        return;
    }
    wk_optimizer *optimizer = wk_adagrad_new(WK_TENSORS(wk_zeros(WK_INTS(700, 500), WK_F64, WK_CPU)), NULL);
    wk_state *state = wk_state_new();
    wk_optimizer_state(optimizer, state, NULL);
    wk_copy_(wk_state_get_tensor(state, "state/0/sum"),
             wk_view(wk_arange(0, 700 * 500, 1, WK_F64, WK_CPU), WK_INTS(700, 500)));
    wk_checkpoint_save(state, _i ? "run.safetensors" : "run.h5", NULL);
    assert_ok();
    run_world(3, _i, resume_from_a_file);
    wk_state_free(state);
    wk_optimizer_free(optimizer);
}

static void make_mistakes(member *me) {
    wk_tensors p = WK_TENSORS(LEAF(1, 1), LEAF(1, 1));
    wk_optimizer *optimizer = wk_adam_new(p, NULL);
    wk_state *state = state_of(optimizer);
    sharded(optimizer, me);
    assert_error(WK_ERROR_ARGUMENT, "in use");
    wk_state_free(state);
    sharded(optimizer, me);

    wk_set_grad(p.v[me->rank], F64(1, 1));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_MISMATCH, "differs", "gradients");
    wk_set_grad(p.v[1 - me->rank], F64(1, 1));
    if (me->rank == 1) {
        wk_error_set(WK_ERROR_USER, "a mistake");
    }
    wk_optimizer_step(optimizer);
    assert_error(me->rank ? WK_ERROR_USER : WK_ERROR_MISMATCH, me->rank ? "a mistake" : "rank 1 failed");
    assert_values(wk_cat(p, 0), 1, 1, 1, 1);

    wk_optimizer *whole = wk_adam_new(p, NULL);
    wk_state *states[] = {wk_state_new(), wk_state_new()};
    wki_consolidated_state(optimizer, states[0], NULL);
    wk_optimizer_state(whole, states[1], NULL);
    wk_state_copy_(states[me->rank], states[1 - me->rank], NULL);
    assert_error(me->rank ? WK_ERROR_ARGUMENT : WK_ERROR_MISMATCH, me->rank ? "this rank's part" : "only a copy");
    wk_state_free(states[0]);
    wk_state_free(states[1]);

    wk_set_data(p.v[0], F64(1, 2, 3));
    wk_set_grad(p.v[0], F64(1, 1, 1));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_SHAPE, "when it was sharded");
    ck_assert_ptr_null(wk_optimizer_combine(optimizer, whole));
    assert_error(WK_ERROR_ARGUMENT, "Combine them first");
}

TEST(a_mistake_on_one_rank_changes_no_rank) {
    run_world(2, 0, make_mistakes);
}

static void count_own_elements(member *me) {
    wk_tensor *p[13];
    for (size_t k = 0; k < COUNT_OF(p); k++) {
        p[k] = wk_zeros(WK_INTS(k == 0 && me->world->kind != MUON ? 120 : 10, 10), WK_F32, WK_CPU);
    }
    wk_optimizer *optimizer = sharded(full_optimizer(me->world->kind, (wk_tensors){p, COUNT_OF(p)}), me);
    wk_state_free(state_of(optimizer));
    int64_t own = 0;
    for (size_t k = 0; k < COUNT_OF(p); k++) {
        own += wk_numel(optimizer->slots[k].state[0]);
    }
    ck_assert_int_eq(own, me->world->kind != MUON ? 600 : me->rank == 0 ? 400 : 300);
    wk_optimizer_free(optimizer);
}

TEST_EACH(each_rank_has_an_even_share_even_if_one_tensor_is_half_of_all, 2) {
    run_world(4, _i ? MUON : ADAMW, count_own_elements);
}
