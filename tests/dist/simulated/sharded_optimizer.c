/* What a sharded optimizer asks of the GPU, as the simulator counts it. */
#include "tests/cuda/sim/sim.h"
#include "tests/dist/ranks.h"

DEVICE_RANKS_TEST(a_sharded_step_is_one_allgather_and_never_waits_for_the_gpu, 2, 2) {
    wk_tensor *p[20];
    for (size_t k = 0; k < COUNT_OF(p); k++) {
        p[k] = wk_requires_grad_(wk_ones(WK_INTS(5, 1 + (int64_t)k), WK_F32, device), true);
        wk_set_grad(p[k], wk_detach(p[k]));
    }
    wk_optimizer *optimizer = wk_adamw_new((wk_tensors){p, COUNT_OF(p)}, NULL);
    wk_optimizer_shard(optimizer, comm);
    sim_counters start = {0};
    for (int step = 0; step < 3; step++) {
        wk_device_synchronize(device);
        start = sim_get_counters();
        wk_scope scope = wk_scope_begin();
        wk_optimizer_clip_and_step(optimizer, 1, NULL);
        wk_scope_end(scope, NULL);
    }
    sim_counters last = sim_counters_since(start);
    assert_ok();
    ck_assert_uint_eq(last.synchronizations + last.downloads + last.allocations, 0);
    ck_assert_uint_eq(last.collectives, 1);
    /* The norm and the update; clearing, packing and unpacking the buffer; and the marks around a collective. */
    ck_assert_uint_eq(last.launches, 4 + 3 + 2);
    wk_optimizer_free(optimizer);
}
