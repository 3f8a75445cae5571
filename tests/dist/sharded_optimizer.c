/* Sharded optimizers on real communicators. tests/optim/shards.c goes through the rules, layouts and mistakes. */
#include "tests/dist/ranks.h"

/* Muon for two matrices, and AMSGrad for tensors of two dtypes that are cut among the ranks. */
static wk_optimizer *new_optimizer(wk_device device) {
    wk_tensors p = WK_TENSORS(wk_ones(WK_INTS(4, 6), WK_F32, device), wk_ones(WK_INTS(5, 3), WK_F32, device),
                              wk_ones(WK_INTS(9, 7), WK_F32, device), wk_ones(WK_INTS(41), WK_BF16, device));
    for (size_t k = 0; k < p.n; k++) {
        wk_requires_grad_(p.v[k], true);
    }
    wk_adam_options adam = WK_ADAMW_DEFAULTS;
    adam.lr = 0.1;
    adam.amsgrad = true;
    return wk_optimizer_combine(wk_muon_new((wk_tensors){p.v, 2}, NULL), wk_adamw_new((wk_tensors){p.v + 2, 2}, &adam));
}

static void set_grads(wk_optimizer *optimizer, int step) {
    wk_tensors p = wk_optimizer_parameters(optimizer);
    for (size_t k = 0; k < p.n; k++) {
        wk_tensor *counts = wk_arange(step, step + (double)wk_numel(p.v[k]), 1, WK_F64, WK_CPU);
        wk_tensor *grad = wk_to_dtype(wk_view(wk_sin(wk_mul(counts, counts)), wk_shape(p.v[k])), wk_dtype_of(p.v[k]));
        wk_set_grad(p.v[k], wk_to_device(grad, wk_device_of(p.v[k])));
    }
}

static void assert_same_step(wk_optimizer *sharded, wk_optimizer *whole, int step) {
    set_grads(sharded, step);
    set_grads(whole, step);
    assert_equal(wk_optimizer_clip_and_step(sharded, 1, NULL), wk_optimizer_clip_and_step(whole, 1, NULL));
    wk_tensors found = wk_optimizer_parameters(sharded);
    wk_tensors expected = wk_optimizer_parameters(whole);
    for (size_t k = 0; k < found.n; k++) {
        assert_equal(found.v[k], expected.v[k]);
    }
}

/* Rank 0's consolidated state reaches the others as it would through a file: whole, and by name. */
static void resume(wk_comm *comm, wk_optimizer *to, wk_optimizer *from, wk_device device) {
    wk_optimizer *carrier = new_optimizer(device);
    wk_state *saved = wk_state_new();
    wk_state *carried = wk_state_new();
    wk_state *loaded = wk_state_new();
    wk_optimizer_consolidated_state(from, saved, NULL);
    wk_optimizer_state(carrier, carried, NULL);
    if (wk_comm_rank(comm) == 0) {
        wk_state_copy_(carried, saved, NULL);
    }
    for (size_t i = 0; !wk_error() && i < wk_state_len(carried); i++) {
        if (wk_state_kind_of(carried, i) == WK_STATE_TENSOR) {
            wk_broadcast_(comm, wk_state_get_tensor(carried, wk_state_name(carried, i)), 0);
        }
    }
    wk_optimizer_state(to, loaded, NULL);
    wk_state_copy_(loaded, carried, NULL);
    bool was_enabled = wk_set_grad_enabled(false);
    wk_foreach_copy_(wk_optimizer_parameters(to), wk_optimizer_parameters(from));
    wk_set_grad_enabled(was_enabled);
    wk_state_free(saved);
    wk_state_free(carried);
    wk_state_free(loaded);
    wk_optimizer_free(carrier);
}

DEVICE_RANKS_TEST(a_sharded_optimizer_gives_the_wholes_bits_and_resumes_on_fewer_ranks, 2, 4) {
    wk_optimizer *whole = new_optimizer(device);
    wk_optimizer *sharded = new_optimizer(device);
    wk_optimizer_shard(sharded, comm);
    assert_same_step(sharded, whole, 0);
    assert_same_step(sharded, whole, 1);

    wk_comm *fewer = wk_comm_split(comm, rank == size - 1, rank);
    wk_optimizer *resumed = new_optimizer(device);
    wk_optimizer_shard(resumed, fewer);
    resume(comm, resumed, sharded, device);
    assert_same_step(resumed, whole, 2);
    wk_optimizer_free(resumed);
    wk_comm_free(fewer);
    wk_optimizer_free(sharded);
    wk_optimizer_free(whole);
}

RANKS_TEST(ranks_that_differ_in_their_optimizers_or_gradients_all_get_an_error, 2, 2) {
    wk_tensors p = WK_TENSORS(LEAF(1, 1), LEAF(1, 1));
    wk_optimizer *optimizer = rank == 0 ? wk_adam_new(p, NULL) : wk_sgd_new(p, NULL);
    wk_optimizer_shard(optimizer, comm);
    assert_error(WK_ERROR_MISMATCH, "optimizer_shard");
    wk_optimizer_free(optimizer);

    optimizer = wk_adam_new(p, NULL);
    wk_optimizer_shard(optimizer, comm);
    assert_ok();
    wk_optimizer_shard(optimizer, comm);
    assert_error(WK_ERROR_ARGUMENT, "sharded already");
    wk_set_grad(p.v[rank], F64(1, 1));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_MISMATCH, "gradients");
    wk_set_grad(p.v[size - 1 - rank], F64(1, 1));
    wk_optimizer_clip_and_step(optimizer, rank == 0 ? -1 : 1, NULL);
    assert_error(rank == 0 ? WK_ERROR_ARGUMENT : WK_ERROR_RANK, "max_norm");
    assert_values(wk_cat(p, 0), 1, 1, 1, 1);
    wk_optimizer_step(optimizer);
    assert_values(wk_cat(p, 0), 0.999, 0.999, 0.999, 0.999);
    wk_optimizer_free(optimizer);
}
