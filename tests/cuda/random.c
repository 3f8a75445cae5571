/* A seed gives the same draws and masks on the GPU as on the CPU, to the bit. */
#include <wick/device.h>
#include <wick/dropout.h>
#include <wick/init.h>

#include "tests/cuda/support/helpers.h"

static wk_tensor *draw_each_kind(wk_tensors in, void *user) {
    (void)user;
    wk_uniform_(in.v[0], -1, 3, NULL);
    wk_normal_(in.v[1], 1, 2, NULL);
    wk_exponential_(in.v[2], 0.5, NULL);
    wk_bernoulli_(in.v[3], 0.3, NULL);
    return wk_random_(in.v[4], -100, 100, NULL);
}

TEST_EACH(every_kind_of_draw_has_the_cpus_bits, 3) {
    wk_tensor *targets[5];
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        targets[i] = wk_transpose(wk_zeros(WK_INTS(33, 21), (wk_dtype)_i, WK_CPU), 0, 1);
    }
    assert_like_cpu(draw_each_kind, ((wk_tensors){targets, COUNT_OF(targets)}), NULL, 0);
}

static wk_tensor *drop(wk_tensors in, void *user) {
    (void)user;
    return wk_dropout(in.v[0], 0.3, true, NULL);
}

TEST_EACH(dropout_has_the_cpus_bits_in_packs_their_tail_and_any_layout, 3) {
    wk_tensor *x = wk_randn(WK_INTS(7, 5, 29), (wk_dtype)_i, WK_CPU, NULL);
    wk_tensor *layouts[] = {x, wk_transpose(x, 1, 2), wk_slice(wk_flatten(x, 0, -1), 0, 1, 1001, 1)};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        assert_like_cpu(drop, WK_TENSORS(wk_requires_grad_(wk_detach(layouts[i]), true)), NULL, 0);
    }
}
